"""Builds the shipped networks. The only package that needs PyTorch."""
