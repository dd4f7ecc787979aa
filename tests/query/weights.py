"""Small safetensors files, in which each letter stands for a tensor."""

import hashlib
import json
from pathlib import Path

from lineage.provenance.weights import tensor_hashes


def _tensor(letter):
    return hashlib.sha256(letter.encode()).digest()


def hashes(letters):
    return tensor_hashes(((8,), _tensor(each)) for each in letters)


def saved(path, letters):
    tensors = {
        each: {"dtype": "F32", "shape": [8], "data_offsets": [32 * n, 32 * n + 32]}
        for n, each in enumerate(letters)
    }
    header = json.dumps(tensors).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"".join(map(_tensor, letters)))
    return path


def digest(content):
    """Of a text or a file."""
    data = content.read_bytes() if isinstance(content, Path) else content.encode()
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
