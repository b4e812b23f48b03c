"""Rendered parts and scenes, for training the shipped networks and for the demo."""
