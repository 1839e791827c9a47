"""Reads the build.ninja that FlashInfer writes for a module, which is where its own flags are."""

import re
import shlex
from dataclasses import dataclass

from samplegate_worker.wire import SetupError

# The variables that hold each compiling rule's flags.
FLAGS = {"cuda_compile": "$cuda_cflags $cuda_post_cflags", "compile": "$cflags $post_cflags"}


@dataclass(frozen=True)
class Recipe:
    """How one translation unit is compiled."""

    source: str
    flags: tuple[str, ...]

    @property
    def is_cuda(self) -> bool:
        return self.source.endswith(".cu")


def recipes(module: str, text: str) -> list[Recipe]:
    variables: dict[str, str] = {}
    builds: list[tuple[str, str, dict[str, str]]] = []
    scope = variables
    for line in re.sub(r"\$\n *", "", text).splitlines():
        if build := re.fullmatch(r"build .*?(?<!\$): (\w+) (.*)", line):
            scope = {}
            builds.append((build[1], build[2], scope))
        elif line.startswith("rule "):
            scope = {}
        elif binding := re.fullmatch(r"( *)(\w+) *= *(.*)", line):
            (scope if binding[1] else variables)[binding[2]] = _expand(binding[3], variables)
    if unknown := {rule for rule, _, _ in builds} - {*FLAGS, "link"}:
        raise SetupError(
            f"FlashInfer's module `{module}` needs the build step `{min(unknown)}`, which samplegate lacks"
        )
    found = [
        Recipe(_expand(source, {}), tuple(shlex.split(_expand(FLAGS[rule], variables | own))))
        for rule, source, own in builds
        if rule in FLAGS
    ]
    if not found:
        raise SetupError(f"FlashInfer's module `{module}` has a build file that samplegate cannot read")
    return found


def _expand(text: str, variables: dict[str, str]) -> str:
    return re.sub(
        r"\$(?:([$ :])|(\w+)|\{(\w+)\})",
        lambda match: match[1] or variables.get(match[2] or match[3], ""),
        text,
    )
