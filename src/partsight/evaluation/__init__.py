"""Detection metrics and reports on labeled images."""
