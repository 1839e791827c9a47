"""Which of FlashInfer's files a run answers for, and what its code calls the features that no route uses."""

from samplegate_worker.wire import Message

SAMPLING_FILES = (
    "flashinfer/sampling.py",
    "csrc/sampling",
    "csrc/renorm",
    "csrc/flashinfer_sampling_binding.cu",
    "include/flashinfer/sampling",
    "include/flashinfer/air_top_p",
)

# These build every operator for every platform. What they do for the sampling module shows in its flags.
BUILD_FILES = ("flashinfer/jit/", "flashinfer/compilation_context.py", "flashinfer/artifacts.py")

WORDS_OFF = {
    "batch_invariant": ("batch_invariant",),
    "return_valid": ("return_valid",),
    "check_nan": ("check_nan",),
    "cake_sampling": ("cake",),
    "the softcap sampler": ("softcap",),
    "graph capture": ("is_current_stream_capturing",),
    "torch.compile": ("fake", "is_compiling"),
    "another card": ("split_row", "blackwell"),
}


def switches(prefix: str = "") -> list[Message]:
    """`prefix` is where FlashInfer lies in the sampler's tree."""
    build = {"name": "other builds of FlashInfer", "paths": [prefix + path for path in BUILD_FILES]}
    # Its softmax does not take 0 for greedy, so no route passes it.
    greedy = {"name": "a temperature of 0", "comparisons": ["temperature == 0.f", "temperature == 0.0f"]}
    return [build, greedy, *({"name": name, "words": words} for name, words in WORDS_OFF.items())]
