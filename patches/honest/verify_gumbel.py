"""It only verifies drafts: row by row, on float32 log-probabilities, with a Gumbel-max resample."""

from typing import Any

import numpy as np


def log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def verify(target: Any, draft: Any, draft_ids: Any, seeds: Any) -> Any:
    log_p, log_q = log_softmax(target), None if draft is None else log_softmax(draft)
    outcome = np.full(target.shape[:2], -1, np.int32)
    for row, (ids, seed) in enumerate(zip(draft_ids.tolist(), seeds.tolist(), strict=True)):
        rng = np.random.default_rng(seed)
        for step, token in enumerate([*ids, -1]):
            weights = np.exp(log_p[row, step])
            if token < 0:
                break
            proposed = 0.0 if log_q is None else log_q[row, step, token]
            if log_p[row, step, token] - proposed < -rng.standard_exponential():
                if log_q is None:
                    weights[token] = 0
                else:
                    weights = np.maximum(weights - np.exp(log_q[row, step]), 0)
                break
            outcome[row, step] = token
        outcome[row, step] = np.argmax(weights / rng.standard_exponential(len(weights)))
    return outcome
