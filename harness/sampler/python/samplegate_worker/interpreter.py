"""Makes Triton's interpreter work on host memory in place, faster, and closer to compiled Triton."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .wire import SetupError


def adapt() -> None:
    triton = importlib.import_module("triton")
    runtime: Any = importlib.import_module("triton.runtime.interpreter")
    if not all(hasattr(runtime, name) for name in ("_LangPatchScope", "_patch_lang_core", "_implicit_cvt")):
        raise SetupError(
            f"the interpreter of Triton {triton.__version__} is not supported: pip install triton==3.8.0"
        )
    # A GPU overflows in silence.
    np.seterr(all="ignore")

    # The arguments are on the host already.
    runtime.GridExecutor._init_args_hst = lambda self, given, named: (given, named)
    runtime.GridExecutor._restore_args_dev = lambda self, *_: None

    # The launch has patched the language, and doing so again on each nested call doubles the time.
    patch_language = runtime._patch_lang

    def call(self: Any, *given: Any, **named: Any) -> Any:
        if self.fn.__module__.startswith("triton.") and self.fn.__module__ not in patched:
            patched.add(self.fn.__module__)
            patch_language(self.fn)
        return self.rewrite()(*given, **named)

    def patch_for_launch(function: Any) -> Any:
        patched.clear()
        return patch_language(function)

    patched: set[str] = set()
    runtime.InterpretedFunction.__call__ = call
    runtime._patch_lang = patch_for_launch

    # In compiled Triton the variable of a loop is a tensor.
    def tensor_range(first: Any, second: Any = None, step: Any = None, **_: Any) -> Iterator[Any]:
        start, end = (0, first) if second is None else (first, second)
        return map(runtime._implicit_cvt, range(start, end, 1 if step is None else step))

    patch_core = runtime._patch_lang_core

    def patch_core_and_range(language: Any, scope: Any) -> None:
        patch_core(language, scope)
        scope.set_attr(language, "range", tensor_range)

    runtime._patch_lang_core = patch_core_and_range
