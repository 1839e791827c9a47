"""Finds nvcc, its host compiler and tvm-ffi, and runs them."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from samplegate_worker.wire import FaultError, SetupError

MEND = "run `samplegate setup`, and use the Python that it prints"
DIAGNOSTIC_CHARACTERS = 3000


@dataclass(frozen=True)
class Toolchain:
    cuda: Path
    cxx: str
    # By name: nvcc, c++ and tvm-ffi.
    versions: Mapping[str, str]
    # The folders that flags name, by the placeholder that stands for each in a cache key.
    folders: Mapping[str, Path]

    @property
    def nvcc(self) -> str:
        return str(self.cuda / "bin" / "nvcc")

    def runtime_library(self) -> Path:
        """PyPI's toolkit has no unversioned libcudart.so, so the linker is given the file."""
        major = self.versions["nvcc"].partition(".")[0]
        folders = ("lib64", "lib", f"lib/{sysconfig.get_config_var('MULTIARCH')}")
        for library in (self.cuda / folder / f"libcudart.so.{major}" for folder in folders):
            if library.exists():
                return library
        raise SetupError(f"the CUDA toolkit has no libcudart.so.{major}: {MEND}")


def find(on_gpu: bool) -> Toolchain:
    for module, package in (("torch", "torch"), ("tvm_ffi", "apache-tvm-ffi"), ("packaging", "packaging")):
        if importlib.util.find_spec(module) is None:
            raise SetupError(f"FlashInfer needs {package}, which this Python lacks: {MEND}")
    cuda = next((home for home in _toolkits(on_gpu) if (home / "bin" / "nvcc").is_file()), None)
    if cuda is None:
        raise SetupError(f"FlashInfer needs nvcc, which neither this Python nor the PATH has: {MEND}")
    cxx = os.environ.get("CXX", "c++")
    for program in (cxx, os.environ.get("CC", "gcc"), "nm"):
        if shutil.which(program) is None:
            raise SetupError(f"FlashInfer needs `{program}`: install g++ with the system's package manager")

    import tvm_ffi

    nvcc = re.search(r"\bV(\d[\d.]*)", run([str(cuda / "bin" / "nvcc"), "--version"], "nvcc does not run"))
    versions = {
        "nvcc": nvcc[1] if nvcc else "unknown",
        "c++": run([cxx, "--version"], f"{cxx} does not run").partition("\n")[0],
        "tvm-ffi": tvm_ffi.__version__,
    }
    folders = {
        "@CUDA@": cuda.resolve(),
        "@FFI@": Path(tvm_ffi.__file__).resolve().parent,
        "@PYTHON@": Path(sysconfig.get_path("include")),
    }
    return Toolchain(cuda.resolve(), cxx, versions, folders)


def _toolkits(on_gpu: bool) -> list[Path]:
    """On a GPU the server's own choice comes first. Without one the pinned compiler does."""
    named = [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    from_pip = [home for folder in sys.path for home in sorted(Path(folder).glob("nvidia/cu[0-9]*"))]
    on_path = [Path(nvcc).resolve().parents[1]] if (nvcc := shutil.which("nvcc")) else []
    return [*(named + from_pip if on_gpu else from_pip + named), *on_path, Path("/usr/local/cuda")]


def run(
    command: Sequence[str], failure: str, folder: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """What a compiler prints. `failure` opens the error if it fails."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**_environment(), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SetupError(f"{failure}: cannot start {command[0]}: {error.strerror}") from None
    if done.returncode == 0:
        return done.stdout
    if "No space left on device" in done.stdout:
        raise SetupError("the disk is full: FlashInfer's build needs about 200 MB in the temporary folder")
    if done.returncode == -9 or re.search(r"Killed signal|out of memory", done.stdout, re.IGNORECASE):
        raise FaultError("machine", f"{Path(command[0]).name} was killed or ran out of memory")
    first_error = re.search(r"^.*\berror\b", done.stdout, re.MULTILINE)
    diagnostics = done.stdout[first_error.start() if first_error else 0 :][:DIAGNOSTIC_CHARACTERS]
    raise SetupError(f"{failure}:\n{diagnostics.strip()}")


@functools.cache
def _environment() -> dict[str, str]:
    """Without what would change a build behind the back of its cache key."""
    hidden = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
    return {name: value for name, value in os.environ.items() if name not in hidden} | {"LC_ALL": "C"}
