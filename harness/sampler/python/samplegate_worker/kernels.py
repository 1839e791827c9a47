"""Which files of a sampler ran, which Triton kernels it has, and which of them are launched."""

import ast
import hashlib
import importlib
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

launches: Counter[str] = Counter()
_counting = False


def loaded_files(root: Path) -> list[str]:
    """The files below `root` that have been imported."""
    prefix = f"{root}/"
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    ours = (os.path.normpath(file) for file in files if isinstance(file, str) and file.startswith(prefix))
    return sorted({file.removeprefix(prefix) for file in ours if file.startswith(prefix)})


def count_launches() -> None:
    global _counting
    if _counting or "triton" not in sys.modules:
        return
    _counting = True
    for module, name in (("jit", "JITFunction"), ("interpreter", "InterpretedFunction")):
        kernel_type = getattr(importlib.import_module(f"triton.runtime.{module}"), name)

        def run(self: Any, *given: Any, _run: Any = kernel_type.run, **named: Any) -> Any:
            if not named.get("warmup"):
                launches[self.fn.__name__] += 1
            return _run(self, *given, **named)

        kernel_type.run = run


def hashes(root: Path) -> dict[str, str]:
    """Each kernel's name, and a hash of its code and of all that it names. Comments do not count."""
    if "triton" not in sys.modules:
        return {}
    definitions: dict[str, list[ast.AST]] = {}
    jitted = set()
    for file in (file for file in loaded_files(root) if file.endswith(".py")):
        module = ast.parse((root / file).read_bytes())
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef):
                node.body = node.body[1:] if ast.get_docstring(node) else node.body
                if any(
                    ast.unparse(mark).partition("(")[0] in ("jit", "triton.jit")
                    for mark in node.decorator_list
                ):
                    jitted.add(node.name)
                    definitions.setdefault(node.name, []).append(node)
        for statement in module.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                    definitions.setdefault(ast.unparse(target), []).append(statement)

    def closure(name: str, found: set[str]) -> set[str]:
        found.add(name)
        for node in (node for definition in definitions[name] for node in ast.walk(definition)):
            used = getattr(node, "id", None) or getattr(node, "attr", None)
            if used in definitions and used not in found:
                closure(used, found)
        return found

    reach = {name: closure(name, set()) for name in jitted}
    helpers = {used for name, found in reach.items() for used in found if used != name}
    code = {
        name: [ast.dump(node) for used in sorted(reach[name]) for node in definitions[used]]
        for name in jitted - helpers
    }
    return {name: hashlib.sha256("".join(parts).encode()).hexdigest() for name, parts in code.items()}
