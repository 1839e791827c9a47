"""The steps that nvcc would take for a unit, taken one by one, without those that a CPU has no use for.

With no GPU nothing needs ptxas, a fat binary or optimised host code. Nor does it need most kernels: a unit
instantiates hundreds and a gate launches dozens. So the device compiler stops after its front end, and
optimises a kernel when it is first launched. That takes options which NVIDIA does not document, so it is done
only with a compiler for which a test shows that the PTX is the whole build's. Others build it whole.
"""

import os
import re
import shlex
import shutil
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samplegate_worker.wire import SetupError

from .toolchain import Toolchain, run

OBJECT, BITCODE, PTX = "unit.o", "unit.bc", "unit.ptx"

STAGED_COMPILERS = ("13.0.88",)
# Older architectures go through an older LLVM, which cannot select a kernel.
STAGED_FROM_ARCHITECTURE = 100
# cicc's options, as its back end spells them.
BACK_END = {
    "-ftz": "-ftz",
    "-prec_div": "-prec-div",
    "-prec_sqrt": "-prec-sqrt",
    "-fmad": "-fma",
    "-fast-math": "-fast-math",
}
# cicc's options that its front end takes as they are: alone, and with the name of a file.
FRONT_END = re.compile(
    r"--c\+\+\d+|--gnu_version|--host-stub-linkage-explicit|--device-hidden-visibility|--display_error_number"
    r"|--allow_managed|--relaxed_constexpr|--no-version-ident|--gen_div_approx_ftz|-tused"
)
FRONT_END_FILE = re.compile(r"--\w+_(file|path)_name")
LATEST_LLVM = "-nvvm-version=nvvm-latest"

# In place of the fat binary: the unit's key, which the stand-in runtime is then handed with each kernel.
FAT_BINARY = """#include "fatbinary_section.h"
static const __fatBinC_Wrapper_t __fatDeviceText = {{0, 1, (const unsigned long long*)"{key}", 0}};
"""


class Compilation:
    """Of one unit. It runs in the tree's root, so that no message names a scratch folder."""

    def __init__(self, tools: Toolchain, root: Path, source: str, flags: Sequence[str], work: Path) -> None:
        self._tools, self._root, self._source, self._work = tools, root, source, work
        self._env: dict[str, str] = {"TMPDIR": str(work)}
        target = str(work / OBJECT)
        if not source.endswith(".cu"):
            self._whole = [tools.cxx, *flags, "-c", source, "-o", target]
            self._steps = [[tools.cxx, *flags, "-E", source, "-o", str(work / "unit.ii")], self._whole]
            return
        self._whole = [tools.nvcc, *flags, "-c", source, "-o", target]
        self._steps = []
        for line in self._run([*self._whole, "--dryrun", "--keep", "--keep-dir", str(work)]).splitlines():
            if setting := re.fullmatch(r"#\$ (\w+)=(.*)", line):
                self._env[setting[1]] = setting[2].strip()
            elif line.startswith("#$ "):
                program, *arguments = shlex.split(line[3:])
                self._steps.append([string.Template(program).safe_substitute(self._env), *arguments])

    def preprocess(self) -> set[Path]:
        """Every file that the unit reads, on the host's pass or the device's."""
        names: set[bytes] = set()
        for step in (step for step in self._steps if "-E" in step):
            self._run(step)
            text = Path(step[step.index("-o") + 1]).read_bytes()
            names.update(re.findall(rb'^# \d+ "([^<].*)"', text, re.MULTILINE))
        paths = {
            self._root / re.sub(rb"\\(.)", rb"\1", name).decode(errors="surrogateescape") for name in names
        }
        return {path.resolve() for path in paths if path.is_file()}

    def for_gpu(self, out: Path) -> dict[str, Any]:
        self._env = {"TMPDIR": str(self._work)}
        self._run(self._whole)
        shutil.move(self._work / OBJECT, out / OBJECT)
        return {}

    def for_executor(self, out: Path, key: str) -> dict[str, Any]:
        """Follows `preprocess`. The notes are what `kernel_ptx` needs."""
        notes: dict[str, Any] = {"root": str(self._root)}
        for step in (step for step in self._steps if "-E" not in step):
            program = Path(step[0]).name
            if program == "cicc":
                notes |= self._compile_device(step, out)
                (self._work / step[step.index("--include_file_name") + 1]).write_text(
                    FAT_BINARY.format(key=key)
                )
            elif program == "cudafe++":
                self._run(step)
            elif "-c" in step:
                self._run([*step, "-O0", "-g0", "-w"])
            elif program not in ("ptxas", "fatbinary", "rm"):
                raise SetupError(
                    f"nvcc builds {self._source} with {program}, which samplegate cannot stand in for"
                )
        shutil.move(self._work / OBJECT, out / OBJECT)
        return notes

    def _compile_device(self, step: list[str], out: Path) -> dict[str, Any]:
        cicc, *options, preprocessed, _, ptx = step
        if self._tools.versions["nvcc"] in STAGED_COMPILERS and (stages := _stages(options)):
            front, back = stages
            self._run([cicc, "-lgenfe", preprocessed, "-o", str(out / BITCODE), "--emit-llvm-bc", *front])
            return {"back_end": back}
        self._run(step)
        (out / PTX).write_text(_portable(Path(ptx).read_text(), str(self._root)))
        return {}

    def _run(self, command: Sequence[str]) -> str:
        return run(command, f"{self._source} does not compile", self._root, self._env)


