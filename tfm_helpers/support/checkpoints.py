"""All that a run needs to go on after an epoch as if it had never stopped."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from .devices import device_of
from .history import Best, History
from .same_run import Batches, Run, data_mark_of_version_1, starting_point, twin
from .saving import check_writable, damaged, read_folder, write_folder

KIND = "checkpoint"
# A cell that is run again may pass the model and the loader that it has already used. For each of
# them and each folder, this is what they were like the first time.
_AT_FIRST: WeakKeyDictionary[object, dict[Path, Any]] = WeakKeyDictionary()


class Checkpoint:
    """A folder that one run may use. `settings` are further marks of that run."""

    def __init__(self, folder: str | os.PathLike[str], **settings: object):
        self.folder, self.settings = Path(folder).expanduser(), settings

    def resume(
        self, run: Run, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> tuple[Batches, History, Best]:
        """Put the model, the optimiser, the batches and the random state back as saved."""
        self.run, self.optimizer, self.scaler = run, optimizer, scaler
        begun, key = check_writable(self.folder, KIND) is not None, self.folder.resolve()
        starts = _AT_FIRST.setdefault(run.model, {})
        loaders = _AT_FIRST.setdefault(run.train, {}) if isinstance(run.train, DataLoader) else {}
        self.start = starts[key] if begun and key in starts else starting_point(run.model)
        if begun and key in loaders:
            run.train = twin(loaders[key])
        unused = twin(run.train) if isinstance(run.train, DataLoader) else None
        self.settings |= run.marks()
        history, best = self._restore() if begun else (History(), Best())
        starts[key], loaders[key] = self.start, unused
        with torch.random.fork_rng(devices=[]):  # A loader may shuffle by a seed of its own.
            for _ in history.train_loss:
                for _batch in run.train:
                    pass
        return run.train, history, best

    def save(self, history: History, best: Best) -> None:
        model, device = self.run.model, device_of(self.run.model)
        description = {
            "kind": KIND,
            "settings": self.settings,
            "measures": self.start | self.run.measures(),
            "history": asdict(history),
            "best": [best.epoch, *best.rank],
            "scaler": self.scaler.state_dict(),
        }
        tensors = {f"model/{name}": t for name, t in model.state_dict().items()}
        tensors |= {f"best/{name}": t for name, t in best.weights.items()}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": t for name, t in state.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(device)
        write_folder(self.folder, description, tensors)

    def _restore(self) -> tuple[History, Best]:
        saved, tensors = read_folder(self.folder)
        now, then = json.loads(json.dumps(self.settings)), saved.get("settings")
        if not isinstance(then, dict):
            raise damaged(self.folder, "it does not say which run it belongs to")
        if saved["format_version"] == 1:
            now["data"] = data_mark_of_version_1(self.run)
        self._refuse([name for name in then if now.get(name) != then[name]])
        model = self.run.model
        own = {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()}
        try:
            model.load_state_dict(_below("model/", tensors))
            if measures := saved.get("measures"):
                self._refuse(self.run.differing(self.start | self.run.measures(), measures))
        except BaseException:
            model.load_state_dict(own)
            raise
        try:
            return self._load(saved, tensors)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(self.folder, "its parts do not fit together") from error

    def _load(self, saved: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[History, Best]:
        epoch, score, loss = saved["best"]
        history = History(**saved["history"])
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in _below("optimizer/", tensors).items():
            number, name = key.split("/")
            state.setdefault(int(number), {})[name] = tensor.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.scaler.load_state_dict(saved["scaler"])
        torch.set_rng_state(tensors["random/cpu"].clone())
        device = device_of(self.run.model)
        if device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"].clone(), device)
        return history, Best(epoch, (score, loss), _below("best/", tensors))

    def _refuse(self, changed: list[str]) -> None:
        if changed:
            raise ValueError(
                f"The checkpoint in '{self.folder}' is from another run. These differ: "
                f"{', '.join(dict.fromkeys(changed))}. Repeat that run exactly, or choose "
                "another folder."
            )


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
