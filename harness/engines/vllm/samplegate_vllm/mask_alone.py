"""vLLM's Triton mask, called with no `Sampler` around it."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from samplegate_worker import storages
from samplegate_worker.arrays import Arrays
from samplegate_worker.wire import Message, SetupError

from . import host_torch
from .machine import Machine

FUNCTION = "apply_top_k_top_p_triton"
HINT = "has_topp_only_rows"


class MaskAlone:
    def __init__(self, entry: str, machine: Machine) -> None:
        self._machine = machine
        module = importlib.import_module(entry.removesuffix(".py").replace("/", "."))
        if not hasattr(module, FUNCTION):
            raise SetupError(f"{entry} has no `{FUNCTION}`")
        self._apply = getattr(module, FUNCTION)
        self._takes_hint = HINT in inspect.signature(self._apply).parameters

    def bind(self, arrays: Arrays, options: Message) -> Callable[[], Any]:
        batch = arrays.batch
        self._machine.claim(options, batch.rows, batch.vocab)
        # vLLM passes None for a filter that no row uses.
        k = arrays.columns["k"] if (batch.columns["k"] < batch.vocab).any() else None
        p = arrays.columns["p"] if (batch.columns["p"] < 1).any() else None
        is_top_p_only = (batch.columns["k"] >= batch.vocab) & (batch.columns["p"] < 1)
        hints = {HINT: bool(is_top_p_only.any())} if self._takes_hint else {}
        if arrays.device:
            return functools.partial(self._apply, arrays.logits, k, p, **hints)
        padded = host_torch.Tensor(arrays.padded)
        storages.confine(padded)
        filters = [None if column is None else host_torch.Tensor(column) for column in (k, p)]
        return lambda: getattr(self._apply(padded[:, : batch.vocab], *filters, **hints), "array", None)
