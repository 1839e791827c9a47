"""It only verifies drafts: token by token, the whole batch at once."""

from typing import Any

import numpy as np

SEMANTICS = {"batch_invariant": True}


def mixed(words: Any) -> Any:
    """SplitMix64's output function."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def uniforms(seeds: Any, positions: Any, count: int) -> Any:
    keys = mixed(mixed(seeds) + positions.astype(np.uint64))
    counters = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed(keys[:, None] + counters) >> np.uint64(11)) * 2.0**-53


def softmax(logits: Any) -> Any:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def verify(target: Any, draft: Any, draft_ids: Any, seeds: Any, positions: Any) -> Any:
    (batch, steps), vocab = draft_ids.shape, target.shape[2]
    rows, noise = np.arange(batch), uniforms(seeds, positions, steps + 1)
    is_draft = np.logical_and.accumulate(draft_ids >= 0, axis=1)
    ids = np.where(is_draft, draft_ids, 0)[:, :, None]
    p = softmax(target)
    q = np.zeros_like(p)
    q[:, :steps] = np.arange(vocab) == ids if draft is None else softmax(draft)
    q[:, :steps] *= is_draft[:, :, None]

    p_drafted = np.take_along_axis(p[:, :steps], ids, axis=2)[:, :, 0]
    q_drafted = np.take_along_axis(q[:, :steps], ids, axis=2)[:, :, 0]
    passes = is_draft & (noise[:, :steps] * q_drafted < p_drafted)
    accepted = np.logical_and.accumulate(passes, axis=1).sum(axis=1)

    residual = np.maximum(p[rows, accepted] - q[rows, accepted], 0)
    # Only rounding can reject a draft and leave no residual.
    residual = np.where(residual.any(axis=1, keepdims=True), residual, p[rows, accepted])
    cumulative = np.cumsum(residual, axis=1, dtype=np.float64)
    last = (cumulative <= noise[:, steps:] * cumulative[:, -1:]).sum(axis=1)

    outcome = np.full((batch, steps + 1), -1)
    outcome[:, :steps] = np.where(np.arange(steps) < accepted[:, None], draft_ids, -1)
    outcome[rows, accepted] = last
    return outcome
