"""Tells the harness that a call is slow through no fault of the sampler, so that its time limit starts again.

Compilers end by themselves, and the executor counts instructions, so neither needs a clock to find a hang.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

from .wire import Wire

PERIOD_SECONDS = 2


class _Pulse:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.wire: Wire | None = None
        self.depth = 0
        self.has_worked = False
        self.thread: threading.Thread | None = None

    def beat(self) -> None:
        while True:
            time.sleep(PERIOD_SECONDS)
            with self.lock:
                if self.wire and (self.depth or self.has_worked):
                    self.wire.send({"status": "working"})
                self.has_worked = False


_pulse = _Pulse()


@contextlib.contextmanager
def reported_to(wire: Wire) -> Iterator[None]:
    """Around one call. Nothing is sent once this is left, so the reply has the wire to itself."""
    _pulse.wire = wire
    try:
        yield
    finally:
        with _pulse.lock:
            _pulse.wire, _pulse.has_worked = None, False


@contextlib.contextmanager
def working() -> Iterator[None]:
    if _pulse.thread is None:
        _pulse.thread = threading.Thread(target=_pulse.beat, daemon=True)
        _pulse.thread.start()
    _pulse.depth += 1
    try:
        yield
    finally:
        _pulse.depth -= 1
        _pulse.has_worked = True
