"""Readers and writers for image, label, mesh and spreadsheet files."""
