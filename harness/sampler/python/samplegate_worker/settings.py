"""What the harness told this worker when it started it."""

from dataclasses import dataclass, field
from pathlib import Path

from .wire import Message


@dataclass
class Settings:
    # The card as the profile names it, or None without one.
    gpu: Message | None = None
    # The samplegate binary, whose `executor` verb runs PTX.
    samplegate: str = "samplegate"
    # Shared by every run. Where there is none, a folder that goes with this one.
    cache: Path = Path()
    scratch: Path = Path()
    # The sampler's source tree, and its paths.
    root: Path = Path()
    files: list[str] = field(default_factory=list)
    # What the engine's Rust has to say to its Python.
    engine: Message = field(default_factory=dict)


current = Settings()
