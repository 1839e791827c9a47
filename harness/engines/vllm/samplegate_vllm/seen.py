"""Which of vLLM's functions a step went through, so that the report names the routes that really ran."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from samplegate_worker import trace

FUNCTIONS = {
    "flashinfer_sample": "FlashInfer",
    "apply_top_k_top_p_triton": "the Triton mask",
    "apply_top_k_top_p_pytorch": "torch's sort",
    "gumbel_sample": "the Gumbel kernel",
}

_called: list[str] = []


def watch(module: ModuleType) -> None:
    for name in FUNCTIONS.keys() & vars(module).keys():
        setattr(module, name, _watched(getattr(module, name), FUNCTIONS[name]))


def end_step() -> None:
    if _called:
        trace.routes.add(", then ".join(dict.fromkeys(_called)))
    _called.clear()


def _watched(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def call(*given: Any, **named: Any) -> Any:
        _called.append(name)
        return function(*given, **named)

    return call
