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
from samplegate_worker.request import stranger
from samplegate_worker.wire import MissingError, SetupError

from . import grammar
from .params import SamplingParams

SAMPLER = "vllm.v1.worker.gpu.sample.sampler"
STATES = "vllm.v1.worker.gpu.states"
BATCHES = "vllm.v1.worker.gpu.input_batch"
# Room for the tokens of a request with no history.
MODEL_LENGTH = 64
PADDING_ROWS = 3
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
    def __init__(
        self,
        vocab: int,
        capacity: int,
        shows_logits: bool,
        logprobs_mode: str = "raw_logprobs",
        length: int = MODEL_LENGTH,
        draft_steps: int = 0,
    ) -> None:
        """With `shows_logits`, it runs as a server whose requests ask for their processed logits."""
        self.device, self._vocab, self._length = torch.device("cuda", 0), vocab, length
        facts: dict[str, Any] = {
            "max_num_reqs": capacity,
            "max_model_len": length,
            "max_num_batched_tokens": capacity,
            "num_speculative_steps": draft_steps,
            "vocab_size": vocab,
            "device": self.device,
        }
        self._states = _by_name(importlib.import_module(STATES).RequestState, list(facts))(**facts)
        facts |= {
            "req_states": self._states,
            "logprobs_mode": "processed_logits" if shows_logits else logprobs_mode,
            "vllm_config": Fields(
                stands_for="VllmConfig", reasoning_config=None, speculative_config=None, watermark_config=None
            ),
        }
        self.sampler = _by_name(importlib.import_module(SAMPLER).Sampler, list(facts))(**facts)
        self._facts = facts | {"max_num_logits": capacity, "mask_stride": 1, "num_bonus_tokens": 1}
        self._add_state = _by_name(
            self._states.add_request,
            ["req_id", "prompt_len", "all_token_ids", "num_computed_tokens", "max_tokens"],
        )
        self._add_params = _by_name(self.sampler.add_request, ["req_idx", "prompt_len", "sampling_params"])
        self._requests: list[str] = []
        self._seated: list[str] = []
        self._params: Sequence[SamplingParams] = ()
        self._slots = np.empty(0, np.intp)
        self.processed: Any = None
        self.logprobs: Any = None
        if shows_logits:
            self._keep_processed_logits()

    def _keep_processed_logits(self) -> None:
        """Takes them where the logprob kernels would."""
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

    def admit(self, requests: Sequence[SamplingParams], decoded: int = 0) -> None:
        """In place of those before. With `decoded`, they take scattered slots, and that many of their last
        tokens reach vLLM's state as sampled ones do."""
        if decoded or not all(params.is_plain for params in requests):
            self._seat([SamplingParams(1.0, 0, 1.0, 0.0, 1, stranger(self._vocab))] * len(requests), 0)
        self._seat(requests, decoded)
        self._params = requests
        self._last_tokens = np.array([(params.output or params.prompt)[-1] for params in requests], np.int32)
        self._first_positions = np.array(
            [len(params.prompt) + len(params.output) - 1 + params.position for params in requests]
        )
        for back in range(decoded, 0, -1):
            taking = [at for at, params in enumerate(requests) if _late_tokens(params, decoded) >= back]
            if taking:
                self._commit(self._slots[taking], [requests[at].output[-back] for at in taking])

    def _seat(self, requests: Sequence[SamplingParams], decoded: int) -> None:
        # The last slot to be freed is the first to be given out, so this order makes the slots repeat.
        for name in reversed(self._seated):
            self._states.remove_request(name)
        self._requests = [str(number) for number in range(len(requests))]
        self._seated = self._requests[1::2] + self._requests[::2][::-1] if decoded else self._requests
        for name in self._seated:
            params = requests[int(name)]
            tokens = params.prompt + params.output[: len(params.output) - _late_tokens(params, decoded)]
            self._add_state(
                req_id=name,
                prompt_len=len(params.prompt),
                all_token_ids=tokens,
                num_computed_tokens=0,
                max_tokens=self._length - len(params.prompt),
            )
            for tenant in (TENANT, params):
                slot = self._states.req_id_to_index[name]
                self._add_params(req_idx=slot, prompt_len=len(params.prompt), sampling_params=tenant)
        self._slots = np.array([self._states.req_id_to_index[name] for name in self._requests], np.intp)
        self._states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def _commit(self, slots: Any, tokens: Sequence[int]) -> None:
        """What the model runner does after a step in which these slots sampled these tokens."""
        states, count = self._states, len(tokens)
        facts = {
            "idx_mapping": self._on_device(slots),
            "num_computed_tokens": states.num_computed_tokens.gpu,
            "last_sampled_tokens": states.last_sampled_tokens,
            "output_bin_counts": self.sampler.penalties_state.output_bin_counts,
            "sampled_tokens": self._on_device(np.array(tokens, np.int64)[:, None]),
            "num_sampled": self._on_device(np.ones(count, np.int32)),
            "num_rejected": self._on_device(np.zeros(count, np.int32)),
            "query_start_loc": self._on_device(np.arange(count + 1, dtype=np.int32)),
            "all_token_ids": states.all_token_ids.gpu,
            "total_len": states.total_len.gpu,
        }
        _by_name(importlib.import_module(BATCHES).post_update, list(facts))(**facts)

    def _on_device(self, array: Any) -> Any:
        return torch.from_numpy(array).to(self.device)

    @functools.cached_property
    def _grammars(self) -> Any:
        worker = importlib.import_module(grammar.MODULE).StructuredOutputsWorker
        return _by_name(worker, list(self._facts))(**self._facts)

    def batch(self, requests: Any, positions: Any, is_padded: bool = False) -> Fields:
        """vLLM's `InputBatch` for a step in which each of these requests decodes one token, this many places
        after its first. If it `is_padded` to a captured graph's size, stale values follow the real ones."""
        count, slots, on_device = len(requests), self._slots[requests], self._on_device
        positions, padding = positions + self._first_positions[requests], PADDING_ROWS * is_padded
        bounds, lengths = np.arange(count + 1, dtype=np.int32), (positions + 1).astype(np.int32)

        def padded(array: Any, value: int) -> Any:
            return np.pad(array, (0, padding), constant_values=value) if padding else array

        mapping, device_bounds = on_device(slots), on_device(bounds)
        # A server lists these in the scheduler's order, and not the batch's.
        guided = [request for request in requests[::-1] if self._params[request].grammar is not None]
        masks = grammar.bitmask([self._params[request].grammar or () for request in guided], self._vocab)
        return Fields(
            stands_for="InputBatch",
            req_ids=[self._requests[request] for request in requests],
            num_reqs=count,
            num_reqs_after_padding=count + padding,
            num_tokens=count,
            num_tokens_after_padding=count + padding,
            num_scheduled_tokens=np.ones(count, np.int32),
            num_draft_tokens=0,
            num_draft_tokens_per_req=None,
            has_prefill=False,
            has_structured_output_reqs=bool(guided),
            grammar_output=([self._requests[request] for request in guided], masks),
            idx_mapping=mapping,
            idx_mapping_np=slots,
            expanded_idx_mapping=mapping,
            expanded_local_pos=on_device(np.zeros(count, np.int32)),
            query_start_loc=on_device(padded(bounds, count)) if padding else device_bounds,
            query_start_loc_np=padded(bounds, count),
            cu_num_logits=device_bounds,
            cu_num_logits_np=bounds,
            seq_lens=on_device(padded(lengths, 0)),
            seq_lens_cpu_upper_bound=torch.from_numpy(lengths),
            input_ids=on_device(padded(self._last_tokens[requests], self._vocab - 1)),
            positions=on_device(padded(positions.astype(np.int64), 777)),
            logits_indices=on_device(np.arange(count, dtype=np.int64)),
        )

    def step(self, logits: Any, batch: Fields) -> Any:
        """One token for each request."""
        if batch.has_structured_output_reqs:
            self._grammars.apply_grammar_bitmask(logits, batch, *batch.grammar_output)
        output = self.sampler(logits, batch)
        self.logprobs = output.logprobs_tensors
        return output.sampled_token_ids[:, 0]


def _late_tokens(params: SamplingParams, decoded: int) -> int:
    """How many of its tokens come after it is admitted, which takes at least one."""
    return min(decoded, len(params.output), len(params.prompt) + len(params.output) - 1)
