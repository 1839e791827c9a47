"""A user's module that defines any of `mask`, `sample` and `verify`, and whatever its `FEATURES` adds."""

import functools
import importlib.util
import inspect
import json
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import features, kernels, settings, triton_setup
from .arrays import Arrays
from .drafts import ModuleVerifier, Round
from .target import Target
from .wire import Message, SetupError

FILTERING, DRAWING = ("logits", "k", "p"), ("logits", "k", "p", "seeds", "n")
ARGUMENTS = {"mask": FILTERING, "probs": FILTERING, "sample": DRAWING, "logprobs": DRAWING}
OPTIONAL = ("temperature", "min_p")


class ModuleTarget(Target):
    def __init__(self, root: Path, entry: str) -> None:
        has_card = settings.current.gpu is not None or _stand_in_for_card(root)
        module = self.load(root, entry)
        self._features = features.declared(module)
        self._hooks = features.hooks(module, self._features)
        defined = [name for name in ARGUMENTS if callable(getattr(module, name, None))]
        # A helper of the module's own may have such a name, so these count only where they are declared.
        undeclared = [name for name in features.FUNCTIONS if name in defined and name not in self._features]
        self._functions = {name: getattr(module, name) for name in defined if name not in undeclared}
        self._verifier = ModuleVerifier.of(module, is_alone=not self._functions)
        self._left_out = [f"`{name}` was not called, since FEATURES does not list it." for name in undeclared]
        if callable(getattr(module, "verify", None)) and not self._verifier:
            self._left_out.append("`verify` was not called, since none of its arguments names a draft.")
        if getattr(module, "FEATURES", None) and not self._features:
            self._left_out.append(f"FEATURES was ignored, since it has none of {', '.join(features.KNOWN)}.")
        if not self._functions and not self._verifier:
            raise SetupError(
                "it defines neither `mask(logits, k, p)` nor `sample(logits, k, p, seeds, n)`, "
                "nor `verify(target, draft, draft_ids, seeds)`"
            )
        optional = (*OPTIONAL, "requests") if set(self._features) & set(features.IN_REQUESTS) else OPTIONAL
        self._optional = {
            name: _optional_arguments(name, function, optional) for name, function in self._functions.items()
        }
        self._semantics = getattr(module, "SEMANTICS", None) or {}
        arrays = getattr(module, "ARRAYS", "numpy")
        if arrays not in ("numpy", "torch"):
            raise SetupError(f"ARRAYS is {arrays!r}, not 'numpy' or 'torch'")
        self.device = None if arrays == "numpy" else "cuda" if has_card else "cpu"

    def load(self, root: Path, entry: str) -> Any:
        return _load(root, entry)

    def describe(self) -> Message:
        try:
            semantics = json.loads(json.dumps(self._semantics))
        except (TypeError, ValueError) as error:
            raise SetupError(f"SEMANTICS must be a dict of plain values: {error}") from None
        abilities: Message = dict.fromkeys(self._functions, True)
        for name, extras in self._optional.items():
            abilities |= {f"{name}_takes_{extra}": True for extra in extras if extra in OPTIONAL}
        takes_requests = {name: "requests" in extras for name, extras in self._optional.items()}
        abilities |= features.abilities(self._features, takes_requests)
        if isinstance(semantics, dict):
            abilities["conventions"] = {
                key: semantics.pop(key) for key in features.CONVENTIONS if key in semantics
            }
            k_off = abilities["conventions"].get("k_off")
            if k_off is not None and not (isinstance(k_off, int) and (k_off <= 0 or k_off >= 1 << 30)):
                raise SetupError(
                    f"`k_off` is {k_off!r}, and must be an integer that is no row's k, such as 0"
                )
        profile = {"semantics": semantics, "abilities": abilities, "left_out": self._left_out}
        if self._verifier:
            profile["verifiers"] = [self._verifier.declaration(semantics)]
        if not kernels.hashes(settings.current.root):
            return profile
        # On a card too, each vocabulary size may cost a compilation.
        triton: Message = {"pace": "specialised"} if settings.current.gpu else triton_setup.describe()
        return profile | triton | {"left_out": self._left_out + triton.get("left_out", [])}

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        name, call = function, self._functions[function]
        takes_requests = "requests" in self._optional[name]
        step = features.Step(
            arrays,
            self._features if takes_requests else (),
            self._semantics.get("k_off"),
            options.get("manner"),
        )
        if self._hooks and takes_requests:
            step.admit(self._hooks)
        values = step.values | {"n": draws}
        named = {extra: values[extra] for extra in self._optional[name]}
        # Where an optional argument stands among the others, all after it must go by name too.
        leading = list(inspect.signature(call).parameters)[: len(ARGUMENTS[name])]
        cut = next((at for at, parameter in enumerate(leading) if parameter in named), len(ARGUMENTS[name]))
        rest = [parameter for parameter in inspect.signature(call).parameters if parameter not in named][cut:]
        named |= {
            parameter: values[given] for parameter, given in zip(rest, ARGUMENTS[name][cut:], strict=False)
        }
        given = (values[argument] for argument in ARGUMENTS[name][:cut])
        return step.without_padding(functools.partial(call, *given, **named))

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        assert self._verifier
        return self._verifier(given, self.device)


def _stand_in_for_card(root: Path) -> bool:
    """Tensors must say that they are on a card, or a sampler might not launch its own kernels."""
    if not kernels.are_defined_in([root / file for file in settings.current.files]):
        return False
    if triton_setup.why_interpreted() or importlib.util.find_spec("torch") is None:
        return False
    importlib.import_module(f"{__package__}.host_cuda").install()
    return True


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


def _optional_arguments(name: str, function: Callable[..., Any], optional: tuple[str, ...]) -> list[str]:
    signature = inspect.signature(function)
    others = [parameter for parameter in signature.parameters.values() if parameter.name not in optional]
    try:
        signature.replace(parameters=others).bind(*ARGUMENTS[name])
    except TypeError as error:
        raise SetupError(f"`{name}` must take ({', '.join(ARGUMENTS[name])}): {error}") from None
    return [extra for extra in optional if extra in signature.parameters]
