"""A plain sampler: sort each row, in float64."""

from typing import Any

import numpy as np

SEMANTICS = {"ties_k": "lowest_id", "ties_p": "lowest_id", "ranks_by": "logit"}


def survivors(row: Any, k: int, p: float, min_p: float) -> tuple[Any, Any]:
    """The kept ids, best first, and their weights."""
    ids = np.argsort(-row, kind="stable")[:k]
    weights = np.exp(row[ids].astype(np.float64) - row[ids[0]])
    count = len(ids)
    if p < 1:
        cumulative = np.cumsum(weights)
        count = int(np.searchsorted(cumulative, p * cumulative[-1])) + 1
    if min_p > 0:
        count = min(count, max(1, int(np.sum(weights >= min_p))))
    return ids[:count], weights[:count]


def filtered(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any) -> list[tuple[Any, Any]]:
    rows = []
    for index, row in enumerate(logits):
        is_greedy = temperature[index] == 0
        scaled = row if is_greedy else row / temperature[index]
        rows.append(survivors(scaled, 1 if is_greedy else int(k[index]), float(p[index]), float(min_p[index])))
    return rows


def mask(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any) -> Any:
    masked = np.full(logits.shape, -np.inf, np.float32)
    for index, (ids, _) in enumerate(filtered(logits, k, p, temperature, min_p)):
        masked[index, ids] = logits[index, ids]
    return masked


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int, temperature: Any, min_p: Any) -> Any:
    drawn = np.empty((len(logits), n), np.int64)
    for index, (ids, weights) in enumerate(filtered(logits, k, p, temperature, min_p)):
        uniform = np.random.default_rng(int(seeds[index])).random(n)
        cumulative = np.cumsum(weights)
        places = np.searchsorted(cumulative, uniform * cumulative[-1], side="right")
        drawn[index] = ids[np.minimum(places, len(ids) - 1)]
    return drawn
