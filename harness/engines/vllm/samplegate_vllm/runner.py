"""The part of vLLM's model runner that stands around its `Sampler`: request state, and a batch of decodes."""

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from samplegate_worker import host_cuda, settings
from samplegate_worker.wire import MissingError, SetupError

from .params import SamplingParams

SAMPLER = "vllm.v1.worker.gpu.sample.sampler"
STATES = "vllm.v1.worker.gpu.states"
# Only the features that are off read a request's tokens, so there need be no room for them.
MODEL_LENGTH = 64
# Each slot has held this request before, so a setting that is not overwritten shows.
TENANT = SamplingParams(temperature=0.37, top_k=2, top_p=0.23, min_p=0.61, seed=1)


class Fields(SimpleNamespace):
    """Stands in for one of vLLM's classes, with the fields that a sampler is known to read."""

    def __getattr__(self, name: str) -> Any:
        raise MissingError(f"the sampler uses `{self.stands_for}.{name}`, which samplegate does not provide")


def provide_device_views() -> None:
    """The one operator of vLLM's compiled library that its sampler needs."""

    def view(pinned: Any) -> Any:
        if settings.current.gpu is None:
            return host_cuda.on_device(pinned.numpy())
        # With unified addressing, pinned memory has the same address on the card.
        interface = pinned.numpy().__array_interface__
        return torch.as_tensor(
            SimpleNamespace(__cuda_array_interface__=interface, owner=pinned), device="cuda"
        )

    torch.ops._C.get_cuda_view_from_cpu_tensor = view


def _by_name(function: Callable[..., Any], known: Sequence[str]) -> Callable[..., Any]:
    """Releases differ in their parameters, so each is given those that it names."""
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name not in known and parameter.default is parameter.empty and not is_variadic:
            raise SetupError(
                f"`{function.__qualname__}` needs `{parameter.name}`, which samplegate does not provide"
            )
    taken = [parameter.name for parameter in parameters if parameter.name in known]
    return lambda **given: function(**{name: given[name] for name in taken})


class Runner:
    def __init__(self, vocab: int, capacity: int, shows_logits: bool) -> None:
        """With `shows_logits`, it runs as a server whose requests ask for their processed logits."""
        self.device = torch.device("cuda", 0)
        facts: dict[str, Any] = {
            "max_num_reqs": capacity,
            "max_model_len": MODEL_LENGTH,
            "max_num_batched_tokens": capacity,
            "num_speculative_steps": 0,
            "vocab_size": vocab,
            "device": self.device,
        }
        self._states = _by_name(importlib.import_module(STATES).RequestState, list(facts))(**facts)
        facts |= {
            "req_states": self._states,
            "logprobs_mode": "processed_logits" if shows_logits else "raw_logprobs",
            "vllm_config": Fields(
                stands_for="VllmConfig", reasoning_config=None, speculative_config=None, watermark_config=None
            ),
        }
        self.sampler = _by_name(importlib.import_module(SAMPLER).Sampler, list(facts))(**facts)
        request = {
            "prompt_len": 1,
            "all_token_ids": [0],
            "num_computed_tokens": 0,
            "max_tokens": MODEL_LENGTH - 1,
        }
        self._add_state = functools.partial(
            _by_name(self._states.add_request, ["req_id", *request]), **request
        )
        self._add_params = functools.partial(
            _by_name(self.sampler.add_request, ["req_idx", "prompt_len", "sampling_params"]), prompt_len=1
        )
        self._requests: list[str] = []
        self._slots = np.empty(0, np.intp)
        self.processed: Any = None
        if shows_logits:
            self._keep_processed_logits()

    def _keep_processed_logits(self) -> None:
        """Takes them where the logprob kernels would, which do not run."""
        sample = getattr(self.sampler, "sample", None)
        if sample is None or "return_logprobs" not in inspect.signature(sample).parameters:
            raise SetupError(
                "there is no `Sampler.sample` with `return_logprobs`, to give the processed logits"
            )

        def sample_and_keep(*given: Any, **named: Any) -> Any:
            arguments = inspect.signature(sample).bind(*given, **named)
            arguments.arguments["return_logprobs"] = True
            result = sample(*arguments.args, **arguments.kwargs)
            self.processed = result[1]
            return result

        self.sampler.sample = sample_and_keep

    def admit(self, requests: Sequence[SamplingParams]) -> None:
        """In place of those before."""
        # The last slot to be freed is the first to be given out, so this order makes the slots repeat.
        for name in reversed(self._requests):
            self._states.remove_request(name)
        self._requests = [str(number) for number in range(len(requests))]
        for name, params in zip(self._requests, requests, strict=True):
            self._add_state(req_id=name)
            for tenant in (TENANT, params):
                self._add_params(req_idx=self._states.req_id_to_index[name], sampling_params=tenant)
        self._slots = np.array([self._states.req_id_to_index[name] for name in self._requests], np.intp)
        self._states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def batch(self, requests: Any, positions: Any) -> Fields:
        """vLLM's `InputBatch` for a step in which each of these requests decodes one token."""
        count, slots = len(requests), self._slots[requests]
        bounds, lengths = np.arange(count + 1, dtype=np.int32), (positions + 1).astype(np.int32)

        def on_device(array: Any) -> Any:
            return torch.from_numpy(array).to(self.device)

        mapping, device_bounds = on_device(slots), on_device(bounds)
        return Fields(
            stands_for="InputBatch",
            req_ids=[self._requests[request] for request in requests],
            num_reqs=count,
            num_reqs_after_padding=count,
            num_tokens=count,
            num_tokens_after_padding=count,
            num_scheduled_tokens=np.ones(count, np.int32),
            num_draft_tokens=0,
            num_draft_tokens_per_req=None,
            has_prefill=False,
            has_structured_output_reqs=False,
            idx_mapping=mapping,
            idx_mapping_np=slots,
            expanded_idx_mapping=mapping,
            expanded_local_pos=on_device(np.zeros(count, np.int32)),
            query_start_loc=device_bounds,
            query_start_loc_np=bounds,
            cu_num_logits=device_bounds,
            cu_num_logits_np=bounds,
            seq_lens=on_device(lengths),
            seq_lens_cpu_upper_bound=torch.from_numpy(lengths),
            input_ids=on_device(np.zeros(count, np.int32)),
            positions=on_device(positions.astype(np.int64)),
            logits_indices=on_device(np.arange(count, dtype=np.int64)),
        )

    def step(self, logits: Any, batch: Fields) -> Any:
        """One token for each request."""
        return self.sampler(logits, batch).sampled_token_ids[:, 0]
