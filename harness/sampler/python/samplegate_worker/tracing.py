"""Follows an instrumented sampler: its lines by Python's tracing, and its conditions by probes.

harness/lines/instrument.rs writes that text, and the table of lines.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from . import probes, trace

TABLE = "samplegate-probes.json"
# What the instrumented text calls the module `probes`.
GLOBAL = "_probes"


def start(root: Path) -> None:
    """Must come before the sampler is imported."""
    table = json.loads((root / TABLE).read_text())
    followers = {os.path.realpath(root / file): _follower(dict(lines)) for file, lines in table.items()}
    by_spelling: dict[str, Any] = {}

    def on_call(frame: FrameType, *_: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in by_spelling:
            by_spelling[file] = followers.get(os.path.realpath(file))
        if follower := by_spelling[file]:
            frame.f_globals.setdefault(GLOBAL, probes)
        return follower

    # These compile Python, and would not take a probe.
    os.environ.update(NUMBA_DISABLE_JIT="1", TORCHDYNAMO_DISABLE="1", PYTORCH_JIT="0")
    threading.settrace(on_call)
    sys.settrace(on_call)


def _follower(probe_of_line: dict[int, int]) -> Callable[..., Any]:
    def follow(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and (probe := probe_of_line.get(frame.f_lineno)) is not None:
            trace.record(probe, True)
        return follow

    return follow
