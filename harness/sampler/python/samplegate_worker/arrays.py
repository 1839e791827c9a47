"""One call's arrays, on the host or on a torch device, and the checks on what comes back."""

from typing import Any

import numpy as np

from . import settings, storages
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


class Arrays:
    """A fresh copy of a batch for a sampler to work on. `device` is a torch device, or None for NumPy."""

    def __init__(self, batch: Batch, device: str | None) -> None:
        self.batch, self.device = batch, device
        length = 2 * MARGIN + (batch.rows - 1) * batch.stride + batch.width
        shape = (batch.rows, batch.width)
        self._memory: Any
        self.padded: Any
        if device is None:
            self._memory = np.empty(length, np.float32)
            self.padded = np.lib.stride_tricks.as_strided(self._memory[MARGIN:], shape, (4 * batch.stride, 4))
            self._pristine: Any = batch.logits
            self.columns = {name: column.copy() for name, column in batch.columns.items()}
        else:
            import torch

            on_executor = device == "cuda" and settings.current.gpu is None
            if on_executor:
                from .host_cuda import on_device

                # `torch.empty` would fill the gaps between rows, which may be gigabytes, with poison.
                self._memory = on_device(np.empty(length, np.float32))
            else:
                self._memory = torch.empty(length, dtype=torch.float32, device=device)
            self.padded = self._memory.as_strided(shape, (batch.stride, 1), MARGIN)
            if on_executor:
                storages.confine(self.padded)
            self._pristine = torch.from_numpy(batch.logits).to(device)
            # torch can do little with uint64, so seeds keep their bits and become int64.
            signed = {**batch.columns, "seeds": batch.columns["seeds"].view(np.int64)}
            self.columns = {
                name: torch.from_numpy(column.copy()).to(device) for name, column in signed.items()
            }
        self._memory[:MARGIN] = self._memory[-MARGIN:] = float(CANARY)
        self.logits = self.padded[:, : batch.vocab]
        self.restore()

    def restore(self) -> None:
        self.padded[...] = self._pristine

    def pristine_logits(self) -> Any:
        """As they came, whatever a sampler has done to `logits`. They must not be written."""
        return self._pristine[:, : self.batch.vocab]

    def answer(self, function: str, result: Any, draws: int) -> Any:
        """What goes back to the harness: the rows with their padding, or the ids."""
        self._check_untouched()
        batch = self.batch
        if function == "sample":
            ids = _expect(result, "sample", (batch.rows, draws), "integer", lambda dtype: dtype.kind in "iu")
            return np.ascontiguousarray(ids, np.int64)
        masked = _expect(
            result, function, (batch.rows, batch.vocab), "float32", lambda dtype: dtype == np.float32
        )
        if batch.width == batch.vocab:
            return np.ascontiguousarray(masked)
        return np.ascontiguousarray(np.concatenate([masked, _on_host(self.padded[:, batch.vocab :])], axis=1))

    def _check_untouched(self) -> None:
        for side, margin in (
            ("before the start", self._memory[:MARGIN]),
            ("past the end", self._memory[-MARGIN:]),
        ):
            if (_on_host(margin) != CANARY).any():
                raise FaultError("bounds", f"a write {side} of `logits`", spoils=True)
        for name, column in self.columns.items():
            if _on_host(column).tobytes() != self.batch.columns[name].tobytes():
                raise FaultError("parameters", f"`{name}` was overwritten")


def _on_host(array: Any) -> Any:
    return array.detach().cpu().numpy() if hasattr(array, "detach") else array


def _expect(result: Any, function: str, shape: tuple[int, int], wanted: str, accepts: Any) -> Any:
    try:
        array = np.asarray(_on_host(result))
        if array.shape == shape and accepts(array.dtype):
            return array
        found = type(result).__name__ if array.dtype == object else f"{array.dtype} {list(array.shape)}"
    except (TypeError, ValueError):
        found = f"{type(result).__name__} {getattr(result, 'dtype', '')}".strip()
    raise FaultError("shape", f"`{function}` returned {found}, not {wanted} {list(shape)}")
