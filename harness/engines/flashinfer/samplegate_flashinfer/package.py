"""Makes `import flashinfer` find the tree, with its own Python and with our builder behind its JIT."""

import importlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from samplegate_worker.wire import SetupError

# A wheel holds these below flashinfer/data. An editable install links them there, and so do we.
DATA = {
    "include": "include",
    "csrc": "csrc",
    "cccl": "3rdparty/cccl",
    "cutlass": "3rdparty/cutlass",
    "spdlog": "3rdparty/spdlog",
}


def install(root: Path, cuda: Path, workspace: Path, load: Callable[[str, str], Any]) -> None:
    """`load` makes a module from its name and the text of its build.ninja."""
    data = root / "flashinfer" / "data"
    data.mkdir(exist_ok=True)
    for name, folder in DATA.items():
        if not (data / name).is_symlink():
            (data / name).symlink_to(f"../../{folder}")
    os.environ.update(
        CUDA_HOME=str(cuda), FLASHINFER_WORKSPACE_BASE=str(workspace), FLASHINFER_DISABLE_VERSION_CHECK="1"
    )
    # These two import every operator that FlashInfer has, and dozens of packages with them.
    _bare_package("flashinfer", root / "flashinfer", ("sampling", "version", "topk"))
    _bare_package("flashinfer.jit", root / "flashinfer" / "jit", ("core",))

    def build_and_load(spec: Any) -> Any:
        spec.write_ninja()
        module = load(spec.name, spec.ninja_path.read_text())
        adapt = getattr(spec, "post_load_adapter", None)
        return adapt(module) if adapt else module

    core = importlib.import_module("flashinfer.jit.core")
    specs = [
        spec for spec in _with_subclasses(getattr(core, "JitSpec", None)) if hasattr(spec, "write_ninja")
    ]
    if not specs or not all(hasattr(spec, "build_and_load") for spec in specs):
        raise SetupError("this FlashInfer builds its kernels in a way that samplegate does not know")
    for spec in specs:
        spec.build_and_load = build_and_load


def _bare_package(name: str, folder: Path, exporters: tuple[str, ...]) -> None:
    """A package whose `__init__.py` does not run. Its names are looked for in `exporters`."""

    def attribute(wanted: str) -> Any:
        if (folder / f"{wanted}.py").is_file() or (folder / wanted / "__init__.py").is_file():
            return importlib.import_module(f"{name}.{wanted}")
        dunder = wanted.startswith("__")
        for exporter in exporters:
            if (folder / f"{exporter}.py").is_file() and dunder == (exporter == "version"):
                module = importlib.import_module(f"{name}.{exporter}")
                if (not dunder or wanted.endswith(("version__", "commit__"))) and hasattr(module, wanted):
                    return getattr(module, wanted)
        raise AttributeError(f"module {name!r} has no attribute {wanted!r}")

    package = types.ModuleType(name)
    package.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
    package.__path__ = package.__spec__.submodule_search_locations = [str(folder)]
    package.__dict__.update(__package__=name, __getattr__=attribute)
    sys.modules[name] = package


def _with_subclasses(base: Any) -> Iterator[Any]:
    if base is not None:
        yield base
        for subclass in base.__subclasses__():
            yield from _with_subclasses(subclass)
