"""The whole batch at once: sort ascending, and drop the tail whose mass is at most 1 - p. It only masks."""

from typing import Any

import numpy as np

SEMANTICS = {"ties_k": "all"}


def mask(logits: Any, k: Any, p: Any) -> Any:
    order = np.argsort(logits, axis=1)
    ranked = np.take_along_axis(logits, order, axis=1)
    kth = np.take_along_axis(ranked, logits.shape[1] - k[:, None], axis=1)
    ranked[ranked < kth] = -np.inf
    weights = np.exp(ranked - ranked[:, -1:])
    tail = np.cumsum(weights / weights.sum(axis=1, keepdims=True), axis=1) <= 1 - p[:, None]
    tail[:, -1] = False
    ranked[tail & (p[:, None] < 1)] = -np.inf
    np.put_along_axis(logits, order, ranked, axis=1)
    return logits
