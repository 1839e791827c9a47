"""Runs as much of vLLM's sampler as this release and this Python allow, and says what it leaves out."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from samplegate_worker import kernels, settings, triton_driver, triton_setup
from samplegate_worker.arrays import Arrays
from samplegate_worker.drafts import Round
from samplegate_worker.target import Target
from samplegate_worker.wire import Message, MissingError, SetupError

from . import host_torch, package, params, scope
from .machine import Machine
from .mask_alone import MaskAlone
from .routes import TRITON_MASK

if TYPE_CHECKING:
    from .speculative import Speculative
    from .whole import WholeSampler

SAMPLER_FILE = f"{scope.SAMPLE}sampler.py"
OLDEST_DRIVEN = (0, 28)


class VllmTarget(Target):
    def __init__(self, root: Path, entry: str) -> None:
        self._root, self._entry, self._machine = root, entry, Machine()
        self._left_out: list[str] = []
        self._flashinfer: Any = None
        self._whole: WholeSampler | None = None
        self._speculative: Speculative | None = None
        obstacle = self._obstacle()
        # Triton must load before a stand-in for torch, or it would take that for the real one.
        modules = self._machine.modules() | {"vllm.sampling_params": params.module(root)}
        self._provide_torch()
        package.install(root, modules)
        self._mask = MaskAlone(entry, self._machine)
        if obstacle:
            self._left_out.append(
                "Only the Triton mask ran, and not the temperature, min-p, the draws or the choice of route: "
                f"{obstacle}."
            )
        else:
            self._load_whole()
            self._load_speculative()

    def _obstacle(self) -> str | None:
        """What keeps the whole sampler from running."""
        if not (self._root / "vllm/__init__.py").exists():
            return "the source is that one file; name the wheel or the whole tree"
        if self._release() < OLDEST_DRIVEN:
            return "samplegate drives the whole sampler of vLLM {}.{} and later".format(*OLDEST_DRIVEN)
        if triton_setup.why_interpreted():
            return "Triton's interpreter is too slow for them"
        if importlib.util.find_spec("torch") is None:
            return "this Python has no torch, which `samplegate setup` provides"
        return None

    def _release(self) -> tuple[int, ...]:
        """A checkout has no version, and is taken to be recent if it has a recent sampler."""
        file = self._root / "vllm/_version.py"
        found = re.search(r"version = ['\"](\d+)\.(\d+)", file.read_text()) if file.is_file() else None
        # A checkout with no tags builds as 0.1.
        if found and (release := tuple(map(int, found.groups()))) > (0, 1):
            return release
        return OLDEST_DRIVEN if (self._root / SAMPLER_FILE).is_file() else (0, 0)

    def _provide_torch(self) -> None:
        if settings.current.gpu is not None:
            self.device = "cuda"
            importlib.import_module("torch")
        elif triton_setup.why_interpreted() or importlib.util.find_spec("torch") is None:
            sys.modules["torch"] = host_torch.module()
        else:
            self.device = "cuda"
            importlib.import_module("samplegate_worker.host_cuda").install()
            triton_driver.Launcher.needs_device_tensors = True

    def _load_whole(self) -> None:
        from .whole import WholeSampler

        no_flashinfer = self._load_flashinfer()
        try:
            if not (self._root / SAMPLER_FILE).is_file():
                raise SetupError(f"there is no {SAMPLER_FILE}")
            self._whole = WholeSampler(self._machine)
        except (SetupError, MissingError) as error:
            raise SetupError(
                f"samplegate cannot drive this vLLM's `Sampler`: {error}. "
                "To gate its mask alone, name that file"
            ) from None
        if not no_flashinfer and not self._whole.takes_flashinfer:
            no_flashinfer = "vLLM turns it off on this card or in this environment"
        if no_flashinfer:
            del self._whole.routes["flashinfer"]
            self._left_out.append(
                f"The FlashInfer route, which a usual batch takes, did not run: {no_flashinfer}."
            )

    def _load_speculative(self) -> None:
        from .speculative import Speculative

        try:
            self._speculative = Speculative(self._machine)
        except (SetupError, MissingError, ImportError) as error:
            self._left_out.append(f"Speculative decoding did not run: {str(error).rstrip('.')}.")

    def _load_flashinfer(self) -> str | None:
        """Says why not, if it cannot."""
        engine = settings.current.engine
        if "flashinfer_prefix" not in engine:
            return str(engine.get("no_flashinfer", "there is no FlashInfer; name one with --flashinfer"))
        adapter = importlib.import_module("samplegate_flashinfer")
        try:
            adapter.install(self._root, engine["flashinfer_prefix"])
        except SetupError as error:
            return str(error).rstrip(".")
        self._flashinfer, self._machine.has_flashinfer = adapter, True
        return None

    def describe(self) -> Message:
        profile = triton_setup.describe()
        profile["left_out"] = self._left_out + profile.get("left_out", [])
        profile["scope"] = scope.declaration(None if self._whole else self._entry)
        if self._whole is None:
            return profile | {"semantics": TRITON_MASK, "abilities": {"mask": True}}
        routes = [route.declaration() for route in self._whole.routes.values()]
        return profile | {
            "semantics": routes[0]["semantics"],
            "abilities": routes[0]["abilities"],
            "routes": routes,
            "verifiers": self._speculative.declarations() if self._speculative else [],
            "features_off": scope.features_off(self._root),
            "kernels": kernels.hashes(self._root, scope.holds_sampling_kernels),
            **(self._flashinfer.build() if self._flashinfer else {}),
        }

    def files(self) -> set[str]:
        imported = {file for file in kernels.loaded_files(self._root) if not scope.is_switched_off(file)}
        return imported | (self._flashinfer.files() if self._flashinfer else set())

    def verify(self, verifier: str, given: Round, options: Message) -> Any:
        assert self._speculative
        return self._speculative.verify(verifier, given, options)

    def bind(self, function: str, arrays: Arrays, draws: int, options: Message) -> Callable[[], Any]:
        columns = arrays.batch.columns
        is_mask_only = (
            function == "mask" and (columns["temperature"] == 1).all() and not columns["min_p"].any()
        )
        is_mask_only &= arrays.batch.dtype == "float32" and not arrays.batch.requests
        # The draw that `Sampler` always makes would hide a change in the mask's speed.
        if self._whole is None or options.get("timed") and is_mask_only:
            return self._mask.bind(arrays, options)
        return self._whole.bind(function, arrays, draws, options)
