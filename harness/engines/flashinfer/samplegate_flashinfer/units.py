"""Compiles each translation unit once. It is known by its flags, its compiler and all that it includes."""

import functools
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from samplegate_worker import progress
from samplegate_worker.wire import SetupError

from . import nvcc
from .ninja import Recipe
from .store import Entry, Store, digest, file_sha256
from .toolchain import Toolchain

TREE = "@TREE@"
# The folders of the tree in which the compiler may look for a header.
HEADERS = ("csrc", "include", "3rdparty")
# Raise it when a change to nvcc.py changes what is built.
FORMAT = 1


class Units:
    def __init__(self, root: Path, tools: Toolchain, store: Store, architecture: int | None) -> None:
        """`architecture` is the executor's, such as 120, and None on a GPU."""
        self.root, self.tools, self.store, self._architecture = root, tools, store, architecture
        self._folders = {TREE: root, **tools.folders}
        self._hashes: dict[str, str | None] = {}
        # Those that calls have needed so far.
        self.built: dict[Recipe, Entry] = {}
        # Path to SHA-256 of the tree's files that they include.
        self.included: dict[str, str] = {}

    def portable(self, text: str) -> str:
        """With a placeholder for each folder that differs from run to run, or from machine to machine."""
        for placeholder, folder in sorted(self._folders.items(), key=lambda item: -len(str(item[1]))):
            for spelling in (str(folder), str(folder).replace(" ", "$ ")):
                text = text.replace(spelling, placeholder)
        return text

    def source(self, recipe: Recipe) -> str:
        try:
            return (self.root / self.local(recipe.source)).read_text(errors="replace")
        except OSError:
            raise SetupError(f"FlashInfer builds {self.local(recipe.source)}, which its tree lacks") from None

    def flags(self, recipe: Recipe) -> list[str]:
        """FlashInfer's own. The executor takes the one architecture that its card would, and line tables."""
        if self._architecture is None or not recipe.is_cuda:
            return list(recipe.flags)
        targets = [flag for flag in recipe.flags if flag.startswith("-gencode")]
        usable = [flag for flag in targets if _architecture(flag) <= self._architecture]
        if not usable:
            raise SetupError(
                f"FlashInfer does not build {self.local(recipe.source)} for sm_{self._architecture}"
            )
        others = [flag for flag in recipe.flags if flag not in (*targets, "-lineinfo")]
        return [*others, max(usable, key=_architecture), "-lineinfo"]

    def build(self, recipe: Recipe) -> Entry:
        if recipe not in self.built:
            how = digest(
                FORMAT, recipe.source, self.flags(recipe), dict(self.tools.versions), self._architecture
            )
            family = f"units/{Path(recipe.source).stem}-{how}"
            unit = self.built[recipe] = self.store.find(family, self._is_current) or self._compile(
                recipe, family
            )
            for name, sha256 in unit.notes["inputs"].items():
                if name.startswith(TREE):
                    self.included[self.local(name)] = sha256
        return self.built[recipe]

    def ptx(self, unit_key: str, kernel: str) -> Path:
        """A file that holds the kernel."""
        unit = next(unit for unit in self.built.values() if unit.key == unit_key)
        if nvcc.PTX not in unit.files:
            optimise = functools.partial(
                nvcc.kernel_ptx, self.tools, unit.folder / nvcc.BITCODE, unit.notes, kernel
            )
            unit = self.store.get(f"kernels/{digest(unit.files[nvcc.BITCODE], unit.key, kernel)}", optimise)
        return unit.folder / nvcc.PTX

    def _compile(self, recipe: Recipe, family: str) -> Entry:
        work = self.store.scratch()
        with progress.working():
            flags = [self.local(flag) for flag in self.flags(recipe)]
            compilation = nvcc.Compilation(self.tools, self.root, self.local(recipe.source), flags, work)
            inputs = self._inputs(self.portable(str(path)) for path in compilation.preprocess())
        key = f"{family}/{digest(inputs)}"

        def make(out: Path) -> dict[str, Any]:
            return inputs | (
                compilation.for_executor(out, key) if self._architecture else compilation.for_gpu(out)
            )

        unit = self.store.get(key, make)
        shutil.rmtree(work)
        return unit

    def _is_current(self, unit: Entry) -> bool:
        """Whether the preprocessor would read the same bytes again, which takes no preprocessor to tell."""
        return all(unit.notes[name] == now for name, now in self._inputs(unit.notes["inputs"]).items())

    def _inputs(self, files: Iterable[str]) -> dict[str, Any]:
        hashes = {name: self._sha256(name) for name in files}
        # A new header can hide one of the same name that lies further along the include path.
        names = {name.rpartition("/")[2] for name in hashes}
        return {
            "inputs": hashes,
            "namesakes": digest([path for name, path in self._headers if name in names]),
        }

    @functools.cached_property
    def _headers(self) -> list[tuple[str, str]]:
        walks = (found for top in HEADERS for found in os.walk(self.root / top))
        start = len(str(self.root)) + 1
        return sorted((name, f"{folder[start:]}/{name}") for folder, _, names in walks for name in names)

    def _sha256(self, name: str) -> str | None:
        if name not in self._hashes:
            path = self.root / self.local(name)
            self._hashes[name] = file_sha256(path) if path.is_file() else None
        return self._hashes[name]

    def local(self, text: str) -> str:
        """Undoes `portable`, with the tree's paths relative to its root."""
        text = text.replace(f"{TREE}/", "").replace(TREE, ".")
        for placeholder, folder in self.tools.folders.items():
            text = text.replace(placeholder, str(folder))
        return text


def _architecture(gencode: str) -> int:
    return int(re.findall(r"compute_(\d+)", gencode)[0])
