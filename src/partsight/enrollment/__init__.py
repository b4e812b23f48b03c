"""Turns images and boxes into one edit of a catalog."""
