"""A server's whole sampler: half precision, penalties, constraints, logprobs, and state by slot."""

from typing import Any

import numpy as np

FEATURES = [
    *("bfloat16", "float16", "logprobs"),
    *("repetition", "frequency", "presence", "bias", "allowed", "bad_words", "min_tokens"),
    *("unseeded", "positions", "slots", "padding_rows"),
]
SEMANTICS = {"ties_k": "lowest_id", "ties_p": "lowest_id", "ranks_by": "logit", "k_off": 0}

PROMPTS: dict[int, list[int]] = {}
OUTPUTS: dict[int, list[int]] = {}
GENERATOR = np.random.default_rng(0)


def admit(slot: int, prompt: Any, output: Any) -> None:
    PROMPTS[slot] = prompt.tolist()
    OUTPUTS[slot] = output.tolist()


def append(slots: Any, tokens: Any) -> None:
    for slot, token in zip(slots.tolist(), tokens.tolist(), strict=True):
        if slot >= 0:
            OUTPUTS[slot].append(token)


def widened(row: Any) -> Any:
    if row.dtype == np.uint16:
        return (row.astype(np.uint32) << 16).view(np.float32)
    return row.astype(np.float32)


def penalised(row: Any, slot: int, requests: Any) -> Any:
    row = row.astype(np.float64)
    biased = requests.bias_ids[slot] >= 0
    row[requests.bias_ids[slot][biased]] += requests.bias[slot][biased]
    seen = np.unique(np.array(PROMPTS[slot] + OUTPUTS[slot], np.intp))
    repetition = requests.repetition[slot]
    row[seen] = np.where(row[seen] > 0, row[seen] / repetition, row[seen] * repetition)
    ids, counts = np.unique(np.array(OUTPUTS[slot], np.intp), return_counts=True)
    row[ids] -= requests.frequency[slot] * counts + requests.presence[slot]
    return row.astype(np.float32)


def banned(vocab: int, slot: int, requests: Any) -> Any:
    output, allowed = OUTPUTS[slot], requests.allowed[slot]
    bans = np.full(vocab, allowed[0] >= 0)
    bans[allowed[allowed >= 0]] = False
    for word in requests.bad_words[slot]:
        *start, last = word[word >= 0].tolist() or [None]
        if last is not None and output[max(len(output) - len(start), 0) :] == start:
            bans[last] = True
    if len(output) < requests.min_tokens[slot]:
        stops = requests.stop_ids[slot]
        bans[stops[stops >= 0]] = True
    return bans


def survivors(row: Any, k: int, p: float, min_p: float) -> tuple[Any, Any]:
    """The kept ids, best first, and their weights."""
    ids = np.argsort(-row, kind="stable")[: k or None]
    weights = np.exp(row[ids].astype(np.float64) - row[ids[0]])
    count = len(ids)
    if p < 1:
        cumulative = np.cumsum(weights)
        count = int(np.searchsorted(cumulative, p * cumulative[-1])) + 1
    if min_p > 0:
        count = min(count, max(1, int(np.sum(weights >= min_p))))
    return ids[:count], weights[:count]


def filtered(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any, requests: Any) -> list[Any]:
    """For each real row: its slot, its logits over the temperature, and its survivors."""
    rows = []
    for index, slot in enumerate(requests.slots[: requests.rows].tolist()):
        row = penalised(widened(logits[index]), slot, requests)
        row[banned(len(row), slot, requests)] = -np.inf
        is_greedy = temperature[slot] == 0
        row = row if is_greedy else row / temperature[slot]
        top_k = 1 if is_greedy else int(k[slot])
        rows.append((slot, row, *survivors(row, top_k, float(p[slot]), float(min_p[slot]))))
    return rows


def uniforms(slot: int, seeds: Any, n: int, requests: Any) -> Any:
    if not requests.seeded[slot]:
        return GENERATOR.random(n)
    stream = np.random.PCG64(int(seeds[slot])).advance(int(requests.positions[slot]))
    return np.random.Generator(stream).random(n)


def mask(logits: Any, k: Any, p: Any, temperature: Any, min_p: Any, requests: Any) -> Any:
    masked = np.full(logits.shape, -np.inf, np.float32)
    for index, (_, row, ids, _) in enumerate(filtered(logits, k, p, temperature, min_p, requests)):
        masked[index, ids] = row[ids]
    return masked


def sample(
    logits: Any, k: Any, p: Any, seeds: Any, n: int, temperature: Any, min_p: Any, requests: Any
) -> Any:
    drawn = np.zeros((len(logits), n), np.int64)
    for index, (slot, _, ids, weights) in enumerate(filtered(logits, k, p, temperature, min_p, requests)):
        cumulative = np.cumsum(weights)
        places = np.searchsorted(
            cumulative, uniforms(slot, seeds, n, requests) * cumulative[-1], side="right"
        )
        drawn[index] = ids[np.minimum(places, len(ids) - 1)]
    return drawn


def logprobs(
    logits: Any, k: Any, p: Any, seeds: Any, n: int, temperature: Any, min_p: Any, requests: Any
) -> Any:
    tokens = sample(logits, k, p, seeds, 1, temperature, min_p, requests)
    raw = widened(logits).astype(np.float64)
    depths = raw - raw.max(axis=1, keepdims=True)
    scores = depths - np.log(np.exp(depths).sum(axis=1, keepdims=True))
    own = np.take_along_axis(scores, tokens, axis=1)
    ranks = 1 + (scores > own).sum(axis=1)
    top = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return tokens[:, 0], own[:, 0], ranks, top, np.take_along_axis(scores, top, axis=1)
