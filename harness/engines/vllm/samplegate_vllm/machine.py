"""Stands in for the modules in which vLLM describes the machine: one NVIDIA card, real or not."""

import contextlib
import importlib
import logging
from types import SimpleNamespace
from typing import Any, NamedTuple

from samplegate_worker import executor, settings, triton_setup
from samplegate_worker.wire import Message, MissingError

from .package import Members

# The interpreter pays for each slice of a row, and each multiprocessor can add one.
INTERPRETED_MULTIPROCESSORS = 2
# A row as long as this is worth slicing as the card would.
FULL_SIZE = 1 << 16


class Capability(NamedTuple):
    major: int
    minor: int

    def as_version_str(self) -> str:
        return f"{self.major}.{self.minor}"

    def to_int(self) -> int:
        return 10 * self.major + self.minor


class Machine:
    device_type = device_name = "cuda"
    dispatch_key = "CUDA"
    simple_compile_backend = "inductor"

    def __init__(self) -> None:
        self.has_flashinfer = False
        self._claimed: int | None = None

    def claim(self, options: Message, rows: int, vocab: int) -> None:
        """Sets how many multiprocessors the mask is told of. A real card claims no more than it has.

        The split top-p gives a short row up to 32 slices, each as dear as the whole row, and compiles
        again for each count. So unless a case asks otherwise or the call is timed, such a row has two.
        """
        asked = options.get("multiprocessors")
        if triton_setup.why_interpreted():
            self._claimed = asked or INTERPRETED_MULTIPROCESSORS
            return
        whole = self.num_compute_units()
        claimed = asked or (whole if vocab > FULL_SIZE or options.get("timed") else min(whole, 2 * rows))
        self._claimed = min(claimed, whole) if settings.current.gpu else claimed

    def claimed(self, device_id: int | None = 0) -> int:
        return self._claimed or self.num_compute_units()

    def num_compute_units(self, device_id: int | None = 0) -> int:
        if settings.current.gpu is None:
            return executor.shared().all_multiprocessors
        return int(importlib.import_module("torch").cuda.get_device_properties(0).multi_processor_count)

    def get_device_capability(self, device_id: int = 0) -> Capability:
        if settings.current.gpu is None:
            return Capability(executor.shared().card.major, executor.shared().card.minor)
        return Capability(*importlib.import_module("torch").cuda.get_device_capability(0))

    def has_device_capability(self, least: int | tuple[int, int], device_id: int = 0) -> bool:
        return self.get_device_capability() >= (divmod(least, 10) if isinstance(least, int) else least)

    def is_device_capability(self, exact: int | tuple[int, int], device_id: int = 0) -> bool:
        return self.get_device_capability() == (divmod(exact, 10) if isinstance(exact, int) else exact)

    def is_device_capability_family(self, member: int, device_id: int = 0) -> bool:
        return self.get_device_capability().major == member // 10

    def is_arch_support_pdl(self) -> bool:
        return self.has_device_capability(90)

    def __getattr__(self, name: str) -> Any:
        if name in ("is_cuda", "is_cuda_alike", "is_pin_memory_available"):
            return lambda: True
        if name.startswith("is_"):
            return lambda: False
        raise MissingError(f"the sampler uses `current_platform.{name}`, which samplegate does not provide")

    def modules(self) -> dict[str, Members]:
        triton = importlib.import_module("triton")
        library = importlib.import_module("triton.language.extra.libdevice")
        backend = SimpleNamespace(supports_compute_capability=lambda capability: capability >= (8, 0))
        return {
            "vllm.config.model": {"PROCESSED_LOGPROBS_MODES": ("processed_logits", "processed_logprobs")},
            "vllm.logger": {"init_logger": _Logger},
            "vllm.platforms": {"current_platform": self},
            "vllm.platforms.interface": {"DeviceCapability": Capability},
            "vllm.triton_utils": {
                "HAS_TRITON": True,
                "triton": triton,
                "tl": triton.language,
                "tldevice": library,
                "LOG2E": 1.4426950408889634,
                "LOGE2": 0.6931471805599453,
            },
            "vllm.utils.flashinfer": {"has_flashinfer": lambda: self.has_flashinfer},
            "vllm.utils.gpu_sync_debug": {"gpu_sync_allowed": lambda *_, **__: contextlib.nullcontext()},
            "vllm.utils.platform_utils": {
                "num_compute_units": self.claimed,
                "is_pin_memory_available": lambda: True,
                "is_uva_available": lambda: True,
            },
            "vllm.v1.attention.backends.flashinfer": {"FlashInferBackend": backend},
        }


class _Logger(logging.Logger):
    """Silent, and with vLLM's `info_once` and its like."""

    def __init__(self, name: str) -> None:
        super().__init__(name, logging.CRITICAL + 1)

    def debug_once(self, *_: Any, **__: Any) -> None:
        pass

    info_once = warning_once = error_once = debug_once
