"""Rewrites a bundle's seal, and identity.json's hash of the results, to fit what the bundle holds."""

import hashlib
import json
import sys
from pathlib import Path

bundle = Path(sys.argv[1])


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


identity = json.loads((bundle / "identity.json").read_text())
identity["samplegate"]["results_sha256"] = sha256(bundle / "results.json")
(bundle / "identity.json").write_text(json.dumps(identity, indent=2, ensure_ascii=False) + "\n")

seal = json.loads((bundle / "seal.json").read_text())
seal["files"] = {path: sha256(bundle / path) for path in seal["files"]}
lines = [
    f"{path} {seal['files'][path]}\n" for path in sorted(seal["files"], key=lambda path: path.split("/"))
]
seal["digest"] = hashlib.sha256("".join(lines).encode()).hexdigest()
(bundle / "seal.json").write_text(json.dumps(seal, indent=2, ensure_ascii=False) + "\n")
