"""The little of torch that vLLM's sampler uses, on NumPy memory.

Its tensors say that they are on a GPU, because the dispatcher sends CPU tensors down another route.
"""

from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from samplegate_worker.wire import SetupError

# Memory that was never written holds huge floats, and the same ones on every run.
POISON = 0x7F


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


class Tensor:
    device = Device()
    is_cuda = True

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.ndim, self.dtype = (
            array,
            array.shape,
            array.ndim,
            Dtype(array.dtype.name),
        )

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
        return Tensor(np.ascontiguousarray(self.array))

    def to(self, dtype: Any = None, **_: Any) -> "Tensor":
        return Tensor(self.array.astype(dtype.name, copy=False)) if isinstance(dtype, Dtype) else self

    def new_empty(self, shape: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return empty(shape, dtype=dtype or self.dtype)

    def new_zeros(self, shape: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return Tensor(np.zeros(shape, (dtype or self.dtype).name))

    def new_tensor(self, values: Any, dtype: Dtype | None = None, **_: Any) -> "Tensor":
        return Tensor(np.array(values, (dtype or self.dtype).name))

    def __getitem__(self, index: Any) -> "Tensor":
        return Tensor(self.array[index])

    def __getattr__(self, name: str) -> Any:
        raise Missing(f"Tensor.{name}")


class Missing(SetupError, AttributeError):
    """Our gap, and so a set-up error and no finding."""

    def __init__(self, name: str) -> None:
        super().__init__(f"without a GPU, `{name}` of torch is not supported; run this sampler on a GPU")


def empty(*shape: Any, dtype: Dtype | None = None, **_: Any) -> Tensor:
    array = np.empty(shape[0] if len(shape) == 1 else shape, dtype.name if dtype else "float32")
    array.view(np.uint8)[...] = POISON
    return Tensor(array)


def _missing(name: str) -> Any:
    raise Missing(name)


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
