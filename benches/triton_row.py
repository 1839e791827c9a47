"""One row of vLLM's split top-p on the executor beside Triton's interpreter: triton_row.py SAMPLEGATE WHEEL

Both run the unmodified mask, on the same row and the same 188 multiprocessors. The times are CPU times.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

HARNESS = Path(__file__).resolve().parents[1] / "harness"
sys.path[:0] = [str(HARNESS / "sampler/python"), str(HARNESS / "engines/vllm")]

from samplegate_vllm import host_torch, machine, package  # noqa: E402
from samplegate_worker import executor, settings, triton_setup  # noqa: E402

VOCAB, P, MULTIPROCESSORS = 154_856, 0.95, 188
WAYS = {"Triton's interpreter": 1, "the executor": 9, "the executor, looking for races": 9}


def cpu_seconds() -> float:
    """The CPU time of this process and of the executor, which is its only child."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    running = sum(int(Path(f"/proc/{child}/schedstat").read_text().split()[0]) for child in children)
    return time.process_time() + running / 1e9


def measure(samplegate: str, folder: Path, way: str) -> tuple[float, int]:
    """The median time, and how many tokens were kept."""
    vars(settings.current).update(samplegate=samplegate, root=folder, cache=folder, scratch=folder)
    os.environ["TRITON_INTERPRET"] = str(int("interpreter" in way))
    triton_setup.prepare()
    card = machine.Machine()
    card.claim({"multiprocessors": MULTIPROCESSORS}, 1, VOCAB)
    package.install(folder, card.modules())
    sys.modules["torch"] = host_torch.module()
    mask = importlib.import_module("vllm.v1.sample.ops.topk_topp_triton").apply_top_k_top_p_triton

    times = []
    # The executor's first call compiles, and the median discards it. Each call has a new row, since the
    # executor memoises launches. Every backend ends on the same row.
    for seed in reversed(range(WAYS[way])):
        executor.begin_call({"checkers": "races" in way}, 1, VOCAB, 0)
        row = np.random.default_rng(seed).standard_normal((1, VOCAB), np.float32)
        started = cpu_seconds()
        mask(host_torch.Tensor(row), None, host_torch.Tensor(np.array([P], np.float32)))
        times.append(cpu_seconds() - started)
    return float(np.median(times)), int(np.isfinite(row).sum())


def compare(samplegate: str, wheel: str) -> None:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name.endswith(".py")])
        # Triton is set up once in a process.
        command = [sys.executable, "-B", __file__, samplegate, folder]
        results = {way: json.loads(subprocess.check_output([*command, way])) for way in WAYS}
    slowest = results["Triton's interpreter"][0]
    for way, (seconds, kept) in results.items():
        print(
            f"{way}: {1e3 * seconds:.0f} ms, {slowest / seconds:.1f} times as fast; keeps {kept} of {VOCAB}"
        )


if len(sys.argv) == 3:
    compare(*sys.argv[1:])
else:
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), sys.argv[3])))
