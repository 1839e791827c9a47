"""Each way to call FlashInfer: what it promises, and how much of the catalogue it gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import calls, draws


@dataclass(frozen=True)
class Route:
    name: str
    summary: str
    # "sample", "mask" or "probs".
    function: str
    calls: tuple[Callable[..., Any], ...]
    # Of "k", "p", "min_p" and "temperature".
    takes: tuple[str, ...] = ()
    manner: draws.Manner = draws.in_batches
    # Where it differs from SEMANTICS.
    semantics: dict[str, Any] = field(default_factory=dict)
    # What a release lacks if it cannot be called this way.
    lacks: Callable[[], str | None] = lambda: None
    scale: str = "reduced"
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    battery_draws: int = 0
    draws_per_row: int = 8


# Every filter compares with a pivot, so equal values stay or go together. A stream depends on its row's slot.
SEMANTICS = {"ties_k": "all", "ties_p": "all", "batch_invariant": False}
JOINT = {"top_p_mass": "joint"}
BY_LOGIT = {"ranks_by": "logit"}
FILTERS = ("k", "p", "min_p")


def _parameter(function: str, name: str, annotated: str = "") -> Callable[[], str | None]:
    def lacks() -> str | None:
        found = calls.parameter(function, name)
        if found and annotated in str(found.annotation):
            return None
        return f"`{function}` takes no {annotated + ' as ' if annotated else ''}`{name}`"

    return lacks


ROUTES = (
    Route(
        "top-k-top-p",
        "top_k_top_p_sampling_from_logits, as vLLM calls it: a top-k mask, and then a top-p draw.",
        "sample",
        (calls.top_k_first_from_logits,),
        ("k", "p"),
    ),
    Route(
        "top-k-top-p-probs",
        "top_k_top_p_sampling_from_probs: a top-k renormalisation, and then a top-p draw.",
        "sample",
        (calls.top_k_first_from_probs,),
        ("k", "p"),
    ),
    Route(
        "joint",
        "The joint top-k and top-p draw, from probabilities as SGLang calls it, and from logits.",
        "sample",
        (calls.joint_from_logits, calls.joint_from_probs),
        ("k", "p"),
        semantics=JOINT,
    ),
    Route("top-p", "top_p_sampling_from_probs.", "sample", (calls.top_p,), ("p",)),
    Route("top-k", "top_k_sampling_from_probs.", "sample", (calls.top_k,), ("k",)),
    Route("min-p", "min_p_sampling_from_probs.", "sample", (calls.min_p,), ("min_p",)),
    Route("logits", "sampling_from_logits: a Gumbel draw.", "sample", (calls.from_logits,)),
    Route("probs", "sampling_from_probs.", "sample", (calls.from_probs,)),
    Route("top-k-mask", "top_k_mask_logits.", "mask", (calls.top_k_mask,), ("k",), semantics=BY_LOGIT),
    Route("top-k-renorm", "top_k_renorm_probs.", "probs", (calls.top_k_renorm,), ("k",)),
    Route("top-p-renorm", "top_p_renorm_probs.", "probs", (calls.top_p_renorm,), ("p",)),
    Route(
        "softmax", "softmax, with a temperature for each row.", "probs", (calls.softmax,), ("temperature",)
    ),
    Route(
        "top-k-renorm-deterministic",
        "top_k_renorm_probs, with `is_deterministic`.",
        "probs",
        (calls.deterministic_top_k_renorm,),
        ("k",),
        lacks=_parameter("top_k_renorm_probs", "is_deterministic"),
    ),
    Route(
        "top-p-renorm-deterministic",
        "top_p_renorm_probs, with `is_deterministic`.",
        "probs",
        (calls.deterministic_top_p_renorm,),
        ("p",),
        lacks=_parameter("top_p_renorm_probs", "is_deterministic"),
    ),
    Route(
        "seeds",
        "Each kernel that draws, with a seed and an offset for each row.",
        "sample",
        (calls.by_filters, calls.by_filters_from_logits),
        FILTERS,
        draws.with_row_seeds,
        JOINT | {"batch_invariant": True},
        _parameter("sampling_from_probs", "seed", "Tensor"),
    ),
    Route(
        "indices",
        "Each kernel that draws, with `indices` and a generator.",
        "sample",
        (calls.by_filters, calls.by_filters_from_logits),
        FILTERS,
        draws.through_indices,
        JOINT,
    ),
    Route(
        "not-deterministic",
        "Each kernel that draws, with `deterministic=False`.",
        "sample",
        (calls.by_filters, calls.by_filters_from_logits),
        FILTERS,
        draws.not_deterministic,
        JOINT,
    ),
    Route(
        "scalars",
        "Each kernel that draws, with one k, p or min-p for the whole call.",
        "sample",
        (calls.by_filters,),
        FILTERS,
        draws.with_scalars,
        JOINT,
    ),
    Route(
        "small-k",
        "The top-k and top-p draws with one k, which on a large vocabulary select the k tokens first.",
        "sample",
        (calls.top_k_first_from_probs, calls.top_k_first_from_logits),
        ("k", "p"),
        draws.with_scalars,
    ),
)
