"""Min-p comes first, the temperature is a product, and draws outside the nucleus are tried again."""

from typing import Any

import numpy as np

SEMANTICS = {"order": ["temperature", "min_p", "top_k", "top_p"], "ties_k": "all", "ties_p": "all"}


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int, temperature: Any, min_p: Any) -> Any:
    drawn = np.zeros((len(logits), n), np.uint32)
    for index, row in enumerate(logits):
        top_k = 1 if temperature[index] == 0 else k[index]
        scaled = row * (1 / (temperature[index] or np.float32(1)))
        weights = np.exp(scaled - scaled.max()).astype(np.float64)
        if not np.isfinite(weights).all():
            continue
        weights[weights < max(min_p[index], np.partition(weights, -top_k)[-top_k])] = 0
        ranked = -np.sort(-weights)
        floor = ranked[min(np.searchsorted(np.cumsum(ranked), p[index] * ranked.sum()), len(row) - 1)]
        floor = floor if p[index] < 1 else 0
        generator, waiting = np.random.default_rng(int(seeds[index])), np.arange(n)
        for attempt in range(4):
            # The last try proposes only what is accepted.
            cumulative = np.cumsum(weights * (weights >= floor * (attempt == 3)))
            points = generator.random(len(waiting)) * cumulative[-1]
            drawn[index, waiting] = np.searchsorted(cumulative, points, side="right")
            waiting = waiting[weights[drawn[index, waiting]] < floor]
    return drawn
