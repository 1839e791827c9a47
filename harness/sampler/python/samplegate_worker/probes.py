"""What instrumented Python calls. Each probe gives back the value that it was given.

Triton's compiler calls them too, as it does its own builtins. They then emit the executor's `probe`.
"""

import contextlib
import importlib
import numbers
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import trace

Probe = TypeVar("Probe", bound=Callable[..., Any])

UNKNOWN = (-trace.LARGEST, trace.LARGEST)
PLAIN = frozenset((bool, int, float, str, list, dict, set, tuple, type(None)))

# The operands of the comparisons that are being evaluated, by probe.
_operands: dict[int, Any] = {}


def _builtin(probe: Probe) -> Probe:
    vars(probe)["__triton_builtin__"] = True
    return probe


@_builtin
def at(probe: Any, _semantic: Any = None) -> None:
    if _semantic is None:
        trace.record(probe, True)
    else:
        _assemble(_plain(probe), [], _semantic)


@_builtin
def test(probe: Any, value: Any, _semantic: Any = None) -> Any:
    _record(_plain(probe), value, None, None, _semantic)
    return value


@_builtin
def operand(probe: Any, value: Any) -> Any:
    _operands[_plain(probe)] = value
    return value


@_builtin
def compared(first: Any, links: Any, result: Any, _semantic: Any = None) -> Any:
    """Ends `a < b <= c`, whose links have the probes from `first` on. It stops at a link that is false."""
    first, links = _plain(first), _plain(links)
    values = [_operands.pop(probe) for probe in range(first, first + links + 1) if probe in _operands]
    for link in range(len(values) - 1):
        outcome = result if link == len(values) - 2 else True
        _record(first + link, outcome, values[link], values[link + 1], _semantic)
    return result


def _plain(value: Any) -> Any:
    return value.value if type(value).__name__ == "constexpr" else value


def _record(probe: int, outcome: Any, left: Any, right: Any, semantic: Any) -> None:
    outcome, left, right = map(_plain, (outcome, left, right))
    if isinstance(left, tuple | list) and isinstance(right, tuple | list | set | frozenset | dict):
        left, right = _farthest_pair(left, right)
    elif isinstance(right, tuple | list | set | frozenset | range | dict):
        right = _nearest_member(left, right)
    if semantic is not None:
        return _emit(probe, outcome, left, right, semantic)
    # Most conditions are on plain values, for which NumPy is slow.
    if type(outcome) is bool and type(left) in (int, float) and type(right) in (int, float):
        return trace.record(probe, outcome, left, right)
    if type(outcome) in PLAIN and (left is None or right is None):
        return trace.record(probe, bool(outcome))
    # Some objects have no truth value, and the sampler may never ask for it.
    with contextlib.suppress(Exception):
        values = _array(outcome)
        outcomes = np.asarray(bool(outcome)) if values is None else values.astype(bool)
        sides = [_array(side) for side in (left, right)]
        fits = all(side is not None and side.size <= outcomes.size for side in sides)
        _record_closest(probe, outcomes, *(sides if fits else UNKNOWN))
    return None


def _record_closest(probe: int, outcomes: Any, left: Any, right: Any) -> None:
    outcomes, left, right = np.broadcast_arrays(outcomes, left, right)
    with np.errstate(all="ignore"):
        gaps = np.fmin(np.abs(np.subtract(left, right, dtype=np.float64)), trace.LARGEST)
    for outcome in (False, True):
        if (chosen := outcomes == outcome).any():
            best = np.where(chosen, gaps, np.inf).argmin()
            trace.record(probe, outcome, float(left.flat[best]), float(right.flat[best]))


def _nearest_member(value: Any, members: Any) -> Any:
    given = [member for member in map(_plain, members) if isinstance(member, numbers.Real)]
    if not isinstance(value, numbers.Real):
        return None
    return min(given, key=lambda member: abs(float(member) - float(value)), default=None)


def _farthest_pair(shape: Any, other: Any) -> tuple[Any, Any]:
    """Of two shapes, or of a shape and the nearest of several. Once that pair agrees, the distance falls."""

    def gap(pair: tuple[Any, Any]) -> Any:
        return abs(pair[0] - pair[1])

    def farthest(member: Any) -> Any:
        pairs = zip(shape, member, strict=False)
        return max((pair for pair in pairs if all(type(side) is int for side in pair)), key=gap, default=None)

    members = [member for member in other if isinstance(member, tuple | list)] or [other]
    return min(filter(None, map(farthest, members)), key=gap, default=(None, None))


def _array(value: Any) -> Any:
    """A number or a tensor of any library as NumPy has it, and None for anything else."""
    torch_tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    if isinstance(value, torch_tensor):
        # The stand-in for torch holds an array.
        value = value.array if hasattr(value, "array") else value.detach().cpu().double().numpy()
    elif type(value).__module__.startswith("triton.") and hasattr(value, "handle"):
        value = value.handle.data
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in "biuf" else None


def _emit(probe: int, outcome: Any, left: Any, right: Any, semantic: Any) -> None:
    tl = importlib.import_module("triton.language")

    def is_number(value: Any) -> bool:
        return not value.dtype.is_ptr() if isinstance(value, tl.tensor) else isinstance(value, int | float)

    def double(value: Any) -> Any:
        if isinstance(value, tl.tensor):
            return semantic.cast(value, tl.float64)
        return semantic.full([], float(value), tl.float64)

    if isinstance(outcome, tl.tensor):
        truth = semantic.cast(semantic.cast(outcome, tl.int1), tl.int32)
    else:
        truth = semantic.full([], int(bool(outcome)), tl.int32)
    sides = (left, right) if is_number(left) and is_number(right) else ()
    _assemble(probe, [truth, *map(double, sides)], semantic)


def _assemble(probe: int, arguments: list[Any], semantic: Any) -> None:
    tl = importlib.import_module("triton.language")
    for argument in list(arguments):
        arguments = [semantic.broadcast_impl_value(one, argument)[0] for one in arguments]
    # Triton's own wrapper would promote the arguments to one type. The result is never used.
    result = arguments[0].type if arguments else tl.int32
    operands = "".join(f", ${number + 1}" for number in range(len(arguments)))
    semantic.builder.create_inline_asm(
        f"probe {probe}{operands}; mov.b32 $0, 0;",
        ",".join(["=r", "r", "d", "d"][: len(arguments) + 1]),
        [argument.handle for argument in arguments],
        [result.to_ir(semantic.builder)],
        False,
        1,
    )
