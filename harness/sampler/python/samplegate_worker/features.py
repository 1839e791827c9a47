"""The optional parts of the Python contract: what `FEATURES` declares, and how a module is then called."""

import copy
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .arrays import Arrays, Batch
from .request import PLAIN, STEPS, scattered, stranger
from .wire import Message, SetupError

DTYPES = ("bfloat16", "float16")
EDITS = ("repetition", "frequency", "presence", "bias", "allowed", "bad_words", "min_tokens")
# These come in the argument `requests`.
IN_REQUESTS = (*EDITS, "unseeded", "positions", "slots", "padding_rows")
FUNCTIONS = ("probs", "logprobs")
# A module with these keeps each slot's history itself.
HOOKS = ("admit", "append")
# The keys of `SEMANTICS` that are the harness's `Conventions`.
CONVENTIONS = (
    "penalty_order",
    "repetition_over",
    "frequency_over",
    "bad_words_over",
    "logprobs_of",
    "logprobs_as",
    "k_off",
)
# The settings of a request that is in no batch, and of a padding row.
IDLE = {"k": 1, "p": 0.01, "temperature": 9.0, "min_p": 0.9, "seeds": 1}
PADDING_ROWS = 3
KNOWN = (*DTYPES, *IN_REQUESTS, *FUNCTIONS)


def declared(module: Any) -> list[str]:
    names = getattr(module, "FEATURES", ())
    # A module written before this part of the contract may use the name for something else.
    words = names if isinstance(names, list | tuple | set | frozenset | dict) else [names]
    if not any(str(word) in KNOWN for word in words):
        return []
    if not isinstance(names, list | tuple | set | frozenset):
        raise SetupError(f"FEATURES must be a list of names, from {', '.join(KNOWN)}")
    for name in names:
        if name not in KNOWN:
            raise SetupError(f"FEATURES has {name!r}, which is none of {', '.join(KNOWN)}")
        if name in FUNCTIONS and not callable(getattr(module, name, None)):
            raise SetupError(f"FEATURES has {name!r}, and there is no such function")
    return [name for name in KNOWN if name in names]


def hooks(module: Any, features: Sequence[str]) -> Any:
    """The module, if it keeps its own state."""
    found = [name for name in HOOKS if callable(getattr(module, name, None))] if "slots" in features else []
    if len(found) == 1:
        raise SetupError(
            "it must define both `admit(slot, prompt, output)` and `append(slots, tokens)`, or neither"
        )
    return module if found else None


