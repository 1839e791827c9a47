"""What a worker serves: a user's module, or an engine's sampler."""

from collections.abc import Callable
from typing import Any

from . import kernels, settings
from .arrays import Arrays
from .drafts import Round
from .wire import Message


class Target:
    # Where its arrays are: a torch device, or None for NumPy.
    device: str | None = None

    def describe(self) -> Message:
        """The keys of the profile that it decides, with `toolchain`, `modules` and `flags` for the build."""
        raise NotImplementedError

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        """The call, ready to be made any number of times. `options` has `timed` if it is for a benchmark."""
        raise NotImplementedError

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        """The answer of one of the `verifiers` that it describes."""
        raise NotImplementedError

    def files(self) -> set[str]:
        """The paths, in the source tree, of the files whose code has run."""
        return set(kernels.loaded_files(settings.current.root))
