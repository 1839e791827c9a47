"""Holds a bundle's documents to their JSON Schemas, and its kernel folder to the `kernels` package."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
from kernels import _rust

bundle = Path(sys.argv[1])
documents = sorted(bundle.rglob("*.json"))
for document in documents:
    name = "review" if document.parent.name == "reviews" else document.stem
    schema = json.loads(subprocess.check_output(["samplegate", "schema", name]))
    jsonschema.validate(json.loads(document.read_text()), schema)

metadata = _rust.Metadata.from_bytes((bundle / "kernel/metadata.json").read_bytes())
assert metadata.digest.files
metadata.digest.validate(_rust.Digest.hash_variant(metadata.digest.algorithm, bundle / "kernel"))
print(len(documents), "documents are valid")
