"""Binds each call that an adapter makes to its signature in FlashInfer's wheel: ADAPTER WHEEL"""

import ast
import inspect
import sys
import zipfile
from pathlib import Path

published = ast.parse(zipfile.ZipFile(sys.argv[2]).read("flashinfer/sampling.py"))
functions = {node.name: node.args for node in published.body if isinstance(node, ast.FunctionDef)}
Parameter = inspect.Parameter


def signature(arguments):
    required = len(arguments.args) - len(arguments.defaults)
    defaults = [Parameter.empty if at < required else None for at in range(len(arguments.args))]
    kinds = zip(arguments.args, defaults, strict=True)
    parameters = [Parameter(one.arg, Parameter.POSITIONAL_OR_KEYWORD, default=value) for one, value in kinds]
    parameters += [Parameter(one.arg, Parameter.KEYWORD_ONLY, default=None) for one in arguments.kwonlyargs]
    return inspect.Signature(parameters)


# What each of the adapter's variables must land on.
MEANINGS = {"k": "top_k", "p": "top_p", "logits": "logits", "kept": "probs", "seeds": "seed"}
calls = 0
for node in ast.walk(ast.parse(Path(sys.argv[1]).read_text())):
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[0] == "sampling":
        named = {keyword.arg: keyword.value for keyword in node.keywords}
        for name, value in signature(functions[node.func.attr]).bind(*node.args, **named).arguments.items():
            assert MEANINGS.get(ast.unparse(value), name) == name, ast.unparse(node)
        calls += 1
print(calls, "calls fit")
