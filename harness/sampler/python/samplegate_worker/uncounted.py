"""Notes which of torch's own operators a call runs on device tensors. The executor cannot count those."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from . import trace
from .storages import notes

# They launch nothing.
ALLOCATORS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
# They never read their first argument.
OVERWRITERS = ("copy_", "fill_", "zero_")


@contextlib.contextmanager
def noted() -> Iterator[None]:
    if "samplegate_worker.host_cuda" not in sys.modules:
        yield
        return
    torch = sys.modules["torch"]
    dispatch = importlib.import_module("torch.utils._python_dispatch")
    leaves = importlib.import_module("torch.utils._pytree").tree_leaves
    calls: list[tuple[str, list[Any], list[Any]]] = []

    def sizes(values: Any) -> list[Any]:
        tensors = (one for one in leaves(values) if isinstance(one, torch.Tensor))
        return [(notes(one), one.nbytes) for one in tensors if one.layout == torch.strided]

    class Mode(dispatch.TorchDispatchMode):  # type: ignore[misc,name-defined]
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False

        def __torch_dispatch__(self, operator: Any, _: Any, given: Any = (), named: Any = None) -> Any:
            result = operator(*given, **(named or {}))
            name = operator.overloadpacket.__name__
            if not operator.is_view and name not in ALLOCATORS:
                keyed = [value for key, value in (named or {}).items() if key != "out"]
                operands = given[1:] if name in OVERWRITERS else given
                calls.append((name, sizes((operands, keyed)), sizes(result)))
            return result

    with Mode():
        yield
    # Only now is it known which of the results are on the device.
    for name, *sides in calls:
        operands, results = (sum(size for place, size in side if place.on_device) for side in sides)
        if operands or results:
            total = trace.uncounted.setdefault(name, {"calls": 0, "operand_bytes": 0, "result_bytes": 0})
            total["calls"] += 1
            total["operand_bytes"] += operands
            total["result_bytes"] += results
