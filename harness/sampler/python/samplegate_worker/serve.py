"""Loads the sampler, then answers requests until the harness hangs up."""

import contextlib
import faulthandler
import gc
import hashlib
import importlib
import json
import os
import platform
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from . import settings
from .machine import is_machines_fault
from .peak import Ledger
from .wire import FaultError, Message, MissingError, SetupError, Wire

PACKAGES = {"triton": "triton==3.8.0", "flashinfer": "flashinfer-python"}
# Modules whose code is the sampler, though no patch reaches them.
WITNESSED = ("transformers.generation.logits_process", "flashinfer.sampling")
TRACEBACK_CHARACTERS = 4000


def main() -> None:
    wire = Wire.to_harness()
    faulthandler.enable(all_threads=False)
    # The harness sends this before it ends a worker that hangs.
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    # Importing torch makes millions of objects that stay, and each collection would walk them all.
    gc.disable()
    try:
        if sys.version_info < (3, 10):  # noqa: UP036
            raise SetupError("Python 3.10 or newer is needed; name one with --python")
        server = Server(wire, wire.receive(), json.loads(sys.argv[1]))
        wire.send({"status": "ready", "profile": server.profile()})
    except BaseException as error:
        if is_machines_fault(error):
            fault = {"kind": "machine", "detail": _traceback(error)}
            wire.send({"status": "fault", "fault": fault, "trace": {}, "restart": True})
        else:
            wire.send({"status": "error", "message": _setup_message(error)})
        os._exit(0)
    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            server.answer(wire.receive())
    os._exit(0)


def _setup_message(error: BaseException) -> str:
    if isinstance(error, SetupError | MissingError):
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
    # The packages of the worker and of the engines' adapters lie side by side.
    ours = (str(Path(__file__).parents[1] / "samplegate_"), "<frozen ")
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    text = "".join(summary.format()).strip()
    # Whole words, since the end of a path that was cut in two would not be known for one.
    return text if len(text) <= TRACEBACK_CHARACTERS else text[-TRACEBACK_CHARACTERS:].split(" ", 1)[-1]


