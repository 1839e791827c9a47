"""Which of vLLM's files and kernels a run answers for."""

from pathlib import Path

from samplegate_flashinfer import scope as flashinfer
from samplegate_worker import settings
from samplegate_worker.wire import Message

SAMPLE = "vllm/v1/worker/gpu/sample/"
SPECULATIVE = "vllm/v1/worker/gpu/spec_decode/"
VERIFICATION = f"{SPECULATIVE}rejection_sampler"
# Of these files of features that are off, the part that draws and keeps the drafts does run.
DRAFTING = (f"{SPECULATIVE}speculator.py", f"{SPECULATIVE}draft_logits.py")
SAMPLING_FOLDERS = (SAMPLE, VERIFICATION, "vllm/v1/sample/", "vllm/v1/worker/gpu/structured_outputs.py")

# Each feature that no request of ours turns on, with the files that hold only its code.
FEATURES_OFF = {
    "lenient and synthetic acceptance": (f"{SPECULATIVE}fly.py", "vllm/v1/spec_decode/fly.py"),
    "adaptive verification": (f"{SPECULATIVE}adaptive_verification.py",),
    "prompt logprobs": (f"{SAMPLE}prompt_logprob.py",),
    "logits in place of logprobs": (),
    "thinking budgets": (f"{SAMPLE}thinking_budget.py",),
    "custom logits processors": (f"{SAMPLE}logits_processor/loader.py",),
    "sampling masks": (f"{SAMPLE}output.py",),
    "fp64 Gumbel noise": (),
    "watermarks": (f"{SAMPLE}watermark.py",),
    "trace replay": (f"{SAMPLE}trace_replay.py",),
    "batch sharding": (f"{SAMPLE}batch_shard.py", f"{SPECULATIVE}draft_logits.py"),
    "draft models": (SPECULATIVE,),
    "the older model runner": ("vllm/v1/sample/sampler.py",),
}

# What the sampler's own code calls them.
WORDS_OFF = {
    "lenient and synthetic acceptance": ("fly", "synthetic"),
    "adaptive verification": ("adaptive_verification",),
    "batch sharding": ("row_mapping",),
    "draft models": ("logits_cache_source", "per_token_col", "has_bias"),
    "prompt logprobs": ("prompt_logprob", "prompt_logprobs"),
    "logits in place of logprobs": ("logits_mode",),
    "diffusion models": ("stash", "stashes"),
    "thinking budgets": ("thinking",),
    "sampling masks": ("sampling_mask",),
    "fp64 Gumbel noise": ("fp64",),
    "watermarks": ("watermark",),
    "trace replay": ("trace_replay",),
    "the older model runner": ("top_k_top_p_sampler",),
    "warm-up": ("warmup", "warmups"),
    "counting NaNs": ("compute_nans",),
}
MACHINE_FILES = {
    "an environment variable": ("vllm/envs.py",),
    "another platform": ("vllm/utils/torch_version.py",),
}
# The older runner has this folder to itself, but for the files of top-k and top-p.
OLDER_RUNNER, SHARED_WITH_OLDER = "vllm/v1/sample/", "vllm/v1/sample/ops/topk_topp"


def declaration(entry: str | None) -> Message:
    """`entry` is the mask's file, where that alone runs."""
    files, prefix = settings.current.files, settings.current.engine.get("flashinfer_prefix", "")
    older = [
        file for file in files if file.startswith(OLDER_RUNNER) and not file.startswith(SHARED_WITH_OLDER)
    ]
    paths = {**FEATURES_OFF, "the older model runner": tuple(older), **MACHINE_FILES}
    for feature in ("draft models", "batch sharding"):
        paths[feature] = tuple(
            file for file in files if file.startswith(FEATURES_OFF[feature]) and is_switched_off(file)
        )
    if entry:
        others = (file for file in files if file.startswith(SAMPLING_FOLDERS) and file != entry)
        paths["all but the Triton mask, which is left out"] = tuple(others)
    switches = [
        {"name": name, "paths": paths.get(name, ()), "words": WORDS_OFF.get(name, ())}
        for name in paths | WORDS_OFF
    ]
    return {"folders": SAMPLING_FOLDERS, "switches": switches + flashinfer.switches(prefix)}


def features_off(root: Path) -> list[str]:
    """Those that this release has."""
    return [
        feature
        for feature, paths in FEATURES_OFF.items()
        if not paths or any((root / path).exists() for path in paths)
    ]


def is_switched_off(file: str) -> bool:
    """Such a file may be imported, and yet none of its work is done."""
    is_run = file.startswith((VERIFICATION, *DRAFTING))
    return not is_run and any(file.startswith(paths) for paths in FEATURES_OFF.values())


def holds_sampling_kernels(file: str) -> bool:
    return file.startswith(SAMPLING_FOLDERS) and not is_switched_off(file)
