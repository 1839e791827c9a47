"""vLLM's own drawing of drafts, from logits that stand in for a draft model's.

The drafts must come from that code, since noise that it shares with the rejection sampler biases the result.
"""

import builtins
import enum
import importlib.util
import inspect
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from samplegate_worker.wire import SetupError

from . import package

FOLDER = "vllm.v1.worker.gpu.spec_decode"
# Of the modules that those in FOLDER import, these hold sampling code.
SAMPLING = ("vllm.v1.worker.gpu.sample.", f"{FOLDER}.")
# The speculator names a member of this in a default argument.
GRAPH_MODES = {
    "vllm.config.compilation": {"CUDAGraphMode": enum.Enum("CUDAGraphMode", "NONE PIECEWISE FULL")}
}


def load(name: str) -> ModuleType:
    """A module of FOLDER, without the models, attention and watermarks that it imports."""

    def guarded(wanted: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        is_server = wanted.startswith("vllm.") and not wanted.startswith(SAMPLING)
        if names and is_server and (wanted not in sys.modules or wanted in GRAPH_MODES):
            absent: dict[str, Any] = {member: package.absent(wanted, member) for member in names}
            return SimpleNamespace(**absent | GRAPH_MODES.get(wanted, {}))
        return builtins.__import__(wanted, scope, local, names, level)

    spec = importlib.util.find_spec(f"{FOLDER}.{name}")
    if spec is None or spec.loader is None:
        raise SetupError(f"there is no module {FOLDER}.{name}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": guarded}
    spec.loader.exec_module(module)
    return module


class Drafter:
    def __init__(self) -> None:
        self._module = load("speculator")
        base = getattr(self._module, "DraftModelSpeculator", None)
        if base is None or not hasattr(base, "sample_draft"):
            raise SetupError("there is no `DraftModelSpeculator.sample_draft`, to draw the drafts")
        concrete: Any = type("Speculator", (base,), dict.fromkeys(base.__abstractmethods__))
        # Its constructor would load a model. Here the hidden states are the logits.
        self._speculator = object.__new__(concrete)
        vars(self._speculator).update(
            model=SimpleNamespace(compute_logits=lambda states, *_, **__: states),
            use_local_argmax_reduction=False,
            use_fp64_gumbel=False,
            draft_watermarker=None,
            acceptance_estimator=None,
        )
        # Before 0.29 it takes the draft model's positions, which are one behind the target's.
        self._lag = int("positions" in inspect.signature(base.sample_draft).parameters)

    def cache(self, shape: tuple[int, int, int], device: Any) -> Any:
        """Where the draft's logits wait for verification, by slot and step."""
        if kind := getattr(self._module, "DraftLogitsCache", None):
            return kind(*shape, dtype=torch.float32, fill=0.0, device=device)
        return torch.zeros(shape, dtype=torch.float32, device=device)

    def draw(self, logits: Any, positions: Any, slots: Any, states: Any, step: int, cache: Any) -> Any:
        """One draft for each request. With no `cache`, it is the likeliest token."""
        column = torch.tensor(step, dtype=torch.int64, device=logits.device)
        settings = states.temperature.gpu, states.seeds.gpu
        return self._speculator.sample_draft(logits, positions - self._lag, slots, *settings, column, cache)
