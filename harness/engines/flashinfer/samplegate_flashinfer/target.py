"""FlashInfer as a sampler with many routes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samplegate_worker import executor, settings, trace
from samplegate_worker.arrays import Arrays
from samplegate_worker.drafts import Round
from samplegate_worker.features import DTYPES
from samplegate_worker.target import Target
from samplegate_worker.wire import Message, SetupError

from . import build, files, install, scope

# Every release from 0.5 has these. One that lacks any is refused, and does not get a smaller gate.
FUNCTIONS = (
    "min_p_sampling_from_probs",
    "sampling_from_logits",
    "sampling_from_probs",
    "softmax",
    "top_k_mask_logits",
    "top_k_renorm_probs",
    "top_k_sampling_from_probs",
    "top_k_top_p_sampling_from_logits",
    "top_k_top_p_sampling_from_probs",
    "top_p_renorm_probs",
    "top_p_sampling_from_probs",
)
ALIASES = ("top_k_renorm_prob", "top_p_renorm_prob")
SPLIT_ROW = "SplitRow"
# On a smaller card FlashInfer refuses, as it documents, a top-k whose row takes several blocks.
FEWEST_MULTIPROCESSORS = 17


class FlashInferTarget(Target):
    device = "cuda"

    def __init__(self, root: Path, entry: str) -> None:
        install(root)
        # They import torch, whose absence `install` has a better message for.
        from . import calls, chain, routes

        self._root, self._sampling = root, calls.sampling()
        if missing := [name for name in FUNCTIONS if not hasattr(self._sampling, name)]:
            raise SetupError(f"flashinfer/sampling.py has no `{missing[0]}`, so samplegate cannot drive it")
        lacks = {route.name: route.lacks() for route in routes.ROUTES}
        self._left_out = [
            f"The route `{name}` did not run: in this FlashInfer, {lack}."
            for name, lack in lacks.items()
            if lack
        ]
        self._routes = {route.name: route for route in routes.ROUTES if not lacks[route.name]}
        kernels, off = json.loads(settings.current.engine["kernels"]), _kernels_off()
        self._kernels = {name: code for name, code in kernels.items() if not name.startswith(off)}
        self._has_split_row = any(
            name.startswith(SPLIT_ROW) for name in kernels.keys() - self._kernels.keys()
        )
        self._chain = chain.Chain()
        self._described = [_described(route, routes.SEMANTICS) for route in self._routes.values()]

    def describe(self) -> Message:
        first = self._described[0]
        return build() | {
            "semantics": first["semantics"],
            "abilities": first["abilities"],
            "execution": settings.current.gpu or executor.shared().execution(),
            "routes": self._described,
            "verifiers": self._chain.declarations(),
            "left_out": self._left_out,
            "features_off": self._features_off(),
            "kernels": self._kernels,
            "scope": {"folders": scope.SAMPLING_FILES, "switches": scope.switches()},
        }

    def _features_off(self) -> list[str]:
        from . import calls, chain

        public = (
            name
            for name, value in vars(self._sampling).items()
            if getattr(value, "__module__", None) == self._sampling.__name__
            and not name.startswith(("_", "get_"))
        )
        options = ("batch_invariant", "return_valid", "check_nan")
        return [
            *sorted(set(public).difference(FUNCTIONS, ALIASES, [chain.FUNCTION])),
            *(name for name in options if calls.parameter("top_k_top_p_sampling_from_probs", name)),
            *(["cake_sampling"] if (self._root / "flashinfer" / "cake_sampling.py").exists() else []),
            *(["the split-row draw of sm_90"] if self._has_split_row else []),
        ]

    def files(self) -> set[str]:
        return super().files() | files()

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        return self._chain.verify(verifier, given)

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        from .calls import Rows, as_served
        from .subsets import SETTINGS, filters_in_use

        route = self._routes[options.get("route") or next(iter(self._routes))]
        if settings.current.gpu is None and (claimed := options.get("multiprocessors")):
            executor.shared().claim(max(claimed, FEWEST_MULTIPROCESSORS))
        batch = arrays.batch
        columns = {name: arrays.columns[name] for name in SETTINGS}
        filters = filters_in_use(batch.columns, batch.vocab).intersection(route.takes)
        top_k_max, is_first = int(batch.columns["k"].max()), route.name == next(iter(self._routes))

        def call() -> Any:
            trace.routes.add(route.name)
            # FlashInfer takes no padded rows, so a server hands it a dense copy.
            rows = Rows(arrays.logits.contiguous(), **columns, filters=filters)
            if function != "sample":
                return route.calls[0](rows)
            if options.get("timed"):
                return (as_served(rows, top_k_max) if is_first else route.calls[0](rows))[:, None]
            return route.manner(route.calls, rows, batch.columns["seeds"], draws)

        return call


def _kernels_off() -> tuple[str, ...]:
    """The starts of the names of kernels that no route launches on this card."""
    import torch

    is_hopper = torch.cuda.is_available() and torch.cuda.get_device_capability()[0] == 9
    return () if is_hopper else (SPLIT_ROW,)


def _described(route: Any, semantics: Message) -> Message:
    abilities: Message = {route.function: True} | {
        f"{route.function}_takes_{name}": True for name in ("temperature", "min_p") if name in route.takes
    }
    abilities[f"{route.function}_takes"] = list(DTYPES) if route.share.half else []
    share: Message = route.share.on_gpu() if settings.current.gpu else route.share.on_executor()
    return share | {
        "skip": [*share["skip"], *([] if "min_p" in route.takes else ["*min-p*"])],
        "optional": [f"half/*/{case}" for case in route.share.half],
        "name": route.name,
        "summary": route.summary,
        "semantics": semantics | route.semantics,
        "abilities": abilities,
        "top_k": "optional" if "k" in route.takes else "never",
        "top_p": "optional" if "p" in route.takes else "never",
        "greedy": "never",
        "served": "seeded" if route.semantics.get("batch_invariant") else "always",
    }
