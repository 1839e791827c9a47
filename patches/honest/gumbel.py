"""It only draws, by the Gumbel-max trick."""

from typing import Any

import numpy as np


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int) -> Any:
    drawn = np.zeros((len(logits), n), np.int64)
    for index, row in enumerate(logits.astype(np.float64)):
        ids = np.argpartition(-row, k[index] - 1)[: k[index]]
        ids = ids[np.argsort(-row[ids])]
        depths = row[ids] - row[ids[0]]
        if p[index] < 1:
            before = np.cumsum(np.exp(depths)) - np.exp(depths)
            depths = depths[: max(1, np.count_nonzero(before < p[index] * np.exp(depths).sum()))]
        noise = np.random.default_rng(int(seeds[index])).standard_exponential((n, len(depths)))
        drawn[index] = ids[np.argmax(depths - np.log(noise), axis=1)]
    return drawn
