"""`samplegate sample` on a large npy file beside NumPy, in CPU time: sample_file.py SAMPLEGATE"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

ROWS, VOCAB, P = 1000, 154_856, np.float32(0.95)


def with_ids(row: Any) -> Any:
    """Sorts the ids too, as a sampler must in order to know which tokens it keeps."""
    return row[np.argsort(-row)]


def values_only(row: Any) -> Any:
    return np.sort(row)[::-1]


def numpy_counts(path: str, rank: Callable[[Any], Any]) -> tuple[list[int], float]:
    started, counts = time.process_time(), []
    for row in np.load(path):
        ranked = rank(row).astype(np.float64)
        cumulative = np.cumsum(np.exp(ranked - ranked[0]))
        counts.append(int(np.searchsorted(cumulative, float(P) * cumulative[-1])) + 1)
    return counts, time.process_time() - started


with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "logits.npy")
    np.save(path, np.random.default_rng(0).standard_normal((ROWS, VOCAB), np.float32))
    lines = subprocess.check_output([sys.argv[1], "sample", path, "--top-p", str(P), "--json"]).splitlines()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    own = usage.ru_utime + usage.ru_stime
    print(f"samplegate: {own:.2f} s of CPU for {ROWS} rows of {VOCAB}")
    for rank in (with_ids, values_only):
        counts, seconds = numpy_counts(path, rank)
        assert counts == [json.loads(line)["kept"] for line in lines]
        way = rank.__name__.replace("_", " ")
        print(f"NumPy, sorting {way}: {seconds:.2f} s, {seconds / own:.1f} times as much")
