"""The cache of what the compilers made: a folder for each entry, which appears whole or not at all.

The cache only ever saves time. A damaged entry is made again, and a cache that cannot be written is done
without.
"""

import contextlib
import fcntl
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samplegate_worker import cache, progress

RECORD = "entry.json"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Entry:
    key: str
    folder: Path
    # File name to SHA-256.
    files: dict[str, str]
    notes: dict[str, Any]

    def is_intact(self) -> bool:
        try:
            return all(file_sha256(self.folder / name) == sha256 for name, sha256 in self.files.items())
        except OSError:
            return False


# Writes an entry's files into the folder that it is given, and returns the entry's notes.
Maker = Callable[[Path], dict[str, Any]]


class Store:
    def __init__(self, shared: Path, scratch: Path) -> None:
        self._shared, self._scratch = shared, scratch

    def scratch(self) -> Path:
        """A new folder that goes when the run ends."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def find(self, family: str, fits: Callable[[Entry], bool]) -> Entry | None:
        """An entry whose key is `family/...`, and which fits."""
        for record in self._shared.glob(f"{family}/*/{RECORD}"):
            entry = self._read(f"{family}/{record.parent.name}")
            if entry and fits(entry) and entry.is_intact():
                return _noted(entry, cache.reused)
        return None

    def get(self, key: str, make: Maker) -> Entry:
        """Of several runs that want one entry at once, one makes it and the others wait."""
        if (entry := self._read(key)) and entry.is_intact():
            return _noted(entry, cache.reused)
        with progress.working(), self._locked(key):
            if (entry := self._read(key)) and entry.is_intact():
                return _noted(entry, cache.reused)
            folder = self.scratch()
            notes = make(folder)
            files = {file.name: file_sha256(file) for file in sorted(folder.iterdir())}
            return _noted(self._publish(Entry(key, folder, files, notes)), cache.rebuilt)

    def _read(self, key: str) -> Entry | None:
        try:
            record = json.loads((self._shared / key / RECORD).read_text())
            whole = record.pop("digest") == digest(key, record)
            return Entry(key, self._shared / key, record["files"], record["notes"]) if whole else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def _publish(self, entry: Entry) -> Entry:
        place = self._shared / entry.key
        partial = place.with_name(f"{place.name}.partial")
        record = {"files": entry.files, "notes": entry.notes}
        try:
            for stale in (partial, place):
                shutil.rmtree(stale, ignore_errors=True)
            shutil.copytree(entry.folder, partial)
            (partial / RECORD).write_text(json.dumps(record | {"digest": digest(entry.key, record)}))
            partial.chmod(place.parent.stat().st_mode)
            partial.rename(place)
        except OSError:
            shutil.rmtree(partial, ignore_errors=True)
            return entry
        shutil.rmtree(entry.folder)
        return Entry(entry.key, place, entry.files, entry.notes)

    @contextlib.contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        """The system frees the lock of a run that dies."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                (self._shared / key).parent.mkdir(parents=True, exist_ok=True)
                fcntl.flock(held.enter_context((self._shared / f"{key}.lock").open("w")), fcntl.LOCK_EX)
            yield


def _noted(entry: Entry, ledger: dict[str, str]) -> Entry:
    for name, sha256 in entry.files.items():
        key = f"flashinfer/{entry.key}/{name}"
        if key not in cache.rebuilt:
            ledger[key] = sha256
    return entry
