"""Which files of a sampler ran, which Triton kernels it has, and which of them are launched."""

import ast
import contextlib
import functools
import hashlib
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import trace

# The size of `sys.modules` when it was last searched, and what was found.
_loaded: tuple[int, list[str]] = (0, [])


def loaded_files(root: Path) -> list[str]:
    """The files below `root` that have been imported."""
    global _loaded
    if _loaded[0] != len(sys.modules):
        prefix, modules = f"{root}/", list(sys.modules.values())
        files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
        ours = (os.path.normpath(file) for file in files if isinstance(file, str) and file.startswith(prefix))
        _loaded = (
            len(modules),
            sorted({file.removeprefix(prefix) for file in ours if file.startswith(prefix)}),
        )
    return _loaded[1]


def are_defined_in(files: list[Path]) -> bool:
    """Whether any of these files has a Triton kernel, found without running it."""
    for file in (file for file in files if file.suffix == ".py"):
        with contextlib.suppress(SyntaxError, ValueError):
            text = file.read_bytes()
            if b"triton" in text and any(map(_is_jitted, ast.walk(ast.parse(text)))):
                return True
    return False


def _is_jitted(node: ast.AST) -> bool:
    marks = node.decorator_list if isinstance(node, ast.FunctionDef) else []
    return any(ast.unparse(mark).partition("(")[0] in ("jit", "triton.jit") for mark in marks)


def count_launches() -> None:
    """On a card or in the interpreter. The executor counts its own."""
    for module, name in (("jit", "JITFunction"), ("interpreter", "InterpretedFunction")):
        kernel_type = getattr(importlib.import_module(f"triton.runtime.{module}"), name)

        def run(self: Any, *given: Any, _run: Any = kernel_type.run, **named: Any) -> Any:
            if not named.get("warmup"):
                trace.launches[self.fn.__name__] += 1
            return _run(self, *given, **named)

        kernel_type.run = run


def hashes(root: Path, counts: Callable[[str], bool] | None = None) -> dict[str, str]:
    """Each kernel's name, and a hash of its code and of all that it names. Comments do not count.

    With `counts`, only the kernels of the files that it accepts, and of those only the ones that code on the
    host names: the others are helpers of kernels that were not imported.
    """
    if "triton" not in sys.modules:
        return {}
    return _hashes(root, tuple(file for file in loaded_files(root) if file.endswith(".py")), counts)


@functools.lru_cache(1)
def _hashes(root: Path, files: tuple[str, ...], counts: Callable[[str], bool] | None) -> dict[str, str]:
    definitions: dict[str, list[ast.AST]] = {}
    jitted, counted, named_on_host = set(), set(), set()
    for file in files:
        module = ast.parse((root / file).read_bytes())
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef):
                node.body = node.body[1:] if ast.get_docstring(node) else node.body
                if _is_jitted(node):
                    jitted.add(node.name)
                    counted |= {node.name} if counts and counts(file) else set()
                    definitions.setdefault(node.name, []).append(node)
        for statement in module.body:
            if counts and not _is_jitted(statement):
                named_on_host |= set(map(_name, ast.walk(statement)))
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                    definitions.setdefault(ast.unparse(target), []).append(statement)

    def closure(name: str, found: set[str]) -> set[str]:
        found.add(name)
        for node in (node for definition in definitions[name] for node in ast.walk(definition)):
            used = _name(node)
            if used in definitions and used not in found:
                closure(used, found)
        return found

    reach = {name: closure(name, set()) for name in jitted}
    helpers = {used for name, found in reach.items() for used in found if used != name}
    code = {
        name: [ast.dump(node) for used in sorted(reach[name]) for node in definitions[used]]
        for name in (counted & named_on_host if counts else jitted - helpers)
    }
    return {name: hashlib.sha256("".join(parts).encode()).hexdigest() for name, parts in code.items()}


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", None) or ""
