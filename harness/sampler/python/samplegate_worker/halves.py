"""Logits in half precision, on the host. NumPy has no bfloat16, so its bits are held as uint16."""

from typing import Any

import numpy as np

STORED_AS = {"float32": np.float32, "float16": np.float16, "bfloat16": np.uint16}


def narrowed(values: Any, dtype: str) -> Any:
    """Exact for values of that type. Padding and canaries become others that are as large and finite."""
    if dtype == "bfloat16":
        return (values.view(np.uint32) >> 16).astype(np.uint16)
    if dtype == "float16":
        largest = np.finfo(np.float16).max
        return np.where(np.isinf(values), values, values.clip(-largest, largest)).astype(np.float16)
    return values


def widened(values: Any, dtype: str) -> Any:
    """As float32, if they are stored as that type is."""
    if dtype == "float32" or values.dtype != STORED_AS[dtype]:
        return values
    if dtype == "bfloat16":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)
