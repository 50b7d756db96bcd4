"""An explorer's examples, packed into an output's metadata, so that the site needs no kernel."""

import base64
import json
import lzma
from typing import Any

import numpy as np

from .reading import VECTORS

KEY = "explorer"  # in the output's metadata, which front ends and nbval pass over
SWITCH = "TFM_STORE_EXPLORER"  # the environment variable that `refresh` sets
MOST_VECTOR_NUMBERS = 60_000  # about 170 kB of a notebook


def pack(setup: dict[str, Any], scenes: list[dict[str, Any]]) -> str:
    """Every scene keeps its weights, and the first ones their vectors, while there is room."""
    room, kept = MOST_VECTOR_NUMBERS, []
    for scene in scenes:
        tensors = {name: _rounded(name, x) for name, x in scene["tensors"].items()}
        room -= sum(len(x["numbers"]) for name, x in tensors.items() if name in VECTORS)
        tensors = {name: x for name, x in tensors.items() if room >= 0 or name not in VECTORS}
        kept.append(scene | {"tensors": tensors})
    text = json.dumps({"setup": setup, "scenes": kept}, separators=(",", ":"))
    return base64.b64encode(lzma.compress(text.encode())).decode("ascii")


def unpack(packed: str) -> dict[str, Any]:
    return json.loads(lzma.decompress(base64.b64decode(packed)))


def _rounded(name: str, tensor: dict[str, Any]) -> dict[str, Any]:
    numbers = np.frombuffer(tensor["bytes"], np.uint8 if name == "mask" else np.float32)
    return {"shape": tensor["shape"], "numbers": [round(x, 4) for x in numbers.tolist()]}
