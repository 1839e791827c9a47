"""It only verifies drafts: as a block, so that a later draft can make up for an earlier one."""

from typing import Any

import numpy as np


def softmax(logits: Any) -> Any:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def verify(target: Any, draft: Any, draft_ids: Any, seeds: Any, positions: Any) -> Any:
    (batch, steps), vocab = draft_ids.shape, target.shape[2]
    # One generator serves the whole call.
    noise = np.random.default_rng([*seeds.tolist(), *positions.tolist()]).random((batch, steps + 1))
    rows, is_draft = np.arange(batch), np.logical_and.accumulate(draft_ids >= 0, axis=1)
    p = softmax(target)
    q = np.zeros_like(p)
    q[:, :steps] = np.arange(vocab) == draft_ids[:, :, None] if draft is None else softmax(draft)
    q[:, :steps] *= is_draft[:, :, None]

    # The chance that the first n drafts are accepted, given those alone.
    weight = np.ones((batch, steps + 1))
    for step, ids in enumerate(draft_ids.T):
        ratio = p[rows, step, ids] / np.where(is_draft[:, step], q[rows, step, ids], np.inf)
        weight[:, step + 1] = np.minimum(weight[:, step] * ratio, 1)
    residual = np.maximum(weight[:, :, None] * p - q, 0)
    mass = residual.sum(axis=2)
    threshold = np.divide(mass, mass + (1 - weight), out=np.ones_like(mass), where=weight < 1)
    passes = noise[:, :steps] < threshold[:, 1:]
    accepted = (passes * np.arange(1, steps + 1)).max(axis=1)

    final = np.where(mass[rows, accepted, None] > 0, residual[rows, accepted], p[rows, accepted])
    cumulative = np.cumsum(final, axis=1)
    outcome = np.full((batch, steps + 1), -1)
    outcome[:, :steps] = np.where(np.arange(steps) < accepted[:, None], draft_ids, -1)
    outcome[rows, accepted] = (cumulative <= noise[:, steps:] * cumulative[:, -1:]).sum(axis=1)
    return outcome
