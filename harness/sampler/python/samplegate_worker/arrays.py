"""One call's arrays, on the host or on a torch device, and the checks on what comes back."""

from typing import Any

import numpy as np

from . import halves, settings, storages
from .request import PLAIN, Request
from .wire import FaultError, Message, Wire

# Elements on each side of the logits that nothing may write.
MARGIN = 1024
CANARY = np.float32(8e37)
COLUMNS = {"k": np.int32, "p": np.float32, "temperature": np.float32, "min_p": np.float32, "seeds": np.uint64}


class Batch:
    """The inputs as they came, which no sampler sees."""

    def __init__(self, wire: Wire, layout: Message) -> None:
        self.rows, self.vocab, self.stride = layout["rows"], layout["vocab"], layout["stride"]
        self.width = self.vocab + layout["padding"]
        self.logits = np.empty((self.rows, self.width), np.float32)
        self.columns: dict[str, Any] = {name: np.empty(self.rows, dtype) for name, dtype in COLUMNS.items()}
        for array in (self.logits, *self.columns.values()):
            wire.read_into(array)
        self.dtype: str = layout.get("dtype", "float32")
        self.requests = {
            row: Request(**state.pop("edits"), **state) for row, state in layout.get("states", ())
        }

    def request(self, row: int) -> Request:
        return self.requests.get(row, PLAIN)


class Arrays:
    """A fresh copy of a batch for a sampler to work on. `device` is a torch device, or None for NumPy."""

    def __init__(self, batch: Batch, device: str | None) -> None:
        self.batch, self.device = batch, device
        length = 2 * MARGIN + (batch.rows - 1) * batch.stride + batch.width
        shape = (batch.rows, batch.width)
        self._memory: Any
        self.padded: Any
        self._pristine: Any
        self._given: dict[str, tuple[Any, Any]] = {}
        stored, self._pristine = halves.STORED_AS[batch.dtype], halves.narrowed(batch.logits, batch.dtype)
        canary = halves.narrowed(np.array([CANARY]), batch.dtype)
        self._canary = halves.widened(canary, batch.dtype)[0]
        if device is None:
            self._memory = np.empty(length, stored)
            strides = (self._memory.itemsize * batch.stride, self._memory.itemsize)
            self.padded = np.lib.stride_tricks.as_strided(self._memory[MARGIN:], shape, strides)
            self._memory[:MARGIN] = self._memory[-MARGIN:] = canary[0]
        else:
            import torch

            dtype, bits = getattr(torch, batch.dtype), np.float32 if stored is np.float32 else np.int16
            on_executor = device == "cuda" and settings.current.gpu is None
            if on_executor:
                from .host_cuda import on_device

                # `torch.empty` would fill the gaps between rows, which may be gigabytes, with poison.
                self._memory = on_device(np.empty(length, bits)).view(dtype)
            else:
                self._memory = torch.empty(length, dtype=dtype, device=device)
            self.padded = self._memory.as_strided(shape, (batch.stride, 1), MARGIN)
            if on_executor:
                storages.confine(self.padded)
            self._pristine = torch.from_numpy(self._pristine.view(bits)).view(dtype).to(device)
            self._memory[:MARGIN] = self._memory[-MARGIN:] = float(self._canary)
        self.columns = {name: self.given(name, column) for name, column in batch.columns.items()}
        self.logits = self.padded[:, : batch.vocab]
        self.restore()

    def copied(self, array: Any) -> Any:
        """A copy of a host array, where the sampler's arrays are."""
        if self.device is None:
            return array.copy()
        import torch

        # torch can do little with uint64, so seeds keep their bits and become int64.
        signed = array.view(np.int64) if array.dtype == np.uint64 else array
        return torch.from_numpy(signed.copy()).to(self.device)

    def given(self, name: str, array: Any) -> Any:
        """The same, for an argument that the sampler must not write."""
        self._given[name] = array, self.copied(array)
        return self._given[name][1]

    def restore(self) -> None:
        self.padded[...] = self._pristine

    def pristine_logits(self) -> Any:
        """As they came, whatever a sampler has done to `logits`. They must not be written."""
        return self._pristine[:, : self.batch.vocab]

    def answer(self, function: str, result: Any, draws: int) -> Any:
        """What goes back to the harness: the rows with their padding, the ids, or the scores."""
        self.check_untouched()
        batch = self.batch
        if function == "sample":
            ids = _expect(result, "sample", (batch.rows, draws), "integer", lambda dtype: dtype.kind in "iu")
            return np.ascontiguousarray(ids, np.int64)
        if function == "logprobs":
            return _scores(result, batch.rows, draws)
        types = (np.float32, halves.STORED_AS[batch.dtype])
        masked = _expect(result, function, (batch.rows, batch.vocab), "float32", lambda dtype: dtype in types)
        masked = halves.widened(masked, batch.dtype)
        if batch.width == batch.vocab:
            return np.ascontiguousarray(masked)
        padding, before = (self._widened(rows[:, batch.vocab :]) for rows in (self.padded, self._pristine))
        padding = np.where(padding == before, batch.logits[:, batch.vocab :], padding)
        return np.ascontiguousarray(np.concatenate([masked, padding], axis=1))

    def _widened(self, logits: Any) -> Any:
        return halves.widened(_on_host(logits), self.batch.dtype)

    def check_untouched(self) -> None:
        for side, margin in (
            ("before the start", self._memory[:MARGIN]),
            ("past the end", self._memory[-MARGIN:]),
        ):
            if (self._widened(margin) != self._canary).any():
                raise FaultError("bounds", f"a write {side} of `logits`", spoils=True)
        for name, (original, given) in self._given.items():
            if _on_host(given).tobytes() != original.tobytes():
                raise FaultError("parameters", f"`{name}` was overwritten")


def _on_host(array: Any) -> Any:
    if not hasattr(array, "detach"):
        return array
    array = array.detach().cpu()
    is_bfloat16 = str(array.dtype) == "torch.bfloat16"
    return halves.narrowed(array.float().numpy(), "bfloat16") if is_bfloat16 else array.numpy()


def _scores(result: Any, rows: int, top: int) -> Any:
    """Laid out as `Output::Scores` is."""
    parts = {"tokens": "iu", "scores": "f", "ranks": "iu", "top_ids": "iu", "top_scores": "f"}
    if not isinstance(result, tuple | list) or len(result) != len(parts):
        raise FaultError("shape", f"`logprobs` returned {type(result).__name__}, not ({', '.join(parts)})")
    columns = []
    for part, (name, kinds) in zip(result, parts.items(), strict=True):
        shape = (rows, top) if name.startswith("top") else (rows,)
        wanted = f"{name} as {'float' if kinds == 'f' else 'integer'}"
        columns.append(
            _expect(part, "logprobs", shape, wanted, lambda dtype, kinds=kinds: dtype.kind in kinds)
        )
    return np.ascontiguousarray(np.column_stack(columns), np.float64)


def _expect(result: Any, function: str, shape: tuple[int, ...], wanted: str, accepts: Any) -> Any:
    try:
        array = np.asarray(_on_host(result))
        if array.shape == shape and accepts(array.dtype):
            return array
        found = type(result).__name__ if array.dtype == object else f"{array.dtype} {list(array.shape)}"
    except (TypeError, ValueError):
        found = f"{type(result).__name__} {getattr(result, 'dtype', '')}".strip()
    raise FaultError("shape", f"`{function}` returned {found}, not {wanted} {list(shape)}")
