"""Runs vLLM 0.35.0's kernels on seeded rows: vllm_kernels.py SAMPLEGATE TREE CACHE OUT.npz

They run on the executor, or with TRITON_INTERPRET=1 in Triton's interpreter. If OUT.npz is there already, the
results must be the same as its own.
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import torch

HARNESS = Path(__file__).parents[2] / "harness"
sys.path[:0] = [str(HARNESS / "sampler/python"), str(HARNESS / "engines/vllm")]

from samplegate_vllm import machine, package, params  # noqa: E402
from samplegate_worker import host_cuda, settings, triton_setup  # noqa: E402

root, cache, out = (Path(argument).resolve() for argument in sys.argv[2:])
vars(settings.current).update(samplegate=sys.argv[1], root=root, cache=cache, scratch=out.parent)
triton_setup.prepare()
host_cuda.install()
card = machine.Machine()
package.install(root, card.modules() | {"vllm.sampling_params": params.module(root)})
mask, gumbel, min_p = (
    importlib.import_module(f"vllm.v1.{name}")
    for name in ("sample.ops.topk_topp_triton", "worker.gpu.sample.gumbel", "worker.gpu.sample.min_p")
)
rng = np.random.default_rng(11)


def on_card(values, dtype):
    return torch.tensor(values, dtype=dtype, device="cuda")


def logits(rows, vocab):
    """Steep, so that no cut is near enough to a token's edge for the order of a sum to move it."""
    ranked = 7 - 1.6 * np.log(np.arange(vocab) + 2.0)
    return on_card(np.stack([rng.permutation(ranked) for _ in range(rows)]), torch.float32)


results = {}
for name, rows, vocab, has_k, has_p in [
    ("split top-p", 3, 10_007, False, True),
    ("top-k", 3, 10_007, True, False),
    ("top-k and top-p", 3, 1024, True, True),
    ("top-p in a large batch", 65, 1024, False, True),
]:
    card.claim({"multiprocessors": 2 * rows}, rows, vocab)
    k = on_card(rng.integers(2, 300, rows), torch.int32) if has_k else None
    p = (
        on_card(np.where(np.arange(rows) % 16 < 3, rng.uniform(0.3, 0.9, rows), 1), torch.float32)
        if has_p
        else None
    )
    results[name] = mask.apply_top_k_top_p_triton(logits(rows, vocab), k, p)
    assert 0 < results[name][0].isfinite().sum() < 300, name

slots, temperatures = on_card(np.arange(24)[::-1] % 4, torch.int64), on_card([0, 0.6, 1, 1.7], torch.float32)
results["temperature"], results["min-p"] = logits(24, 10_007), logits(24, 10_007)
gumbel.apply_temperature(results["temperature"], slots, temperatures)
min_p.apply_min_p(results["min-p"], slots, on_card([0, 0.001, 0.03, 0.5], torch.float32))
seeds, positions = on_card(rng.integers(-(2**63), 2**63, 4), torch.int64), on_card(np.arange(24), torch.int64)
results["Gumbel"] = gumbel.gumbel_sample(
    logits(24, 3000) / 3, slots, temperatures, seeds, positions, False, False
)

arrays = {name: tensor.cpu().numpy() for name, tensor in results.items()}
if not out.exists():
    np.savez(out, **arrays)
    sys.exit()
for name, theirs in np.load(out).items():
    # Only the division is approximate.
    np.testing.assert_allclose(arrays[name], theirs, 3e-7 if name == "temperature" else 0, err_msg=name)
    print(f"{name} agrees")
