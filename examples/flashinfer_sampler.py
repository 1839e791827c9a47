"""FlashInfer's fused top-k/top-p draw, to audit or to time beside your own sampler. It needs a GPU.

    samplegate bench --baseline examples/flashinfer_sampler.py --candidate my_sampler.py

`bench` times one draw a row, which is a single call with no wait for the device.
"""

from typing import Any

import torch
from flashinfer import sampling

ARRAYS = "torch"
SEMANTICS = {"ties_k": "all", "ties_p": "all", "batch_invariant": False}


def sample(logits: Any, k: Any, p: Any, seeds: Any, n: int) -> Any:
    logits = logits.contiguous()
    if n == 1:
        offsets = torch.zeros_like(seeds)
        return sampling.top_k_top_p_sampling_from_logits(logits, k, p, seed=seeds, offset=offsets)[:, None]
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
