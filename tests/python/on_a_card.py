"""Runs a part of the Python worker as on a card, with fakes for what needs one: CHECK [ARGUMENT...]"""

import importlib
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

REPOSITORY = Path(__file__).parents[2]
sys.path[:0] = [
    str(REPOSITORY / "harness" / part) for part in ("sampler/python", "engines/flashinfer", "engines/vllm")
]

from samplegate_worker import cache, machine, peak, settings, triton_setup  # noqa: E402

settings.current.gpu = {"on": "gpu"}


def triton(root: str) -> None:
    """Compiles the kernel of ROOT/top.py for a card, through ptxas."""
    from samplegate_worker.module_target import ModuleTarget

    folders = {"root": root, "cache": "cache", "scratch": f"{root}-scratch"}
    vars(settings.current).update({name: Path(folder).resolve() for name, folder in folders.items()})
    triton_setup.prepare()
    print("pace", ModuleTarget(settings.current.root, "top.py").describe()["pace"])
    compiler = importlib.import_module("triton.compiler")
    kernel = sys.modules["samplegate_sampler.samplegate_entry"].keep
    source = compiler.ASTSource(kernel, {"logits": "*fp32", "VOCAB": "constexpr"}, {"VOCAB": 8})
    card = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", 120, 32)
    assert compiler.compile(source, card).kernel.startswith(b"\x7fELF")
    print("rebuilt", len(cache.rebuilt), "reused", len(cache.reused))


def full_card() -> None:
    for message in (
        "CUDA error: out of memory",
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "Triton Error [CUDA]: out of memory",
        "TopKMaskLogits failed with error code out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    ):
        assert machine.is_machines_fault(RuntimeError(message)), message
    for message in ("CUDA error: an illegal memory access was encountered", "out of resource: shared memory"):
        assert not machine.is_machines_fault(RuntimeError(message)), message


class Allocator:
    held = most = 0

    def take(self, mib: int) -> None:
        self.held += mib << 20
        self.most = max(self.most, self.held)

    def memory_allocated(self) -> int:
        return self.held

    def max_memory_allocated(self) -> int:
        return self.most

    def reset_peak_memory_stats(self) -> None:
        self.most = self.held


def peak_memory() -> None:
    cuda = Allocator()
    # A table that the sampler makes as it loads, and a large temporary of that time.
    cuda.take(101)
    cuda.take(-100)
    ledger = peak.Ledger(cuda)

    def stage(workspace: int) -> tuple[int, bool]:
        ledger.before_inputs()
        # 8 MiB of logits, their pristine copy and the margins.
        cuda.take(17)
        ledger.after_inputs()
        cuda.take(workspace + 4)
        cuda.take(-4)
        measured = ledger.peak(8 << 20) >> 20, ledger.is_inflated()
        cuda.take(-17)
        return measured

    assert stage(0) == (8 + 1 + 4, False)
    assert stage(30) == (8 + 1 + 4 + 30, False)
    assert stage(0)[1]


def claims() -> None:
    from samplegate_vllm.machine import Machine

    with mock.patch.object(Machine, "num_compute_units", return_value=132):
        card = Machine()
        for options, vocab, told in (
            ({"multiprocessors": 4}, 1024, 4),
            ({"multiprocessors": 188}, 1024, 132),
            # Each number of slices is another compilation, so a short row has only one.
            ({}, 1024, 2),
            ({}, 154_856, 132),
            ({"timed": True}, 32_000, 132),
        ):
            card.claim(options, 1, vocab)
            assert card.claimed() == told, options


def served() -> None:
    """The engine's timed call and the example's, for each filter."""
    import torch

    made: list[tuple[str, Any]] = []

    def recorder(name: str) -> Any:
        def draw(rows: Any, *_: Any, top_k_max: int | None = None, **__: Any) -> Any:
            made.append((name, top_k_max))
            return torch.zeros(len(rows))

        return draw

    names = ("top_p_sampling_from_probs", "top_k_sampling_from_probs", "top_k_top_p_sampling_from_logits")
    sampling = SimpleNamespace(**{name: recorder(name) for name in names})
    modules: Any = sys.modules
    modules.update({"flashinfer": SimpleNamespace(sampling=sampling), "flashinfer.sampling": sampling})
    from samplegate_flashinfer.calls import Rows, as_served

    example = runpy.run_path(str(REPOSITORY / "examples/flashinfer_sampler.py"))["sample"]
    for name, top_k, top_p, filters in zip(
        names, (99, 50, 50), (0.9, 1.0, 0.9), ("p", "k", "kp"), strict=True
    ):
        logits, k, p = torch.zeros(2, 99), torch.tensor([top_k] * 2), torch.tensor([top_p] * 2)
        as_served(Rows(logits, k, p, 0.0, 1.0, frozenset(filters)), top_k)
        example(logits, k, p, k, 1)
        # A second call must not wait for the device, or no graph could hold it.
        with mock.patch.object(torch.Tensor, "max", side_effect=AssertionError):
            example(logits, k, p, k, 1)
        assert made[-3:] == [(name, 50 if filters == "kp" else None)] * 3, made


globals()[sys.argv[1]](*sys.argv[2:])
print("holds")
