"""The kinds of batch that vLLM's sampler is given. Its own code then chooses the kernels for each."""

from dataclasses import dataclass, field
from typing import Literal

from samplegate_worker.features import DTYPES, EDITS
from samplegate_worker.wire import Message

ORDER = ["temperature", "min_p", "top_k", "top_p"]
TRITON_MASK = {"ties_k": "lowest_id", "ties_p": "any", "order": ORDER}
TORCH_SORT = TRITON_MASK | {"ties_k": "all"}
FLASHINFER = {"ties_k": "all", "ties_p": "all", "order": ORDER, "batch_invariant": False}

# Each claims a card's slices or a long row for the mask, and tells nothing new on another route.
MASK_ONLY = ["forced", "ordinary", "slices", "sharp/full-size"]
# With top-k and top-p turned off, these only repeat the rows of the cases beside them.
REPEATS = ["top-k", "top-p", "sharp", "*/top-k", "*/top-p"]
# These try FlashInfer's kernels, and not vLLM's use of them. A gate on FlashInfer itself has them.
INSIDE_FLASHINFER = [
    *(f"{family}/*/{alone}" for family in ("position", "scale", "spread") for alone in ("top-k", "top-p")),
    *(f"draws/{row}" for row in ("deep-nucleus", "far-tail", "flat", "grain", "long-stream", "wide-*")),
    "draws/filters/*+min-p",
]
# What a batch that mixes requests can get wrong.
MIXING = ["min-p", "mixed/filters", "mixed/off-*", "sharp/staircase", "temperature"]
# Each route's optional cases. The stages before the filters are judged where no mask runs, which is cheap.
OPTIONAL = {
    "seeded": [
        *("penalties/order/filters", "penalties/batchmates", "constraints/allowed", "constraints/batchmates"),
        *("half/*/ties", "half/bfloat16/sums*", "half/bfloat16/real"),
        *("logprobs/filters", "logprobs/penalised", "server/slots", "server/padding-rows/b5"),
    ],
    "flashinfer": ["penalties/order/duels", "half/bfloat16/ties", "logprobs/filters"],
    "gumbel": [
        *("penalties/*/filters", "penalties/long-history", "penalties/*16", "constraints"),
        *("half/*/temperature", "half/*/range", "half/*/noise", "logprobs"),
        *("server/unseeded/off", "server/positions", "server/padding-rows/b5"),
    ],
    "greedy": ["penalties/order/duels", "half/*/range", "logprobs/greedy", "logprobs/long", "logprobs/*16"],
    "beside-unseeded": ["server/unseeded/top-k"],
    "small-batch": ["logprobs/filters", "logprobs/penalised"],
}


@dataclass(frozen=True)
class Route:
    name: str
    summary: str
    semantics: Message
    # Whether each request carries its row's seed. Else vLLM and torch take theirs from generators.
    seeded: bool
    # A further request in every batch, whose token is thrown away.
    batchmate: Literal["greedy", "unseeded"] | None = None
    # The most requests in a step that serves only to make more draws.
    width: int = 64
    # No step has more requests than this.
    most: int | None = None
    shows_logits: bool = True
    logprobs_of: Literal["raw", "processed"] = "raw"
    # Allowed ids come as a grammar's bitmask, and not as a list.
    has_grammars: bool = False
    # What the harness is told, beside the above.
    plan: Message = field(default_factory=dict)

    def declaration(self) -> Message:
        functions = ["mask", "sample", "logprobs"] if self.shows_logits else ["sample", "logprobs"]
        takes = [f"{function}_takes_{extra}" for function in functions for extra in ("temperature", "min_p")]
        features = [
            *DTYPES,
            *EDITS,
            "slots",
            "padding_rows",
            *(["unseeded", "positions"] if self.seeded else []),
        ]
        optional: Message = {f"{function}_takes": features for function in functions}
        optional["conventions"] = {"logprobs_of": self.logprobs_of}
        usual = {"top_k": "optional", "top_p": "optional", "greedy": "optional", "needs_filter": False}
        return {
            "name": self.name,
            "summary": self.summary,
            "semantics": self.semantics,
            "abilities": dict.fromkeys(functions + takes, True) | optional,
            **usual,
            "scale": "reduced",
            "only": [],
            "skip": MASK_ONLY,
            "optional": OPTIONAL.get(self.name, []),
            "battery_draws": 0,
            **self.plan,
        }


def routes(sorts_small_batches: bool) -> list[Route]:
    """The filters are deterministic and are judged exactly, so most draws go to the routes that only draw."""
    unfiltered = {"any_size": True, "top_k": "never", "top_p": "never", "skip": MASK_ONLY + REPEATS}
    after_mask = {"battery_draws": 100_000, "battery_only": ["draws/top-k-top-p", "draws/first-draws"]}
    # Where the mask serves small batches too, the first route has tried them.
    small = [] if sorts_small_batches else ["sharp", "temperature", "ties/levels", "ties/pairs"]
    return [
        Route(
            "seeded",
            "Requests with seeds: the temperature, min-p, the Triton mask and the Gumbel draw.",
            TRITON_MASK,
            seeded=True,
            plan={"served": "seeded", "scale": "whole", "skip": [], "draws_per_row": 1, **after_mask},
        ),
        Route(
            "flashinfer",
            "The usual batch, with top-k or top-p and no seeded or greedy request, which FlashInfer draws.",
            FLASHINFER,
            seeded=False,
            width=256,
            shows_logits=False,
            plan={
                "any_size": True,
                "needs_filter": True,
                "greedy": "never",
                "skip": MASK_ONLY + INSIDE_FLASHINFER,
                "draws_per_row": 16,
                "battery_draws": 130_000,
            },
        ),
        Route(
            "gumbel",
            "No top-k or top-p: the temperature, min-p and the Gumbel draw.",
            TRITON_MASK,
            seeded=True,
            width=512,
            logprobs_of="processed",
            has_grammars=True,
            plan={**unfiltered, "draws_per_row": 32, "battery_draws": 2_000_000},
        ),
        Route(
            "greedy",
            "Every request is greedy.",
            TRITON_MASK | {"ranks_by": "logit"},
            seeded=False,
            plan={**unfiltered, "greedy": "always", "draws_per_row": 1},
        ),
        Route(
            "beside-greedy",
            "Requests with no seeds, which one greedy batchmate keeps from FlashInfer.",
            TRITON_MASK | {"batch_invariant": False},
            seeded=False,
            batchmate="greedy",
            plan={"only": MIXING, "draws_per_row": 8, **after_mask, "battery_only": ["draws/first-draws"]},
        ),
        Route(
            "beside-unseeded",
            "Requests with seeds, which must keep their streams beside a batchmate that has none.",
            TRITON_MASK,
            seeded=True,
            batchmate="unseeded",
            plan={
                "served": "seeded",
                "only": ["invariant/top-*", "sharp/staircase", "temperature/mixed"],
                "draws_per_row": 8,
            },
        ),
        Route(
            "small-batch",
            "Requests with seeds, at most four to a step, which older releases mask by sorting in torch.",
            TORCH_SORT if sorts_small_batches else TRITON_MASK,
            seeded=True,
            width=4,
            most=4,
            logprobs_of="processed",
            plan={
                "served": "seeded",
                "only": small,
                "skip": [*MASK_ONLY, "batch", "invariant/queued-*"],
                "draws_per_row": 1,
            },
        ),
    ]
