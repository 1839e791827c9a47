"""Finds modules without importing them, and tells a library's from a project's."""

import contextlib
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path

STANDARD = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")}
SITES = {"site-packages", "dist-packages"}


@functools.cache
def real_folder(folder: str) -> Path:
    return Path(os.path.realpath(folder))


def real(file: str | Path) -> Path:
    """With the links among its folders resolved. A link to a file is imported under its own name."""
    folder, name = os.path.split(os.path.abspath(file))
    return real_folder(folder) / name


def is_standard(path: Path) -> bool:
    return SITES.isdisjoint(path.parts) and any(path.is_relative_to(folder) for folder in STANDARD)


def is_library(path: Path) -> bool:
    """Whether it came with Python, or an installer put it there, as `pip install --target` may anywhere."""
    if not SITES.isdisjoint(path.parts) or is_standard(path):
        return True
    return any(place.name in _installed_in(place.parent) for place in (path, *path.parents))


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    with contextlib.suppress(OSError):
        records = [record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD")]
        return {line.split(",")[0].split("/")[0] for record in records for line in record.splitlines()}
    return set()


def places(spec: ModuleSpec | None) -> list[str]:
    """A package's folders, or a module's file."""
    if spec is None:
        return []
    if spec.submodule_search_locations is not None:
        return [folder for folder in spec.submodule_search_locations if os.path.isdir(folder)]
    return [spec.origin] if spec.has_location and spec.origin else []


def is_ours(finder: object) -> bool:
    return type(finder).__module__.startswith("samplegate_")


def find(name: str, path: Sequence[str] | None = None, finders: Sequence[object] = ()) -> ModuleSpec | None:
    for finder in finders or sys.meta_path:
        with contextlib.suppress(ImportError, AttributeError):
            spec: ModuleSpec | None = finder.find_spec(name, path)  # type: ignore[attr-defined]
            if spec is not None:
                return spec
    return None


def descend(parts: Sequence[str]) -> Iterator[ModuleSpec]:
    """Each package on the way to a module and then the module, as far as they exist."""
    path, stand_ins = None, []
    try:
        for depth in range(1, len(parts) + 1):
            spec = find(name := ".".join(parts[:depth]), path)
            if spec is None:
                return
            yield spec
            if spec.submodule_search_locations is None:
                return
            path = list(spec.submodule_search_locations)
            # A namespace package asks its parent for the path.
            if name not in sys.modules:
                stand_ins.append(name)
                sys.modules[name] = types.ModuleType(name)
                sys.modules[name].__path__ = path
    finally:
        for name in stand_ins:
            del sys.modules[name]


def files_below(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """The source files that run when this module of the package in `folder` is imported."""
    for part in ("", *parts):
        folder /= part
        if (folder / "__init__.py").is_file():
            yield folder / "__init__.py"
        elif part and (module := folder.with_name(f"{part}.py")).is_file():
            yield module


def top_package(file: Path) -> Path:
    """The outermost package around a file, by `__init__.py` files; the file itself if it is in none."""
    while file.parent.name.isidentifier() and (file.parent / "__init__.py").is_file():
        file = file.parent
    return file


def sources_in(package: Path) -> Iterator[Path]:
    for folder, inside, names in os.walk(package):
        is_foreign = "pyvenv.cfg" in names or "seal.json" in names
        inside[:] = [name for name in inside if name.isidentifier() and not is_foreign]
        files = (Path(folder, name) for name in names if name.endswith(".py") and not is_foreign)
        yield from (file for file in files if file.is_file())
