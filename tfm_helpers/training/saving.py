"""A model folder: model.json, and the safetensors file that it names. Nothing is pickled.

The weights get a new file name, and model.json is replaced last, in one atomic step. Whenever a
save is cut short, model.json therefore still names a whole file: the old one or the new one.
"""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ..atomic import write_atomically

FORMAT = "tfm_helpers"
FORMAT_VERSION = 1
MANIFEST = "model.json"
WEIGHTS_NAME = re.compile(r"weights-[0-9a-f]{16}\.safetensors")


def write_folder(folder: Path, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
    previous = check_writable(folder, description["kind"])
    copies = {name: t.to("cpu", copy=True).contiguous() for name, t in weights.items()}  # unties
    content = safetensors.torch.save(copies)
    digest = hashlib.sha256(content).hexdigest()
    name = f"weights-{digest[:16]}.safetensors"
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "weights": name,
        "sha256": digest,
    }
    text = json.dumps(manifest | description, ensure_ascii=False, indent=1)
    write_atomically(folder / name, content)
    # backslashreplace writes half of a cut emoji as the JSON escape that reads back as it
    write_atomically(folder / MANIFEST, text.encode("utf-8", "backslashreplace"))
    if previous and previous != name:
        with suppress(OSError):  # a leftover file does no harm
            (folder / previous).unlink()


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(
            f"There is no {MANIFEST} in '{folder}'. Give the folder that was passed to save()."
        )
    manifest = _read_manifest(folder)
    name = manifest["weights"]
    if not (folder / name).is_file():
        raise FileNotFoundError(f"{name} is missing from '{folder}'. Copy the whole model folder.")
    content = (folder / name).read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest.get("sha256"):
        raise damaged(folder, f"{name} does not have the checksum that {MANIFEST} gives")
    try:
        return manifest, safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise damaged(folder, f"{name} is not a safetensors file") from error


def damaged(folder: Path, reason: str) -> ValueError:
    return ValueError(
        f"The model in '{folder}' is damaged: {reason}. Restore it from a copy, or train it again."
    )


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged(folder, f"{MANIFEST} is not valid JSON in UTF-8") from error
    if not isinstance(manifest, dict):
        raise damaged(folder, f"{MANIFEST} does not describe a model")
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"The model in '{folder}' is in a newer format (version {version}) than this "
            f"tfm_helpers reads (version {FORMAT_VERSION}). Update the course."
        )
    if manifest.get("format") != FORMAT or version != FORMAT_VERSION:
        raise damaged(folder, f"{MANIFEST} does not name a format version of {FORMAT}")
    if not WEIGHTS_NAME.fullmatch(str(manifest.get("weights"))):
        raise damaged(folder, f"{MANIFEST} does not name a weights file")
    return manifest


def check_writable(folder: Path, kind: str) -> str | None:
    """Saving replaces only what we can read, and only its own kind. Names the weights there."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(
            f"'{folder}' is a file. A model is saved as a folder: choose another name."
        )
    if not (folder / MANIFEST).exists():
        return None
    try:
        manifest = _read_manifest(folder)
    except ValueError as error:
        raise ValueError(
            f"'{folder}' already holds a {MANIFEST} that is damaged, newer or another program's, "
            "so nothing was saved. Choose another folder, or delete that file."
        ) from error
    if manifest.get("kind") != kind:
        raise ValueError(
            f"'{folder}' holds a {manifest.get('kind')}, which a {kind} must not replace. "
            "Choose another folder."
        )
    return manifest["weights"]
