"""What ran during the call in hand, as `Trace` in harness/sampler/call.rs."""

from collections import Counter

from .wire import Message

launches: Counter[str] = Counter()
# One for each kind and place.
hazards: dict[str, Message] = {}
routes: set[str] = set()
# As `Cost`, in a call that asks to be counted.
counted: list[Message] = []
uncounted: dict[str, Message] = {}


def clear() -> None:
    for record in (launches, hazards, routes, counted, uncounted):
        record.clear()


def add_hazard(hazard: Message) -> None:
    hazards.setdefault(repr([hazard[key] for key in ("kind", "space", "kernel", "lines")]), hazard)


def message() -> Message:
    cost = {"launches": counted, "uncounted": uncounted}
    return {"launches": launches, "hazards": list(hazards.values()), "routes": sorted(routes), "cost": cost}
