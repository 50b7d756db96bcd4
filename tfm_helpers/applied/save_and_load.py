"""Saving a model with all that it takes to use it, and loading it in another process."""

import copy
import os
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..core.models import EncoderDecoder, LanguageModel, TransformerClassifier
from ..core.text import Vocabulary
from ..support.blueprints import blueprint, build, changes, first_names, is_ours
from ..support.checkpoints import best_weights
from ..support.devices import device_of, pick_device
from ..support.modes import seeded
from ..support.saving import damaged, read_folder, write_folder
from .bert import Bert
from .fast_classifier import FastClassifier
from .few_rows import FewRowsClassifier
from .llama import Llama
from .lora import Model, adapters, add_lora, lora_settings
from .lstm import LSTMClassifier
from .quantisation import Int8Linear
from .subwords import Subwords
from .tagging import Tagger

MODELS: dict[str, type[nn.Module]] = {
    kind.__name__: kind
    for kind in (
        TransformerClassifier,
        FastClassifier,
        FewRowsClassifier,
        LSTMClassifier,
        EncoderDecoder,
        LanguageModel,
        Tagger,
        Bert,
        Llama,
    )
}
Folder = str | os.PathLike[str]


def save_model(folder: Folder, model: nn.Module, **parts: object) -> None:
    """Write one of the package's models to `folder`, with its settings and the named `parts`.

    A part is a `Vocabulary`, `Subwords`, or plain data such as a list of labels. What could not be
    loaded again is refused, and a model already in the folder is replaced only by a whole new one.
    """
    if type(model) not in MODELS.values():
        advice = (
            "Copy its state_dict into one of them, or save that with safetensors.torch.save_model."
            if isinstance(model, nn.Module)
            else "The folder comes first, and then the model. A TextClassifier has its own save()."
        )
        raise ValueError(
            f"Nothing was saved: a {type(model).__module__}.{type(model).__name__} could not be "
            f"built again. save_model takes the package's own {', '.join(MODELS)}. {advice}"
        )
    int8 = [name for name, module in model.named_modules() if isinstance(module, Int8Linear)]
    saved = {"kind": "model", **blueprint(model), "int8": int8, "lora": lora_settings(model)}
    saved["parts"] = written(parts)
    tensors = model.state_dict()
    weights = {name: tensors[name] for name in first_names(model).values()}
    try:
        found = changes(model, _untrained(saved, weights))
    except (AttributeError, TypeError, ValueError) as error:
        found = [str(error).rstrip(".")]
    if found:
        raise ValueError(
            "Nothing was saved: the model was changed after it was built, so its settings no "
            f"longer describe it ({found[0]}). Undo that, or build a model with the settings that "
            "you want and copy the state_dict into it."
        )
    write_folder(Path(folder).expanduser(), saved, weights)


def load_model(
    folder: Folder, model: nn.Module | None = None, *, device: str | torch.device | None = None
) -> tuple[Any, dict[str, Any]]:
    """Read what `save_model` wrote, or a checkpoint's best weights. Returns (model, parts).

    The model is in eval mode, and on the CPU unless `device` is given. Given a `model`, the weights
    are loaded into that one, which is the way for a checkpoint of a class of your own.
    """
    path, target = Path(folder).expanduser(), None if device is None else pick_device(device)
    if not isinstance(model, nn.Module | None):
        raise ValueError(f"model must be an nn.Module; got {model!r:.60}. A device is device=.")
    saved, weights = read_folder(path)
    if saved.get("kind") == "lora":
        raise ValueError(f"'{path}' holds an adapter alone. Call load_lora(folder, model).")
    if saved.get("kind") == "checkpoint":
        weights = best_weights(weights)
        if model is None and "config" not in saved:
            raise ValueError(
                f"The checkpoint in '{path}' does not say how to build its model. Build it as for "
                "the training, and call load_model(folder, model). If it is from train_classifier, "
                "repeat that call, which returns the classifier, and save() that."
            )
    try:
        saved = _from_version_1(saved) if saved["kind"] == "text_classifier" else saved
        parts = {name: _read(part) for name, part in saved.get("parts", {}).items()}
        loaded = _filled(_untrained(saved, weights), weights) if model is None else model
    except KeyError as error:
        raise damaged(path, f"its description has no {error}") from error
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, "its settings, parts and weights do not fit together") from error
    if model is not None:
        _check_settings(model, saved)
        _filled(model, weights)
    return loaded.to(target).eval(), parts


def _untrained(saved: dict[str, Any], weights: dict[str, Tensor]) -> nn.Module:
    model = build(MODELS[saved["model"]], saved["config"], weights)
    if saved.get("lora"):
        with seeded(0, torch.device("cpu")):
            add_lora(model, **saved["lora"])
    for name in saved.get("int8", []):
        model.set_submodule(name, Int8Linear(model.get_submodule(name)))
    for name, tensor in model.state_dict(keep_vars=True).items():
        tensor.data = tensor.data.to(weights.get(name, tensor).dtype)
    return model


