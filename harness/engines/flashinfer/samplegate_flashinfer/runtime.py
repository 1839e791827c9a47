"""The Python half of the stand-in CUDA runtime: what FlashInfer's host code launches goes to the executor."""

import collections
import contextlib
import ctypes
import posixpath
import re
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from samplegate_worker import executor, trace
from samplegate_worker.wire import FaultError

from .dlpack import DeviceTensor
from .units import Units

SOURCE = Path(__file__).with_name("runtime.cpp")
# Lines of these are not FlashInfer's own, so a hazard is placed where they were inlined.
FOREIGN = ("/", "../", "3rdparty/")


class _Card(ctypes.Structure):
    _fields_ = tuple(
        (name, c_int)
        for name in (
            "major",
            "minor",
            "multiprocessors",
            "threads_per_multiprocessor",
            "blocks_per_multiprocessor",
            "shared_per_block",
            "shared_per_multiprocessor",
        )
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("cluster", c_uint * 3),
        ("cooperative", c_uint),
        ("dynamic_shared", c_size_t),
        ("arguments", POINTER(c_void_p)),
        ("dynamic_shared_limit", c_int),
        ("large_clusters", c_int),
    )


# The parameters of each hook, in the order of runtime.cpp.
HOOKS: dict[str, tuple[Any, ...]] = {
    "card": (POINTER(_Card),),
    "static_shared": (c_char_p, c_char_p),
    "resident_blocks": (c_char_p, c_char_p, c_int, c_size_t),
    "launch": (c_char_p, c_char_p, POINTER(_Launch)),
    "fill": (c_void_p, c_int, c_size_t),
    "copy": (c_void_p, c_void_p, c_size_t),
    "allocate": (POINTER(c_void_p), c_size_t),
    "unmodelled": (c_char_p,),
}


_record = ctypes.CFUNCTYPE(None, c_uint, ctypes.c_bool, ctypes.c_double, ctypes.c_double)(trace.record)


class _Kernel(NamedTuple):
    module: Any
    name: str
    parameter_sizes: list[int]
    static_shared: int


class Runtime:
    def __init__(self, units: Units, prefix: str) -> None:
        self._units, self._prefix, self._device = units, prefix, executor.shared()
        self._modules: dict[Path, Any] = {}
        self._kernels: dict[tuple[bytes, bytes], _Kernel] = {}
        self._stream: Any = None
        self._error: BaseException | None = None
        # What the last calls were given, which tvm-ffi may still look at as it lets go.
        self._lent: collections.deque[list[Any]] = collections.deque(maxlen=2)
        self._callbacks = [
            ctypes.CFUNCTYPE(c_int, *parameters)(self._guarded(getattr(self, f"_{name}")))
            for name, parameters in HOOKS.items()
        ]

    def attach(self, library: ctypes.CDLL) -> None:
        addresses = [ctypes.cast(callback, c_void_p) for callback in self._callbacks]
        library.samplegate_attach((c_void_p * len(addresses))(*addresses))
        # Only an instrumented build has it.
        with contextlib.suppress(ValueError):
            c_void_p.in_dll(library, "samplegate_probe_hook").value = ctypes.cast(_record, c_void_p).value

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Runs the host code, and then what it launched."""
        self._lent.append([])
        with self._device.stream() as self._stream:
            converted = [self._converted(argument) for argument in arguments]
            try:
                return function(*converted)
            finally:
                converted.clear()
                # The host code saw only an error code, which it may have ignored.
                if error := self._error:
                    self._error = None
                    raise error from None

    def _converted(self, argument: Any) -> Any:
        import torch
        import tvm_ffi

        if not isinstance(argument, torch.Tensor):
            return argument
        if not argument.is_cuda:
            return tvm_ffi.from_dlpack(argument)
        self._lent[-1].append(tensor := DeviceTensor(argument, self._stream.address(argument)))
        return tvm_ffi.from_dlpack(tensor.capsule())

    def _guarded(self, hook: Callable[..., int | None]) -> Callable[..., int]:
        """An exception cannot pass through C++, so it waits for the call to end."""

        def guarded(*arguments: Any) -> int:
            try:
                return hook(*arguments) or 0
            except BaseException as error:
                self._error = self._error or error
                return -1

        return guarded

    def _kernel(self, unit: bytes, name: bytes) -> _Kernel:
        if (unit, name) not in self._kernels:
            path = self._units.ptx(unit.decode(), name.decode())
            if path not in self._modules:
                self._modules[path] = self._device.load(path, self._locate)
            module = self._modules[path]
            found = self._device.describe(module, name.decode())
            self._kernels[unit, name] = _Kernel(
                module, name.decode(), found["parameters"], found["static_shared"]
            )
        return self._kernels[unit, name]

    def _locate(self, file: str, line: int) -> tuple[str, int] | None:
        path = posixpath.normpath(file)
        return None if path.startswith(FOREIGN) else (self._prefix + path, line)

    def _card(self, card: Any) -> None:
        for name, *_ in _Card._fields_:
            setattr(card.contents, name, getattr(self._device.card, name))

    def _static_shared(self, unit: bytes, name: bytes) -> int:
        return self._kernel(unit, name).static_shared

    def _resident_blocks(self, unit: bytes, name: bytes, threads: int, dynamic_shared: int) -> int:
        kernel = self._kernel(unit, name)
        return int(self._device.resident_blocks(kernel.module, kernel.name, threads, dynamic_shared))

    def _launch(self, unit: bytes, name: bytes, pointer: Any) -> None:
        kernel, launch = self._kernel(unit, name), pointer.contents
        self._stream.launch(
            kernel.module,
            kernel.name,
            tuple(launch.grid),
            tuple(launch.block),
            launch.dynamic_shared,
            [
                ctypes.string_at(launch.arguments[index], size)
                for index, size in enumerate(kernel.parameter_sizes)
            ],
            cluster=tuple(launch.cluster) if any(launch.cluster) else None,
            cooperative=bool(launch.cooperative),
            max_shared=launch.dynamic_shared_limit,
            non_portable_cluster=bool(launch.large_clusters),
            label=template_name(kernel.name),
        )

    def _fill(self, address: int | None, byte: int, length: int) -> None:
        self._stream.fill(address or 0, byte, length)

    def _copy(self, to: int | None, source: int | None, length: int) -> None:
        self._stream.copy(to or 0, source or 0, length)

    def _allocate(self, address: Any, length: int) -> None:
        import torch

        self._lent[-1].append(memory := torch.empty(length, dtype=torch.uint8, device="cuda"))
        address[0] = self._stream.address(memory)

    def _unmodelled(self, what: bytes) -> None:
        raise FaultError("unmodelled", f"the host code calls {what.decode()}, which needs a GPU")


def template_name(mangled: str) -> str:
    """`Kernel` for `flashinfer::sampling::Kernel<...>(...)`."""
    name, rest = mangled, re.sub(r"^_ZN?L?", "", mangled)
    while rest != mangled and (length := re.match(r"\d+", rest)):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
        if not mangled.startswith("_ZN"):
            break
    return name
