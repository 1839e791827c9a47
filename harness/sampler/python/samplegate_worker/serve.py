"""Loads the sampler, then answers requests until the harness hangs up."""

import faulthandler
import hashlib
import json
import os
import pkgutil
import platform
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from .machine import is_machines_fault
from .wire import FaultError, Message, SetupError, Wire

PACKAGES = {"triton": "triton==3.8.0", "flashinfer": "flashinfer-python"}
# Modules whose code is the sampler, though no patch reaches them.
WITNESSED = ("transformers.generation.logits_process", "flashinfer.sampling")
TRACEBACK_CHARACTERS = 4000


def main() -> None:
    wire = Wire()
    faulthandler.enable(all_threads=False)
    # The harness sends this before it ends a worker that hangs.
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    try:
        if sys.version_info < (3, 10):  # noqa: UP036
            raise SetupError("Python 3.10 or newer is needed; name one with --python")
        server = Server(wire, wire.receive(), gpu=json.loads(sys.argv[1]), target=sys.argv[2])
        wire.send({"status": "ready", "profile": server.profile()})
    except BaseException as error:
        wire.send({"status": "error", "message": _setup_message(error)})
        os._exit(0)
    while True:
        server.answer(wire.receive())


def _setup_message(error: BaseException) -> str:
    if isinstance(error, SetupError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        command = f"{sys.executable} -m pip install {PACKAGES.get(package, package)}"
        return (
            f"there is no Python module `{error.name}`: run `{command}`, or name another Python with --python"
        )
    return f"importing it fails:\n{_traceback(error)}"


def _traceback(error: BaseException) -> str:
    """Without the frames of the worker and of the import system, which are not the user's concern."""
    summary = traceback.TracebackException.from_exception(error)
    ours = (os.path.dirname(__file__), "<frozen ")
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    text = "".join(summary.format()).strip()
    # Whole words, since the end of a path that was cut in two would not be known for one.
    return text if len(text) <= TRACEBACK_CHARACTERS else text[-TRACEBACK_CHARACTERS:].split(" ", 1)[-1]


class Server:
    def __init__(self, wire: Wire, request: Message, gpu: Message | None, target: str) -> None:
        self._wire, self._root, self._gpu = wire, Path(request["root"]), gpu
        self._ours = set(request["files"])
        kind = pkgutil.resolve_name(target)
        self._target = kind(self._root, request["entry"], on_gpu=gpu is not None)
        self._staged: Any = None
        if self._target.device is not None:
            import torch

            if self._target.device == "cuda" and not torch.cuda.is_available():
                raise SetupError(
                    "a GPU is present but this torch cannot use it; `--device emulated` runs without it"
                )

    def profile(self) -> Message:
        from . import kernels

        known = kernels.hashes(self._root)
        on_gpu = self._target.device == "cuda"
        interpreted = bool(known) and self._gpu is None
        toolchain = {"python": platform.python_version()}
        for name in ("numpy", "torch", "triton", "transformers", "flashinfer"):
            if version := getattr(sys.modules.get(name), "__version__", None):
                toolchain[name] = str(version)
        files = {name: Path(sys.modules[name].__file__ or "") for name in WITNESSED if name in sys.modules}
        files |= {
            file: self._root / file for file in kernels.loaded_files(self._root) if file not in self._ours
        }
        modules = {
            name: {"path": file.name, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
            for name, file in files.items()
        }
        try:
            semantics = json.loads(json.dumps(self._target.semantics))
        except (TypeError, ValueError) as error:
            raise SetupError(f"SEMANTICS must be a dict of plain values: {error}") from None
        return {
            "semantics": semantics,
            "abilities": self._target.abilities(),
            "pace": "interpreted" if interpreted else "fast",
            "execution": self._gpu if on_gpu else {"on": "interpreted" if interpreted else "cpu"},
            "kernels": known,
            "build": {"toolchain": toolchain, "modules": modules},
        }

    def answer(self, request: Message) -> None:
        from . import kernels

        kernels.count_launches()
        kernels.launches.clear()
        array = None
        try:
            reply, array = self._perform(request)
        except (ModuleNotFoundError, SetupError) as error:
            reply = {"status": "error", "message": _setup_message(error)}
        except FaultError as error:
            reply = {
                "status": "fault",
                "fault": {"kind": error.kind, "detail": str(error)},
                "restart": error.kind == "bounds",
            }
        except BaseException as error:
            # An error on a GPU can spoil the whole context.
            spoiled = self._target.device == "cuda"
            kind = "bounds" if spoiled and "illegal memory access" in str(error) else "exception"
            reply = {
                "status": "fault",
                "fault": {
                    "kind": "machine" if is_machines_fault(error) else kind,
                    "detail": _traceback(error),
                },
                "restart": spoiled,
            }
        trace = {"launches": kernels.launches, "files": kernels.loaded_files(self._root)}
        self._wire.send(reply | {"trace": trace}, array)

    def _perform(self, request: Message) -> tuple[Message, Any]:
        from .arrays import Arrays, Batch
        from .timing import DeviceClock, WallClock

        if request["op"] == "profile":
            return {"status": "ready", "profile": self.profile()}, None
        if request["op"] == "time":
            return {"status": "timed", "microseconds": self._staged[1].microseconds(request["cache"])}, None
        if request["op"] == "timed_output":
            (function, clock), self._staged = self._staged, None
            return {"status": "done"}, clock.arrays.answer(function, clock.result, 1)

        arrays = Arrays(Batch(self._wire, request["layout"]), self._target.device)
        function = request["function"]
        draws, options = request.get("draws", 1), request.get("options", {})
        call = self._target.bind(function, arrays, draws, options)
        if request["op"] == "stage":
            self._staged = (
                function,
                (DeviceClock if self._target.device == "cuda" else WallClock)(arrays, call),
            )
            return {"status": "staged", "staged": self._staged[1].staged}, None
        for _ in range(options["queued"]):
            call()
            arrays.restore()
        return {"status": "done"}, arrays.answer(function, call(), draws)
