"""The worker's side of the protocol in harness/sampler/worker/protocol.rs."""

import json
import os
import socket
import struct
from typing import Any

Message = dict[str, Any]


class SetupError(Exception):
    """The machine or the user's input is at fault, and not the sampler."""


class FaultError(Exception):
    """The sampler broke its contract without raising."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


class Wire:
    def __init__(self) -> None:
        # Moved off standard input, where a sampler might read from it.
        self._socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def read_into(self, buffer: Any) -> None:
        view = memoryview(buffer).cast("B")
        while view:
            received = self._socket.recv_into(view)
            if not received:
                os._exit(0)
            view = view[received:]

    def receive(self) -> Message:
        length = bytearray(4)
        self.read_into(length)
        text = bytearray(struct.unpack("<I", length)[0])
        self.read_into(text)
        message: Message = json.loads(text)
        return message

    def send(self, header: Message, array: Any = None) -> None:
        text = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        self._socket.sendall(struct.pack("<I", len(text)) + text)
        if array is not None:
            self._socket.sendall(memoryview(array).cast("B"))
