"""vLLM's `Sampler`, on every route."""

import functools
import importlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from samplegate_worker.arrays import Arrays
from samplegate_worker.wire import Message, SetupError

from . import grammar, seen
from .decode import Decode
from .machine import Machine
from .mask_alone import FUNCTION
from .routes import routes
from .runner import MODEL_LENGTH, SAMPLER, Runner, provide_device_views

DISPATCHER = "vllm.v1.sample.ops.topk_topp_sampler"
# Each holds several numbers for every token of every request.
KEPT_RUNNERS = 12
# Room for the catalogue's longest history.
HISTORY_LENGTH = 4096


class WholeSampler:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        provide_device_views()
        sampler = importlib.import_module(SAMPLER)
        importlib.import_module(grammar.MODULE)
        self._runner = functools.lru_cache(KEPT_RUNNERS)(Runner)
        # A release that cannot be driven should say so now, and not in the middle of a run.
        Runner(8, 8, shows_logits=True)
        self.takes_flashinfer = getattr(Runner(8, 8, shows_logits=False).sampler, "use_flashinfer", True)
        dispatcher = importlib.import_module(DISPATCHER)
        self._least = _smallest_triton_batch(dispatcher)
        self.routes = {route.name: route for route in routes(sorts_small_batches=self._least > 4)}
        for module in (sampler, dispatcher):
            seen.watch(module)

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        name = options.get("route") or next(iter(self.routes))
        if name not in self.routes:
            raise SetupError(f"this vLLM has no route `{name}` here; it has {', '.join(self.routes)}")
        route, vocab, shows_logits = self.routes[name], arrays.batch.vocab, function == "mask"
        is_for_triton = route.most is None and route.plan.get("top_p") != "never" and route.shows_logits
        decode = Decode(
            route,
            arrays,
            draws if function == "sample" else 1,
            shows_logits,
            least=self._least if is_for_triton else 1,
            claim=lambda rows: self._machine.claim(options, rows, vocab),
            top=draws if function == "logprobs" else None,
            manner=options.get("manner"),
        )
        requests = decode.requests()
        capacity, length = max(16, 1 << (len(requests) - 1).bit_length()), MODEL_LENGTH
        if arrays.batch.requests or options.get("manner"):
            longest = max(len(params.prompt) + len(params.output) for params in requests)
            length = max(HISTORY_LENGTH, 1 << longest.bit_length())
        mode = f"{route.logprobs_of if function == 'logprobs' else 'raw'}_logprobs"
        decode.admit(self._runner(vocab, capacity, shows_logits, mode, length))
        return {"mask": decode.mask, "sample": decode.sample, "logprobs": decode.logprobs}[function]


def _smallest_triton_batch(dispatcher: Any) -> int:
    """Older releases sort a smaller batch in torch, which treats ties otherwise. No kernel runs here."""
    if not all(hasattr(dispatcher, name) for name in (FUNCTION, "apply_top_k_top_p")):
        return 1
    with mock.patch.object(dispatcher, FUNCTION) as triton_mask:
        for rows in range(1, 33):
            k = torch.ones(rows, dtype=torch.int32, device="cuda")
            dispatcher.apply_top_k_top_p(torch.zeros(rows, 8, device="cuda"), k, None)
            if triton_mask.called:
                return rows
    return 1
