"""Turns one call of the harness into requests, and into the steps in which they decode.

A row's j-th draw is the token at position j of its request. Draws beyond the first are made many to a step,
by copies of the request that stand at different positions.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from samplegate_worker.arrays import Arrays

from . import seen
from .params import SamplingParams
from .routes import Route
from .runner import Runner

# Copies of long rows are held to this many logits in a step.
STEP_LOGITS = 1 << 22


class Decode:
    def __init__(
        self,
        route: Route,
        arrays: Arrays,
        draws: int,
        shows_logits: bool,
        least: int,
        claim: Callable[[int], None],
    ) -> None:
        """Every step has at least `least` requests, and `claim` is told how many before it runs."""
        self._route, self._arrays, self._draws, self._claim = route, arrays, draws, claim
        batch = arrays.batch
        # A request that asks for its processed logits keeps the batch from FlashInfer by itself.
        batchmate = None if shows_logits else route.batchmate
        self._extras = [self._params(0, batchmate)] if batchmate else []
        self._extras += [self._params(0)] * max(least - batch.rows - len(self._extras), 0)
        room = min(route.width, STEP_LOGITS // batch.vocab) - len(self._extras)
        # At least three such steps, since a generator that fails to move on shows only between steps.
        self._copies = max(min(room // batch.rows, draws // 3), 1)
        digest = hashlib.sha256(batch.columns["seeds"].tobytes()).digest()
        self._seed = int.from_bytes(digest[:8], "little")

    def requests(self) -> list[SamplingParams]:
        """Each row in order, for each copy, and then the extra ones."""
        return [self._params(row) for row in range(self._arrays.batch.rows)] * self._copies + self._extras

    def _params(self, row: int, batchmate: str | None = None) -> SamplingParams:
        batch = self._arrays.batch
        temperature, k, p, min_p = (
            batch.columns[name][row].item() for name in ("temperature", "k", "p", "min_p")
        )
        seed = (
            int(batch.columns["seeds"].view(np.int64)[row]) if self._route.seeded and not batchmate else None
        )
        if batchmate:
            temperature = 0.0 if batchmate == "greedy" else temperature or 1.0
        return SamplingParams(temperature, k if k < batch.vocab else 0, p, min_p, seed)

    def admit(self, runner: Runner) -> None:
        # vLLM gives a request with no seed one from NumPy.
        np.random.seed(self._seed % (1 << 32))
        runner.admit(self.requests())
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
            yield index, self._runner.batch(requests, positions), len(part)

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