def _filled(model: nn.Module, weights: dict[str, Tensor]) -> nn.Module:
    """The model is left as it was unless every weight fits."""
    own, first = model.state_dict(), first_names(model)
    weights = {name: weights[first[name]] for name in own if first[name] in weights} | weights
    for name in own | weights:
        fits = name in own and name in weights and own[name].shape == weights[name].shape
        if not fits or (first[name] != name and not weights[name].equal(weights[first[name]])):
            raise ValueError(
                f"The saved weights do not fit this model: they differ in {name}. "
                "Build it with the settings that it was trained with."
            )
    model.load_state_dict(weights)
    return model


def _check_settings(model: nn.Module, saved: dict[str, Any]) -> None:
    """Weights fit a model with another `nhead` just as well, and it then writes nonsense."""
    if type(model) is MODELS.get(saved.get("model", "")):
        now = blueprint(model)["config"]
        for name, value in saved["config"].items():
            if now.get(name) != value and "dropout" not in name:
                raise ValueError(
                    f"The model was saved with {name}={value!r}, and this one has "
                    f"{now.get(name)!r}. Build it with the settings that it was trained with."
                )


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    parts = {name: saved[name] for name in ("labels", "max_len", "lowercase")}
    return {
        "model": {"plain": "TransformerClassifier", "fast": "FastClassifier"}[saved["model"]],
        "config": saved["config"],
        "parts": written({"vocab": Vocabulary(saved["vocabulary"]), **parts}),
    }


# ---- An adapter without its model


def save_lora(folder: Folder, model: nn.Module) -> None:
    """Write only the corrections of `add_lora`, and any other weight that is not frozen."""
    if not (layers := adapters(model)):
        raise ValueError("The model has no LoRA layer. Save the adapter before merge_lora.")
    own = {f"{name}.{matrix}" for name in layers for matrix in "ab"}
    weights = {n: p.detach() for n, p in model.named_parameters() if n in own or p.requires_grad}
    frozen = {n: _sample(p) for n, p in model.named_parameters() if n not in weights}
    saved = {"kind": "lora", "lora": lora_settings(model), "frozen": frozen}
    saved |= blueprint(model) if is_ours(model) else {}
    write_folder(Path(folder).expanduser(), saved, weights)


def load_lora(folder: Folder, model: Model) -> Model:
    """Give `model` the adapter that `save_lora` wrote, and return it. Another model is refused."""
    path, present = Path(folder).expanduser(), lora_settings(model)
    saved, weights = read_folder(path)
    if saved.get("kind") != "lora":
        raise ValueError(f"'{path}' holds a {saved.get('kind')}. Read it with load_model(folder).")
    try:
        wanted, frozen = dict(saved["lora"]), dict(saved["frozen"])
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, "it does not describe an adapter") from error
    _check_settings(model, saved)
    if present not in (None, wanted):
        raise ValueError("The model has other LoRA layers already. Start from a copy without them.")
    # A trial on a copy that shares the tensors, so that a refusal leaves the model as it was.
    trial = copy.deepcopy(model, {id(p): nn.Parameter(p.data, False) for p in model.parameters()})
    with seeded(0, device_of(model)):
        own = dict((trial if present else add_lora(trial, **wanted)).named_parameters())
        for name in own | weights | frozen:
            if name not in own or not _same(own[name], weights.get(name), frozen.get(name)):
                raise ValueError(
                    f"The adapter in '{path}' was trained on another model: {name} differs. "
                    "Give the model as it was before add_lora, and not a merged one."
                )
        if not present:
            add_lora(model, **wanted)
    model.load_state_dict(weights, strict=False)
    for name in weights:
        model.get_parameter(name).requires_grad_(True)
    return model


def _sample(weight: Tensor) -> list[float]:
    return weight.detach().flatten()[:: weight.numel() // 4 + 1].tolist()


def _same(weight: Tensor, replacement: Tensor | None, sample: list[float] | None) -> bool:
    if replacement is not None:
        return weight.shape == replacement.shape
    now, then = torch.tensor(_sample(weight)), torch.tensor(sample or [])
    return now.shape == then.shape and now.allclose(then, rtol=0.01, atol=1e-6)  # bf16 rounds


# ---- The parts


def written(parts: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The parts as model.json holds them."""
    found: dict[str, dict[str, Any]] = {}
    for name, part in parts.items():
        if type(part) is Subwords:
            found[name] = {"tokens": part.vocab.tokens, "merges": part.merges}
        elif type(part) is Vocabulary:
            found[name] = {"tokens": part.tokens}
        elif _is_plain(part):
            found[name] = {"value": part}
        else:
            raise ValueError(
                f"Nothing was saved: {name}={part!r:.60} would not come back as it is. A part is a "
                "Vocabulary, Subwords, or strings and numbers, alone, in lists, or in dicts with "
                "strings as keys. A tokeniser of transformers has its own save_pretrained(folder)."
            )
    return found


def _is_plain(part: object) -> bool:
    if isinstance(part, dict):
        return all(isinstance(key, str) and _is_plain(value) for key, value in part.items())
    if isinstance(part, list | tuple):
        return all(map(_is_plain, part))
    return isinstance(part, str | Real | None)


def _read(part: dict[str, Any]) -> object:
    if "value" in part:
        return part["value"]
    vocab = Vocabulary(part["tokens"])
    return Subwords(vocab, map(tuple, part["merges"])) if "merges" in part else vocab
