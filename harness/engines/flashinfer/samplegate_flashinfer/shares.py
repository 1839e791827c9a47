"""A route's share of the suite. With no GPU it is set by the executor's CPU time.

A mask or a renormalisation is judged exactly from one call, so those routes get the most rows. A draw costs a
block of 1,024 threads, so each kernel that draws gets only those rows of the battery that tell most about it.
"""

from dataclasses import dataclass
from typing import Any

# The harness gives each row of the battery this part of a route's budget.
BATTERY_ROWS = 32
GPU_DRAWS, GPU_DRAWS_PER_ROW = 1 << 16, 256

# A route that never takes a filter would see these as copies of other cases.
WITH_TOP_K = ("top-k", "*top-k", "*top-k-long", "*top-k-top-p*", "*-with-k", "mixed/k+*", "position/crowded")
WITH_TOP_P = ("top-p", "*top-p", "*top-p-long", "*-with-p", "mixed/*p+t/*")
# Both filters get the same shapes of row.
ONE_FILTER = tuple(
    f"{family}/*/top-{name}" for family in ("ties", "spread", "scale", "masks", "position") for name in "kp"
)
# A block takes one row, so a large batch tells little more. Padded rows are copied before the call.
CROWDS = ("*/large-batch", "batch/64", "batch/7*", "batch/1025", "padding/b*", "invariant/in-turn*", "*/b70")
# Between them these have each set of filters, each width of load, and a row with no answer.
MIXING = ("mixed/filters", "min-p", "invariant/top-*", "vocab/33", "vocab/2", "undefined/all-nan/top-p")
# Rows that take several blocks.
LONG_ROWS = ("slices", "real", "forced", "sharp/full-size", "vocab/65537", "position/crowded")
# For a kernel that only has to find its way along the row.
UNFILTERED = (
    "*min-p*",
    "masks/*/top-p",
    "position/*/top-p",
    "undefined/*/top-p",
    "vocab/*/top-p",
    "invariant/top-p",
)
SMALL_K = ("sharp/*/top-k-top-p", "top-k/1*", "top-k/33*", "top-k/257", "vocab/33", "vocab/65537", "real")
EACH_KERNEL = ("filters/off", "filters/k", "filters/p", "filters/k+p", "filters/min-p")


@dataclass(frozen=True)
class Share:
    scale: str = "reduced"
    # Patterns of the catalogue's cases.
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    draws_per_row: int = 8
    # Rows of the battery, and the draws for each in the standard suite.
    battery: tuple[str, ...] = ()
    draws: int = 0
    # Patterns of the cases in half precision. A route with none is given float32 alone.
    half: tuple[str, ...] = ()

    def on_executor(self) -> dict[str, Any]:
        return {
            "scale": self.scale,
            "only": self.only,
            "skip": (*self.skip, *CROWDS),
            "most_logits": 1 << 20,
            "draws_per_row": self.draws_per_row,
            "battery_only": [f"draws/{row}" for row in self.battery],
            "battery_draws": BATTERY_ROWS * self.draws,
        }

    def on_gpu(self) -> dict[str, Any]:
        # Selecting k tokens first splits ties, and a row with no answer could draw its padding.
        skip = ("undefined", "ties") if self.only == SMALL_K else ()
        return {"skip": skip, "draws_per_row": GPU_DRAWS_PER_ROW, "battery_draws": BATTERY_ROWS * GPU_DRAWS}
