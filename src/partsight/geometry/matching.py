"""Greedy one-to-one matching of boxes by intersection over union (IoU)."""

import numpy as np


def match_boxes(iou: np.ndarray, min_iou: float, *, is_preferred: np.ndarray | None = None) -> list[tuple[int, int]]:
    """Match two sets of boxes one to one, in order of descending IoU. Ties are resolved in row-major order.

    Args:
        iou: (N, M) matrix from `compute_box_iou`.
        min_iou: Pairs with a lower IoU are never matched.
        is_preferred: (N, M) booleans. Preferred pairs, such as those of the same class, are matched before all others.

    Returns:
        The (row, column) of each match, in the order in which they were matched.
    """
    rows, columns = np.nonzero(iou >= min_iou)
    sort_keys = [-iou[rows, columns]]
    if is_preferred is not None:
        sort_keys.append(~is_preferred[rows, columns])
    order = np.lexsort(sort_keys)  # stable; the last key is the primary key
    column_by_row: dict[int, int] = {}
    matched_columns = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in column_by_row and column not in matched_columns:
            column_by_row[row] = column
            matched_columns.add(column)
    return list(column_by_row.items())
