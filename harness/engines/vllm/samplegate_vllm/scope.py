"""Which of vLLM's files and kernels a run answers for."""

from pathlib import Path

SAMPLE = "vllm/v1/worker/gpu/sample/"
SAMPLING_FOLDERS = (SAMPLE, "vllm/v1/sample/")

# Each feature that no request of ours turns on, with the files that hold only its code.
FEATURES_OFF = {
    "speculative decoding": ("vllm/v1/worker/gpu/spec_decode/", f"{SAMPLE}greedy_argmax.py"),
    "penalties": (f"{SAMPLE}penalties.py",),
    "logprobs": (f"{SAMPLE}logprob.py", f"{SAMPLE}prompt_logprob.py"),
    "logit bias and allowed tokens": (f"{SAMPLE}logit_bias.py",),
    "bad words": (f"{SAMPLE}bad_words.py",),
    "thinking budgets": (f"{SAMPLE}thinking_budget.py",),
    "custom logits processors": (f"{SAMPLE}logits_processor/loader.py",),
    "structured output": ("vllm/v1/worker/gpu/structured_outputs.py",),
    "sampling masks": (f"{SAMPLE}output.py",),
    "fp64 Gumbel noise": (),
    "watermarks": (f"{SAMPLE}watermark.py",),
    "trace replay": (f"{SAMPLE}trace_replay.py",),
    "batch sharding": (f"{SAMPLE}batch_shard.py",),
    "the older model runner": ("vllm/v1/sample/sampler.py",),
}


def features_off(root: Path) -> list[str]:
    """Those that this release has."""
    return [
        feature
        for feature, paths in FEATURES_OFF.items()
        if not paths or any((root / path).exists() for path in paths)
    ]


def is_switched_off(file: str) -> bool:
    """Such a file may be imported, and yet none of its work is done."""
    return any(file.startswith(paths) for paths in FEATURES_OFF.values())


def holds_sampling_kernels(file: str) -> bool:
    return file.startswith(SAMPLING_FOLDERS) and not is_switched_off(file)
