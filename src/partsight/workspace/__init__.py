"""Calibration: locates the work plane in an image."""

from partsight.workspace.model import Workspace

__all__ = ["Workspace"]
