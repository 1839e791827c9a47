"""FlashInfer's `chain_speculative_sampling`, which verifies drafts token by token from probabilities."""

from typing import Any

import numpy as np
import torch
from samplegate_worker.drafts import Round, declaration
from samplegate_worker.wire import FaultError, Message

from . import calls
from .draws import OFFSET_STEP, mixed_seed

FUNCTION = "chain_speculative_sampling"
ROW_SEEDS = "verify/row-seeds"


class Chain:
    def __init__(self) -> None:
        # The seeds and the positions of the last call that used torch's generator.
        self._last: tuple[bytes, bytes] = b"", b""

    def declarations(self) -> list[Message]:
        if not hasattr(calls.sampling(), FUNCTION):
            return []
        # It would read a placeholder as an index. A row's stream also depends on its slot.
        shared: Message = {"placeholders": False, "positions": True, "most_requests": 256}
        summary = f"{FUNCTION}, with torch's generator."
        verifiers = [declaration("verify", summary, outcomes=24_000, **shared)]
        seed = calls.parameter(FUNCTION, "seed")
        if seed and "Tensor" in str(seed.annotation):
            summary = "The same with a seed and an offset for each row, and `deterministic=False`."
            quick = ["joint", "rounds/sampled", "seeds"]
            verifiers.append(declaration(ROW_SEEDS, summary, outcomes=6_000, quick=quick, **shared))
        return verifiers

    def verify(self, verifier: str, given: Round) -> Any:
        def on_device(array: Any) -> Any:
            return torch.from_numpy(array).to("cuda")

        target, seeds = on_device(given.target).softmax(dim=-1), given.columns["seeds"]
        if given.draft is None:
            draft = on_device((np.arange(given.vocab) == given.draft_ids[:, :, None]).astype(np.float32))
        else:
            draft = on_device(given.draft).softmax(dim=-1)
        named: dict[str, Any] = {}
        if verifier == ROW_SEEDS:
            offsets = on_device(OFFSET_STEP * given.positions)
            named = {"seed": on_device(seeds.view(np.int64)), "offset": offsets, "deterministic": False}
        else:
            self._seed_generator(seeds, given.positions)
        results = getattr(calls.sampling(), FUNCTION)(
            draft, on_device(given.draft_ids.copy()), target, **named
        )
        answer = given.answer(given.draft_ids, results[0])
        _check_emitted(answer[:, given.steps :], results[2].cpu().numpy())
        return answer

    def _seed_generator(self, seeds: Any, positions: Any) -> None:
        """A later round of the same requests goes on from wherever FlashInfer left the generator."""
        last, self._last = self._last, (seeds.tobytes(), positions.tobytes())
        if last[0] != self._last[0] or last[1] == self._last[1]:
            torch.cuda.manual_seed(mixed_seed(seeds))


def _check_emitted(outcome: Any, emitted: Any) -> None:
    """A server cuts each outcome by this count."""
    accepted = np.logical_and.accumulate(outcome >= 0, axis=1).sum(axis=1) - 1
    for row in np.flatnonzero((accepted != emitted) & (accepted >= 0))[:1]:
        detail = f"`{FUNCTION}` counts {emitted[row]} emitted drafts in the outcome {outcome[row].tolist()}"
        raise FaultError("shape", detail)
