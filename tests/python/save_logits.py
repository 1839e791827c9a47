"""Saves one array in every ordinary form under good/, and broken files under bad/."""

import collections
import io
import json
import pickle
import struct
import sys
import types
import zipfile
from pathlib import Path

import numpy as np

good, bad = Path("good"), Path("bad")
good.mkdir(), bad.mkdir()
# Multiples of 1/16 under 8, which every float type holds exactly.
rows = (np.random.default_rng(0).integers(-127, 127, (6, 50)) / 16).astype(np.float32)
rows[1, 3] = -np.inf
k, p = np.array([5, 9, 50, 1, 7, 7], np.int32), np.array([0.9, 1, 0.5, 1, 0.25, 0.75], np.float32)
np.save("clean.npy", rows)


def safetensors(**tensors):
    header, data = {}, b""
    for name, (dtype, array) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


class GenerateOutput(collections.OrderedDict):
    """Pickled like transformers' `ModelOutput`: each field as an argument, an item and an attribute."""

    __module__ = "transformers_like"

    def __reduce__(self):
        return type(self), tuple(self.values()), dict(self), None, iter(self.items())


sys.modules["transformers_like"] = sys.modules[__name__]


def save_like_torch(path, value):
    """With real torch if it is there, and else its format, written by hand."""
    try:
        import torch

        def convert(value):
            if isinstance(value, dict):
                return type(value)({name: convert(item) for name, item in value.items()})
            if isinstance(value, (list, tuple)):
                return type(value)(map(convert, value))
            return torch.from_numpy(value)

        return torch.save(convert(value), path)
    except ImportError:
        pass
    storages = []

    def named(module, name):
        thing = type(name, (), {"__module__": module})
        return vars(sys.modules.setdefault(module, types.ModuleType(module))).setdefault(name, thing)

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing):
            return thing.id if isinstance(thing, types.SimpleNamespace) else None

        def reducer_override(self, thing):
            if not isinstance(thing, np.ndarray):
                return NotImplemented
            kind = named("torch", "IntStorage" if thing.dtype == np.int32 else "FloatStorage")
            storage = types.SimpleNamespace(id=("storage", kind, str(len(storages)), "cuda:0", thing.size))
            storages.append(thing.tobytes("A"))
            strides = tuple(step // 4 for step in thing.strides)
            return named("torch._utils", "_rebuild_tensor_v2"), (storage, 0, thing.shape, strides, False, {})

    Pickler(stream := io.BytesIO(), 2).dump(value)
    del sys.modules["torch"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x/data.pkl", stream.getvalue())
        for index, data in enumerate(storages):
            archive.writestr(f"x/data/{index}", data)
    return None


def table(separator=",", end="\n", cell=str):
    return "".join(separator.join(cell(value) for value in row) + end for row in rows.tolist())


cube, lists = rows.reshape(2, 3, 50), rows.tolist()
names = ",".join(str(column) for column in range(50))
files = {
    "f32.safetensors": safetensors(anything=("F32", rows)),
    "f16.safetensors": safetensors(logits=("F16", rows.astype(np.float16)), input_ids=("I32", k)),
    "bf16.safetensors": safetensors(x=("BF16", (cube.view(np.uint32) >> 16).astype(np.uint16))),
    "f64.safetensors": safetensors(x=("F64", rows.astype(np.float64))),
    "big-endian.npy": npy(rows.astype(">f8")),
    "half.NPY": npy(rows.astype(">f2")),
    "fortran.npy": npy(np.asfortranarray(rows)),
    "fortran cube é.npy": npy(np.asfortranarray(cube)),
    "no-extension": npy(cube),
    "list.json": json.dumps(lists).encode(),
    "object.json": json.dumps({"model": "m", "logits": cube.tolist()}, indent=1).encode("utf-8-sig"),
    "javascript.json": json.dumps(lists).replace("-Infinity", "null").encode("utf-16"),
    "lines.jsonl": "\r\n".join(json.dumps({"prompt": "a]", "logits": row}) for row in lists).encode(),
    "plain.csv": table().rstrip().encode(),
    "excel.csv": ("sep=;\r\n" + table(";", "\r\n", lambda value: str(value).replace(".", ","))).encode(
        "utf-8-sig"
    ),
    "quoted.csv": (table(", ", ",\n", lambda value: f'"{value}"') + "\n\n").encode(),
    "mac.csv": table(end="\r").encode(),
    "tabs.tsv": table("\t").encode("utf-16"),
    "savetxt.txt": ("# logits\n" + table(" ", cell="{:.18e}".format)).encode(),
    "pandas.csv": (f"{names}\n" + table()).encode(),
    "indexed.csv": (
        f",{names}\n" + "".join(f"{i},{line}\n" for i, line in enumerate(table().split()))
    ).encode(),
    "steps.csv": (
        "step,logit_"
        + names.replace(",", ",logit_")
        + "\n"
        + "".join(f"7,{line}\n" for line in table().split())
    ).encode(),
}
for name, data in files.items():
    (good / name).write_bytes(data)
np.savez(good / "plain.npz", rows)
np.savez(good / "sizes.npz", logits=cube, B=2, T=3, V=50)
np.savez_compressed(good / "packed.npz", scores=np.asfortranarray(rows))
save_like_torch(good / "bare.pt", rows)
save_like_torch(good / "transposed.pth", {"logits": np.asfortranarray(rows)})
steps = tuple(rows.reshape(3, 2, 50))
save_like_torch(good / "scores.pt", steps)
save_like_torch(good / "prompt then steps.pt", [rows[None, :4], rows[None, 4:5], rows[None, 5:]])
save_like_torch(good / "generate.pt", GenerateOutput(sequences=k.reshape(2, 3), scores=steps))
order = np.argsort(-rows, axis=1).astype(np.int32)
np.savez(good / "sorted.npz", values=np.take_along_axis(rows, order, axis=1), indices=order)
save_like_torch("long.pt", GenerateOutput(scores=tuple(rows[:2].copy() for _ in range(2000)), top_k=k[:2]))

np.savez("filters.npz", logits=rows, k=k, p=p, temperature=0.5)
save_like_torch(
    "filters.pt", {"logits": rows, "top_k": k, "top_p": p, "temperature": np.full(6, 0.5, np.float32)}
)
Path("filters.json").write_text(
    json.dumps({"logits": lists, "k": k.tolist(), "p": p.tolist(), "temperature": 0.5})
)
lines = [f"{line},{k[row]},{p[row]},0.5\n" for row, line in enumerate(table().split())]
Path("filters.csv").write_text(f"{names},k,p,temperature\n" + "".join(lines))
Path("filters.txt").write_text(f"# {names},k,p,temperature\n" + "".join(lines))
np.savez("several.npz", first=rows, second=rows[:1])
np.save("probabilities.npy", np.full((2, 4), 0.25))
np.save("row.npy", rows[0])
np.savetxt("column.csv", rows[0])
Path("commas.csv").write_text("".join(f"{value:.4f}\n".replace(".", ",") for value in rows[0]))
Path("tokens.csv").write_text("token_id,logit\n" + "".join(f"{i},{x}\n" for i, x in enumerate(rows[0])))

# Each name is the cause that the error must give.
broken = {
    "empty.npy": b"",
    "cut short.npy": npy(rows)[:-5],
    "cut short.safetensors": files["f32.safetensors"][:-5],
    "cut short.json": files["list.json"][:-5],
    "cut short.npz": (good / "packed.npz").read_bytes()[:-30],
    "needs.npy": npy(rows).replace(b"(6, 50), }" + b" " * 12, b"(60000000, 5000000), }"),
    "header claims.safetensors": struct.pack("<Q", 1 << 60) + b"{}",
    "header claims.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "floats.npy": npy(k),
    "astype.npy": npy(rows.astype(np.complex64)),
    "shape.npy": npy(rows.reshape(2, 3, 5, 10)),
    "no logits.npy": npy(rows[:0]),
    "over the limit.npy": npy(np.zeros((1 << 22) + 1, np.float16)),
    "nests.json": b"[" * 100_000,
    "line 2.csv": b"1.5,2,3\n4,5\n",
    "column 2.csv": b"1.5,2,3\n4,x,6\n",
    "not a number.csv": b"1.5,2,3\n#NAME?,5,6\n",
    "twice.csv": b"token,logit\n0,1.5\n0,2.5\n",
    "1 of 2 records.jsonl": b'{"logits": [1], "top_k": 5}\n{"logits": [2]}',
    "values.json": b"[[1, 2], [3]]",
    "top-p must.json": b'{"logits": [1, 2], "p": 7}',
    "3 values.json": b'{"logits": [[1], [2]], "k": [1, 1, 1]}',
    "NaN.json": b"[1, NaN]",
    "save it again.pt": pickle.dumps(rows),
    "not safetensors.bin": bytes(range(256)),
}
for name, data in broken.items():
    (bad / name).write_bytes(data)
with (
    zipfile.ZipFile(bad / "not an npy.npz", "w", zipfile.ZIP_DEFLATED) as bomb,
    bomb.open("x.npy", "w") as member,
):
    for _ in range(64):
        member.write(bytes(1 << 20))
