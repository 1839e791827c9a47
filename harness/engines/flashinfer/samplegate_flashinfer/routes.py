"""Each way to call FlashInfer: what it promises, and how much of the catalogue it gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import calls, draws
from .shares import (
    EACH_KERNEL,
    LONG_ROWS,
    MIXING,
    ONE_FILTER,
    SMALL_K,
    UNFILTERED,
    WITH_TOP_K,
    WITH_TOP_P,
    Share,
)
from .subsets import by_settings


@dataclass(frozen=True)
class Route:
    name: str
    summary: str
    # "sample", "mask" or "probs".
    function: str
    calls: tuple[Callable[..., Any], ...]
    # Of "k", "p", "min_p" and "temperature".
    takes: tuple[str, ...]
    share: Share
    manner: draws.Manner = draws.in_batches
    # Where it differs from SEMANTICS.
    semantics: dict[str, Any] = field(default_factory=dict)
    # What a release lacks if it cannot be called this way.
    lacks: Callable[[], str | None] = lambda: None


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
        Share(
            skip=ONE_FILTER,
            battery=("top-k-top-p", "filters/k+p", "first-draws", "k"),
            draws=4096,
            half=("ties", "range"),
        ),
    ),
    Route(
        "top-k-top-p-probs",
        "top_k_top_p_sampling_from_probs: a top-k renormalisation, and then a top-p draw.",
        "sample",
        (calls.top_k_first_from_probs,),
        ("k", "p"),
        Share(only=("sharp/*/top-k-top-p", *MIXING), battery=("filters/k+p",), draws=4096),
    ),
    Route(
        "joint",
        "The joint top-k and top-p draw, from probabilities as SGLang calls it, and from logits.",
        "sample",
        (calls.joint_from_logits, calls.joint_from_probs),
        ("k", "p"),
        Share(skip=ONE_FILTER, battery=("top-k-top-p", "filters/k+p", "filters/p"), draws=4096),
        semantics=JOINT,
    ),
    Route(
        "top-p-draw",
        "top_p_sampling_from_probs.",
        "sample",
        (calls.top_p,),
        ("p",),
        Share(skip=WITH_TOP_K, battery=("top-p", "filters/p", "deep-nucleus"), draws=8192),
    ),
    Route(
        "top-k-draw",
        "top_k_sampling_from_probs.",
        "sample",
        (calls.top_k,),
        ("k",),
        Share(skip=WITH_TOP_P, battery=("top-k", "filters/k", "k", "wide-32771"), draws=4096),
    ),
    Route(
        "min-p-draw",
        "min_p_sampling_from_probs.",
        "sample",
        (calls.min_p,),
        ("min_p",),
        Share(only=UNFILTERED, battery=("min-p", "filters/min-p", "flat"), draws=4096),
    ),
    Route(
        "logits-draw",
        "sampling_from_logits: a Gumbel draw.",
        "sample",
        (calls.from_logits,),
        (),
        Share(
            skip=WITH_TOP_K,
            battery=("masked", "far-tail", "filters/off", "flat", "streams", "strays"),
            draws=16384,
            half=("noise", "range"),
        ),
    ),
    Route(
        "probs-draw",
        "sampling_from_probs.",
        "sample",
        (calls.from_probs,),
        (),
        Share(only=UNFILTERED, battery=("masked", "far-tail", "filters/off", "flat"), draws=8192),
    ),
    Route(
        "top-k-mask",
        "top_k_mask_logits.",
        "mask",
        (calls.top_k_mask,),
        ("k",),
        Share("whole", skip=WITH_TOP_P, half=("ties", "range", "real", "temperature")),
        semantics=BY_LOGIT,
    ),
    Route(
        "top-k-renorm", "top_k_renorm_probs.", "probs", (calls.top_k_renorm,), ("k",), Share(skip=WITH_TOP_P)
    ),
    Route(
        "top-p-renorm",
        "top_p_renorm_probs.",
        "probs",
        (calls.top_p_renorm,),
        ("p",),
        Share("whole", skip=WITH_TOP_K),
    ),
    Route(
        "softmax",
        "softmax, with a temperature for each row.",
        "probs",
        (calls.softmax,),
        ("temperature",),
        Share(
            "whole",
            skip=(*WITH_TOP_K, "top-p", "*-long", "vocab/*/top-p", "batch/*/top-p"),
            half=("temperature", "range", "sums"),
        ),
    ),
    Route(
        "top-k-renorm-deterministic",
        "top_k_renorm_probs, with `is_deterministic`.",
        "probs",
        (calls.deterministic_top_k_renorm,),
        ("k",),
        Share(only=(*MIXING, *LONG_ROWS)),
        lacks=_parameter("top_k_renorm_probs", "is_deterministic"),
    ),
    Route(
        "top-p-renorm-deterministic",
        "top_p_renorm_probs, with `is_deterministic`.",
        "probs",
        (calls.deterministic_top_p_renorm,),
        ("p",),
        Share(skip=WITH_TOP_K),
        lacks=_parameter("top_p_renorm_probs", "is_deterministic"),
    ),
    Route(
        "seeds",
        "Each kernel that draws, with a seed and an offset for each row.",
        "sample",
        (calls.by_filters, calls.by_filters_from_logits),
        FILTERS,
        Share(only=(*MIXING, "invariant/mixed"), battery=(*EACH_KERNEL, "streams"), draws=1024),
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
        Share(only=(*MIXING, "mixed/off-*", "mixed/all-off"), battery=("filters/k+p",), draws=1024),
        draws.through_indices,
        JOINT,
    ),
    Route(
        "not-deterministic",
        "Each kernel that draws, with `deterministic=False`.",
        "sample",
        (calls.by_filters, calls.by_filters_from_logits),
        FILTERS,
        Share(only=MIXING, battery=EACH_KERNEL, draws=2048),
        draws.not_deterministic,
        JOINT,
    ),
    Route(
        "scalars",
        "Each kernel that draws, with one k, p or min-p for the whole call.",
        "sample",
        (calls.by_filters,),
        FILTERS,
        Share(only=MIXING, battery=EACH_KERNEL[1:], draws=1024),
        draws.with_scalars,
        JOINT,
    ),
    Route(
        "small-k",
        "The top-k and top-p draws with one k, which on a long row select the k tokens first.",
        "sample",
        (calls.top_k_first_from_probs, calls.top_k_first_from_logits),
        ("k", "p"),
        Share(only=SMALL_K, draws_per_row=4),
        draws.on_long_rows(draws.with_scalars),
    ),
    Route(
        "top-k-max",
        "The same, with a k for each row, `top_k_max` and `indices`.",
        "sample",
        (calls.with_top_k_max_from_logits, calls.with_top_k_max),
        ("k", "p"),
        Share(only=SMALL_K, battery=("top-k-top-p", "filters/k"), draws=4096),
        draws.on_long_rows(draws.through_indices),
        lacks=_parameter("top_k_top_p_sampling_from_probs", "top_k_max"),
    ),
    Route(
        "top-k-mask-scalar",
        "top_k_mask_logits, with one k for the whole call.",
        "mask",
        (by_settings(calls.top_k_mask),),
        ("k",),
        Share(only=MIXING, half=("ties",)),
        semantics=BY_LOGIT,
    ),
    Route(
        "top-k-renorm-scalar",
        "top_k_renorm_probs, with one k for the whole call.",
        "probs",
        (by_settings(calls.top_k_renorm),),
        ("k",),
        Share(only=MIXING),
    ),
    Route(
        "top-p-renorm-scalar",
        "top_p_renorm_probs, with one p for the whole call.",
        "probs",
        (by_settings(calls.top_p_renorm),),
        ("p",),
        Share(only=MIXING),
    ),
    Route(
        "softmax-scalar",
        "softmax, with one temperature for the whole call.",
        "probs",
        (by_settings(calls.softmax),),
        ("temperature",),
        Share(only=(*MIXING, "temperature"), half=("temperature",)),
    ),
)
