"""Imports vLLM's modules from its source tree, with none of its dependencies but torch and Triton.

A package's `__init__.py` runs only once something asks for a name in it. A file that is replaced or never
imported is reported as not having run.
"""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from samplegate_worker.wire import MissingError

Members = dict[str, Any]

# The rest of the server, which a sampler names in its annotations and in features that are off.
ABSENT = (
    "vllm._aiter_ops",
    "vllm._custom_ops",
    "vllm.compilation",
    "vllm.config",
    "vllm.distributed",
    "vllm.platforms",
    "vllm.tokenizers",
    "vllm.v1.attention",
    "vllm.v1.core",
    "vllm.v1.worker.gpu.metrics",
)


def install(root: Path, replaced: dict[str, Members]) -> None:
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
    "vllm.envs": {"VLLM_TRITON_JIT_WARMUP_NUM_THREADS": 1},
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


def absent(module: str, name: str) -> type:
    """A class, so that it can stand in an annotation or be derived from, and nothing more."""

    class Absent(type):
        def __getattr__(cls, member: str = "") -> Any:
            raise MissingError(f"the sampler uses `{module}.{name}`, which samplegate does not load")

        def __call__(cls, *_: Any, **__: Any) -> Any:
            return cls.__getattr__()

    return Absent(name, (), {})


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, root: Path, replaced: dict[str, Members]) -> None:
        self._root, self._replaced = root, replaced
        self._members = _WHEN_ALONE | replaced

    def _place(self, name: str) -> Path:
        return self._root.joinpath(*name.split("."))

    def _is_stood_in(self, name: str) -> bool:
        return name in self._replaced or any(f"{name}.".startswith(f"{top}.") for top in ABSENT)

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "vllm":
            return None
        file = self._place(name).with_suffix(".py")
        if not self._is_stood_in(name) and file.is_file():
            return importlib.util.spec_from_file_location(name, file)
        is_known = any(f"{known}.".startswith(f"{name}.") for known in self._members)
        if is_known or self._is_stood_in(name) or self._place(name).is_dir():
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        raise ImportError(
            f"the sampler imports `{name}`, which is not in its source; name the wheel or the whole tree"
        )

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members.get(module.__name__, {}))
        vars(module)["__getattr__"] = lambda name: self._member(module, name)

    def _member(self, module: ModuleType, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if self._is_stood_in(module.__name__):
            return vars(module).setdefault(name, absent(module.__name__, name))
        with contextlib.suppress(KeyError):
            return sys.modules[f"{module.__name__}.{name}"]
        folder = self._place(module.__name__)
        is_submodule = (folder / name).is_dir() or (folder / f"{name}.py").is_file()
        start = folder / "__init__.py"
        # That of `vllm` itself would change the environment and torch's settings.
        if (
            not is_submodule
            and module.__name__ != "vllm"
            and start.is_file()
            and "__file__" not in vars(module)
        ):
            module.__file__ = str(start)
            exec(compile(start.read_bytes(), str(start), "exec"), vars(module))
            return getattr(module, name)
        raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
