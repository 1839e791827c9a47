"""p is a share of the whole row, and ties go to the highest id. One generator serves the whole batch."""

from typing import Any

import numpy as np

SEMANTICS = {"top_p_mass": "joint", "batch_invariant": False}


def kept(logits: Any, k: Any, p: Any) -> tuple[Any, Any]:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    order = np.argsort(probabilities, axis=1, kind="stable")[:, ::-1]
    ranked = np.take_along_axis(probabilities, order, axis=1).astype(np.float64)
    within_p = (np.cumsum(ranked, axis=1) - ranked < p[:, None]) | (p[:, None] >= 1)
    keep = np.empty(logits.shape, bool)
    np.put_along_axis(keep, order, within_p & (np.arange(logits.shape[1]) < k[:, None]), axis=1)
    return keep, probabilities


def mask(logits: Any, k: Any, p: Any) -> Any:
    return np.where(kept(logits, k, p)[0], logits, np.float32(-np.inf))


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int) -> Any:
    keep, probabilities = kept(logits, k, p)
    generator = np.random.default_rng([int(seed) for seed in seeds])
    # `choice` raises on a row with no answer.
    rows = (probabilities * keep).astype(np.float64)
    return np.stack([generator.choice(len(row), n, p=row / row.sum()) for row in rows])
