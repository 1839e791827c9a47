"""Builds a unit of a few lines with FlashInfer's builder, and checks when it is built again."""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

HARNESS = Path(__file__).parents[2] / "harness"
sys.path[:0] = [str(HARNESS / "sampler/python"), str(HARNESS / "engines/flashinfer")]
os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"

from samplegate_flashinfer import toolchain  # noqa: E402
from samplegate_flashinfer.library import Module  # noqa: E402
from samplegate_flashinfer.ninja import Recipe  # noqa: E402
from samplegate_flashinfer.store import Store  # noqa: E402
from samplegate_flashinfer.units import Units  # noqa: E402
from samplegate_worker import cache  # noqa: E402

TOOLS = toolchain.find(on_gpu=False)
FLAGS = ("-I@TREE@/csrc", "-isystem", "@TREE@/include", "-gencode=arch=compute_120,code=sm_120")
FILES = {
    "csrc/unit.cu": '#include <value.h>\nextern "C" __global__ void put(int* to) { *to = VALUE; }\n',
    "include/value.h": "#define VALUE 1001\n",
    "include/unused.h": "",
}
BINDING = """#include <tvm/ffi/function.h>
tvm::ffi::String words() { return cudaGetErrorString(cudaErrorMemoryAllocation); }
TVM_FFI_DLL_EXPORT_TYPED_FUNC(words, words);
"""


def build(name, files=None, flags=()):
    """Whether the unit had to be compiled, and its kernel's PTX."""
    root = Path(name).resolve()
    for path, text in (FILES | (files or {})).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    cache.rebuilt.clear()
    units = Units(root, TOOLS, Store(Path("cache").resolve(), Path("tmp").resolve()), 120)
    unit = units.build(Recipe("@TREE@/csrc/unit.cu", (*FLAGS, *flags)))
    return bool(cache.rebuilt), units.ptx(unit.key, "put").read_text()


with multiprocessing.get_context("fork").Pool(2) as pool:
    (first, ptx), (second, same) = pool.map(build, ["one side", "the other"], 1)
assert first != second and ptx == same and "1001" in ptx and '"csrc/unit.cu"' in ptx

assert build("elsewhere", {"include/unused.h": "#error"}) == (False, ptx)
assert "1002" in build("edited", {"include/value.h": "#define VALUE 1002\n"})[1]
assert "1003" in build("hidden", {"csrc/value.h": "#define VALUE 1003\n"})[1]
assert build("flagged", flags=["-use_fast_math"])[0]

for damaged in [*Path("cache").rglob("unit.o"), *Path("cache").rglob("unit.ptx")]:
    damaged.write_text("cut short")
assert build("mended") == (True, ptx)
assert build("again") == (False, ptx)

shutil.rmtree("cache")
Path("cache").write_text("not a folder")
assert build("uncached") == (True, ptx)

# For a GPU it is nvcc's own object, linked to the real runtime. That has words which the stand-in has not.
Path("uncached/csrc/unit.cu").write_text(FILES["csrc/unit.cu"] + BINDING)
units = Units(Path("uncached").resolve(), TOOLS, Store(Path("gpu").resolve(), Path("tmp").resolve()), None)
recipe = Recipe("@TREE@/csrc/unit.cu", (*FLAGS, "-isystem", "@FFI@/include", "--compiler-options=-fPIC"))
assert Module("tiny", [recipe], units, None).words() == "out of memory"
assert b".nv_fatbin" in (units.built[recipe].folder / "unit.o").read_bytes()
print("The cache is sound.")
