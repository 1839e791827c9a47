"""The worker's side of the protocol in harness/sampler/worker/protocol.rs."""

import json
import os
import socket
import struct
from typing import Any

Message = dict[str, Any]


class SetupError(Exception):
    """The machine or the user's input is at fault, and not the sampler."""


class MissingError(AttributeError):
    """The sampler needs something that a stand-in lacks: our gap, and so a set-up error and no finding."""


class FaultError(Exception):
    """A call gave no usable output, though the sampler did not raise. `spoils` asks for a new worker."""

    def __init__(self, kind: str, detail: str, spoils: bool = False) -> None:
        super().__init__(detail)
        self.kind, self.spoils = kind, spoils


class Wire:
    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer

    @classmethod
    def to_harness(cls) -> "Wire":
        # Moved off standard input, where a sampler might read from it.
        wire = cls(socket.socket(fileno=os.dup(0)))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return wire

    def read_into(self, buffer: Any) -> None:
        view = memoryview(buffer).cast("B")
        while view:
            received = self._socket.recv_into(view)
            if not received:
                raise EOFError
            view = view[received:]

    def receive(self) -> Message:
        length = bytearray(4)
        self.read_into(length)
        text = bytearray(struct.unpack("<I", length)[0])
        self.read_into(text)
        message: Message = json.loads(text)
        return message

    def send(self, header: Message, *arrays: Any) -> None:
        text = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        self._socket.sendall(struct.pack("<I", len(text)) + text)
        for array in arrays:
            self._socket.sendall(memoryview(array).cast("B"))
