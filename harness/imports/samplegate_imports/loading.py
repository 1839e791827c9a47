"""Imports a sampler so that its own modules come from its own checkout, and notes every file that runs."""

import importlib
import importlib.util
import sys
import types
from collections.abc import Container, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from . import lookup
from .project import Project

# The package of a sampler that is not imported under a name of its own.
ANONYMOUS = "samplegate_sampler"


class Finder:
    """It goes before Python's own, so PYTHONPATH, installs and changes to `sys.path` all yield."""

    def __init__(self, project: Project, home: Path) -> None:
        self.project, self._home = project, home
        # Top-level names, and the own places that they were found in.
        self.names: dict[str, Path] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if path is not None:
            is_own = name.partition(".")[0] in self.names
            return PathFinder.find_spec(name, path) if is_own else None
        own, others = self.project.locate(name)
        if own:
            self.names[name] = own[0]
        elif not others or not others[0].is_relative_to(self._home):
            return None
        # A library that lies among the sampler's files is loaded from where it was installed.
        first, *rest = [self.project.seen(place) for place in own] + others
        if first.is_file():
            return importlib.util.spec_from_file_location(name, first)
        if (first / "__init__.py").is_file():
            return importlib.util.spec_from_file_location(name, first / "__init__.py")
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(place) for place in (first, *rest)]
        return spec


def watch(data: Container[str] = ()) -> list[str]:
    """A list that gains each source file that is run or read from now on, and each file named in `data`."""
    files: list[str] = []

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            files.append(getattr(arguments[0], "co_filename", ""))
        elif event == "open":
            path = str(arguments[0])
            if path.endswith(".py") and "r" in (arguments[1] or "") or path.rpartition("/")[2] in data:
                files.append(path)

    sys.addaudithook(hook)
    return files


def extend_path(project: Project, package: Path | None) -> None:
    folder = project.seen(project.entry.parent)
    if package is None:
        sys.path.insert(0, str(folder))
    else:
        # Last, since a package's own logging.py or torch.py is not meant to hide anything.
        sys.path += [str(project.seen(package.parent)), str(folder)]


def load(finder: Finder, root: Path, entry: str, package: tuple[str, Path] | None) -> types.ModuleType:
    """`package` is the name and the folder of the sampler's package, if it imports that by name."""
    project, path = finder.project, root / entry
    # The worker's own hooks ask the finders after them, and must see every import.
    sys.meta_path.insert(0, finder)
    sys.meta_path.sort(key=lambda one: one is finder or not lookup.is_ours(one))
    if package is None:
        sys.modules[ANONYMOUS] = types.ModuleType(ANONYMOUS)
        sys.modules[ANONYMOUS].__path__ = [str(root)]
        return _load_file(".".join([ANONYMOUS, *Path(entry).parent.parts]), path)
    # A .pth file or sitecustomize may have imported another copy.
    for name in [name for name in sys.modules if name.partition(".")[0] == package[0]]:
        del sys.modules[name]
    parent = ".".join([package[0], *project.entry.parent.relative_to(package[1]).parts])
    module = importlib.import_module(parent)
    if path.name != "__init__.py" and path.suffix == ".py" and "." not in path.stem:
        module = importlib.import_module(f"{parent}.{path.stem}")
    is_entry = lookup.real(getattr(module, "__file__", None) or "") == lookup.real(path)
    return module if is_entry else _load_file(parent, path)


def _load_file(parent: str, path: Path) -> types.ModuleType:
    # Under its own name it could hide a package that it imports, as numpy.py would.
    spec = importlib.util.spec_from_file_location(f"{parent}.samplegate_entry", path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python module")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_project_file(project: Project, file: Path) -> bool:
    """For a file that ran: caches, such as those of torch.compile, hold Python too."""
    if not file.is_relative_to(project.folder) or project.is_library(file) or project.is_generated(file):
        return False
    folders = file.relative_to(project.folder).parent.parts
    return not any(folder.startswith((".", "torchinductor_")) for folder in folders)
