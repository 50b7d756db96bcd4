"""A model folder: model.json, and the safetensors file that it names. Nothing is pickled.

The weights get a file name that is never used again, and model.json is replaced last, in one atomic
step. If a save is cut short, or two meet, model.json therefore still names a whole file.
"""

import hashlib
import json
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from .atomic import write_atomically

FORMAT = "tfm_helpers"
# The newest format of each kind. Version 1 of "model" was called "text_classifier".
VERSIONS = {"model": 2, "checkpoint": 2, "lora": 1}
MANIFEST = "model.json"
WEIGHTS_NAME = re.compile(r"weights-[0-9a-f]{16}\.safetensors")


def write_folder(folder: Path, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
    kind = description["kind"]
    check_writable(folder, kind)
    copies = {name: t.to("cpu", copy=True).contiguous() for name, t in weights.items()}  # unties
    content = safetensors.torch.save(copies)
    digest = hashlib.sha256(content).hexdigest()
    name = f"weights-{secrets.token_hex(8)}.safetensors"
    manifest = {
        "format": FORMAT,
        "format_version": VERSIONS[kind],
        "weights": name,
        "sha256": digest,
    }
    text = as_json(manifest | description)
    write_atomically(folder / name, content)
    previous = check_writable(folder, kind)  # another save may have finished meanwhile
    # backslashreplace writes half of a cut emoji as the JSON escape that reads back as it
    write_atomically(folder / MANIFEST, text.encode("utf-8", "backslashreplace"))
    if previous:
        with suppress(OSError):  # a leftover file does no harm
            (folder / previous).unlink()


def as_json(value: object) -> str:
    """A number of NumPy or PyTorch is written as a plain one."""
    return json.dumps(value, ensure_ascii=False, indent=1, default=lambda number: number.item())


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(
            f"There is no {MANIFEST} in '{folder}'. Give the folder that it was saved to."
        )
    manifest = read_manifest(folder)
    name = manifest["weights"]
    try:
        content = (folder / name).read_bytes()
    except FileNotFoundError:
        if read_manifest(folder) != manifest:  # a save has just replaced it
            return read_folder(folder)
        message = f"{name} is missing from '{folder}'. Copy the whole model folder."
        raise FileNotFoundError(message) from None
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


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged(folder, f"{MANIFEST} is not valid JSON in UTF-8") from error
    if not isinstance(manifest, dict):
        raise damaged(folder, f"{MANIFEST} does not describe a model")
    version, newest = manifest.get("format_version"), VERSIONS.get(str(manifest.get("kind")), 1)
    if isinstance(version, int) and version > newest:
        raise ValueError(
            f"The model in '{folder}' is in a newer format (version {version}) than this "
            f"tfm_helpers reads (version {newest}). Update the course."
        )
    if manifest.get("format") != FORMAT or version not in range(1, newest + 1):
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
        manifest = read_manifest(folder)
    except ValueError as error:
        raise ValueError(
            f"'{folder}' already holds a {MANIFEST} that is damaged, newer or another program's, "
            "so nothing was saved. Choose another folder, or delete that file."
        ) from error
    if {"text_classifier": "model"}.get(str(manifest.get("kind")), manifest.get("kind")) != kind:
        raise ValueError(
            f"'{folder}' holds a {manifest.get('kind')}, which a {kind} must not replace. "
            "Choose another folder."
        )
    return manifest["weights"]
