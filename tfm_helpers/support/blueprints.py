"""What it takes to build a model again: its class, and the `config` that its constructor keeps."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .modes import seeded
from .saving import as_json

_NOT_SETTINGS = ("self", "__class__", "ngrams", "embedding_std")  # the weights hold these two
_PASSING = ("training", "checkpoint_activations", "config")


def settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A model's `config`, from the `locals()` at the start of its constructor."""
    return {name: value for name, value in arguments.items() if name not in _NOT_SETTINGS}


def is_ours(model: object) -> bool:
    """Whether its class is a whole model of this package. A subclass may compute anything."""
    return type(model).__module__.startswith("tfm_helpers.") and hasattr(model, "config")


def blueprint(model: Any) -> dict[str, Any]:
    return {"model": type(model).__name__, "config": json.loads(as_json(model.config))}


def build(kind: type[nn.Module], config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> Any:
    """An untrained model on the CPU that `weights` fit. The caller's random state is kept."""
    ngrams = {"ngrams": weights["ngrams.ngrams"].cpu()} if "ngrams.ngrams" in weights else {}
    with seeded(0, torch.device("cpu")), torch.device("cpu"):
        return kind(**config, **ngrams)


def first_names(model: nn.Module) -> dict[str, str]:
    """For each name in the state_dict, the first name of that tensor. They differ if it is tied."""
    first: dict[int, str] = {}
    tensors = model.state_dict(keep_vars=True)
    return {name: first.setdefault(id(tensor), name) for name, tensor in tensors.items()}


def changes(model: nn.Module, new: nn.Module) -> list[str]:
    """All that sets a model apart from a newly built one, other than the values of its weights."""
    has, had = dict(_facts(model)), dict(_facts(new))
    found = [
        f"{name} is {has.get(name, 'missing')}, and was {had.get(name, 'not there')}"
        for name in had | has
        if has.get(name) != had.get(name)
    ]
    if found:
        return found
    saved = new.state_dict()
    for path, module in new.named_modules():
        now = vars(model.get_submodule(path))
        for name, value in vars(module).items():
            if not (name.startswith("_") or name in _PASSING or now.get(name) == value):
                found.append(f"{path}.{name} is {now.get(name)!r}, and was {value!r}".lstrip("."))
        found += [f"{path}.forward was replaced".lstrip(".")] * ("forward" in now)
    for name, table in new.named_buffers():
        if name not in saved and table.is_floating_point():  # such as the sinusoids
            other = model.get_buffer(name).to(table)
            if other.shape != table.shape or not other.allclose(table, atol=0.01):  # bf16 rounds
                found.append(f"{name} has other values")
    return found


def _facts(model: nn.Module) -> Iterator[tuple[str, str]]:
    for name, module in model.named_modules(remove_duplicate=False):
        yield name, f"a {type(module).__module__}.{type(module).__name__}"
    tensors = model.state_dict()
    for name, first in first_names(model).items():
        yield name, f"of shape {tuple(tensors[name].shape)}" + f" tied to {first}" * (first != name)
