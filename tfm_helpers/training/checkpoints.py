"""All that a run needs to go on after an epoch as if it had never stopped."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .best import Best
from .history import History
from .saving import MANIFEST, check_writable, damaged, read_folder, write_folder
from .step import Stepper

KIND = "checkpoint"


class Checkpoint:
    """A folder, and the `settings` of the one run that may use it."""

    def __init__(self, folder: str | os.PathLike[str], **settings: Any):
        self.folder, self.settings = Path(folder).expanduser(), settings

    def save(self, stepper: Stepper, history: History, best: Best) -> None:
        tensors = {f"model/{name}": t for name, t in stepper.model.state_dict().items()}
        tensors |= {f"best/{name}": t for name, t in best.weights.items()}
        for number, state in stepper.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": t for name, t in state.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if stepper.device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(stepper.device)
        description = {
            "kind": KIND,
            "settings": self.settings,
            "history": asdict(history),
            "best": [best.epoch, *best.rank],
            "scaler": stepper.scaler.state_dict(),
        }
        write_folder(self.folder, description, tensors)

    def restore(self, stepper: Stepper) -> tuple[History, Best]:
        """Put the model, the optimiser and the random state back, if anything was saved."""
        check_writable(self.folder, KIND)
        if not (self.folder / MANIFEST).exists():
            return History(), Best()
        saved, tensors = read_folder(self.folder)
        now, then = json.loads(json.dumps(self.settings)), saved.get("settings")
        if not isinstance(then, dict):
            raise damaged(self.folder, "it does not say which run it belongs to")
        if changed := [name for name in then if now.get(name) != then[name]]:
            raise ValueError(
                f"The checkpoint in '{self.folder}' is from another run. These differ: "
                f"{', '.join(changed)}. Repeat that run exactly, or choose another folder."
            )
        try:
            return _load(stepper, saved, tensors)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(self.folder, "its parts do not fit together") from error


def fingerprint(batches: Any) -> str:
    """A hash of the data in a list of batches or behind a DataLoader, whatever its shuffling."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, Tensor):
            digest.update(repr(part.tolist()).encode())
        elif isinstance(part, Mapping):
            add(list(part.values()))
        elif isinstance(part, tuple | list) and not all(isinstance(x, int) for x in part):
            for item in part:
                add(item)
        elif isinstance(part, tuple | list | int | float | str):
            digest.update(f"{part!a},".encode())

    data = getattr(batches, "dataset", batches)
    for index in range(len(data) if hasattr(data, "__getitem__") else 0):
        add(data[index])
    return digest.hexdigest()


def _load(
    stepper: Stepper, saved: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[History, Best]:
    def below(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}

    epoch, score, loss = saved["best"]
    history, best = History(**saved["history"]), Best(epoch, (score, loss), below("best/"))
    stepper.model.load_state_dict(below("model/"))
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in below("optimizer/").items():
        number, name = key.split("/")
        state.setdefault(int(number), {})[name] = tensor.clone()
    stepper.optimizer.load_state_dict(stepper.optimizer.state_dict() | {"state": state})
    stepper.scaler.load_state_dict(saved["scaler"])
    torch.set_rng_state(tensors["random/cpu"].clone())
    if stepper.device.type == "cuda" and "random/cuda" in tensors:
        torch.cuda.set_rng_state(tensors["random/cuda"].clone(), stepper.device)
    return history, best
