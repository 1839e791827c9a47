"""A host tensor as FlashInfer's C++ must see it: on a CUDA device, at the executor's address for it."""

import ctypes
from typing import Any

CUDA = 2
# DLPack's type codes, by the start of torch's name for a type.
CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
CAPSULE = b"dltensor"


class _Managed(ctypes.Structure):
    """DLManagedTensor, flattened. It has no deleter."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class DeviceTensor:
    """It must outlive whatever tvm-ffi makes of it."""

    def __init__(self, tensor: Any, address: int) -> None:
        kind = str(tensor.dtype).removeprefix("torch.").rstrip("0123456789")
        sizes = ctypes.c_int64 * tensor.dim()
        self._managed = _Managed(
            data=address,
            device_type=CUDA,
            ndim=tensor.dim(),
            code=CODES[kind],
            bits=8 * tensor.element_size(),
            lanes=1,
            shape=sizes(*tensor.shape),
            strides=sizes(*tensor.stride()),
        )

    def capsule(self) -> Any:
        return _new_capsule(ctypes.addressof(self._managed), CAPSULE, None)
