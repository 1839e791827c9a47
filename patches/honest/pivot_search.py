"""No sort: bisect the bits of a float32 probability, and keep all that reach it."""

from typing import Any

import numpy as np

SEMANTICS = {"ties_k": "all", "ties_p": "all"}


def highest_pivot(probabilities: Any, worth: Any, goal: Any) -> Any:
    """The largest pivot such that what reaches it is worth the goal."""
    bits = probabilities.view(np.int32)
    low, high = 0, int(bits.max())
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if (worth * (bits >= middle)).sum() >= goal else (low, middle - 1)
    return bits >= low


def mask(logits: Any, k: Any, p: Any) -> Any:
    for row, top_k, top_p in zip(logits, k, p, strict=True):
        weights = np.nan_to_num(np.exp(row - row.max()))
        keep = highest_pivot(weights, np.int32(1), top_k) if top_k < len(row) else np.ones(len(row), bool)
        if top_p < 1:
            weights *= keep
            keep &= highest_pivot(weights, weights, top_p * weights.sum())
        row[~keep] = -np.inf
    return logits
