"""For a Python with no torch: the little of it that vLLM's mask uses, on NumPy memory.

Its tensors say that they are on a GPU, because the dispatcher sends CPU tensors down another route.
"""

from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from samplegate_worker import storages
from samplegate_worker.wire import MissingError


@dataclass(frozen=True)
class Dtype:
    name: str

    def __str__(self) -> str:
        # Triton reads the element type from this.
        return f"torch.{self.name}"


@dataclass(frozen=True)
class Device:
    type: str = "cuda"
    index: int = 0


class Storage:
    """From the first element of an array to its last."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def nbytes(self) -> int:
        last = sum(
            (extent - 1) * step for extent, step in zip(self._array.shape, self._array.strides, strict=True)
        )
        return int(last + self._array.itemsize) if self._array.size else 0


class Tensor:
    device = Device()
    is_cuda = True

    def __init__(self, array: Any, storage: Storage | None = None) -> None:
        self.array, self._storage = array, storage or Storage(array)
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, Dtype(array.dtype.name)

    def untyped_storage(self) -> Storage:
        return self._storage

    def element_size(self) -> int:
        return int(self.array.itemsize)

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(step // self.array.itemsize for step in self.array.strides)
        return strides if axis is None else strides[axis]

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def is_contiguous(self) -> bool:
        return bool(self.array.flags.c_contiguous)

    def contiguous(self) -> "Tensor":
        return self if self.is_contiguous() else Tensor(self.array.copy())

    def to(self, dtype: Any = None, **_: Any) -> "Tensor":
        converts = isinstance(dtype, Dtype) and dtype != self.dtype
        return Tensor(self.array.astype(dtype.name)) if converts else self

    def new_empty(self, shape: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return empty(shape, dtype=dtype or self.dtype)

    def new_zeros(self, shape: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return Tensor(np.zeros(shape, (dtype or self.dtype).name))

    def new_tensor(self, values: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return Tensor(np.array(values, (dtype or self.dtype).name))

    def __getitem__(self, index: Any) -> "Tensor":
        part = self.array[index]
        return Tensor(part, self._storage if np.may_share_memory(part, self.array) else None)

    def __getattr__(self, name: str) -> Any:
        return _missing(f"Tensor.{name}")


def empty(*shape: Any, dtype: Dtype | None = None, **_: Any) -> Tensor:
    tensor = Tensor(np.empty(shape[0] if len(shape) == 1 else shape, dtype.name if dtype else "float32"))
    storages.poison(tensor)
    return tensor


def _missing(name: str) -> Any:
    raise MissingError(f"the mask needs `{name}` of torch, which this Python lacks: run `samplegate setup`")


def module() -> ModuleType:
    torch = ModuleType("torch")
    names = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
    vars(torch).update({name: Dtype(name) for name in names})
    vars(torch).update(
        Tensor=Tensor,
        device=Device,
        dtype=Dtype,
        empty=empty,
        zeros=lambda shape, dtype=Dtype("float32"), **_: Tensor(np.zeros(shape, dtype.name)),  # noqa: B008
        tensor=lambda values, dtype=Dtype("float32"), **_: Tensor(np.array(values, dtype.name)),  # noqa: B008
        accelerator=SimpleNamespace(empty_cache=lambda: None),
        __getattr__=_missing,
    )
    return torch
