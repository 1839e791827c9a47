"""Stands in for `vllm.sampling_params`, which needs the whole front end. Defaults come from its source."""

import ast
import contextlib
from pathlib import Path
from typing import Any

from samplegate_worker.request import PLAIN, Request
from samplegate_worker.wire import MissingError

from .package import Members

FILE = "vllm/sampling_params.py"


class SamplingParams:
    stop = bad_words = ()
    eos_token_id = None

    def __init__(
        self,
        temperature: float,
        top_k: int,
        top_p: float,
        min_p: float,
        seed: int | None,
        request: Request = PLAIN,
        has_grammar: bool = False,
    ) -> None:
        """With `has_grammar`, a bitmask takes the place of the list of allowed ids."""
        self.temperature, self.seed = temperature, seed
        # As the real class does, a greedy request has its filters turned off.
        self.top_k, self.top_p, self.min_p = (top_k, top_p, min_p) if temperature else (0, 1.0, 0.0)
        self.frequency_penalty, self.presence_penalty = request.frequency, request.presence
        self.logit_bias = dict(request.bias) or None
        self.bad_words_token_ids = [list(word) for word in request.bad_words] or None
        self.min_tokens, self.stop_token_ids = request.min_tokens, list(request.stop_ids)
        self.all_stop_token_ids = self.stop_token_ids_set = set(request.stop_ids)
        self.grammar = request.allowed if has_grammar else None
        self.structured_outputs = None if self.grammar is None else object()
        self.allowed_token_ids = None if has_grammar or not request.allowed else list(request.allowed)
        self.logprobs: int | None = None
        self.logprob_token_ids: list[int] | None = None
        # A request has at least one token. Where the row has none, one stands in, and is not penalised.
        has_history = bool(request.prompt or request.output)
        self.prompt, self.output = list(request.prompt) if has_history else [0], list(request.output)
        self.repetition_penalty = request.repetition if has_history else 1.0
        self.position, self.is_plain = request.position, request == PLAIN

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
