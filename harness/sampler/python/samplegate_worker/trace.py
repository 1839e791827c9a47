"""What ran during the call in hand, as `Trace` in harness/sampler/call.rs."""

from collections import Counter

from .wire import Message

launches: Counter[str] = Counter()
# One for each kind and place.
hazards: dict[str, Message] = {}
routes: set[str] = set()


def clear() -> None:
    for record in (launches, hazards, routes):
        record.clear()


def add_hazard(hazard: Message) -> None:
    hazards.setdefault(repr([hazard[key] for key in ("kind", "space", "kernel", "lines")]), hazard)


def message() -> Message:
    return {"launches": launches, "hazards": list(hazards.values()), "routes": sorted(routes)}
