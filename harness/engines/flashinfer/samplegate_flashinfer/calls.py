"""FlashInfer's functions, called as servers call them. Each takes a batch and its rows' settings."""

import importlib
import inspect
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Rows:
    logits: Any
    # A tensor with a value for each row, or one number for them all.
    k: Any
    p: Any
    min_p: Any
    temperature: Any
    # Which of "k", "p" and "min_p" some row uses.
    filters: frozenset[str]

    def probs(self) -> Any:
        return self.logits.softmax(dim=-1, dtype=torch.float32)


def sampling() -> Any:
    return importlib.import_module("flashinfer.sampling")


def parameter(function: str, name: str) -> inspect.Parameter | None:
    """None in a release that lacks it."""
    return inspect.signature(getattr(sampling(), function)).parameters.get(name)


def top_k_first_from_logits(rows: Rows, **named: Any) -> Any:
    return sampling().top_k_top_p_sampling_from_logits(rows.logits, rows.k, rows.p, **named)


def top_k_first_from_probs(rows: Rows, **named: Any) -> Any:
    return sampling().top_k_top_p_sampling_from_probs(rows.probs(), rows.k, rows.p, **named)


def joint_from_logits(rows: Rows, **named: Any) -> Any:
    return top_k_first_from_logits(rows, filter_apply_order="joint", **named)


def joint_from_probs(rows: Rows, **named: Any) -> Any:
    return top_k_first_from_probs(rows, filter_apply_order="joint", **named)


def top_p(rows: Rows, **named: Any) -> Any:
    return sampling().top_p_sampling_from_probs(rows.probs(), rows.p, **named)


def top_k(rows: Rows, **named: Any) -> Any:
    return sampling().top_k_sampling_from_probs(rows.probs(), rows.k, **named)


def min_p(rows: Rows, **named: Any) -> Any:
    """It draws from what other filters leave, as in SGLang. Top-p is first, so its mass is joint."""
    probs = rows.probs()
    if "p" in rows.filters:
        probs = sampling().top_p_renorm_probs(probs, rows.p)
    if "k" in rows.filters:
        probs = sampling().top_k_renorm_probs(probs, rows.k)
    return sampling().min_p_sampling_from_probs(probs, rows.min_p, **named)


def from_logits(rows: Rows, **named: Any) -> Any:
    return sampling().sampling_from_logits(rows.logits, **named)


def from_probs(rows: Rows, **named: Any) -> Any:
    return sampling().sampling_from_probs(rows.probs(), **named)


def by_filters(rows: Rows, **named: Any) -> Any:
    """The function for the filters in use, so that one route reaches each kernel that draws."""
    if "min_p" in rows.filters:
        return min_p(rows, **named)
    if "k" in rows.filters:
        return (joint_from_probs if "p" in rows.filters else top_k)(rows, **named)
    return (top_p if "p" in rows.filters else from_probs)(rows, **named)


def by_filters_from_logits(rows: Rows, **named: Any) -> Any:
    return (by_filters if rows.filters else from_logits)(rows, **named)


def with_top_k_max(rows: Rows, **named: Any) -> Any:
    return top_k_first_from_probs(rows, top_k_max=int(rows.k.max()), **named)


def with_top_k_max_from_logits(rows: Rows, **named: Any) -> Any:
    return top_k_first_from_logits(rows, top_k_max=int(rows.k.max()), **named)


def as_served(rows: Rows, top_k_max: int) -> Any:
    """The draw that vLLM makes for the filters in use, with the bound on k that FlashInfer's fast path needs.

    A server knows that bound on the host, so finding it is no part of the call.
    """
    if not rows.filters >= {"k", "p"}:
        return by_filters_from_logits(rows)
    takes_bound = parameter("top_k_top_p_sampling_from_logits", "top_k_max")
    return top_k_first_from_logits(rows, **({"top_k_max": top_k_max} if takes_bound else {}))


def top_k_mask(rows: Rows) -> Any:
    return sampling().top_k_mask_logits(rows.logits, rows.k)


def top_k_renorm(rows: Rows) -> Any:
    return sampling().top_k_renorm_probs(rows.probs(), rows.k)


def top_p_renorm(rows: Rows) -> Any:
    return sampling().top_p_renorm_probs(rows.probs(), rows.p)


def deterministic_top_k_renorm(rows: Rows) -> Any:
    return sampling().top_k_renorm_probs(rows.probs(), rows.k, is_deterministic=True)


def deterministic_top_p_renorm(rows: Rows) -> Any:
    return sampling().top_p_renorm_probs(rows.probs(), rows.p, is_deterministic=True)


def softmax(rows: Rows) -> Any:
    return sampling().softmax(rows.logits, rows.temperature)
