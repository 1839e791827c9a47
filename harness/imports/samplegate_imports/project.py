"""Which modules are a sampler's own, and which copy of each is meant."""

import sys
import tempfile
import time
from importlib.machinery import PathFinder
from pathlib import Path

from . import lookup

MARKERS = ("pyproject.toml", "setup.py", "setup.cfg")
# How many folders above the sampler's count as its project, where nothing marks one.
HEIGHT = 2
# The most folders between a checkout's root and a package of it.
DEPTH = 4


class Project:
    """Paths are those on disk. With `mirror`, the folder `home` is seen through its patched copy there."""

    def __init__(self, entry: Path, home: Path | None = None, mirror: Path | None = None) -> None:
        self.entry, self.top = entry, lookup.top_package(entry)
        self.nearby = entry.parents[min(HEIGHT, len(entry.parents) - 1)]
        self.folder = self._extent()
        self._home, self._mirror = home, mirror
        self._first_path = {lookup.real_folder(folder) for folder in sys.path}
        self._started = time.time()

    def _extent(self) -> Path:
        shared = {Path(tempfile.gettempdir()).resolve(), Path("~").expanduser().resolve()}
        above = [folder for folder in self.entry.parents if len(folder.parts) > 1]
        above = [folder for folder in above if not any(place.is_relative_to(folder) for place in shared)]
        marked = [folder for folder in above if any((folder / name).exists() for name in MARKERS)]
        roots = [folder for folder in above if (folder / ".git").exists()][:1]
        roots = roots or marked[:1] + [folder for folder in above if folder.is_relative_to(self.nearby)]
        return min([*roots, self.top.parent], key=lambda folder: len(folder.parts))

    def seen(self, path: Path) -> Path:
        """Where to read it."""
        if self._home and self._mirror and path.is_relative_to(self._home) and not self.is_library(path):
            return self._mirror / path.relative_to(self._home)
        return path

    def on_disk(self, path: Path) -> Path:
        if self._home and self._mirror:
            for mirror in (self._mirror, lookup.real_folder(str(self._mirror))):
                if path.is_relative_to(mirror):
                    return self._home / path.relative_to(mirror)
        return path

    def is_library(self, path: Path) -> bool:
        return not path.is_relative_to(self.top) and path != self.entry and lookup.is_library(path)

    def is_generated(self, path: Path) -> bool:
        """torch writes modules into temporary folders, and imports them."""
        return path.exists() and self._started <= path.stat().st_mtime <= time.time()

    def locate(self, name: str) -> tuple[list[Path], list[Path]]:
        """The places of a top-level module: those that are the sampler's own, and the others."""
        if name in sys.builtin_module_names:
            return [], []
        found = self._search(name)
        if name == self.top.name and self.top != self.entry:
            # A folder `triton` of kernels is not Triton.
            is_namesake = any(self.is_library(place) and not _alike(self.top, place) for place in found)
            if not is_namesake and name not in sys.stdlib_module_names:
                return [self.top], []
        own: list[Path] = []
        others: list[Path] = []
        for place in found:
            twin = self._twin(place)
            if twin or self._holds(place):
                own.append(twin or place)
            # An installed namespace package may hold other projects' parts.
            if self.is_library(place) and place not in own or not (twin or place in own):
                others.append(place)
        return list(dict.fromkeys(own)), others

    def _search(self, name: str) -> list[Path]:
        folders = [self.on_disk(lookup.real_folder(str(folder))) for folder in sys.path]
        spec = PathFinder.find_spec(name, [str(self.seen(folder)) for folder in folders])
        # A sampler named flashinfer.py must not hide the package that it calls.
        if spec and spec.origin and self.on_disk(Path(spec.origin)) == self.entry:
            rest = [str(self.seen(folder)) for folder in folders if folder != self.entry.parent]
            spec = PathFinder.find_spec(name, rest) or spec
        if spec is None:
            # Editable installs bring finders of their own.
            finders = [one for one in sys.meta_path if one is not PathFinder and not lookup.is_ours(one)]
            spec = lookup.find(name, None, finders)
        return [self.on_disk(lookup.real(place)) for place in lookup.places(spec)]

    def _holds(self, place: Path) -> bool:
        if self.entry.is_relative_to(place):
            return True
        if self.is_library(place) or place.is_file() and self.is_generated(place):
            return False
        is_added = place.parent not in self._first_path and place.is_relative_to(self.nearby)
        return is_added or place.is_relative_to(self.folder)

    def _twin(self, place: Path) -> Path | None:
        """This checkout's copy of what Python would take from another checkout, or from an install."""
        if lookup.is_standard(place):
            return None
        for root in self.entry.parents:
            if place.is_relative_to(root) or not root.is_relative_to(self.folder):
                break
            if (root / "__init__.py").is_file():
                continue
            for other_root in place.parents[:DEPTH]:
                twin = root / place.relative_to(other_root)
                if self.seen(twin).exists() and (other_root / self.entry.relative_to(root)).is_file():
                    return twin
            for twin in (root / layout / place.name for layout in ("", "src", "python")):
                is_package = (twin / "__init__.py").is_file() or self.entry.is_relative_to(twin)
                is_apart = self.is_library(place) or not place.is_relative_to(self.folder)
                if is_package and is_apart and not self.is_library(twin) and _alike(twin, place):
                    return twin
        return None


def _alike(ours: Path, theirs: Path) -> bool:
    """Whether two packages of one name are versions of each other."""
    names = [file.relative_to(ours) for file in lookup.sources_in(ours) if file.name != "__init__.py"]
    if theirs.is_dir() and (
        not names or all(file.name == "__init__.py" for file in lookup.sources_in(theirs))
    ):
        return True
    return any((theirs / name).is_file() for name in names)
