"""Converts an instance to an aligned crop and an embedding vector."""
