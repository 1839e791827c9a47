"""One call of a verifier of speculative drafts, as `VerifyCall` in harness/call/drafted.rs."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Batch
from .wire import FaultError, Message, SetupError

ARGUMENTS = ("target", "draft", "draft_ids", "seeds")
PLACEHOLDER = -1


class Round:
    """Its arrays are NumPy's, with one row for each request."""

    def __init__(self, batch: Batch, drafts: Message) -> None:
        self.steps, self.vocab = drafts["steps"], batch.vocab
        self.positions = np.array(drafts["positions"], np.int64)
        self.requests = len(self.positions)
        self.draft_ids = np.array(drafts["ids"], np.int32).reshape(self.requests, self.steps)
        logits = batch.logits.reshape(self.requests, -1, self.vocab)
        self.target = np.ascontiguousarray(logits[:, : self.steps + 1])
        self.draft = np.ascontiguousarray(logits[:, self.steps + 1 :]) if drafts["is_sampled"] else None
        self.columns = {name: column[:: logits.shape[1]].copy() for name, column in batch.columns.items()}

    def answer(self, draft_ids: Any, outcome: Any) -> Any:
        """What goes back to the harness: the drafts that were verified, and then the outcome."""
        shape = (self.requests, self.steps + 1)
        try:
            ids = np.asarray(outcome.detach().cpu().numpy() if hasattr(outcome, "detach") else outcome)
            if ids.shape == shape and ids.dtype.kind in "iu":
                return np.concatenate([draft_ids.astype(np.int64), ids.astype(np.int64)], axis=1)
            found = type(outcome).__name__ if ids.dtype == object else f"{ids.dtype} {list(ids.shape)}"
        except (TypeError, ValueError):
            found = f"{type(outcome).__name__} {getattr(outcome, 'dtype', '')}".strip()
        raise FaultError("shape", f"`verify` returned {found}, not integer {list(shape)}")


def declaration(name: str, summary: str, **differences: Any) -> Message:
    """As `Verifier` in harness/speculation/mod.rs."""
    usual = dict.fromkeys(("filters", "draws_drafts", "positions", "batch_invariant"), False)
    return {"name": name, "summary": summary, "placeholders": True} | usual | differences


class ModuleVerifier:
    """The `verify` of a user's module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, signature = function, inspect.signature(function)
        self._optional = ["positions"] if "positions" in signature.parameters else []
        try:
            signature.bind(*ARGUMENTS, **dict.fromkeys(self._optional))
        except TypeError as error:
            raise SetupError(f"`verify` must take ({', '.join(ARGUMENTS)}): {error}") from None

    @classmethod
    def of(cls, module: Any, is_alone: bool) -> "ModuleVerifier | None":
        """Beside other functions, a `verify` that names no draft is a helper of the module's own."""
        function = getattr(module, "verify", None)
        if not callable(function):
            return None
        names_drafts = any("draft" in name for name in inspect.signature(function).parameters)
        return cls(function) if is_alone or names_drafts else None

    def declaration(self, semantics: Any) -> Message:
        # One generator for the whole batch is common and exact, so invariance is held only if claimed.
        is_invariant = isinstance(semantics, dict) and semantics.get("batch_invariant") is True
        summary = "The module's `verify`."
        return declaration("verify", summary, positions=bool(self._optional), batch_invariant=is_invariant)

    def __call__(self, given: Round, device: str | None) -> Any:
        def placed(array: Any) -> Any:
            if device is None or array is None:
                return array
            import torch

            return torch.from_numpy(array.view(np.int64) if array.dtype == np.uint64 else array).to(device)

        arrays = given.target, given.draft, given.draft_ids.copy(), given.columns["seeds"]
        optional = {name: placed(getattr(given, name)) for name in self._optional}
        return given.answer(given.draft_ids, self._function(*map(placed, arrays), **optional))
