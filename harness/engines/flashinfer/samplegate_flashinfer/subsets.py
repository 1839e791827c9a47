"""Some of a batch's rows, as a batch of their own."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from .calls import Rows

SETTINGS = ("k", "p", "min_p", "temperature")
FILTERS_OFF = {"p": 1.0, "min_p": 0.0}


def filters_in_use(columns: dict[str, Any], vocab: int) -> frozenset[str]:
    return frozenset(
        name for name, off in (FILTERS_OFF | {"k": vocab}).items() if (columns[name] != off).any()
    )


def taken(rows: Rows, indices: Any) -> Rows:
    tensors = {name: value[indices] for name, value in vars(rows).items() if isinstance(value, torch.Tensor)}
    return dataclasses.replace(rows, **tensors)


def subset(rows: Rows, members: list[int]) -> Rows:
    """With only the filters that these rows use."""
    some = taken(rows, torch.tensor(members, device="cuda"))
    return dataclasses.replace(some, filters=filters_in_use(vars(some), some.logits.shape[1]))


def by_settings(function: Callable[[Rows], Any]) -> Callable[[Rows], Any]:
    """Passes numbers in place of tensors, in one call for the rows that share them."""

    def call(rows: Rows) -> Any:
        groups: dict[tuple[float, ...], list[int]] = {}
        for row, values in enumerate(zip(*(getattr(rows, name).tolist() for name in SETTINGS), strict=True)):
            groups.setdefault(values, []).append(row)
        outputs = []
        for (k, p, min_p, temperature), members in groups.items():
            alike = dataclasses.replace(subset(rows, members), k=k, p=p, min_p=min_p, temperature=temperature)
            outputs.append(function(alike))
        order = torch.tensor([row for members in groups.values() for row in members], device="cuda")
        return torch.cat(outputs)[order.argsort()]

    return call
