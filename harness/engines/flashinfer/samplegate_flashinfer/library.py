"""A FlashInfer module, linked from the units that the functions in use need and no others."""

import ctypes
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from samplegate_worker.wire import SetupError

from .ninja import Recipe
from .nvcc import OBJECT
from .runtime import SOURCE, Runtime
from .store import Entry, digest
from .toolchain import run
from .units import Units

LIBRARY = "module.so"
EXPORT = re.compile(r"TVM_FFI_DLL_EXPORT_TYPED_FUNC\(\s*(\w+)\s*,\s*(?:\w*::)*(\w+)")
CUDA_FUNCTION = re.compile(r"_*cu(da)?[A-Z]\w*")


class Module:
    """Stands where FlashInfer's Python expects what tvm-ffi loaded. `runtime` is None on a GPU."""

    def __init__(self, name: str, recipes: list[Recipe], units: Units, runtime: Runtime | None) -> None:
        self._name, self._units, self._runtime = name, units, runtime
        self._sources = {recipe: units.source(recipe) for recipe in recipes}
        # The C++ function behind each exported name.
        self._exports = dict(pair for text in self._sources.values() for pair in EXPORT.findall(text))
        self._libraries: dict[tuple[Recipe, ...], Any] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: Any) -> Any:
            if name not in self._functions:
                self._functions[name] = getattr(self._library_with(name), name)
            function = self._functions[name]
            return self._runtime.call(function, arguments) if self._runtime else function(*arguments)

        return call

    def _library_with(self, name: str) -> Any:
        everything = tuple(self._sources)
        mention = re.compile(rf"\b{self._exports.get(name, '')}\b")
        likely = tuple(recipe for recipe, text in self._sources.items() if mention.search(text))
        try:
            return self._load(likely)
        except OSError:
            # The guess was safe: these units need another, so they do not load.
            try:
                return self._load(everything)
            except OSError as error:
                cause = str(error).rpartition(f"{LIBRARY}: ")[2]
                raise SetupError(f"FlashInfer's module `{self._name}` does not link: {cause}") from None

    def _load(self, recipes: tuple[Recipe, ...]) -> Any:
        import tvm_ffi

        if recipes not in self._libraries:
            path = str(self._link(recipes).folder / LIBRARY)
            # ctypes binds every symbol at once, and tvm-ffi only when it is first called.
            library = ctypes.CDLL(path)
            if self._runtime:
                self._runtime.attach(library)
            self._libraries[recipes] = tvm_ffi.load_module(path)
        return self._libraries[recipes]

    def _link(self, recipes: Sequence[Recipe]) -> Entry:
        tools, store = self._units.tools, self._units.store
        parts = [self._units.build(recipe) for recipe in recipes]
        left_out = [text for recipe, text in self._sources.items() if recipe not in recipes]
        elsewhere = sorted(
            {
                name
                for name in self._exports.values()
                if any(re.search(rf"\b{name}\b", text) for text in left_out)
            }
        )
        if self._runtime:
            parts.append(self._stand_in())
            runtime = []
        else:
            cudart = tools.runtime_library()
            runtime = [str(cudart), f"-Wl,-rpath,{cudart.parent}"]

        def make(out: Path) -> dict[str, Any]:
            objects = [str(part.folder / OBJECT) for part in parts]
            undefined = _symbols("--undefined-only", objects) - _symbols("--defined-only", objects)
            cuda = sorted(filter(CUDA_FUNCTION.fullmatch, undefined))
            # The binding takes the address of every export, and those of other units are never called here.
            unused = [s for s in sorted(undefined) if any(f"{len(name)}{name}" in s for name in elsewhere)]
            lines = [f"void {symbol}(void) {{ __builtin_trap(); }}" for symbol in unused]
            if self._runtime:
                # Or else torch's copy of the real runtime would answer them.
                lines.append("int samplegate_unmodelled(const char*);")
                lines += [
                    f'int {symbol}(void) {{ return samplegate_unmodelled("{symbol}"); }}' for symbol in cuda
                ]
            driver = [] if self._runtime or all("cuda" in symbol for symbol in cuda) else ["-l:libcuda.so.1"]
            gaps = store.scratch() / "gaps.c"
            gaps.write_text("\n".join(lines) + "\n")
            inputs = [*objects, *runtime, *driver, "-x", "c", str(gaps)]
            command = [
                tools.cxx,
                "-shared",
                "-fPIC",
                "-w",
                "-Wl,-Bsymbolic",
                *inputs,
                "-o",
                str(out / LIBRARY),
            ]
            run(command, f"FlashInfer's module `{self._name}` does not link")
            return {}

        key = digest([part.files[OBJECT] for part in parts], elsewhere, runtime)
        return store.get(f"libraries/{self._name}-{key}", make)

    def _stand_in(self) -> Entry:
        tools = self._units.tools

        def make(out: Path) -> dict[str, Any]:
            flags = ["-std=c++17", "-O1", "-fPIC", "-isystem", str(tools.cuda / "include")]
            command = [tools.cxx, *flags, "-c", SOURCE.name, "-o", str(out / OBJECT)]
            run(command, "the stand-in CUDA runtime does not compile", SOURCE.parent)
            return {}

        return self._units.store.get(f"runtimes/{digest(SOURCE.read_text(), dict(tools.versions))}", make)


def _symbols(which: str, objects: list[str]) -> set[str]:
    listing = run(["nm", "--portability", "--extern-only", which, *objects], "nm fails")
    return {line.split()[0] for line in listing.splitlines() if line and not line.endswith(":")}
