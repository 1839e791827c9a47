"""Whether this Python has the array libraries that a sampler's files import unconditionally."""

import sys

# `python -c` puts the working folder first, where the user's files could hide the standard library's.
sys.path[:] = filter(None, sys.path)

import ast  # noqa: E402
import contextlib  # noqa: E402
from collections.abc import Iterator  # noqa: E402
from importlib.util import find_spec  # noqa: E402
from pathlib import Path  # noqa: E402


def named(statement: ast.stmt) -> Iterator[object]:
    if isinstance(statement, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        yield statement.module.partition(".")[0]
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and isinstance(statement.value, ast.Constant):
        targets = (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
        yield statement.value.value if "ARRAYS" in targets else None


def check(folder: str) -> None:
    needed: set[object] = {"numpy"}
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        # Importing a file that does not parse will say why.
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            needed.update(
                name for statement in ast.parse(file.read_bytes()).body for name in named(statement)
            )
    sys.exit(not all(find_spec(name) for name in ("numpy", "torch", "triton") if name in needed))
