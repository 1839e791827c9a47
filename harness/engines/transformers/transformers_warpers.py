"""The logits warpers of Hugging Face transformers, chosen and ordered as `generate` does."""

from typing import Any

import torch
from transformers.generation import logits_process as warpers

ARRAYS = "torch"
SEMANTICS = {"ties_k": "all", "ties_p": "any", "top_p_mass": "renormalised", "ranks_by": "logit"}


def mask(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any) -> Any:
    masked = torch.empty_like(logits)
    # A warper takes one setting for a whole batch, so rows that share their settings go together.
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, settings in enumerate(
        zip(k.tolist(), p.tolist(), temperature.tolist(), min_p.tolist(), strict=True)
    ):
        groups.setdefault(settings, []).append(row)
    for (top_k, top_p, divisor, floor), rows in groups.items():
        scores = logits[rows]
        if divisor == 0:
            top_k, divisor = 1, 1.0
        if divisor != 1:
            scores = warpers.TemperatureLogitsWarper(divisor)(None, scores)
        if top_k < logits.shape[1]:
            scores = warpers.TopKLogitsWarper(top_k)(None, scores)
        if top_p < 1:
            scores = warpers.TopPLogitsWarper(top_p)(None, scores)
        if floor > 0:
            scores = warpers.MinPLogitsWarper(floor)(None, scores)
        masked[rows] = scores
    return masked
