"""Decides where Triton kernels run: on the GPU, on the executor, or in Triton's interpreter."""

import functools
import importlib.abc
import importlib.machinery
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import executor, interpreter, kernels, settings, triton_cache, triton_driver
from .wire import Message


@functools.cache
def why_interpreted() -> str | None:
    """None where kernels are compiled."""
    spec = importlib.machinery.PathFinder.find_spec("triton")
    if settings.current.gpu is not None or spec is None or spec.origin is None:
        return None
    if os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y"):
        return "TRITON_INTERPRET is set"
    if not (Path(spec.origin).parent / "backends/nvidia/bin/ptxas").exists():
        return "this Triton has no compiler for NVIDIA's cards"
    return None


def prepare() -> None:
    """Triton is set up when it is first imported, since most samplers never import it."""
    os.environ["TRITON_INTERPRET"] = "1" if why_interpreted() else "0"
    sys.meta_path.insert(0, _AfterImport())


def describe() -> Message:
    """The part of a profile that follows from having Triton kernels."""
    if reason := why_interpreted():
        left_out = f"The kernels were interpreted, and not compiled or checked for races, because {reason}."
        return {"pace": "interpreted", "execution": {"on": "interpreted"}, "left_out": [left_out]}
    return {"pace": "specialised", "execution": settings.current.gpu or executor.shared().execution()}


def _adapt() -> None:
    if why_interpreted():
        interpreter.adapt()
        kernels.count_launches()
    elif settings.current.gpu is not None:
        triton_cache.install("triton-cubin")
        kernels.count_launches()
    else:
        triton_cache.install("triton-ptx")
        triton_driver.install()


class _AfterImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "triton":
            return None
        later = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt()

            spec.loader.exec_module = execute_and_adapt
        return spec
