"""Subsampling, to bound the work on a long sequence."""

from collections.abc import Sized


def subsample_evenly(items: Sized, max_count: int) -> slice:
    """Returns a slice that selects at most `max_count` of `items`, at a constant stride."""
    stride = max(len(items) - 1, 0) // max_count + 1
    return slice(None, None, stride)
