"""A user's module, with a check of where every file that ran came from."""

import json
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samplegate_imports import loading, lookup
from samplegate_imports.project import Project
from samplegate_worker import settings
from samplegate_worker.arrays import Arrays
from samplegate_worker.drafts import Round
from samplegate_worker.module_target import ModuleTarget
from samplegate_worker.wire import Message, SetupError


class ProjectTarget(ModuleTarget):
    def load(self, root: Path, entry: str) -> Any:
        # `Home` of harness/source.rs.
        home = json.loads(settings.current.engine["home"])
        self._root, self._skipped = root, [Path(path) for path in home["skipped"] if path.endswith(".py")]
        self._skipped_data = [Path(path) for path in home["skipped"] if not path.endswith(".py")]
        self._project = Project(Path(home["folder"], entry), Path(home["folder"]), root)
        self._finder = loading.Finder(self._project, Path(home["folder"]))
        package = home["package"] and (home["package"], Path(home["names"][home["package"]]))
        loading.extend_path(self._project, package[1] if package else None)
        # A .pth file or sitecustomize may have imported other copies.
        for name in list(sys.modules):
            top = name.partition(".")[0]
            if top in home["names"] and top not in sys.stdlib_module_names and self._project.locate(top)[0]:
                del sys.modules[name]
        self._ran, self._checked = loading.watch({path.name for path in self._skipped_data}), set[str]()
        self._ran += filter(None, map(_file_of, list(sys.modules.values())))
        module = loading.load(self._finder, root, entry, package)
        self._check()
        return module

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        call = super().bind(function, arrays, draws, options)

        def checked() -> Any:
            try:
                return call()
            finally:
                if self._ran:
                    self._check()

        return checked

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        try:
            return super().verify(verifier, given, options)
        finally:
            if self._ran:
                self._check()

    def _check(self) -> None:
        files = sorted({file for file in self._ran if file.endswith(".py")} - self._checked)
        for opened in set(self._ran) if self._skipped_data else ():
            self._refuse_if_skipped(self._project.on_disk(lookup.real(opened)))
        self._ran.clear()
        root = lookup.real_folder(str(self._root))
        modules = set(map(_file_of, list(sys.modules.values()))) if files else set()
        for given in files:
            file = lookup.real(given)
            if Path(given).is_relative_to(self._root) and ".." not in given:
                self._record(Path(given), modules)
            elif file.is_relative_to(root):
                self._record(self._root / file.relative_to(root), modules)
            elif file.is_file() and not file.is_relative_to(root.parent) and not lookup.is_standard(file):
                self._refuse_if_own(file)
            self._checked.add(given)

    def _record(self, file: Path, modules: set[str | None]) -> None:
        """A trace lists the files of `sys.modules`, so one that ran by its path needs a module."""
        if file.is_file() and str(file) not in modules:
            stand_in = types.ModuleType(f"{loading.ANONYMOUS}_ran_{len(self._checked)}")
            stand_in.__file__ = str(file)
            sys.modules[stand_in.__name__] = stand_in

    def _refuse_if_skipped(self, file: Path) -> None:
        """Packaging, docs and test data are not patched, which is only sound while the sampler reads none."""
        inside = file.relative_to(self._project.folder) if self._project.folder in file.parents else file
        for path in self._skipped_data:
            if (_ends_with(file, path) or _ends_with(path, inside)) and not self._project.is_library(file):
                raise SetupError(
                    f"a patch edits {path}, and the sampler reads {file}, which is not patched: apply the "
                    "patch to a copy of the project, and give that copy's sampler as the candidate"
                )

    def _refuse_if_own(self, file: Path) -> None:
        name = _import_path(file)
        for path in self._skipped:
            if _ends_with(path, name) or len(path.parts) > 1 and _ends_with(file, path):
                raise SetupError(
                    f"a patch edits {path}, and the sampler runs {file}, which no patch reaches: "
                    "it is installed, or outside the sampler's project. Gate a sampler in its checkout"
                )
        own = self._finder.names.values()
        is_copy = any(name.parts[0] == place.name and (place.parent / name).is_file() for place in own)
        is_located = any(file.is_relative_to(place) for place in own)
        if is_copy or is_located or loading.is_project_file(self._project, file):
            raise SetupError(
                f"the sampler runs {file}, a module of its own project, from outside its hashed files. "
                "Import that module by its name, at the top of a file"
            )


def _file_of(module: object) -> str | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None


def _import_path(file: Path) -> Path:
    """Its path from the folder that it is imported from."""
    folders = [folder for folder in map(lookup.real_folder, map(str, sys.path)) if folder in file.parents]
    top = lookup.top_package(file).parent
    nearest = max(folders, key=lambda folder: len(folder.parts), default=top)
    return file.relative_to(min(nearest, top, key=lambda folder: len(folder.parts)))


def _ends_with(path: Path, tail: Path) -> bool:
    return path.parts[-len(tail.parts) :] == tail.parts
