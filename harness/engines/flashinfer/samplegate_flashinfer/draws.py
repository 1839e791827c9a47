"""Many draws for each row, from functions that make one: by calling again, or with more rows."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .calls import Rows
from .subsets import by_settings, subset, taken

# One of calls.py. Where a route has several, they take turns.
Draw = Callable[..., Any]
# Takes the functions, the rows, their seeds and the draws for each row, and gives ids [rows, draws].
Manner = Callable[[Sequence[Draw], Rows, Any, int], Any]

# The most that one call is given, of rows and of their logits.
ROWS, LOGITS = 256, 1 << 22
# More than a draw takes from its Philox stream: FlashInfer itself allows 32.
OFFSET_STEP = 64
LONG_ROW = 1 << 16


def in_batches(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int, **named: Any) -> Any:
    """The batch as it is, and then copies of it. The draws come from torch's generator, as a server's do."""
    torch.cuda.manual_seed(mixed_seed(seeds))
    count, vocab = rows.logits.shape
    ids = []
    for function, copies in zip(
        itertools.cycle(functions), _shares(draws, min(ROWS, LOGITS // vocab) // count)
    ):
        copied = taken(rows, torch.arange(count, device="cuda").repeat(copies))
        ids.append(function(copied, **named).view(copies, count).T)
    return torch.cat(ids, dim=1)


def not_deterministic(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int) -> Any:
    return in_batches(functions, rows, seeds, draws, deterministic=False)


def through_indices(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int) -> Any:
    """No row is copied, and the draws are not in their rows' order."""
    generator = torch.Generator(device="cuda")
    generator.manual_seed(mixed_seed(seeds))
    count = len(rows.logits)
    ids = []
    for function, copies in zip(itertools.cycle(functions), _shares(draws, ROWS // count)):
        indices = torch.arange(count, dtype=torch.int32, device="cuda").flip(0).repeat(copies)
        ids.append(function(rows, indices=indices, generator=generator).view(copies, count).T.flip(0))
    return torch.cat(ids, dim=1)


def with_scalars(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int) -> Any:
    turns = itertools.count()
    return by_settings(
        lambda alike: in_batches(functions, alike, np.append(seeds, np.uint64(next(turns))), draws)
    )(rows)


def on_long_rows(manner: Manner) -> Manner:
    """Masked tokens make each row long enough for the path that selects the top k first."""

    def padded(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int) -> Any:
        missing = max(LONG_ROW - rows.logits.shape[1], 0)
        logits = torch.nn.functional.pad(rows.logits, (0, missing), value=-torch.inf)
        return manner(functions, dataclasses.replace(rows, logits=logits), seeds, draws)

    return padded


def with_row_seeds(functions: Sequence[Draw], rows: Rows, seeds: Any, draws: int) -> Any:
    """A seed and an offset for each slot of the batch.

    A stream also depends on its slot, so a row always takes the same slots. The first is another
    request's, whose seed changes with the batch. So a row's draws follow from its own seed alone, unless
    that request's is read.
    """
    stranger, vocab = mixed_seed(seeds), rows.logits.shape[1]
    ids = []
    for row, seed in enumerate(seeds.view(np.int64).tolist()):
        alone, parts, made = subset(rows, [row]), [], 0
        for function, copies in zip(
            itertools.cycle(functions), _shares(draws, min(ROWS, LOGITS // vocab) - 1)
        ):
            copied = taken(alone, torch.zeros(1 + copies, dtype=torch.int64, device="cuda"))
            offsets = [stranger >> 33, *range(OFFSET_STEP * made, OFFSET_STEP * (made + copies), OFFSET_STEP)]
            seed_of_slot = torch.tensor([stranger >> 1] + [seed] * copies, device="cuda")
            parts.append(function(copied, seed=seed_of_slot, offset=torch.tensor(offsets, device="cuda"))[1:])
            made += copies
        ids.append(torch.cat(parts))
    return torch.stack(ids)


def _shares(draws: int, most: int) -> Iterator[int]:
    """One draw, so that the batch has the shape that the case gave it, and then at most `most` at a time."""
    yield 1
    most = max(most, 1)
    yield from (min(most, draws - made) for made in range(1, draws, most))


def mixed_seed(seeds: Any) -> int:
    """One seed of 64 bits, as torch.seed() gives, in which every bit of every row's counts."""
    return int.from_bytes(hashlib.sha256(seeds.tobytes()).digest()[:8], "little")
