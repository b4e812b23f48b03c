"""Loads and renders crops for classifier training."""
