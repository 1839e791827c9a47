"""Triton's driver for the executor. The compiler is the real one; only loading and launching differ."""

import importlib
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import executor, settings, storages, triton_cache
from .wire import FaultError

FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}


def install() -> None:
    backend = importlib.import_module("triton.backends.nvidia.compiler").CUDABackend
    # ptxas is the one stage that is skipped.
    backend.make_cubin = lambda _, ptx, *__: ptx.encode()
    importlib.import_module("triton.runtime").driver.set_active(Driver())


class Launcher:
    # Whether a tensor on the host is refused, as a card refuses it.
    needs_device_tensors = False

    def __init__(self, source: Any, metadata: Any) -> None:
        self._types, self._metadata = tuple(source.signature.values()), metadata

    def __call__(self, x: int, y: int, z: int, _: Any, module: int, *rest: Any) -> None:
        # Metadata and two hooks come before the kernel's own arguments.
        arguments, metadata = rest[4:], self._metadata
        if not x * y * z:
            return
        if getattr(metadata, "global_scratch_size", 0):
            raise FaultError("unmodelled", f"{metadata.name} needs Triton's global scratch memory")
        scratch_pointers = sum(hasattr(metadata, f"{name}_scratch_size") for name in ("global", "profile"))
        with executor.shared().stream() as stream:
            stream.launch(
                module,
                metadata.name,
                (x * metadata.num_ctas, y, z),
                (32 * metadata.num_warps, 1, 1),
                metadata.shared,
                [*self._packed(self._types, arguments, stream), *[bytes(8)] * scratch_pointers],
                cluster=(metadata.num_ctas, 1, 1) if metadata.num_ctas > 1 else None,
                cooperative=getattr(metadata, "launch_cooperative_grid", False),
                max_shared=metadata.shared,
            )

    def _packed(self, types: tuple[Any, ...], values: Any, stream: executor.Stream) -> Iterator[bytes]:
        for kind, value in zip(types, values, strict=True):
            if isinstance(kind, tuple):
                yield from self._packed(kind, value, stream)
            elif kind.startswith("*"):
                yield struct.pack("<Q", self._address(value, stream))
            elif kind in FORMATS:
                with np.errstate(over="ignore"):
                    yield np.array(value, FORMATS[kind]).tobytes()
            elif kind == "bf16":
                yield np.float32(value).tobytes()[2:]
            elif kind[0] in "iu" and kind[1:].isdigit():
                size = max(int(kind[1:]) // 8, 1)
                yield (int(value) % (1 << 8 * size)).to_bytes(size, "little")
            elif kind != "constexpr":
                raise FaultError("unmodelled", f"{self._metadata.name} takes an argument of type {kind}")

    def _address(self, value: Any, stream: executor.Stream) -> int:
        if value is None or isinstance(value, int):
            return value or 0
        # `triton.reinterpret` wraps a tensor.
        tensor = value if hasattr(value, "untyped_storage") else value.base
        notes = storages.notes(tensor)
        if self.needs_device_tensors and not (notes.on_device or notes.pinned):
            raise ValueError(f"{self._metadata.name} was given a tensor that is on the host")
        return stream.address(tensor)


class Driver:
    launcher_cls = Launcher

    def __init__(self) -> None:
        self.utils = self

    def get_current_target(self) -> Any:
        card = executor.shared().card
        target_type = importlib.import_module("triton.backends.compiler").GPUTarget
        return target_type("cuda", 10 * card.major + card.minor, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_properties(self, device: Any) -> dict[str, int]:
        card = executor.shared().card
        return {
            "max_shared_mem": card.shared_per_block,
            "multiprocessor_count": card.multiprocessors,
            "max_num_regs": 1 << 16,
            "warpSize": 32,
        }

    def get_benchmarker(self) -> Callable[..., list[float]]:
        """The executor's times are not a card's, so autotuning takes the first configuration that runs."""

        def tie(launch: Callable[[], None], quantiles: list[float], **_: Any) -> list[float]:
            launch()
            return [1.0] * len(quantiles)

        return tie

    def load_binary(self, name: str, ptx: bytes, shared: int, device: int) -> tuple[int, ...]:
        """The module, the function, its registers and spills (only ptxas knows), and its most threads."""
        file = settings.current.scratch / "kernel.ptx"
        file.write_bytes(ptx)
        module = executor.shared().load(file, triton_cache.locate, by_triton=True)
        return module, module, 0, 0, 1024

    def unload_module(self, module: int) -> None:
        pass
