"""torch's CUDA generator, for a torch with no GPU: a seed and an offset, which kernels feed to Philox."""

from typing import Any

import numpy as np
import torch

HostGenerator = torch.Generator
WORD = (1 << 64) - 1


class CudaGenerator(HostGenerator):  # type: ignore[misc, valid-type]
    """torch's own operators draw from the CPU generator that this also is."""

    device = torch.device("cuda", 0)
    _seed = _offset = 0

    def manual_seed(self, seed: int) -> "CudaGenerator":
        self._seed, self._offset = int(seed) & WORD, 0
        super().manual_seed(self._seed)
        return self

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "CudaGenerator":
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        self._offset = offset
        return self

    def get_state(self) -> Any:
        return torch.from_numpy(np.array([self._seed, self._offset], np.uint64).view(np.uint8))

    def set_state(self, state: Any) -> "CudaGenerator":
        self._seed, offset = map(int, state.numpy().view(np.uint64))
        return self.set_offset(offset)


class _Either(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return CudaGenerator() if torch.device(device).type == "cuda" else HostGenerator(device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, HostGenerator)


def install() -> None:
    default = CudaGenerator()

    def manual_seed(seed: int) -> None:
        default.manual_seed(seed)
        # Where no generator is named, torch's own operators draw from this one.
        torch.default_generator.manual_seed(default.initial_seed())

    torch.Generator = _Either("Generator", (), {})
    vars(torch.cuda).update(
        default_generators=(default,),
        manual_seed=manual_seed,
        manual_seed_all=manual_seed,
        initial_seed=default.initial_seed,
    )
