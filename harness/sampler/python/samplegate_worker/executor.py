"""Runs PTX in `samplegate executor`, on the memory of host tensors.

harness/sampler/executor/serve.rs is the other end.
"""

import contextlib
import mmap
import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import progress, settings, storages, trace
from .wire import FaultError, Message, SetupError, Wire

# Device addresses are made up, so that they repeat, and so far apart that no index reaches another tensor.
FIRST_ADDRESS = 0x4000_0000_0000
SPACING = 1 << 38
# Each launch allocates its buffers anew, and glibc would hand their pages back and fault them in again.
KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

# A file and line of the PTX's debug information, to those of the source tree. None for a library's file.
Locate = Callable[[str, int], tuple[str, int] | None]


@dataclass
class Card:
    name: str
    architecture: str
    major: int
    minor: int
    multiprocessors: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_per_block: int
    shared_per_multiprocessor: int


@dataclass
class _Call:
    options: Message
    rows: int = 1
    vocab: int = 1 << 18
    draws: int = 1
    launches: int = 0
    fault: FaultError | None = None

    def most_launches(self) -> int:
        """A loop on the host that never ends is found by counting too."""
        return (4096 + 64 * self.rows * (1 + self.draws)) * (1 + int(self.options.get("queued", 0)))


class Stream:
    """Work that is queued, and the tensors that it may touch."""

    def __init__(self) -> None:
        self.steps: list[Message] = []
        self.buffers: list[Message] = []
        self.memories: list[memoryview] = []
        # By its address on the host: each storage, which must outlive the work, and its device address.
        self._mapped: dict[int, tuple[Any, int]] = {}

    def address(self, tensor: Any) -> int:
        storage = tensor.untyped_storage()
        start, length = storage.data_ptr(), storage.nbytes()
        if not length:
            return 0
        if start not in self._mapped:
            # Compilers specialise on a pointer's alignment to 16 bytes, which they read on the host.
            base = FIRST_ADDRESS + SPACING * len(self._mapped) + start % 16
            self._mapped[start] = storage, base
            notes = storages.notes(tensor)
            for offset, size in notes.spans or [(0, length)]:
                self.buffers.append({"address": base + offset, "length": size, "poisoned": notes.poisoned})
                self.memories.append(storages.memory_at(start + offset, size))
        return int(self._mapped[start][1] + tensor.data_ptr() - start)

    def launch(
        self,
        module: int,
        kernel: str,
        grid: Sequence[int],
        block: Sequence[int],
        shared: int,
        parameters: Sequence[bytes],
        cluster: Sequence[int] | None = None,
        cooperative: bool = False,
        max_shared: int | None = None,
        non_portable_cluster: bool = False,
        label: str | None = None,
    ) -> None:
        """`max_shared` is the dynamic shared memory that the host opted in to. Reports use `label`."""
        self.steps.append(
            {
                "step": "launch",
                "module": module,
                "kernel": kernel,
                "label": label or kernel,
                "grid": list(grid),
                "block": list(block),
                "cluster": cluster and list(cluster),
                "shared": shared,
                "max_shared": max_shared,
                "non_portable_cluster": non_portable_cluster,
                "cooperative": cooperative,
                "parameters": [list(parameter) for parameter in parameters],
            }
        )

    def fill(self, address: int, byte: int, length: int) -> None:
        self.steps.append({"step": "fill", "address": address, "byte": byte & 0xFF, "length": length})

    def copy(self, to: int, source: int, length: int) -> None:
        self.steps.append({"step": "copy", "to": to, "source": source, "length": length})


