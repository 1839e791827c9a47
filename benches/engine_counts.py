"""Prints the table of docs/speed.md: the counts of one draw a row, by the exact sampler and by each engine.

    engine_counts.py SAMPLEGATE [--batch 1,8,64,256]

It exits 1 if the exact sampler reads more global memory than an engine's kernels do in any call.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PATCHES = Path(__file__).parents[1] / "patches"
VOCAB = 131_072
FILTERS, ROWS = ("top-p", "top-k", "top-k-top-p"), ("real", "flat")
# Each column's title, sampler and route.
ENGINES = (("vLLM", "vllm==0.35.0", "seeded"), ("FlashInfer", "flashinfer==0.7.8", "top-k-top-p"))


def total(cost: Any, count: str) -> int:
    return sum(launch[count] for launch in cost["launches"])


def counted(samplegate: str, exact: Path, batches: str) -> dict[tuple[str, str, int], dict[str, Any]]:
    """For each filter, kind of row and batch, each sampler's cost."""
    costs: dict[tuple[str, str, int], dict[str, Any]] = {}
    for title, sampler, route in ENGINES:
        calls = ",".join(f"{route}/sample/{filtering}/{rows}" for filtering in FILTERS for rows in ROWS)
        samplers = ["--baseline", sampler, "--candidate", str(exact), "--device", "emulated"]
        shapes = ["--batch", batches, "--vocab", str(VOCAB), "--calls", calls]
        printed = subprocess.check_output([samplegate, "bench", *samplers, *shapes, "--json"])
        for call in json.loads(printed)["costs"]["calls"]:
            both = costs.setdefault((call["filter"], call["rows"], call["batch"]), {})
            both["Exact"] = call["candidate"]["answered"]["cost"]
            both[title] = call["baseline"]["answered"]["cost"]
    return costs


def cells(costs: list[Any], batch: int) -> list[str]:
    def reads(cost: Any) -> str:
        in_torch = sum(operator["operand_bytes"] for operator in cost["uncounted"].values())
        passes = [size / (4 * batch * VOCAB) for size in (32 * total(cost, "sectors_read"), in_torch)]
        return f"{passes[0]:.3f}" + (f" + {passes[1]:.0f}" if passes[1] >= 0.5 else "")

    columns = [[str(len(cost["launches"])) for cost in costs], [reads(cost) for cost in costs]]
    for count, unit in [
        ("sectors", 1000 * batch),
        ("warp_instructions", 1000 * batch),
        ("contended_atomics", 1000 * batch),
        ("barriers", batch),
        ("longest_block", 1000),
    ]:
        columns.append([f"{total(cost, count) / unit:.0f}" for cost in costs])
    return [" / ".join(column) for column in columns]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("samplegate")
    parser.add_argument("--batch", default="1,8,64,256")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder) / "exact.cu"
        exact.write_bytes((PATCHES / "sampler.cu").read_bytes())
        for name in ("split-topp", "exact-topp", "exact-cluster"):
            subprocess.run(["patch", "-s", exact, PATCHES / f"{name}.patch"], check=True)
        costs = counted(given.samplegate, exact, given.batch)

    counts = "Launches | Reads | Sectors | Instructions | Contended | Barriers | Longest block"
    print(f"| Filter | Rows | Batch | {counts} |")
    print("|---" * 10 + "|")
    is_least = True
    for call in sorted(costs, key=lambda call: (FILTERS.index(call[0]), ROWS.index(call[1]), call[2])):
        own, *engines = costs[call].values()
        print("|", " | ".join([*map(str, call), *cells([own, *engines], call[2])]), "|")
        is_least &= all(total(own, "sectors_read") <= total(engine, "sectors_read") for engine in engines)
    return 0 if is_least else 1


if __name__ == "__main__":
    sys.exit(main())
