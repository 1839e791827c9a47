"""Structured output: the bitmask that the model runner applies to the logits before it calls the sampler."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MODULE = "vllm.v1.worker.gpu.structured_outputs"
# vLLM refuses a longer list of allowed ids.
MOST_LISTED = 1024


def bitmask(allowed: Sequence[Sequence[int]], vocab: int) -> Any:
    """A row of 32-bit words for each request, as a grammar engine fills them."""
    bits = np.zeros((len(allowed), -(-vocab // 32) * 32), np.uint8)
    for row, ids in zip(bits, allowed, strict=True):
        row[list(ids)] = 1
    return np.packbits(bits, axis=1, bitorder="little").view(np.int32)
