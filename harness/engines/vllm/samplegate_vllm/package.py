"""Just enough of the `vllm` package for its sampler to load, so that none of its dependencies is needed.

Modules come from the source tree, but no package's `__init__.py` runs, and those that describe the machine
are replaced. A file that is replaced or never imported is reported as not having run.
"""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

Members = dict[str, Any]


def install(root: Path, multiprocessors: Callable[..., int]) -> None:
    triton = importlib.import_module("triton")
    platform = SimpleNamespace(device_type="cuda", is_cuda=lambda: True, is_cuda_alike=lambda: True)
    for other in ("rocm", "xpu", "cpu", "tpu"):
        setattr(platform, f"is_{other}", lambda: False)
    replaced: dict[str, Members] = {
        "vllm.envs": {"VLLM_TRITON_JIT_WARMUP_NUM_THREADS": 1},
        "vllm.logger": {"init_logger": logging.getLogger},
        "vllm.platforms": {"current_platform": platform},
        "vllm.triton_utils": {"HAS_TRITON": True, "triton": triton, "tl": triton.language},
        "vllm.utils.gpu_sync_debug": {"gpu_sync_allowed": lambda *_, **__: contextlib.nullcontext()},
        "vllm.utils.platform_utils": {"num_compute_units": multiprocessors},
    }
    sys.meta_path.insert(0, _Finder(root, replaced))


def _dispatcher(kernel: Any, **_: Any) -> Callable[..., Any]:
    """Launches with the grid and arguments that a function returns. The rest come from its own, by name."""

    def decorate(dispatch: Callable[..., Any]) -> Callable[..., None]:
        def launch(*given: Any, **named: Any) -> None:
            grid, arguments = dispatch(*given, **named)
            inputs = inspect.signature(dispatch).bind(*given, **named).arguments
            for parameter in kernel.arg_names:
                name, _, axis = parameter.lower().partition("_stride_")
                if name in inputs:
                    arguments.setdefault(parameter, inputs[name].stride(int(axis)) if axis else inputs[name])
            kernel[grid](**arguments)

        return launch

    return decorate


# What the sampler's file needs when it comes without its package.
_WHEN_ALONE: dict[str, Members] = {
    "vllm.utils.math_utils": {"next_power_of_2": lambda n: 1 << max(n - 1, 0).bit_length()},
    "vllm.model_executor.warmup.jit_warmup": dict.fromkeys(
        ("WarmupChoices", "WarmupIntRange", "_when"), object
    ),
    "vllm.model_executor.warmup.jit_warmup_triton_helper": {
        "DispatchSpec": object,
        "TritonWarmupTensor": object,
        "triton_kernel_dispatcher_with_warmup": _dispatcher,
    },
}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, root: Path, replaced: dict[str, Members]) -> None:
        self._root, self._replaced = root, replaced
        self._members = _WHEN_ALONE | replaced

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "vllm":
            return None
        place = self._root.joinpath(*name.split("."))
        if name not in self._replaced and place.with_suffix(".py").is_file():
            return importlib.util.spec_from_file_location(name, place.with_suffix(".py"))
        if place.is_dir() or any(f"{known}.".startswith(f"{name}.") for known in self._members):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        raise ImportError(
            f"the sampler imports `{name}`, which is not in its source; name the wheel or the whole tree"
        )

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members.get(module.__name__, {}))
