"""Cached features of one catalog revision."""
