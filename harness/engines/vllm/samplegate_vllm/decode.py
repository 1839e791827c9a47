"""Turns one call of the harness into requests, and into the steps in which they decode.

A row's j-th draw is the token at position j of its request. Draws beyond the first are made many to a step,
by copies of the request that stand at different positions.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from samplegate_worker.arrays import Arrays
from samplegate_worker.request import PLAIN, STEPS

from . import grammar, seen
from .params import SamplingParams
from .routes import Route
from .runner import Runner

# Copies of long rows are held to this many logits in a step.
STEP_LOGITS = 1 << 22
# vLLM refuses a request that names more ids for their logprobs.
MOST_NAMED = 128

_calls_with_no_seed = itertools.count(1)


class Decode:
    def __init__(
        self,
        route: Route,
        arrays: Arrays,
        draws: int,
        shows_logits: bool,
        least: int,
        claim: Callable[[int], None],
        top: int | None = None,
        manner: str | None = None,
    ) -> None:
        """Every step has at least `least` requests, and `claim` is told how many before it runs. With `top`,
        each row asks for the logprobs of that many tokens."""
        self._top, self._manner = top, manner
        self._route, self._arrays, self._draws, self._claim = route, arrays, draws, claim
        batch = arrays.batch
        # A request that asks for its processed logits keeps the batch from FlashInfer by itself.
        batchmate: str | None = None if shows_logits else route.batchmate
        unseeded = [request for request in batch.requests.values() if request.unseeded]
        if route.seeded and len(unseeded) == batch.rows and not shows_logits:
            batchmate = "seeded"
        self._extras = [self._params(0, batchmate)] if batchmate else []
        self._extras += [self._params(0)] * max(least - batch.rows - len(self._extras), 0)
        room = min(route.width, STEP_LOGITS // batch.vocab) - len(self._extras)
        # At least three such steps, since a generator that fails to move on shows only between steps.
        self._copies = max(min(room // batch.rows, draws // 3), 1)
        digest = hashlib.sha256(batch.columns["seeds"].tobytes()).digest()
        self._seed = int.from_bytes(digest[:8], "little") + (next(_calls_with_no_seed) if unseeded else 0)

    def requests(self) -> list[SamplingParams]:
        """Each row in order, for each copy, and then the extra ones."""
        return [self._params(row) for row in range(self._arrays.batch.rows)] * self._copies + self._extras

    def _params(self, row: int, batchmate: str | None = None) -> SamplingParams:
        batch = self._arrays.batch
        temperature, k, p, min_p = (
            batch.columns[name][row].item() for name in ("temperature", "k", "p", "min_p")
        )
        request = PLAIN if batchmate else batch.request(row)
        is_seeded = batchmate == "seeded" or self._route.seeded and not batchmate and not request.unseeded
        seed = int(batch.columns["seeds"].view(np.int64)[row]) if is_seeded else None
        if batchmate:
            temperature = 0.0 if batchmate == "greedy" else temperature or 1.0
        if len(request.output) < request.min_tokens:
            # vLLM tells a request's length by its position, so the ban must last to that of the last draw.
            later = request.position + self._draws - 1
            request = dataclasses.replace(request, min_tokens=request.min_tokens + later)
        # A bitmask changes the logits in place, so raw logprobs would be those of the masked row.
        has_grammar = self._route.has_grammars and (self._top is None or self._route.logprobs_of != "raw")
        has_grammar |= len(request.allowed or ()) > grammar.MOST_LISTED
        params = SamplingParams(
            temperature, k if k < batch.vocab else 0, p, min_p, seed, request, has_grammar
        )
        if self._top is not None and not batchmate:
            params.logprobs = -1 if self._top == batch.vocab else self._top
            # A request may name the ids that it wants. Naming the likeliest must give the same answer.
            names_ids = self._manner == "in_slots" and self._route.logprobs_of == "raw" and row % 2 == 0
            if names_ids and 0 < self._top <= MOST_NAMED:
                likeliest = np.argsort(-batch.logits[row, : batch.vocab], kind="stable")
                params.logprob_token_ids = likeliest[: self._top].tolist()
        return params

    def admit(self, runner: Runner) -> None:
        # vLLM gives a request with no seed one from NumPy.
        np.random.seed(self._seed % (1 << 32))
        runner.admit(self.requests(), STEPS if self._manner == "in_slots" else 0)
        self._runner = runner
        # Made ready here, so that a call which is timed holds nothing but the sampler's work.
        self._first = list(self._steps(0, 1))

    def _steps(self, position: int, copies: int) -> Iterator[tuple[Any, Any, Any]]:
        """Each request's row (None for the batch as it came), vLLM's `InputBatch`, and how many count."""
        rows, extras = self._arrays.batch.rows, len(self._extras)
        ours = np.arange(rows * copies)
        size = self._route.most or len(ours)
        for part in np.split(ours, range(size, len(ours), size)):
            requests = np.concatenate([part, rows * self._copies + np.arange(extras)])
            positions = position + np.concatenate([part // rows, np.zeros(extras, np.intp)])
            sources = np.concatenate([part % rows, np.zeros(extras, np.intp)])
            is_whole = position == 0 and np.array_equal(sources, np.arange(rows))
            index = None if is_whole else torch.from_numpy(sources).to(self._runner.device)
            yield index, self._runner.batch(requests, positions, self._manner == "padding_rows"), len(part)

    def _step(self, index: Any, batch: Any, count: int) -> Any:
        self._claim(batch.num_reqs)
        # The sampler may work in place, so only the first step is given the harness's own memory.
        logits = (
            self._arrays.logits if index is None else self._arrays.pristine_logits().index_select(0, index)
        )
        try:
            return self._runner.step(logits, batch)[:count]
        finally:
            seen.end_step()

    def _seed_flashinfer(self) -> None:
        # Requests with seeds must not depend on this generator, so for them it is left to move on.
        if not self._route.seeded:
            torch.cuda.manual_seed(self._seed)

    def sample(self) -> Any:
        self._seed_flashinfer()
        tokens = [self._step(*step) for step in self._first]
        for position in range(1, self._draws, self._copies):
            steps = self._steps(position, min(self._copies, self._draws - position))
            tokens += [self._step(*step) for step in steps]
        return (torch.cat(tokens) if tokens[1:] else tokens[0]).view(self._draws, -1).T

    def logprobs(self) -> Any:
        self._seed_flashinfer()
        parts = []
        for step in self._first:
            tokens, given, count = self._step(*step), self._runner.logprobs, step[2]
            if given is None:
                return None
            ids, scores = given.logprob_token_ids[:count], given.logprobs[:count]
            parts.append(
                (tokens, scores[:, 0], given.selected_token_ranks[:count], ids[:, 1:], scores[:, 1:])
            )
        return [torch.cat(part) for part in zip(*parts, strict=True)]

    def mask(self) -> Any:
        """The processed logits. vLLM does not filter a greedy row, so that keeps the token it took."""
        self._seed_flashinfer()
        parts = [(self._step(*step), self._runner.processed[: step[2]]) for step in self._first]
        tokens, processed = (torch.cat(part) if part[1:] else part[0] for part in zip(*parts, strict=True))
        self._runner.processed = None
        if (self._arrays.batch.columns["temperature"] == 0).any():
            others = torch.arange(processed.shape[1], device=processed.device) != tokens[:, None]
            processed = processed.masked_fill(
                others & (self._arrays.columns["temperature"] == 0)[:, None], -np.inf
            )
        return processed
