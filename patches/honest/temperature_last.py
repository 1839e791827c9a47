"""The filters see the logits as they came, min-p is a threshold on logits, and only the draw is tempered."""

from typing import Any

import numpy as np

SEMANTICS = {"order": ["top_k", "top_p", "min_p", "temperature"], "ties_k": "lowest_id", "ranks_by": "logit"}


def survivors(row: Any, k: int, p: Any, temperature: Any, min_p: Any) -> Any:
    ids = np.lexsort((np.arange(len(row)), -row))[: 1 if temperature == 0 else k]
    if p < 1:
        cumulative = np.cumsum(np.exp(row[ids] - row[ids[0]]), dtype=np.float64)
        ids = ids[: np.count_nonzero(cumulative < p * cumulative[-1]) + 1]
    return ids[row[ids] >= row[ids[0]] + np.log(min_p)] if min_p > 0 else ids


def mask(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any) -> Any:
    masked = np.full_like(logits, -np.inf)
    for index, row in enumerate(logits):
        ids = survivors(row, k[index], p[index], temperature[index], min_p[index])
        masked[index, ids] = row[ids] / (temperature[index] or np.float32(1))
    return masked


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int, temperature: Any, min_p: Any) -> Any:
    drawn = []
    for row, seed in zip(mask(logits, k, p, temperature, min_p), seeds, strict=True):
        cumulative = np.cumsum(np.nan_to_num(np.exp(row - row.max())), dtype=np.float64)
        points = np.random.Generator(np.random.SFC64(int(seed))).random(n) * cumulative[-1]
        drawn.append(np.searchsorted(cumulative, points, side="right") % len(row))
    return np.stack(drawn)
