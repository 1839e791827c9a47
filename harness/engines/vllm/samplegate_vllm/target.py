"""vLLM's Triton sampler, unmodified, on a GPU or in Triton's interpreter."""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samplegate_worker import interpreter
from samplegate_worker.arrays import Arrays
from samplegate_worker.wire import Message, SetupError

from . import host_torch, package

ENTRY = "apply_top_k_top_p_triton"
# Each claimed multiprocessor can add a slice to a row, and the interpreter pays for each slice.
INTERPRETED_MULTIPROCESSORS = 2


class VllmTarget:
    def __init__(self, root: Path, entry: str, on_gpu: bool) -> None:
        self.semantics = {"ties_k": "lowest_id", "ties_p": "any"}
        self.device = "cuda" if on_gpu else None
        self._claimed = INTERPRETED_MULTIPROCESSORS
        if on_gpu:
            torch = importlib.import_module("torch")
            self._claimed = (
                torch.cuda.get_device_properties(0).multi_processor_count if torch.cuda.is_available() else 0
            )
        else:
            # Triton must load before the stand-in, or it would take that for the real torch.
            interpreter.adapt()
            sys.modules["torch"] = host_torch.module()
        package.install(root, lambda index=0: self._claimed)
        module = importlib.import_module(entry.removesuffix(".py").replace("/", "."))
        if not hasattr(module, ENTRY):
            raise SetupError(f"{entry} has no `{ENTRY}`")
        self._apply = getattr(module, ENTRY)

    def abilities(self) -> Message:
        return {"mask": True}

    def bind(self, name: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        batch = arrays.batch
        # vLLM passes None for a filter that no row uses.
        k = arrays.columns["k"] if (batch.columns["k"] < batch.vocab).any() else None
        p = arrays.columns["p"] if (batch.columns["p"] < 1).any() else None
        if self.device:
            return functools.partial(self._apply, arrays.logits, k, p)
        self._claimed = options.get("multiprocessors") or INTERPRETED_MULTIPROCESSORS
        tensors = [None if array is None else host_torch.Tensor(array) for array in (arrays.logits, k, p)]
        return lambda: getattr(self._apply(*tensors), "array", None)
