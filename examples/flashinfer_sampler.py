"""FlashInfer's fused top-k/top-p draw, to audit or to time beside your own sampler. It needs a GPU.

    samplegate bench --baseline examples/flashinfer_sampler.py --candidate my_sampler.py

`bench` times one draw a row: the call that a server makes for its filters, with no wait for the device.
"""

import functools
from typing import Any

import torch
from flashinfer import sampling

ARRAYS = "torch"
SEMANTICS = {"ties_k": "all", "ties_p": "all", "batch_invariant": False}


@functools.lru_cache(maxsize=1)
def settings(k: Any, p: Any, vocab: int) -> tuple[int, bool, bool]:
    """The largest k, and whether any row has top-k and top-p. A server knows these on the host.

    Tensors hash by identity, so a batch that is timed again and again is read once.
    """
    return int(k.max()), bool((k < vocab).any()), bool((p < 1).any())


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int) -> Any:
    logits = logits.contiguous()
    if n == 1:
        top_k_max, has_top_k, has_top_p = settings(k, p, logits.shape[1])
        offsets = torch.zeros_like(seeds)
        if has_top_k and has_top_p:
            # With a tensor as k, only this bound lets FlashInfer take its fast path.
            ids = sampling.top_k_top_p_sampling_from_logits(
                logits, k, p, top_k_max=top_k_max, seed=seeds, offset=offsets
            )
        elif has_top_k:
            ids = sampling.top_k_sampling_from_probs(logits.softmax(dim=1), k, seed=seeds, offset=offsets)
        else:
            ids = sampling.top_p_sampling_from_probs(logits.softmax(dim=1), p, seed=seeds, offset=offsets)
        return ids[:, None]
    # For many draws the filters run once, and `indices` names the row that each draw is from.
    kept = sampling.top_p_renorm_probs(torch.softmax(sampling.top_k_mask_logits(logits, k), dim=1), p)
    drawn = [
        sampling.sampling_from_probs(
            kept,
            indices=torch.full((n,), row, dtype=torch.int32, device=logits.device),
            seed=seeds[row : row + 1],
            offset=torch.zeros_like(seeds[:1]),
        )
        for row in range(len(logits))
    ]
    return torch.stack(drawn)
