"""Times one staged call: by the wall clock on a CPU, and by device events on a GPU."""

import time
from collections.abc import Callable
from typing import Any

from .arrays import Arrays
from .peak import Ledger
from .wire import Message


class WallClock:
    def __init__(self, arrays: Arrays, call: Callable[[], Any]) -> None:
        self.arrays, self._call = arrays, call
        self.result: Any = None
        self.staged: Message = {"graph": False, "peak_bytes": None, "bandwidth": None}

    def microseconds(self, cache: str) -> float:
        self.arrays.restore()
        started = time.perf_counter_ns()
        self.result = self._call()
        return (time.perf_counter_ns() - started) / 1e3


class DeviceClock(WallClock):
    # About 2 ms of spinning, in which the host queues the whole call, so that no launch gap is timed.
    HEAD_START_CYCLES = 4_000_000

    def __init__(self, arrays: Arrays, call: Callable[[], Any], ledger: Ledger) -> None:
        import torch

        super().__init__(arrays, call)
        self._cuda = cuda = torch.cuda
        call()  # compiles
        peak = ledger.peak(arrays.batch.logits.nbytes)
        self._sweep = torch.empty(
            4 * cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda"
        )
        first, second = self._sweep.chunk(2)
        copy = min(self._elapsed(lambda: first.copy_(second)) for _ in range(5))
        self._graph = self._capture()
        self.staged = {
            "graph": self._graph is not None,
            "peak_bytes": peak,
            "is_inflated": ledger.is_inflated(),
            "bandwidth": 1e6 * len(self._sweep) / copy,
        }

    def _capture(self) -> Any:
        """None for a sampler that waits for the device, which a graph cannot hold."""
        cuda = self._cuda
        try:
            # Tried outside a capture first, since a capture that fails can spoil the stream.
            cuda.set_sync_debug_mode("error")
            self._call()
        except RuntimeError:
            return None
        finally:
            cuda.set_sync_debug_mode("default")
        graph = cuda.CUDAGraph()
        try:
            with cuda.graph(graph):
                self.result = self._call()
        except RuntimeError:
            return None
        return graph

    def _elapsed(self, work: Callable[[], Any]) -> float:
        start, stop = (self._cuda.Event(enable_timing=True) for _ in range(2))
        self._cuda._sleep(self.HEAD_START_CYCLES)
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return 1e3 * float(start.elapsed_time(stop))

    def _launch(self) -> None:
        self.result = self._call()

    def microseconds(self, cache: str) -> float:
        self.arrays.restore()
        if cache == "cold":
            self._sweep.zero_()
        return self._elapsed(self._launch if self._graph is None else self._graph.replay)
