"""Masks, boxes, image pyramids, and the mapping from pixels to millimeters."""

from partsight.geometry.matching import match_boxes

__all__ = ["match_boxes"]