class Executor:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [settings.current.samplegate, "executor"], stdin=theirs.fileno(), env=KEEP_HEAP | os.environ
            )
        self._wire = Wire(ours)
        try:
            self.card = Card(**self._ask({"op": "card"}))
        except FaultError as error:
            raise SetupError(str(error)) from None
        self.all_multiprocessors = self.card.multiprocessors

    def execution(self) -> Message:
        return {"on": "executor", "card": self.card.name, "architecture": self.card.architecture}

    def load(self, ptx: Path, locate: Locate, by_triton: bool = False) -> int:
        """`locate` must move all the lines of a file alike."""
        with ptx.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            named = [name.decode() for name in re.findall(rb'\.file\s+\d+\s+"([^"]*)"', text)]
        places = {name: locate(name, 1) for name in named}
        files = {name: {"path": at[0], "shift": at[1] - 1} for name, at in places.items() if at}
        origin = {"files": files, "by_triton": by_triton}
        return int(self._ask({"op": "load", "path": str(ptx), "origin": origin})["module"])

    def describe(self, module: int, kernel: str) -> Message:
        return self._ask({"op": "describe", "module": module, "kernel": kernel})

    def resident_blocks(self, module: int, kernel: str, threads: int, shared: int) -> int:
        request = {
            "op": "occupancy",
            "module": module,
            "kernel": kernel,
            "threads": threads,
            "shared": shared,
        }
        return int(self._ask(request)["blocks"])

    def claim(self, multiprocessors: int | None) -> None:
        """Until the next call, the card has this many multiprocessors. None gives it all its own."""
        self.card.multiprocessors = multiprocessors or self.all_multiprocessors

    @contextlib.contextmanager
    def stream(self) -> Iterator[Stream]:
        stream = Stream()
        yield stream
        if stream.steps:
            self._run(stream)

    def _run(self, stream: Stream) -> None:
        _call.launches += len(stream.steps)
        if _call.launches > _call.most_launches():
            raise _fail(
                "hang", f"the call was still launching kernels after {_call.most_launches()} launches"
            )
        request = {
            "op": "run",
            "options": _call.options | {"multiprocessors": self.card.multiprocessors},
            "size": {"rows": _call.rows, "vocab": _call.vocab, "draws": _call.draws},
            "buffers": stream.buffers,
            "steps": stream.steps,
        }
        reply = self._ask(request, stream.memories)
        trace.launches.update(reply["launches"])
        trace.add_readings(reply["probes"])
        trace.counted.extend(reply["counted"])
        for hazard in reply["hazards"]:
            trace.add_hazard(hazard)
        if reply["fault"]:
            raise _fail(**reply["fault"])

    def _ask(self, request: Message, memories: Sequence[memoryview] = ()) -> Message:
        try:
            with progress.working():
                self._wire.send(request, *memories)
                reply = self._wire.receive()
                for index in reply.get("stored", ()):
                    self._wire.read_into(memories[index])
        except (EOFError, OSError):
            # A signal is a kill or a failed allocation. An exit is the executor's failure, not the sampler's.
            status = self._process.wait()
            how = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            raise _fail("machine" if status < 0 else "unmodelled", f"the executor {how}", True) from None
        if "refused" in reply:
            raise _fail(**reply["refused"])
        return reply


_call = _Call({})
_shared: Executor | None = None


def shared() -> Executor:
    global _shared
    if _shared is None:
        _shared = Executor()
        _shared.claim(_call.options.get("multiprocessors"))
    return _shared


def begin_call(options: Message, rows: int, vocab: int, draws: int) -> None:
    global _call
    _call = _Call(options, rows, vocab, draws)
    if _shared:
        _shared.claim(options.get("multiprocessors"))


def repeat_call() -> None:
    _call.launches = 0


def fault() -> FaultError | None:
    """The call's first fault. As on a card, it stands though the sampler catch or wrap the exception."""
    return _call.fault


def _fail(kind: str, detail: str, spoils: bool = False) -> FaultError:
    error = FaultError(kind, detail, spoils)
    # A launch that the card refuses is an ordinary exception, which a sampler may recover from.
    if kind != "exception":
        _call.fault = _call.fault or error
    return error
