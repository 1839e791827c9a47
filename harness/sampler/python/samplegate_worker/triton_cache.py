"""Keeps what Triton compiles, by content, for every later run and for both sides of a gate.

Triton writes each function's path and lines into the PTX, and its line into its own cache key. Both change
with every run and with any edit higher in the file. So a function is compiled as if it were alone in a file
of its own, and `locate` leads back to where it is today.
"""

import ast
import functools
import hashlib
import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from . import cache, progress, settings

# The made-up file of each function, to its true path in the source tree and the line of its `def`.
_homes: dict[str, tuple[str, int]] = {}


def install(kind: str) -> None:
    """`kind` names the part of the cache: what the executor loads is not what a card loads."""
    compiler: Any = importlib.import_module("triton.compiler")
    jit = importlib.import_module("triton.runtime.jit")
    function_type = getattr(jit, "JITCallable", jit.JITFunction)
    construct, compile_anew = function_type.__init__, compiler.compile

    def construct_alone(function: Any, *given: Any, **named: Any) -> None:
        construct(function, *given, **named)
        _rehouse(function)

    def compile_once(source: Any, target: Any = None, options: Any = None, **named: Any) -> Any:
        if not hasattr(source, "fn"):
            return compile_anew(source, target, options, **named)
        roots = [source.fn, *getattr(source, "constants", {}).values()]
        # Triton's own key, which covers the compiler and its options, picks a folder inside this one.
        facts = [source.hash(), repr(target), *_meanings(roots, function_type, set())]
        key = f"{kind}/{source.name[:80]}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"
        outer = os.environ["TRITON_CACHE_DIR"]
        with progress.working(), cache.entry(key) as folder:
            before = set(folder.rglob("*"))
            os.environ["TRITON_CACHE_DIR"] = str(folder)
            try:
                kernel = compile_anew(source, target, options, **named)
            finally:
                os.environ["TRITON_CACHE_DIR"] = outer
            ledger = cache.reused if set(folder.rglob("*")) == before else cache.rebuilt
        ledger[f"{key}-{kernel.hash[:16]}"] = hashlib.sha256(kernel.kernel).hexdigest()
        return kernel

    function_type.__init__, compiler.compile = construct_alone, compile_once
    _keep_compiler_hash()
    os.environ.update(TRITON_CACHE_DIR=str(settings.current.scratch / "triton"), TRITON_STORE_BINARY_ONLY="1")
    # These would put other code, or no lines, in the place of what the source says.
    for name in ("TRITON_KERNEL_OVERRIDE", "TRITON_DISABLE_LINE_INFO", "TRITON_CACHE_MANAGER", "USE_IR_LOC"):
        os.environ.pop(name, None)


def _keep_compiler_hash() -> None:
    """Triton hashes its own library in each process, for a second. This keeps it until a file changes."""
    module: Any = importlib.import_module("triton.runtime.cache")
    if not hasattr(module, "triton_key"):
        return
    compute = module.triton_key

    @functools.cache
    def triton_key() -> str:
        files = sorted(
            file for file in Path(module.__file__).parents[1].rglob("*") if file.suffix in (".py", ".so")
        )
        marks = [(file, (stat := file.stat()).st_ino, stat.st_size, stat.st_ctime_ns) for file in files]
        with cache.entry(f"triton-key/{hashlib.sha256(repr(marks).encode()).hexdigest()[:32]}") as folder:
            if not (folder / "key").exists():
                (folder / "key").write_text(compute())
            return (folder / "key").read_text()

    module.triton_key = triton_key


def locate(file: str, line: int) -> tuple[str, int] | None:
    if home := _homes.get(file):
        return home[0], home[1] + line - 1
    # A Triton that cannot be given another path leaves that of the run which compiled the kernel.
    _, is_ours, path = file.partition(f"/{settings.current.root.name}/")
    return (path, line) if is_ours and (settings.current.root / path).is_file() else None


def _rehouse(function: Any) -> None:
    file = Path(os.path.normpath(function.fn.__code__.co_filename))
    if not hasattr(function, "def_file_line_number") or not file.is_relative_to(settings.current.root):
        return
    home = str(file.relative_to(settings.current.root)), function.def_file_line_number
    name = f"/{home[0]}/{function.fn.__qualname__}"
    while _homes.setdefault(name, home) != home:
        name += "+"
    function.file_name, function.def_file_line_number, function.starting_line_number = name, 1, 1


def _meanings(values: list[Any], function_type: type, seen: set[int]) -> Iterator[str]:
    """What each name in a function stands for.

    Triton's key leaves out default arguments and the attributes of modules, so on that alone a patch to one
    would be given the baseline's kernel.
    """
    for value in values:
        if not isinstance(value, function_type):
            yield _plain(value)
        elif id(value) not in seen and not value.__module__.startswith("triton."):
            function: Any = value
            seen.add(id(function))
            yield f"{function.__module__} {_made_up_file(function)}"
            scope = getattr(function, "get_capture_scope", lambda: function.__globals__)()  # noqa: B023
            named = [_resolve(node, scope) for node in ast.walk(function.parse())]
            defaults = [parameter.default for parameter in function.signature.parameters.values()]
            yield from _meanings([one for one in named if one is not None] + defaults, function_type, seen)


def _made_up_file(function: Any) -> str | None:
    file = getattr(function, "file_name", None)
    return file if file in _homes else None


def _resolve(node: ast.AST, scope: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return scope.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = _resolve(node.value, scope)
        is_tritons = isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] == "triton"
        return None if owner is None or is_tritons else getattr(owner, node.attr, None)
    return None


def _plain(value: Any) -> str:
    """Its value where that can be written out without an address, and else its type."""
    if isinstance(value, tuple | list):
        return repr([_plain(one) for one in value])
    text = "" if isinstance(value, ModuleType) else repr(value)
    return type(value).__name__ if " at 0x" in text else text