class Server:
    def __init__(self, wire: Wire, request: Message, given: Message) -> None:
        folders = {name: Path(given[name]) for name in ("cache", "scratch")} | {"root": Path(request["root"])}
        facts = {name: given[name] for name in ("gpu", "samplegate", "engine")}
        vars(settings.current).update(folders, **facts, files=request["files"])
        # Imported only now, so that a Python with no NumPy gets a message.
        from . import triton_setup

        triton_setup.prepare()
        self._wire, self._root = wire, settings.current.root
        if "instrumented" in settings.current.engine:
            importlib.import_module(f"{__package__}.tracing").start(self._root)
        module, _, name = given["target"].partition(":")
        self._target = getattr(importlib.import_module(module), name)(self._root, request["entry"])
        self._staged: Any = None
        self._on_gpu = self._target.device == "cuda" and settings.current.gpu is not None
        if self._target.device is not None:
            import torch

            if self._on_gpu and not torch.cuda.is_available():
                raise SetupError(
                    "a GPU is present but this torch cannot use it; `--device emulated` runs without it"
                )
        self._ledger = Ledger(sys.modules["torch"].cuda) if self._on_gpu else None

    def profile(self) -> Message:
        from . import cache, kernels

        toolchain = {"python": platform.python_version()}
        for name in ("numpy", "torch", "triton", "transformers", "flashinfer"):
            if version := getattr(sys.modules.get(name), "__version__", None):
                toolchain[name] = str(version)
        files = {name: Path(sys.modules[name].__file__ or "") for name in WITNESSED if name in sys.modules}
        unhashed = set(kernels.loaded_files(self._root)).difference(settings.current.files)
        files |= {file: self._root / file for file in unhashed}
        modules = {
            name: {"path": file.name, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
            for name, file in files.items()
        }
        own: Message = self._target.describe()
        build = {
            "toolchain": toolchain | own.pop("toolchain", {}),
            "modules": modules | own.pop("modules", {}),
            "flags": own.pop("flags", []),
            "reused": cache.reused,
            "rebuilt": cache.rebuilt,
        }
        execution = settings.current.gpu if self._on_gpu else {"on": "cpu"}
        known = own["kernels"] if "kernels" in own else kernels.hashes(self._root)
        return {"pace": "fast", "execution": execution, "kernels": known, "build": build} | own

    def answer(self, request: Message) -> None:
        from . import executor, progress, trace

        if request["op"] == "profile":
            return self._wire.send({"status": "ready", "profile": self.profile()})
        trace.clear()
        try:
            with progress.reported_to(self._wire):
                reply, arrays = self._perform(request)
            if fault := executor.fault():
                raise fault
        except BaseException as error:
            reply, arrays = self._failure(executor.fault() or error), []
        ran = trace.message() | {"files": sorted(self._target.files())}
        return self._wire.send(reply | {"trace": ran}, *arrays)

    def _failure(self, error: BaseException) -> Message:
        if isinstance(error, ModuleNotFoundError | MissingError | SetupError):
            return {"status": "error", "message": _setup_message(error)}
        if isinstance(error, FaultError):
            kind, detail, spoiled = error.kind, str(error), error.spoils
        elif is_machines_fault(error):
            kind, detail, spoiled = "machine", _traceback(error), True
        else:
            # An error on a GPU can spoil the whole context.
            kind, detail, spoiled = "exception", _traceback(error), self._on_gpu
            if self._on_gpu and "illegal memory access" in str(error):
                kind = "bounds"
        return {"status": "fault", "fault": {"kind": kind, "detail": detail}, "restart": spoiled}

    def _perform(self, request: Message) -> tuple[Message, list[Any]]:
        from . import executor, trace, uncounted
        from .arrays import Arrays, Batch
        from .drafts import Round
        from .timing import DeviceClock, WallClock

        if request["op"] == "time":
            executor.repeat_call()
            return {"status": "timed", "microseconds": self._staged[1].microseconds(request["cache"])}, []
        if request["op"] == "timed_output":
            (function, clock), self._staged = self._staged, None
            return {"status": "done"}, [clock.arrays.answer(function, clock.result, 1)]

        try:
            batch, is_staging = Batch(self._wire, request["layout"]), request["op"] == "stage"
        except MemoryError:
            # The harness is still writing and reads no reply, so it learns the cause from the output.
            traceback.print_exc(limit=0)
            os._exit(1)
        if request["op"] == "verify":
            executor.begin_call(request["options"], batch.rows, batch.vocab, 1)
            given = Round(batch, request["drafts"])
            return {"status": "done"}, [self._target.verify(request["verifier"], given, request["options"])]
        function = request["function"]
        draws, options = request.get("draws", 1), request.get("options", {"timed": True})
        if options.get("counted"):
            options["timed"] = True
        executor.begin_call(options, batch.rows, batch.vocab, draws)
        if ledger := self._ledger if is_staging else None:
            self._staged = None
            ledger.before_inputs()
        arrays = Arrays(batch, self._target.device)
        if ledger:
            ledger.after_inputs()
        call = self._target.bind(function, arrays, draws, options)
        if is_staging:
            self._staged = function, DeviceClock(arrays, call, ledger) if ledger else WallClock(arrays, call)
            return {"status": "staged", "staged": self._staged[1].staged}, []
        if options.get("counted"):
            # A server's first call also makes the workspaces that its later ones reuse.
            call()
            arrays.restore()
            trace.clear()
            with uncounted.noted():
                result = call()
            return {"status": "done"}, [arrays.answer(function, result, draws)]
        for _ in range(options["queued"]):
            call()
            arrays.restore()
        return {"status": "done"}, [arrays.answer(function, call(), draws)]
