"""What a server's Python would load. It runs in that Python and its environment, and imports none of it."""

import ast
import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from . import lookup, statements

# With one of these, the program decides for itself where its modules come from.
REDIRECTS = re.compile(
    rb"sys\.(meta_)?path(\.(insert|append|extend|remove|pop)|(\[.*?\])? *\+?=[^=])"
    rb"|addsitedir|PYTHONPATH|os\.exec|spec_from_file_location|run_path"
)
MOST_FILES = 500


def resolve(path: str) -> Path | None:
    """The file that is loaded for a path which starts with an import name. It may not exist."""
    parts = path.removesuffix(".py").split("/")
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    specs = list(lookup.descend(parts if path.endswith(".py") else parts[:1]))
    if not specs or not lookup.places(specs[0]):
        return None
    origin = specs[-1].origin if specs[-1].has_location else None
    if path.endswith(".py") and len(specs) == len(parts) and origin:
        return Path(origin).absolute()
    is_installed_package = specs[0].submodule_search_locations is not None and "/" in path
    # A folder that merely has the name, such as a checkout in the working folder, is no package.
    is_there = specs[0].has_location or len(specs) > 1
    place = Path(lookup.places(specs[0])[0], path.partition("/")[2]).absolute()
    return place if is_installed_package and is_there or place.is_file() else None


def has_stale_bytecode(file: Path) -> bool:
    """Python trusts a .pyc whose stamp fits, and one that was built unchecked whatever the source says."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, EOFError, ImportError):
        loader = SourceFileLoader("_", str(file))
        return loader.get_code("_") != loader.source_to_code(file.read_bytes(), str(file))
    return False


class Walk:
    """The files that a program imports or names, followed through its own code and not through libraries."""

    def __init__(self, engines: set[str]) -> None:
        """The packages in `engines` are found by name, so their thousands of files are not read."""
        self._engines = engines
        self.files: set[Path] = set()
        self.named: set[Path] = set()
        # Whether it may load more than `files`.
        self.is_open = False
        # The files that change where modules come from, and the folders that they name.
        self.redirects: dict[Path, list[str]] = {}
        self._unread: list[Path] = []
        self._own_library: Path | None = None

    def start(self, question: dict[str, Any]) -> None:
        if question["module"]:
            parts = question["module"].split(".")
            self._adopt(parts[0])
            self._import([*parts, "__main__"])
        else:
            script = question["script"] and Path(question["script"])
            text = (question["code"] or "").encode()
            if script and script.is_file():
                text = script.read_bytes()
                self.files.add(script)
            tops = {one.parts[0] for one in statements.imports(statements.nodes(text))}
            # A console script only calls its package.
            if script and script.suffix != ".py" and len(tops := tops - sys.stdlib_module_names) == 1:
                self._adopt(*tops)
            self._read(text, script or Path.cwd() / "-c")
        while self._unread:
            file = self._unread.pop()
            self._read(file.read_bytes(), file)

    def _adopt(self, name: str) -> None:
        self._own_library = next(map(Path, lookup.places(lookup.find(name))), None)

    def _read(self, text: bytes, file: Path) -> None:
        self.is_open |= statements.is_dynamic(text)
        tree = statements.nodes(text)
        strings = [one.value for one in tree if isinstance(one, ast.Constant) and isinstance(one.value, str)]
        named = [path for string in strings for path in _named(string, file.parent)]
        self.named.update(path for path in named if path.suffix in (".py", ".cu") and path.is_file())
        if not lookup.is_library(file) and REDIRECTS.search(text):
            self.redirects[file] = [str(path) for path in named if path.is_dir()]
        for statement in statements.imports(tree):
            if statement.level == 0:
                self._import(statement.parts)
            elif statement.level <= len(file.parents):
                for found in lookup.files_below(file.parents[statement.level - 1], statement.parts):
                    self._reach(found)

    def _import(self, parts: Sequence[str]) -> None:
        for spec in [] if parts[0] in self._engines else list(lookup.descend(parts)):
            if spec.has_location and spec.origin:
                self._reach(Path(spec.origin).absolute())

    def _reach(self, file: Path) -> None:
        if file in self.files or lookup.is_standard(file):
            return
        self.files.add(file)
        is_own = self._own_library is not None and file.is_relative_to(self._own_library)
        is_followed = is_own or not lookup.is_library(file)
        if is_followed and file.suffix == ".py" and len(self.files) < MOST_FILES:
            self._unread.append(file)
        else:
            self.is_open = True


def _named(text: str, beside: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError, ValueError):
        yield from (path for path in (beside / text, Path(text).absolute()) if text and path.exists())


def answers(question: dict[str, Any]) -> Iterator[dict[str, Any]]:
    found = {path: resolve(path) for path in question["paths"]}
    walk = Walk(set(question["engines"]))
    walk.start(question)
    compiled = [file for path in question["compiled"] if (file := found[path]) and file.suffix == ".py"]
    yield {
        "found": {path: str(file) for path, file in found.items() if file},
        "stale_bytecode": [str(file) for file in compiled if has_stale_bytecode(file)],
        "imported": sorted(map(str, walk.files)),
        "named": sorted(map(str, walk.named)),
        "is_open": walk.is_open,
        "redirected_by": [str(file) for file in walk.redirects if file not in found.values()],
        "added_folders": [folder for folders in walk.redirects.values() for folder in folders],
    }
