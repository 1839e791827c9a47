"""Compiles every kernel in vLLM's sampling files to PTX: vllm_ptx.py TREE CACHE OUT ARCHITECTURE...

Most belong to features that no gate turns on, so their arguments' types are told from their names. Every
optional part of a kernel is on.
"""

import ast
import importlib
import re
import sys
from pathlib import Path

HARNESS = Path(__file__).parents[2] / "harness"
sys.path[:0] = [str(HARNESS / "sampler/python"), str(HARNESS / "engines/vllm")]

import triton  # noqa: E402
from samplegate_vllm import machine, package, params  # noqa: E402
from samplegate_worker import settings, triton_cache, triton_driver  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

FILES = [
    "vllm/v1/sample/ops/*.py",
    "vllm/v1/worker/gpu/sample/*.py",
    "vllm/v1/worker/gpu/spec_decode/rejection_sampler*.py",
    "vllm/v1/worker/gpu/structured_outputs.py",
]
TYPES = {
    r"MASK_VALUE|fly_entropy_threshold": "fp32",
    r".*stride.*|.*STRIDE.*|BATCH_SIZE|ROUND": "i32",
    r".*(scan|local)_pos_ptr": "*i32",
    r"(.*_)?(skip_mask|valid_mask)_ptr|enabled_ptr|watermarking_ptr": "*i1",
    r"packed_mask_ptr": "*u8",
    r".*(argmax|seeds?|pos|positions|sampled|idx_mapping)_ptr|OUT": "*i64",
    r"(output|.*logprobs|.*_max|.*sumexp|temp|temperature|min_p|bias|.*_penalty|.*_log_p|.*_mass|.*rates|.*entropy)_ptr"
    r"|(target_|draft_)?logits(_cache|_cache_source)?_ptr|LOGITS|BUFFER|.*_TABLE|P|STATS|PARTS|X|PV": "*fp32",
    r".*_ptr|K|PI": "*i32",
    r".*": "i32",
}
CONSTANTS = {
    r"MASK_VALUE": float("-inf"),
    r"VOCAB_SIZE|N|SX|MAX_LEN|MAX_HISTORY": 154_856,
    r".*BLOCK(_SIZE)?(_TRUNC)?": 1024,
    r"(HAS|USE|IS|APPLY|CHECK|SKIP|INCLUDE|PER|SPLIT|PREPARE)_.*|.*_ENABLED": True,
    r"DEDUPLICATE.*|SAMPLE|WATERMARK": True,
    r"SYNTHETIC_MODE|.*_CONTEXTS": False,
    r"TP_RANK": 1,
    r".*": 4,
}


def first_match(table, name):
    return next(value for pattern, value in table.items() if re.fullmatch(pattern, name))


def launched(file):
    text = file.read_text()
    functions = (node.name for node in ast.parse(text).body if getattr(node, "decorator_list", None))
    return [name for name in functions if re.search(rf"\b{name}\[|kernel={name}\b", text)]


def source_of(kernel):
    while not isinstance(kernel, triton.JITFunction):
        kernel = kernel.fn
    constants = {one.name: first_match(CONSTANTS, one.name) for one in kernel.params if one.is_constexpr}
    types = {
        name: "constexpr" if name in constants else first_match(TYPES, name) for name in kernel.arg_names
    }
    aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(types.values()) if kind[0] == "*"}
    return triton.compiler.ASTSource(kernel, types, constants, aligned)


root, cache, out = (Path(argument).resolve() for argument in sys.argv[1:4])
vars(settings.current).update(root=root, cache=cache, scratch=out)
triton_cache.install("triton-ptx")
triton_driver.install()
package.install(root, machine.Machine().modules() | {"vllm.sampling_params": params.module(root)})

out.mkdir(exist_ok=True)
for file in sorted(file for pattern in FILES for file in root.glob(pattern)):
    for name in launched(file):
        module = importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts))
        for architecture in sys.argv[4:]:
            target = GPUTarget("cuda", int(architecture), 32)
            compiled = triton.compiler.compile(source_of(getattr(module, name)), target)
            (out / f"{name}.sm_{architecture}.ptx").write_bytes(compiled.kernel)
