"""Folders of compiled code, kept between runs and shared by runs that overlap.

The cache only ever saves time: an entry that is damaged is emptied, and a cache that cannot be written is
done without.
"""

import contextlib
import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from . import settings

SEAL = "seal.json"

# Key to SHA-256 of each object that came from the cache, and of each that had to be compiled.
reused: dict[str, str] = {}
rebuilt: dict[str, str] = {}


@contextlib.contextmanager
def entry(key: str) -> Iterator[Path]:
    """The folder of this key, locked, and holding only what an earlier user finished writing."""
    try:
        folder = settings.current.cache / key
        lock = _open_lock(folder)
    except OSError:
        folder = settings.current.scratch / key
        lock = _open_lock(folder)
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = _contents(folder)
        if before != _seal(folder):
            shutil.rmtree(folder, ignore_errors=True)
            before = {}
        folder.mkdir(exist_ok=True)
        yield folder
        after = _contents(folder)
        if after != before:
            (folder / SEAL).write_text(json.dumps(after))


def _open_lock(folder: Path) -> IO[str]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_name(f"{folder.name}.lock").open("a")


def _contents(folder: Path) -> dict[str, str]:
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != SEAL)
    return {str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def _seal(folder: Path) -> object:
    try:
        return json.loads((folder / SEAL).read_text())
    except (OSError, ValueError):
        return None
