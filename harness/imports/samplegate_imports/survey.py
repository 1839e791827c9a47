"""Lists the files of a Python sampler."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import loading, lookup, statements
from .project import Project
from .statements import Import


class Survey:
    def __init__(self, project: Project, patched: dict[str, str]) -> None:
        self.project = project
        self.files = {project.entry}
        self.names: dict[str, Path] = {}
        self.is_dynamic = False
        self._patched = {
            Path(path): set(statements.imports(statements.nodes(text))) for path, text in patched.items()
        }
        # Folders that the tree must start at or above.
        self._bounds = {project.entry.parent}
        self._is_relative = False
        self._located: dict[str, list[Path]] = {}

    def home(self) -> Path:
        folders = [*self._bounds, *(place.parent for place in (*self.files, *self.names.values()))]
        return Path(os.path.commonpath(folders))

    def package(self) -> tuple[str, Path] | None:
        entry = self.project.entry
        return next(((name, place) for name, place in self.names.items() if place in entry.parents), None)

    def follow_imports(self) -> None:
        read: set[Path] = set()
        self._located.clear()
        while unread := self.files - read:
            for file in unread:
                text = file.read_bytes()
                self.is_dynamic |= statements.is_dynamic(text)
                for statement in statements.imports(statements.nodes(text)):
                    self.files.update(self._meant(statement, file.parent))
            read |= unread
            for file in self._patched_in_use():
                for statement in self._patched[file]:
                    self.files.update(self._meant(statement, file.parent, is_certain=False))
            if package := self.package():
                self.files.update(_packages_between(package[1].parent, self.project.entry))
            elif self._is_relative:
                self.files.update(_packages_between(self.home(), self.project.entry))

    def _patched_in_use(self) -> set[Path]:
        """The sampler's own files and the new files that they name, and not tests."""
        modules = set(map(_module_name, self.files))
        found: set[Path] = set()
        while more := {file for file in self._patched.keys() - found if _module_name(file) in modules}:
            found |= more
            modules.update(part for file in more for one in self._patched[file] for part in one.parts)
        return found

    def _meant(self, statement: Import, folder: Path, is_certain: bool = True) -> list[Path]:
        if statement.level == 0:
            name, *rest = statement.parts
            if name not in self._located:
                self._located[name] = self.project.locate(name)[0]
            places = self._located[name]
            files = [place for place in places if place.suffix == ".py" and place.is_file()]
            files += [file for place in places for file in lookup.files_below(place, rest)]
            if files:
                self.names.setdefault(name, places[0])
            return files
        base = (folder / "_").parents[min(statement.level, len(folder.parts)) - 1]
        files = list(lookup.files_below(base, statement.parts))
        is_near = base.is_relative_to(self.project.nearby) or base.is_relative_to(self.project.folder)
        if not is_near or not (is_certain or files):
            return []
        self._is_relative = True
        self._bounds.add(base if base == self.project.nearby else base.parent)
        return files

    def run_imports(self) -> None:
        """Only running it shows what a computed name or a change to `sys.path` leads to."""
        home = self.home()
        finder, ran = loading.Finder(self.project, home), loading.watch()
        # The worker will meet the same error, and report it.
        with contextlib.suppress(BaseException):
            loading.load(finder, home, str(self.project.entry.relative_to(home)), self.package())
        self.names |= finder.names
        for file in {lookup.real(file) for file in ran if file.endswith(".py")}:
            is_named = any(file.is_relative_to(place) for place in finder.names.values())
            if file.is_file() and (is_named or self._is_loaded_by_path(file)):
                self.files.add(file)

    def _is_loaded_by_path(self, file: Path) -> bool:
        return loading.is_project_file(self.project, file) and not file.is_relative_to(Path(__file__).parent)

    def answer(self) -> dict[str, Any]:
        # Any module of a package may be imported later, by a computed name.
        entry, top = self.project.entry, self.project.top
        whole = [
            one for one in self.names.values() if one in entry.parents or (one / "__init__.py").is_file()
        ]
        files = self.files.union(*map(lookup.sources_in, whole))
        names = {top.name.removesuffix(".py"): top} if self.package() is None else {}
        return {
            "home": str(self.home()),
            "files": sorted(map(str, files)),
            "names": {name: str(place) for name, place in (self.names | names).items()},
            "package": (self.package() or [None])[0],
            "project": str(self.project.folder),
        }


def _module_name(file: Path) -> str:
    return file.parent.name if file.name == "__init__.py" else file.stem


def _packages_between(above: Path, file: Path) -> Iterator[Path]:
    inside = (folder for folder in file.parents if above in folder.parents)
    return (folder / "__init__.py" for folder in inside if (folder / "__init__.py").is_file())


def answers(question: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The first stands if importing the sampler ends this process."""
    project = Project(Path(question["entry"]))
    first_path, survey = sys.path.copy(), Survey(project, question["patched"])
    loading.extend_path(project, None)
    survey.follow_imports()
    if package := survey.package():
        # A module of a package has another path than a loose file.
        sys.path[:], survey = first_path, Survey(project, question["patched"])
        loading.extend_path(project, package[1])
        survey.names.update([package])
        survey.follow_imports()
    yield survey.answer()
    if survey.is_dynamic:
        survey.run_imports()
        survey.follow_imports()
        yield survey.answer()
