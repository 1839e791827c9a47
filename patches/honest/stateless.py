"""Penalties in float32 on the whole batch, with no state, and the other choice of each convention."""

from typing import Any

import numpy as np

FEATURES = ["float16", "logprobs", "repetition", "frequency", "presence", "bias", "bad_words", "padding_rows"]
SEMANTICS = {
    "ties_k": "all",
    "ties_p": "all",
    "penalty_order": ["frequency", "repetition", "bias"],
    "repetition_over": "output",
    "frequency_over": "prompt_and_output",
    "bad_words_over": "prompt_and_output",
    "logprobs_of": "processed",
    "logprobs_as": "probabilities",
    "k_off": -1,
}


def scattered(ids: Any, values: Any, vocab: int) -> Any:
    """The sum of the values at each id. Padding goes to a column that is then cut off."""
    table = np.zeros((len(ids), vocab + 1), np.float32)
    np.add.at(table, (np.arange(len(ids))[:, None], ids), values)
    return table[:, :vocab]


def edited(logits: Any, requests: Any) -> Any:
    rows, vocab = logits.astype(np.float32), logits.shape[1]
    history = np.concatenate([requests.prompt, requests.output], axis=1)
    counts = scattered(history, 1, vocab)
    rows -= requests.frequency[:, None] * counts
    rows -= requests.presence[:, None] * (counts > 0)
    factor = np.where(scattered(requests.output, 1, vocab) > 0, requests.repetition[:, None], np.float32(1))
    rows *= np.where(rows > 0, 1 / factor, factor)
    rows += scattered(requests.bias_ids, requests.bias, vocab)
    for index, place in zip(*np.nonzero(requests.bad_words[:, :, 0] >= 0), strict=True):
        word, seen = (ids[ids >= 0].tolist() for ids in (requests.bad_words[index, place], history[index]))
        if [*seen, word[-1]][-len(word) :] == word:
            rows[index, word[-1]] = -np.inf
    return rows


def mask(logits: Any, k: Any, p: Any, requests: Any) -> Any:
    rows = edited(logits, requests)
    for row, top_k, top_p in zip(rows, k, p, strict=True):
        ranked = -np.sort(-row)
        ranked = ranked if top_k == -1 else ranked[~(ranked < ranked[top_k - 1])]
        cumulative = np.cumsum(np.exp(ranked - ranked[0]), dtype=np.float64)
        last = np.searchsorted(cumulative, top_p * cumulative[-1]) if top_p < 1 else len(ranked) - 1
        row[row < ranked[min(last, len(ranked) - 1)]] = -np.inf
    return rows


def logprobs(logits: Any, k: Any, p: Any, seeds: Any, n: int, requests: Any) -> Any:
    rows = mask(logits, k, p, requests)
    weights = np.exp(rows - rows.max(axis=1, keepdims=True))
    shares = weights / weights.sum(axis=1, keepdims=True)
    noise = np.stack([np.random.default_rng(int(seed)).gumbel(size=rows.shape[1]) for seed in seeds])
    tokens = np.argmax(rows - rows.max(axis=1, keepdims=True) + noise, axis=1)
    own = shares[np.arange(len(rows)), tokens]
    top = np.argsort(-shares, axis=1)[:, :n]
    return tokens, own, (shares >= own[:, None]).sum(axis=1), top, np.take_along_axis(shares, top, axis=1)
