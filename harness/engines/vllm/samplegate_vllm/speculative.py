"""vLLM's `RejectionSampler`, in a step where each request has drafts."""

import contextlib
import functools
from typing import Any
from unittest import mock

import numpy as np
import torch
from samplegate_worker.drafts import PLACEHOLDER, Round, declaration
from samplegate_worker.wire import Message, SetupError

from . import drafter, seen
from .machine import Machine
from .params import SamplingParams
from .runner import Fields, Runner

# Each verifier's name, and vLLM's `rejection_sample_method` for it.
METHODS = {"verify": "standard", "verify/block": "block"}
MOST_REQUESTS = 256
# Past the prompt, where vLLM would take a draft for a placeholder.
FIRST_POSITION = 5
# A server verifies in chunks once a batch's logits pass a gibibyte. A small batch of these rows is told
# of a limit that makes it do so, with chunks that keep every pointer aligned.
CHUNKED_VOCAB, CHUNKED_REQUESTS, CHUNK = 1024, 32, 8


class Speculative:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._module = machine, drafter.load("rejection_sampler")
        self._drafter = drafter.Drafter()
        if not hasattr(self._module, "RejectionSampler"):
            raise SetupError("there is no `RejectionSampler`")
        self._runner = functools.lru_cache(4)(functools.partial(Runner, shows_logits=False))
        # A release that cannot be driven should say so now, and not in the middle of a run.
        self._sampler("verify", self._runner(8, MOST_REQUESTS, draft_steps=1), 1)

    def declarations(self) -> list[Message]:
        both = {"filters": True, "draws_drafts": True, "positions": True, "batch_invariant": True}
        shared: Message = both | {"most_requests": MOST_REQUESTS}
        return [
            declaration("verify", "The rejection sampler, token by token.", outcomes=16_000, **shared),
            declaration(
                "verify/block",
                "The rejection sampler, with block verification.",
                outcomes=8_000,
                quick=["joint", "short", "rounds/sampled", "weighted"],
                **shared,
            ),
        ]

    def _sampler(self, verifier: str, runner: Runner, steps: int) -> Any:
        config = Fields(
            stands_for="SpeculativeConfig",
            num_speculative_tokens=steps,
            rejection_sample_method=METHODS[verifier],
            enable_adaptive_verification=False,
            synthetic_acceptance_rates=None,
            fly_window_size=None,
            fly_entropy_threshold=0.3,
            fly_entropy_top_k=3,
        )
        return self._module.RejectionSampler(runner.sampler, config, runner.device)

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        runner = self._runner(given.vocab, max(MOST_REQUESTS, given.requests), draft_steps=given.steps)
        runner.admit([_request(given, row) for row in range(given.requests)])
        decodes = runner.batch(np.arange(given.requests), FIRST_POSITION + given.positions)
        draft_ids, cache = self._draft(given, runner, decodes)
        batch, is_scheduled = _with_drafts(decodes, draft_ids, given.columns["seeds"], runner.device)
        logits = torch.from_numpy(given.target[is_scheduled]).to(runner.device)
        self._machine.claim(options, len(logits), given.vocab)
        try:
            with self._chunks(given):
                output = self._sampler(verifier, runner, given.steps)(logits, batch, cache)
        finally:
            seen.end_step()
        tokens, counts = output.sampled_token_ids.cpu().numpy(), output.num_sampled.cpu().numpy()
        return given.answer(draft_ids, np.where(np.arange(given.steps + 1) < counts[:, None], tokens, -1))

    def _draft(self, given: Round, runner: Runner, decodes: Fields) -> tuple[Any, Any]:
        """The ids with their placeholders, and the cache of the logits that they were drawn from."""
        cache, logits = None, given.draft
        if logits is None:
            logits = (np.arange(given.vocab) == given.draft_ids[:, :, None]).astype(np.float32) - 2
        else:
            slots = int(decodes.idx_mapping_np.max()) + 1
            cache = self._drafter.cache((slots, given.steps, given.vocab), runner.device)
        states, drawn = runner.sampler.sampling_states, []
        for step in range(given.steps):
            rows = torch.from_numpy(logits[:, step].copy()).to(runner.device)
            positions = decodes.positions + step
            drawn.append(self._drafter.draw(rows, positions, decodes.idx_mapping, states, step, cache))
        ids = torch.stack(drawn, dim=1).cpu().numpy()
        return np.where(given.draft_ids == PLACEHOLDER, PLACEHOLDER, ids), cache

    def _chunks(self, given: Round) -> contextlib.AbstractContextManager[Any]:
        is_chunked = given.vocab == CHUNKED_VOCAB and given.requests <= CHUNKED_REQUESTS
        if not is_chunked or not hasattr(self._module, "MAX_CHUNK_BYTES"):
            return contextlib.nullcontext()
        return mock.patch.object(self._module, "MAX_CHUNK_BYTES", CHUNK * given.target[0].nbytes)


def _request(given: Round, row: int) -> SamplingParams:
    temperature, k, p, min_p = (
        given.columns[name][row].item() for name in ("temperature", "k", "p", "min_p")
    )
    seed = int(given.columns["seeds"].view(np.int64)[row])
    return SamplingParams(temperature, k if k < given.vocab else 0, p, min_p, seed)


def _with_drafts(decodes: Fields, draft_ids: Any, seeds: Any, device: Any) -> tuple[Fields, Any]:
    """The `InputBatch` in which each decode is followed by its drafts, and which of the rows it has.

    A request with few drafts has either fewer rows, or placeholders. Its seed's last bit decides which.
    """

    def on_device(array: Any) -> Any:
        return torch.from_numpy(array).to(device)

    last_tokens = decodes.input_ids.cpu().numpy()
    tokens = np.concatenate([last_tokens[:, None], draft_ids], axis=1).astype(np.int32)
    is_scheduled = (tokens != PLACEHOLDER) | (seeds % 2 == 1)[:, None]
    requests, places = np.nonzero(is_scheduled)
    counts = is_scheduled.sum(axis=1, dtype=np.int32)
    bounds = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    starts = decodes.positions.cpu().numpy()
    lengths = (starts + counts).astype(np.int32)
    changed = {
        "num_tokens": len(requests),
        "num_tokens_after_padding": len(requests),
        "num_scheduled_tokens": counts,
        "num_draft_tokens": len(requests) - len(counts),
        "num_draft_tokens_per_req": counts - 1,
        "expanded_idx_mapping": on_device(decodes.idx_mapping_np[requests]),
        "expanded_local_pos": on_device(places.astype(np.int32)),
        "query_start_loc": on_device(bounds),
        "query_start_loc_np": bounds,
        "cu_num_logits": on_device(bounds),
        "cu_num_logits_np": bounds,
        "seq_lens": on_device(lengths),
        "seq_lens_cpu_upper_bound": torch.from_numpy(lengths),
        "input_ids": on_device(tokens[is_scheduled]),
        "positions": on_device(starts[requests] + places),
        "logits_indices": on_device(np.arange(len(requests), dtype=np.int64)),
    }
    return Fields(**vars(decodes) | changed), is_scheduled
