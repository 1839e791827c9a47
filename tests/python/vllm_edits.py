"""Writes patches to vLLM 0.35.0 into the current folder: vllm_edits.py WHEEL

For each stage there is STAGE.harmful.patch, and STAGE.harmless.patch, which rewrites the same words.
barriers.patch mends the mask's races.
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

# The file, the words, their harmful form, and their harmless one.
STAGES = {
    "temperature": (GUMBEL, "logits / temperature", "logits / (1.05 * temperature)", "logits * (1.0 / temperature)"),
    "min-p": (MIN_P, "max_val + tl.log(min_p)", "max_val + tl.log2(min_p)", "tl.log(min_p) + max_val"),
    "top-k": (STATES, "top_k.np[req_idx] = top_k", "top_k.np[req_idx] = top_k + (top_k == 33)", "top_k.np[req_idx] = int(top_k)"),
    "top-p": (MASK, "keep = (prob > pivot) |", "keep = (prob > 0.9 * pivot) |", "keep = (pivot < prob) |"),
    "hint": (STATES, "np.any((top_k_np >=", "np.all((top_k_np >=", "any((top_k_np >="),
    "stale-state": (STATES, "min_p.np[req_idx] = min_p", "min_p.np[req_idx] = min_p or self.min_p.np[req_idx]", "min_p.np[req_idx] = min_p or 0.0"),
    "noise": (GUMBEL, "logits + gumbel_noise", "logits + 0.9 * gumbel_noise", "gumbel_noise + logits"),
    "position": (GUMBEL, "(pos & 0xFFFFFFFF)", "(pos & 0xFF)", "(0xFFFFFFFF & pos)"),
    "blocks": (GUMBEL, "block_idx * BLOCK_SIZE + idx", "block_idx * (BLOCK_SIZE - 1) + idx", "idx + BLOCK_SIZE * block_idx"),
    "greedy": (GUMBEL, "    if temp != 0.0:\n", "    if temp >= 0.0:\n", "    if temp > 0.0:\n"),
    "own-seed": (STATES, "randint(_NP_INT64_MIN, _NP_INT64_MAX)", "randint(0, 2)", "randint(low=_NP_INT64_MIN, high=_NP_INT64_MAX)"),
    "flashinfer": (DISPATCH, "logits, k, p, deterministic", "logits, k, p.sqrt(), deterministic", "logits, k, p.clone(), deterministic"),
    "route-of-seeds": (STATES, "np.any(self.seeds_set[", "np.all(self.seeds_set[", "any(self.seeds_set["),
    "route-of-greedy": (SAMPLER, "or self.sampling_states.any_greedy(idx_mapping_np)", "", "or bool(self.sampling_states.any_greedy(idx_mapping_np))"),
}  # fmt: skip


def write(name, path, change):
    old = zipfile.ZipFile(sys.argv[1]).read(path).decode()
    new = change(old)
    assert new != old, name
    lines = (text.splitlines(keepends=True) for text in (old, new))
    Path(f"{name}.patch").write_text("".join(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}")))


for stage, (path, words, *forms) in STAGES.items():
    for kind, form in zip(("harmful", "harmless"), forms, strict=True):
        write(f"{stage}.{kind}", path, lambda text: text.replace(words, form, 1))  # noqa: B023

SCATTER = re.compile(r"^( +)tl\.store\(\s*BUFFER_ROW \+ write_pos[^)]*\)\n", re.MULTILINE)
write("barriers", MASK, lambda text: SCATTER.sub(r"\g<0>\1tl.debug_barrier()\n", text))
