"""A user's module that defines `mask`, `sample` or both."""

import functools
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import interpreter
from .arrays import Arrays
from .wire import Message, SetupError

ARGUMENTS = {"mask": ("logits", "k", "p"), "sample": ("logits", "k", "p", "seeds", "n")}
OPTIONAL = ("temperature", "min_p")


class ModuleTarget:
    def __init__(self, root: Path, entry: str, on_gpu: bool) -> None:
        module = _load(root, entry)
        self._functions = {
            name: getattr(module, name) for name in ARGUMENTS if callable(getattr(module, name, None))
        }
        if not self._functions:
            raise SetupError("it defines neither `mask(logits, k, p)` nor `sample(logits, k, p, seeds, n)`")
        self._optional = {
            name: _optional_arguments(name, function) for name, function in self._functions.items()
        }
        self.semantics = getattr(module, "SEMANTICS", None) or {}
        arrays = getattr(module, "ARRAYS", "numpy")
        if arrays not in ("numpy", "torch"):
            raise SetupError(f"ARRAYS is {arrays!r}, not 'numpy' or 'torch'")
        self.device = None if arrays == "numpy" else "cuda" if on_gpu else "cpu"
        if not on_gpu and "triton" in sys.modules:
            interpreter.adapt()

    def abilities(self) -> Message:
        takes = {f"{name}_takes_{extra}": True for name, extras in self._optional.items() for extra in extras}
        return dict.fromkeys(self._functions, True) | takes

    def bind(self, name: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        values = {"logits": arrays.logits, "n": draws, **arrays.columns}
        function = self._functions[name]
        named = {extra: values[extra] for extra in self._optional[name]}
        # Where an optional argument stands among the others, all after it must go by name too.
        leading = list(inspect.signature(function).parameters)[: len(ARGUMENTS[name])]
        cut = next((at for at, parameter in enumerate(leading) if parameter in named), len(ARGUMENTS[name]))
        rest = [parameter for parameter in inspect.signature(function).parameters if parameter not in named][
            cut:
        ]
        named |= {
            parameter: values[given] for parameter, given in zip(rest, ARGUMENTS[name][cut:], strict=False)
        }
        return functools.partial(function, *(values[given] for given in ARGUMENTS[name][:cut]), **named)


def _load(root: Path, entry: str) -> Any:
    path = root / entry
    sys.path.insert(0, str(path.parent))
    # Under its own name it could hide a package that it imports, as numpy.py or flashinfer.py would.
    package = sys.modules["samplegate_sampler"] = types.ModuleType("samplegate_sampler")
    package.__path__ = [str(root)]
    folders = [package.__name__, *Path(entry).parent.parts]
    spec = importlib.util.spec_from_file_location(".".join([*folders, "samplegate_entry"]), path)
    if spec is None or spec.loader is None:
        raise SetupError("it is not a Python module")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _optional_arguments(name: str, function: Callable[..., Any]) -> list[str]:
    signature = inspect.signature(function)
    others = [parameter for parameter in signature.parameters.values() if parameter.name not in OPTIONAL]
    try:
        signature.replace(parameters=others).bind(*ARGUMENTS[name])
    except TypeError as error:
        raise SetupError(f"`{name}` must take ({', '.join(ARGUMENTS[name])}): {error}") from None
    return [extra for extra in OPTIONAL if extra in signature.parameters]
