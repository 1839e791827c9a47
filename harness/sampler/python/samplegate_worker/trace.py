"""What ran during the call in hand, as `Trace` in harness/sampler/call.rs."""

from collections import Counter
from typing import Any

from .wire import Message

launches: Counter[str] = Counter()
# One for each kind and place.
hazards: dict[str, Message] = {}
routes: set[str] = set()
# As `Cost`, in a call that asks to be counted.
counted: list[Message] = []
uncounted: dict[str, Message] = {}
# As `Readings`: the closest operands of each probe and outcome. The first reply also has what ran on import.
probes: dict[int, list[tuple[float, float] | None]] = {}

# Operands are held to this. Those that are not numbers are given as far apart as that allows.
LARGEST = 1e300


def clear() -> None:
    for record in (launches, hazards, routes, counted, uncounted):
        record.clear()


def record(probe: int, outcome: bool, left: float = -LARGEST, right: float = LARGEST) -> None:
    if not (-LARGEST <= left <= LARGEST and -LARGEST <= right <= LARGEST):
        # In this order, a NaN gives way to the limit.
        left, right = min(max(-LARGEST, left), LARGEST), max(min(LARGEST, right), -LARGEST)
    reading = probes.setdefault(probe, [None, None])
    closest = reading[outcome]
    if closest is None or abs(left - right) < abs(closest[0] - closest[1]):
        reading[outcome] = float(left), float(right)


def add_readings(readings: list[Any]) -> None:
    for probe, reading in readings:
        for outcome in (False, True):
            if reading[outcome]:
                record(probe, outcome, *reading[outcome])


def add_hazard(hazard: Message) -> None:
    hazards.setdefault(repr([hazard[key] for key in ("kind", "space", "kernel", "lines")]), hazard)


def message() -> Message:
    cost = {"launches": counted, "uncounted": uncounted}
    readings = list(probes.items())
    probes.clear()
    return {
        "probes": readings,
        "launches": launches,
        "hazards": list(hazards.values()),
        "routes": sorted(routes),
        "cost": cost,
    }
