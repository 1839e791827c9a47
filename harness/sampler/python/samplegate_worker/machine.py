"""Errors that say nothing of a sampler."""

import errno
import sys

# torch, Triton and FlashInfer raise a plain RuntimeError for these.
RUNTIME_MESSAGES = (
    "DefaultCPUAllocator: can't allocate memory",
    # The words of `cudaGetErrorString`, which each library puts in a sentence of its own.
    "out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "is/are busy or unavailable",
    "uncorrectable ECC error",
)


def is_machines_fault(error: BaseException) -> bool:
    """Exhausted memory, a full disk, an unusable card or an interrupt, or an error raised from one."""
    out_of_device_memory = getattr(sys.modules.get("torch"), "__dict__", {}).get(
        "OutOfMemoryError", MemoryError
    )
    return (
        isinstance(error, (MemoryError, KeyboardInterrupt, out_of_device_memory))
        or (isinstance(error, OSError) and error.errno in (errno.ENOMEM, errno.ENOSPC))
        or (isinstance(error, RuntimeError) and any(words in str(error) for words in RUNTIME_MESSAGES))
        or (error.__cause__ not in (None, error) and is_machines_fault(error.__cause__ or error))
    )