def _stages(options: list[str]) -> tuple[list[str], list[str]] | None:
    """cicc's options, for its front end and for its back end. None if any is unknown."""
    front, back, rest = [LATEST_LLVM], [LATEST_LLVM], iter(options)
    for option in rest:
        name, equals, value = option.partition("=")
        if FRONT_END.fullmatch(name):
            front.append(option)
        elif FRONT_END_FILE.fullmatch(option):
            front += [option, next(rest)]
        elif name in BACK_END:
            back.append(BACK_END[name] + equals + value)
        elif option == "-m64":
            front.append("--m64")
        elif option == "-generate-line-info":
            front.append("--generate-line-info")
            back.append(option)
        elif option == "-arch":
            architecture = next(rest)
            if int(re.sub(r"\D", "", architecture)) < STAGED_FROM_ARCHITECTURE:
                return None
            front += ["--nv_arch", architecture]
            back.append(f"-arch={architecture}")
        else:
            return None
    return front, back


def kernel_ptx(
    tools: Toolchain, bitcode: Path, notes: dict[str, Any], kernel: str, out: Path
) -> dict[str, Any]:
    """Optimises one kernel of a unit whose front end has run."""
    nvvm = tools.cuda / "nvvm"
    select = ["-opt-passes=select-kernels,nvopt<O3>", "-Xopt", f"-select-kernel-list={kernel}"]
    command = [
        str(nvvm / "bin" / "cicc"),
        "-libnvvm",
        str(bitcode),
        "-o",
        str(out / PTX),
        *notes["back_end"],
        *select,
    ]
    run(command, f"{kernel} does not compile", env={"NVVMIR_LIBRARY_DIR": str(nvvm / "libdevice")})
    # The kernels that were not selected stay behind as declarations.
    text = re.sub(r"^\.extern \.entry [^;{]*;\n", "", (out / PTX).read_text(), flags=re.MULTILINE)
    (out / PTX).write_text(_portable(text, notes["root"]))
    return {}


def _portable(ptx: str, root: str) -> str:
    """The tree's files are named by their paths in it."""
    # PTX has each byte of a name that is not ASCII in octal.
    spelt = "".join(chr(byte) if byte < 0x80 else f"\\{byte:o}" for byte in os.fsencode(root))
    return re.sub(rf'(\.file\s+\d+ ")(?:{re.escape(spelt)}/)?(?:\./)*', r"\1", ptx)