class Step:
    """One call's arguments. With slots, each setting is a table that `requests.slots` indexes."""

    def __init__(
        self, arrays: Arrays, features: Sequence[str], k_off: int | None, manner: str | None
    ) -> None:
        batch = arrays.batch
        self._rows, self._manner = batch.rows, manner
        self._arrays = (
            Arrays(_with_padding_rows(batch), arrays.device) if manner == "padding_rows" else arrays
        )
        self._slots = scattered(batch.rows) if manner == "in_slots" else list(range(batch.rows))
        self._padding = self._arrays.batch.rows - batch.rows
        size = 2 * batch.rows + 1 if manner == "in_slots" else batch.rows
        size += 0 if "slots" in features else self._padding
        self._requests = [stranger(batch.vocab) if size > batch.rows else PLAIN] * size
        for row, slot in enumerate(self._slots):
            self._requests[slot] = batch.request(row)
        self.values = {"logits": self._arrays.logits, **self._arrays.columns}
        for name, column in batch.columns.items():
            table = np.full(size, IDLE[name], column.dtype)
            table[self._slots] = column
            if name == "k" and k_off is not None:
                table[table == batch.vocab] = k_off
            if name == "seeds":
                table[[request.unseeded for request in self._requests]] = 0
            if not np.array_equal(table, self._arrays.batch.columns[name]):
                self.values[name] = self._arrays.given(name, table)
        if set(features).intersection(IN_REQUESTS):
            self.values["requests"] = self._tables(features)

    def _tables(self, features: Sequence[str]) -> SimpleNamespace:
        def each(field: str) -> list[Any]:
            return [getattr(request, field) for request in self._requests]

        def bias(part: int) -> list[list[Any]]:
            return [[pair[part] for pair in pairs] for pairs in each("bias")]

        makers: dict[str, Callable[[], dict[str, Any]]] = {
            "repetition": lambda: {"repetition": np.array(each("repetition"), np.float32)},
            "frequency": lambda: {"frequency": np.array(each("frequency"), np.float32)},
            "presence": lambda: {"presence": np.array(each("presence"), np.float32)},
            "bias": lambda: {"bias_ids": _ragged(bias(0)), "bias": _ragged(bias(1), np.float32, 0)},
            "allowed": lambda: {"allowed": _ragged([ids or () for ids in each("allowed")])},
            "bad_words": lambda: {"bad_words": _words(each("bad_words"))},
            "min_tokens": lambda: {
                "min_tokens": np.array(each("min_tokens"), np.int32),
                "stop_ids": _ragged(each("stop_ids")),
            },
            "unseeded": lambda: {"seeded": ~np.array(each("unseeded"))},
            "positions": lambda: {"positions": np.array(each("position"), np.int64)},
            "slots": lambda: {"slots": np.array(self._slots + [-1] * self._padding, np.int32)},
        }
        tables = {name: table for one in features if one in makers for name, table in makers[one]().items()}
        if set(features).intersection(EDITS):
            tables |= {"prompt": _ragged(each("prompt")), "output": _ragged(each("output"))}
        given = {name: self._arrays.given(f"requests.{name}", table) for name, table in tables.items()}
        return SimpleNamespace(**given, **({"rows": self._rows} if "padding_rows" in features else {}))

    def admit(self, module: Any) -> None:
        """Gives a sampler that keeps state each history. A variation decodes the end of it step by step."""
        vocab, steps = self._arrays.batch.vocab, STEPS if self._manner else 0

        def ids(values: Sequence[int]) -> Any:
            return self._arrays.copied(np.array(values, np.int32))

        requests = [self._requests[slot] for slot in self._slots]
        for slot, request in zip(self._slots, requests, strict=True):
            before = [stranger(vocab)] if self._manner or request != PLAIN else []
            for tenant in (*before, request.earlier(steps)):
                module.admit(slot, ids(tenant.prompt), ids(tenant.output))
        for back in range(steps, 0, -1):
            pairs = zip(self._slots, requests, strict=True)
            taking = [(slot, request.output[-back]) for slot, request in pairs if len(request.output) >= back]
            if taking:
                # A padding row's token is one that matters to some request.
                slots, tokens = zip(*taking, *[(-1, taking[-1][1])] * self._padding, strict=True)
                module.append(ids(slots), ids(tokens))

    def without_padding(self, call: Callable[[], Any]) -> Callable[[], Any]:
        def real_rows(result: Any) -> Any:
            if isinstance(result, tuple | list):
                return [real_rows(part) for part in result]
            is_whole = getattr(result, "shape", ())[:1] == (self._arrays.batch.rows,)
            return result[: self._rows] if is_whole else result

        def padded() -> Any:
            result = call()
            self._arrays.check_untouched()
            return real_rows(result)

        return padded if self._padding else call


def abilities(features: Sequence[str], takes_requests: dict[str, bool]) -> Message:
    """`takes_requests` says which functions have that argument."""
    unused = [name for name in features if name in IN_REQUESTS and not any(takes_requests.values())]
    if unused:
        raise SetupError(f"FEATURES has {unused[0]!r}, and no function takes the argument `requests`")
    return {
        f"{function}_takes": [name for name in features if name in DTYPES or takes and name in IN_REQUESTS]
        for function, takes in takes_requests.items()
    }


def _with_padding_rows(batch: Batch) -> Batch:
    """They hold what a buffer would: other rows, far larger, with other settings."""
    padded = copy.copy(batch)
    stale = np.repeat(batch.logits[-1:], PADDING_ROWS, axis=0)
    stale[:, : batch.vocab] = 1024 + 8 * (np.arange(batch.vocab) % 7)
    padded.rows, padded.logits = batch.rows + PADDING_ROWS, np.concatenate([batch.logits, stale])
    padded.columns = {
        name: np.concatenate([column, np.full(PADDING_ROWS, IDLE[name], column.dtype)])
        for name, column in batch.columns.items()
    }
    return padded


def _ragged(lists: Sequence[Sequence[Any]], dtype: Any = np.int32, fill: int = -1) -> Any:
    table = np.full((len(lists), max([1, *map(len, lists)])), fill, dtype)
    for row, values in zip(table, lists, strict=True):
        row[: len(values)] = values
    return table


def _words(lists: Sequence[Sequence[Sequence[int]]]) -> Any:
    most = max([1, *map(len, lists)])
    padded = [word for words in lists for word in (*words, *[()] * (most - len(words)))]
    return _ragged(padded).reshape(len(lists), most, -1)
