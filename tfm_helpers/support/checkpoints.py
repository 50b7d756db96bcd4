"""All that a run needs to go on after an epoch as if it had never stopped."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from .blueprints import blueprint, build, changes, is_ours
from .devices import device_of
from .history import Best, History
from .modes import random_states, set_random_states
from .same_run import Run, data_mark_of_version_1, starting_point, twin
from .saving import as_json, check_writable, damaged, read_folder, read_manifest, write_folder

KIND = "checkpoint"
# A cell that is run again may pass the model and the loaders that it has already used. For each of
# them and each folder, this is what they were like the first time.
_AT_FIRST: WeakKeyDictionary[object, dict[Path, Any]] = WeakKeyDictionary()


class Checkpoint:
    """A folder that one run may use. `settings` are further marks of that run.

    `parts` are written as `save_model` writes them, for `load_model` to return.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        parts: dict[str, Any] | None = None,
        **settings: object,
    ):
        self.folder, self.parts, self.settings = Path(folder).expanduser(), parts or {}, settings

    def resume(
        self, run: Run, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> tuple[History, Best]:
        """Put the model, the optimiser, the run's batches and the random state back as saved."""
        self.run, self.optimizer, self.scaler = run, optimizer, scaler
        begun, key = check_writable(self.folder, KIND) is not None, self.folder.resolve()
        loaders = {part for part in (run.train, run.valid) if isinstance(part, DataLoader)}
        first: dict[object, Any] = {loader: twin(loader) for loader in loaders}
        first[run.model] = starting_point(run.model)
        for part in first:
            if begun and key in _AT_FIRST.get(part, {}):
                first[part] = _AT_FIRST[part][key]
                if part in loaders:
                    again = twin(first[part])
                    run.train = again if part is run.train else run.train
                    run.valid = again if part is run.valid else run.valid
        self.start = first[run.model]
        self.settings |= run.marks()
        found = self._restore() if begun else (History(), Best())
        for part, state in first.items():
            _AT_FIRST.setdefault(part, {})[key] = state
        self.blueprint = _true_blueprint(run.model)
        return found

    def save(self, history: History, best: Best) -> None:
        model, device = self.run.model, device_of(self.run.model)
        description = {
            "kind": KIND,
            "settings": self.settings,
            "measures": self.start | self.run.measures(),
            "history": asdict(history),
            "best": [best.epoch, *best.rank],
            "scaler": self.scaler.state_dict(),
            "parts": self.parts,
            **self.blueprint,
        }
        tensors = {f"model/{name}": t for name, t in model.state_dict().items()}
        tensors |= {f"best/{name}": t for name, t in best.weights.items()}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": t for name, t in state.items()}
        tensors |= {f"random/{name}": t for name, t in random_states(device).items()}
        write_folder(self.folder, description, tensors)

    def _restore(self) -> tuple[History, Best]:
        saved, tensors = read_folder(self.folder)
        now, then = json.loads(as_json(self.settings)), saved.get("settings")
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
            history, best = self._load(saved, tensors)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(self.folder, "its parts do not fit together") from error
        # A loader may shuffle by a seed of its own, so it is taken through the finished epochs.
        scored = [self.run.valid or []] * (2 if self.run.score_fn else 1)
        for _batch in chain(*[self.run.train, *scored] * len(history.train_loss)):
            pass
        set_random_states(_below("random/", tensors), device_of(model))
        return history, best

    def _load(self, saved: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[History, Best]:
        epoch, score, loss = saved["best"]
        history = History(**saved["history"])
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in _below("optimizer/", tensors).items():
            number, name = key.split("/")
            state.setdefault(int(number), {})[name] = tensor.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.scaler.load_state_dict(saved["scaler"])
        return history, Best(epoch, (score, loss), _below("best/", tensors))

    def _refuse(self, changed: list[str]) -> None:
        if changed:
            hint = " If the data is drawn at random, seed its generator." * ("data" in changed)
            raise ValueError(
                f"The checkpoint in '{self.folder}' is from another run. These differ: "
                f"{', '.join(dict.fromkeys(changed))}. Repeat that run exactly, or choose "
                f"another folder.{hint}"
            )


def was_begun_without(folder: str | os.PathLike[str], setting: str) -> bool:
    """Whether the folder holds a checkpoint already, in which that setting is missing or off."""
    path = Path(folder).expanduser()
    if check_writable(path, KIND) is None:
        return False
    settings = read_manifest(path).get("settings")
    return not (isinstance(settings, dict) and settings.get(setting))


def best_weights(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those that `fit` would leave in the model: without validation, the last."""
    return _below("best/", tensors) or _below("model/", tensors)


def _true_blueprint(model: nn.Module) -> dict[str, Any]:
    """Any model can be resumed, but only an unchanged one of ours can be built from the folder."""
    if is_ours(model):
        with suppress(TypeError, ValueError):
            found = blueprint(model)
            if not changes(model, build(type(model), found["config"], model.state_dict())):
                return found
    return {}


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
