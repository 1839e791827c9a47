"""Float32 throughout, with serial sums, as a simple C sampler has it."""

from typing import Any

import numpy as np


def survivors(row: Any, k: int, p: Any) -> tuple[Any, Any]:
    ids = np.argsort(-row)[:k]
    weights = np.exp(row[ids] - row[ids[0]])
    probabilities = weights / np.cumsum(weights)[-1]
    count = len(ids) if p >= 1 else int(np.sum(np.cumsum(probabilities) < p)) + 1
    return ids[:count], probabilities[:count]


def mask(logits: Any, k: Any, p: Any) -> Any:
    for index, row in enumerate(logits):
        ids, _ = survivors(row, k[index], p[index])
        kept = row[ids]
        row[:] = -np.inf
        row[ids] = kept
    return logits


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int) -> Any:
    drawn = []
    for index, row in enumerate(logits):
        ids, probabilities = survivors(row, k[index], p[index])
        cumulative = np.cumsum(probabilities)
        uniform = np.random.Generator(np.random.Philox(int(seeds[index]))).random(n, np.float32)
        drawn.append(ids[np.minimum(np.searchsorted(cumulative, uniform * cumulative[-1]), len(ids) - 1)])
    return np.stack(drawn).astype(np.int32)
