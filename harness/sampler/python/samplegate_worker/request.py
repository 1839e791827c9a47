"""What a row carries besides its logits and filters: `RowState` of harness/call/state.rs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int] = ()
    output: Sequence[int] = ()
    repetition: float = 1.0
    frequency: float = 0.0
    presence: float = 0.0
    bias: Sequence[tuple[int, float]] = ()
    allowed: Sequence[int] | None = None
    bad_words: Sequence[Sequence[int]] = ()
    min_tokens: int = 0
    stop_ids: Sequence[int] = ()
    unseeded: bool = False
    position: int = 0

    def earlier(self, steps: int) -> "Request":
        """As it was this many tokens ago, or at its start."""
        return replace(self, output=self.output[: max(len(self.output) - steps, 0)])


PLAIN = Request()
# How many of a history's last tokens are decoded step by step, in a call that tries a sampler's state.
STEPS = 2


def stranger(vocab: int) -> Request:
    """One that uses everything, and on every token up to 512, so that whatever it leaves in a slot shows."""
    ids = range(min(vocab, 512))
    return Request(
        prompt=ids[::-1],
        output=ids,
        repetition=1.7,
        frequency=0.9,
        presence=1.1,
        bias=[(token, 2.0) for token in ids],
        allowed=ids[::2],
        bad_words=[[token] for token in ids[1:64:2]],
        min_tokens=1024,
        stop_ids=ids[:64:2],
        position=12345,
    )


def scattered(rows: int) -> list[int]:
    """A slot for each row, out of twice as many and one. None is its row's number."""
    return [(2 * rows - 2 * row) if 2 * rows != 3 * row else 2 * rows - 1 for row in range(rows)]
