"""A call's peak device memory, as for a CUDA file: the logits, and all that the sampler takes."""

import gc
from typing import Any

# torch keeps a few small tensors once a graph has been captured.
SLACK_BYTES = 1 << 16


class Ledger:
    """Made once the sampler has loaded. `cuda` is `torch.cuda`."""

    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._at_load = self._before = self._held()
        self._ours = 0

    def _held(self) -> int:
        gc.collect()
        return int(self._cuda.memory_allocated())

    def before_inputs(self) -> None:
        self._before = self._held()

    def after_inputs(self) -> None:
        """What was taken meanwhile is the harness's: the logits, their pristine copy and the margins."""
        self._ours = self._held() - self._before
        self._cuda.reset_peak_memory_stats()

    def peak(self, logits_bytes: int) -> int:
        return int(self._cuda.max_memory_allocated()) - self._ours + logits_bytes

    def is_inflated(self) -> bool:
        """Earlier calls left memory behind, such as a workspace for another shape."""
        return self._before > self._at_load + SLACK_BYTES
