"""Stands in for `vllm.sampling_params`, which needs the whole front end. Defaults come from its source."""

import ast
import contextlib
from pathlib import Path
from typing import Any

from samplegate_worker.wire import MissingError

from .package import Members

FILE = "vllm/sampling_params.py"


class SamplingParams:
    # What the real class works out for a request with no stop tokens and no bad words.
    all_stop_token_ids = stop_token_ids_set = frozenset[int]()
    stop_token_ids = stop = bad_words = ()
    bad_words_token_ids = eos_token_id = None

    def __init__(self, temperature: float, top_k: int, top_p: float, min_p: float, seed: int | None) -> None:
        self.temperature, self.seed = temperature, seed
        # As the real class does, a greedy request has its filters turned off.
        self.top_k, self.top_p, self.min_p = (top_k, top_p, min_p) if temperature else (0, 1.0, 0.0)

    def __getattr__(self, name: str) -> Any:
        raise MissingError(f"the sampler uses `SamplingParams.{name}`, which samplegate does not provide")


def module(root: Path) -> Members:
    body = ast.parse((root / FILE).read_bytes()).body if (root / FILE).is_file() else []
    for real in (node for node in body if isinstance(node, ast.ClassDef) and node.name == "SamplingParams"):
        for name, default in _literals(real.body).items():
            if not hasattr(SamplingParams, name):
                setattr(SamplingParams, name, default)
    return _literals(body) | {"SamplingParams": SamplingParams}


def _literals(body: list[ast.stmt]) -> Members:
    found = {}
    for statement in body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            with contextlib.suppress(ValueError, TypeError):
                found[ast.unparse(target)] = ast.literal_eval(statement.value)
    return found
