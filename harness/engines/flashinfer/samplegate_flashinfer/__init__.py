"""FlashInfer's own Python over its own CUDA sources, on a GPU or on the executor. Only the launch differs."""

import hashlib
import os
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

from samplegate_worker import executor, settings

from . import ninja, package, toolchain
from .library import Module
from .nvcc import OBJECT
from .runtime import Runtime
from .store import Store
from .units import Units

VENDORED = "3rdparty/"

_installed: list[tuple[Units, str]] = []


def install(root: Path, prefix: str = "") -> None:
    """Makes `import flashinfer` give the tree at `root / prefix`. Nothing is built until it is called."""
    tree, on_gpu = (root / prefix).resolve(), settings.current.gpu is not None
    if not on_gpu:
        # tvm-ffi would compile an extension for torch's tensors, which it never gets here.
        os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"
        # The card is the executor's, whatever NVML or the environment may say.
        os.environ.pop("FLASHINFER_CUDA_ARCH_LIST", None)
        sys.modules["pynvml"] = types.ModuleType("pynvml")
    tools = toolchain.find(on_gpu)
    architecture = None
    if not on_gpu:
        # It imports torch, whose absence `find` has a better message for.
        from samplegate_worker import host_cuda

        host_cuda.install()
        card = executor.shared().card
        architecture = 10 * card.major + card.minor

    scratch = Path(tempfile.mkdtemp(prefix="flashinfer-", dir=settings.current.scratch))
    units = Units(tree, tools, Store(settings.current.cache / "flashinfer", scratch), architecture)
    runtime = None if on_gpu else Runtime(units, prefix)

    def load(name: str, build_file: str) -> Module:
        return Module(name, ninja.recipes(name, units.portable(build_file)), units, runtime)

    package.install(tree, tools.cuda, scratch, load)
    _installed.append((units, prefix))


def files() -> set[str]:
    """FlashInfer's own C++ and CUDA files that the units in use include."""
    included = ((prefix, path) for units, prefix in _installed for path in units.included)
    return {prefix + path for prefix, path in included if not path.startswith(VENDORED)}


def build() -> dict[str, Any]:
    """What has been built so far, and with what."""
    ((units, prefix),) = _installed
    modules = {
        prefix + recipe.source.partition("/")[2]: {
            "path": f"{unit.key}/{OBJECT}",
            "sha256": unit.files[OBJECT],
        }
        for recipe, unit in units.built.items()
    }
    if vendored := {path: sha256 for path, sha256 in units.included.items() if path.startswith(VENDORED)}:
        listing = "".join(f"{path} {sha256}\n" for path, sha256 in sorted(vendored.items()))
        modules[prefix + VENDORED] = {
            "path": VENDORED,
            "sha256": hashlib.sha256(listing.encode()).hexdigest(),
        }
    flags = dict.fromkeys(flag for recipe in units.built for flag in units.flags(recipe))
    return {
        "toolchain": {**units.tools.versions, "flashinfer": sys.modules["flashinfer"].__version__},
        "flags": [flag for flag in flags if "@" not in flag and flag != "-isystem"],
        "modules": modules,
    }
