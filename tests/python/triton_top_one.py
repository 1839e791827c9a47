"""A user's Triton sampler, with a kernel that masks a greedy row. torch does the rest."""

import torch
import triton
import triton.language as tl

ARRAYS = "torch"
SEMANTICS = {"ties_k": "all", "ranks_by": "logit"}


@triton.jit
def keep_best(logits, stride, scratch, vocab, BLOCK: tl.constexpr):
    row, ids = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(logits + row * stride + ids, ids < vocab, other=-float("inf"))
    tl.store(scratch + row * BLOCK + ids, values)
    tl.debug_barrier()
    best = tl.max(tl.load(scratch + row * BLOCK + (BLOCK - 1 - ids)))
    tl.store(logits + row * stride + ids, tl.where(values < best, -float("inf"), values), ids < vocab)


def mask(logits, k, p):
    assert logits.is_cuda and (k == 1).all()
    rows, vocab = logits.shape
    block = triton.next_power_of_2(vocab)
    scratch = torch.empty(rows, block, device="cuda")
    keep_best[(rows,)](logits, logits.stride(0), scratch, vocab, block)
    return logits
