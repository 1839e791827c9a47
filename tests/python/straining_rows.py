"""Writes rows that strain a search by histogram: ranges that overflow or are subnormal, and many ties.

straining_rows.py VOCAB OUT.npy
"""

import sys

import numpy as np

vocab, rng = int(sys.argv[1]), np.random.default_rng(0)
largest, tiniest = np.finfo(np.float32).max, np.finfo(np.float32).smallest_subnormal
rows = [
    rng.choice([-largest, -1.0, 0.0, largest], vocab),
    rng.uniform(-1, 1, vocab) * largest,
    rng.integers(-3, 3, vocab) * tiniest,
    # Each round of equal-width buckets separates only the few lowest logits from the rest.
    -np.exp2(rng.integers(-140, 120, vocab).astype(float)),
    np.full(vocab, 7.0),
    np.round(rng.normal(0, 1, vocab)),
    # The best tokens all belong to one thread, and then to one warp.
    rng.normal(0, 1, vocab) + 9 * (np.arange(vocab) % 1024 == 5),
    np.linspace(3, -9, vocab),
    np.where(rng.random(vocab) < 0.02, rng.normal(0, 0.01, vocab), -np.inf),
]
np.save(sys.argv[2], np.array(rows, np.float32))
