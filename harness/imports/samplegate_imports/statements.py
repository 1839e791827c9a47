"""What a file imports, by Python's own parser."""

import ast
import contextlib
import warnings
from collections.abc import Iterator
from typing import NamedTuple

# With one of these, import statements do not tell which files are loaded.
DYNAMIC = (b"sys.path", b"importlib", b"__import__", b"addsitedir", b"runpy", b"pkgutil", b"exec(")


class Import(NamedTuple):
    # The number of leading dots.
    level: int
    # The last may be an attribute, and no module.
    parts: tuple[str, ...]


def is_dynamic(text: bytes) -> bool:
    return any(word in text for word in DYNAMIC)


def nodes(text: bytes | str) -> list[ast.AST]:
    """None of a text that does not parse: importing it will say why."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(ast.walk(ast.parse(text)))
    return []


def imports(tree: list[ast.AST]) -> Iterator[Import]:
    """Those inside functions too, and those of `import_module` with a literal name."""
    for node in tree:
        if isinstance(node, ast.Import):
            yield from (Import(0, tuple(alias.name.split("."))) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from (Import(node.level, (*package, alias.name)) for alias in node.names)
        elif isinstance(node, ast.Call) and node.args and _called(node) == "import_module":
            # Of f"package.{name}", the part that is known.
            first = node.args[0]
            first = first.values[0] if isinstance(first, ast.JoinedStr) and first.values else first
            first = first.left if isinstance(first, ast.BinOp) else first
            if isinstance(first, ast.Constant) and isinstance(first.value, str):
                name = first.value.lstrip(".")
                parts = name.split(".")[: None if first is node.args[0] else -1]
                if parts and all(part.isidentifier() for part in parts):
                    yield Import(len(first.value) - len(name), tuple(parts))


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)
