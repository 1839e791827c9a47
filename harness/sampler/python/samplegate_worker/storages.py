"""What the executor must know of a tensor's memory, all of which is really the host's."""

import ctypes
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

# The executor's own pattern for memory that nothing wrote: a NaN in every float format, and no valid index.
POISON = 0x7FF77FF7


@dataclass
class Notes:
    on_device: bool = False
    pinned: bool = False
    # It came from `torch.empty` or its like, so a word that still holds the pattern has not been written.
    poisoned: bool = False
    # The offset and length, in bytes, of each part that a kernel may touch. None for all of it.
    spans: list[tuple[int, int]] | None = None


def notes(tensor: Any) -> Notes:
    storage = tensor.untyped_storage()
    try:
        found: Notes = storage.samplegate_notes
    except AttributeError:
        found = storage.samplegate_notes = Notes()
    return found


def memory_at(address: int, length: int) -> memoryview:
    return memoryview(_array_type(length).from_address(address)).cast("B")


@functools.lru_cache(1024)
def _array_type(length: int) -> Any:
    """ctypes would make a class for each array."""
    return ctypes.c_ubyte * length


def poison(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    if words := storage.nbytes() // 4:
        np.frombuffer(memory_at(storage.data_ptr(), 4 * words), np.uint32).fill(POISON)
    # The bytes of a last, partial word count as written, so they are given a value that repeats.
    ctypes.memset(storage.data_ptr() + 4 * words, POISON & 0xFF, storage.nbytes() % 4)
    notes(tensor).poisoned = True


def confine(rows: Any) -> None:
    """Makes an access outside the rows of this matrix a stray one, though its storage be larger."""
    size, (count, width) = rows.element_size(), rows.shape
    first, step = rows.data_ptr() - rows.untyped_storage().data_ptr(), size * rows.stride(0)
    if step == size * width:
        notes(rows).spans = [(first, count * step)]
    else:
        notes(rows).spans = [(first + row * step, size * width) for row in range(count)]
