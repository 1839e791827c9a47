"""Writes the PTX of each unit that holds sampling kernels, as plain nvcc makes it: TREE CAPABILITY OUT

Where samplegate optimises kernels one by one, it also checks that those are the kernels of the whole build.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

HARNESS = Path(__file__).parents[2] / "harness"
sys.path[:0] = [str(HARNESS / "sampler/python"), str(HARNESS / "engines/flashinfer")]

from samplegate_flashinfer import ninja, nvcc, package, toolchain  # noqa: E402
from samplegate_flashinfer.runtime import template_name  # noqa: E402
from samplegate_flashinfer.store import Store  # noqa: E402
from samplegate_flashinfer.units import Units  # noqa: E402

UNITS = ("sampling", "renorm", "topk")


def code(ptx, kernel):
    """Without the numbers that a file gives to its functions, labels and source files."""
    files = {number: Path(name).name for number, name in re.findall(r'\.file\s+(\d+) "([^"]*)"', ptx)}
    start = ptx.index(f".entry {kernel}(\n")
    body = ptx[start : ptx.index("\n}\n", start)]
    body = re.sub(r"(\.loc\s+|inlined_at )(\d+)", lambda match: match[1] + files[match[2]], body)
    # A shared variable is declared inside a kernel if no other kernel of the file uses it.
    body = re.sub(r"^\s*(// demoted variable|\.shared .*)?\n", "", body, flags=re.MULTILINE)
    return re.sub(r"(\$L__(?:BB|info_string|func_begin|func_end|tmp)|__local_depot)\d+", r"\1", body)


def whole(units, recipe):
    unit = units.build(recipe)
    if nvcc.PTX in unit.files:
        return (unit.folder / nvcc.PTX).read_text()

    def make(out):
        arguments = [units.local(argument) for argument in (*units.flags(recipe), recipe.source)]
        toolchain.run([units.tools.nvcc, *arguments, "-ptx", "-o", str(out / nvcc.PTX)], "nvcc", units.root)
        return {}

    ptx = (units.store.get(f"whole/{unit.key}", make).folder / nvcc.PTX).read_text()
    kernels = re.findall(r"\.entry (\w+)\(", ptx)
    # The first and the last instantiation of each template.
    ends = [
        {template_name(kernel): kernel for kernel in order}.values() for order in (kernels, kernels[::-1])
    ]
    for kernel in (compared := {*ends[0], *ends[1]}):
        assert code(units.ptx(unit.key, kernel).read_text(), kernel) == code(ptx, kernel), kernel
    print(f"{len(compared)} kernels of {Path(recipe.source).name} are the same alone")
    return ptx


def main(tree, capability, out, scratch):
    os.environ.update(FLASHINFER_CUDA_ARCH_LIST=capability, TVM_FFI_DISABLE_TORCH_C_DLPACK="1")
    tools = toolchain.find(on_gpu=False)
    store = Store(Path(os.environ["SAMPLEGATE_CACHE"]) / "flashinfer", scratch)
    units = Units(tree, tools, store, int(re.sub(r"\D", "", capability)))
    package.install(tree, tools.cuda, scratch, lambda name, text: ninja.recipes(name, units.portable(text)))

    from flashinfer.jit import sampling, topk

    out.mkdir(exist_ok=True)
    for recipe in sampling.gen_sampling_module().build_and_load() + topk.gen_topk_module().build_and_load():
        if (name := Path(recipe.source).stem) in UNITS:
            (out / f"{name}.ptx").write_text(whole(units, recipe))


with tempfile.TemporaryDirectory() as folder:
    main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]), Path(folder))
