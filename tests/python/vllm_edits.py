"""Writes patches to vLLM 0.35.0 into the current folder: vllm_edits.py WHEEL

STAGE.patch plants a fault in one stage. harmless.patch rewrites the same words in every stage,
and does no harm. barriers.patch mends the races. lenient.patch makes the test of a draft 5% too
lenient, and verifier.patch rewrites a line of each method of verification.
"""

import difflib
import re
import sys
import zipfile
from pathlib import Path

MASK = "vllm/v1/sample/ops/topk_topp_triton.py"
DISPATCH = "vllm/v1/sample/ops/topk_topp_sampler.py"
GUMBEL, MIN_P, SAMPLER, STATES = (
    f"vllm/v1/worker/gpu/sample/{name}.py" for name in ("gumbel", "min_p", "sampler", "states")
)
PENALTIES, BIAS, BAD_WORDS, LOGPROB = (
    f"vllm/v1/worker/gpu/sample/{name}.py" for name in ("penalties", "logit_bias", "bad_words", "logprob")
)
VERIFIER = "vllm/v1/worker/gpu/spec_decode/rejection_sampler_utils.py"
GRAMMAR = "vllm/v1/worker/gpu/structured_outputs.py"

# The file, the words, their harmful form, and their harmless one.
STAGES = {
    "temperature": (
        GUMBEL,
        "logits / temperature",
        "logits / (1.05 * temperature)",
        "logits * (1.0 / temperature)",
    ),
    "min-p": (MIN_P, "max_val + tl.log(min_p)", "max_val + tl.log2(min_p)", "tl.log(min_p) + max_val"),
    "top-k": (
        STATES,
        "top_k.np[req_idx] = top_k",
        "top_k.np[req_idx] = top_k + (top_k == 33)",
        "top_k.np[req_idx] = int(top_k)",
    ),
    "top-p": (MASK, "keep = (prob > pivot) |", "keep = (prob > 0.9 * pivot) |", "keep = (pivot < prob) |"),
    "hint": (STATES, "np.any((top_k_np >=", "np.all((top_k_np >=", "any((top_k_np >="),
    "stale-state": (
        STATES,
        "min_p.np[req_idx] = min_p",
        "min_p.np[req_idx] = min_p or self.min_p.np[req_idx]",
        "min_p.np[req_idx] = min_p or 0.0",
    ),
    "noise": (GUMBEL, "logits + gumbel_noise", "logits + 0.9 * gumbel_noise", "gumbel_noise + logits"),
    "position": (GUMBEL, "(pos & 0xFFFFFFFF)", "(pos & 0xFF)", "(0xFFFFFFFF & pos)"),
    "blocks": (
        GUMBEL,
        "block_idx * BLOCK_SIZE + idx",
        "block_idx * (BLOCK_SIZE - 1) + idx",
        "idx + BLOCK_SIZE * block_idx",
    ),
    "greedy": (GUMBEL, "    if temp != 0.0:\n", "    if temp >= 0.0:\n", "    if temp > 0.0:\n"),
    "own-seed": (
        STATES,
        "randint(_NP_INT64_MIN, _NP_INT64_MAX)",
        "randint(0, 2)",
        "randint(low=_NP_INT64_MIN, high=_NP_INT64_MAX)",
    ),
    "flashinfer": (
        DISPATCH,
        "logits, k, p, deterministic",
        "logits, k, p.sqrt(), deterministic",
        "logits, k, p.clone(), deterministic",
    ),
    "route-of-seeds": (STATES, "np.any(self.seeds_set[", "np.all(self.seeds_set[", "any(self.seeds_set["),
    "route-of-greedy": (
        SAMPLER,
        "or self.sampling_states.any_greedy(idx_mapping_np)",
        "",
        "or bool(self.sampling_states.any_greedy(idx_mapping_np))",
    ),
}

# The same for the optional stages, whose harmless forms are in harmless-optional.patch.
OPTIONAL_STAGES = {
    "repetition": (
        PENALTIES,
        "tl.where(logits > 0, 1.0 / scale, scale)",
        "1.0 / scale",
        "tl.where(logits <= 0, scale, 1.0 / scale)",
    ),
    "presence": (
        PENALTIES,
        "pres_penalty * output_bin_mask",
        "pres_penalty * output_bin_counts",
        "output_bin_mask * pres_penalty",
    ),
    "stale-counts": (
        PENALTIES,
        "output_bin_counts.index_fill_(0, idx_long, 0)",
        "pass",
        "output_bin_counts[idx_long] = 0",
    ),
    "min-tokens": (BIAS, "pos + 1 < min_len", "pos < min_len", "pos < min_len - 1"),
    "bad-words": (
        BAD_WORDS,
        "prefix_len > effective_len",
        "prefix_len >= effective_len",
        "effective_len < prefix_len",
    ),
    "grammar": (
        GRAMMAR,
        "(block_id * BLOCK_SIZE) // 32",
        "(block_id * BLOCK_SIZE) // 64",
        "block_id * (BLOCK_SIZE // 32)",
    ),
    "logprob": (
        LOGPROB,
        "tl.where(block < vocab_size, e, 0.0)",
        "e",
        "tl.where(block >= vocab_size, 0.0, e)",
    ),
    "rank": (LOGPROB, "(logits >= x)", "(logits > x)", "(x <= logits)"),
    "half": (
        SAMPLER,
        "torch.empty_like(logits, dtype=torch.float32).copy_(logits)",
        "logits.clone()",
        "logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True)",
    ),
}


def write(name, changes):
    """Each change is a file, a pattern and what takes its place."""
    old = {path: zipfile.ZipFile(sys.argv[1]).read(path).decode() for path, _, _ in changes}
    new = dict(old)
    for path, pattern, replacement in changes:
        new[path], found = re.subn(pattern, replacement, new[path])
        assert found, (name, pattern)
    with Path(f"{name}.patch").open("w") as patch:
        for path in old:
            lines = (texts[path].splitlines(keepends=True) for texts in (old, new))
            patch.writelines(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}"))


for stage, (path, words, harmful, _) in (STAGES | OPTIONAL_STAGES).items():
    write(stage, [(path, re.escape(words), harmful)])
for name, stages in (("harmless", STAGES), ("harmless-optional", OPTIONAL_STAGES)):
    write(name, [(path, re.escape(words), harmless) for path, words, _, harmless in stages.values()])
acceptance = re.escape("target_logprob > tl.log(u) + draft_logprob")
write("lenient", [(VERIFIER, acceptance, "target_logprob + 0.0488 > tl.log(u) + draft_logprob")])
rewrites = {
    acceptance: "tl.log(u) + draft_logprob < target_logprob",
    re.escape("residual_mass + 1.0 - prefix_joint_ratio"): "residual_mass + (1.0 - prefix_joint_ratio)",
    re.escape("block != rejected_draft_token"): "rejected_draft_token != block",
}
write("verifier", [(VERIFIER, words, harmless) for words, harmless in rewrites.items()])
scatter = r"(?m)^( +)tl\.store\(\s*BUFFER_ROW \+ write_pos[^)]*\)\n"
barrier = r"\g<0>\1tl.debug_barrier()\n"
write(
    "barriers",
    [
        (MASK, scatter, barrier),
        (BIAS, r"(?m)^(    )# (Logit bias|Apply min tokens)\.\n(?=    num_\w+ = )", barrier),
    ],
)
