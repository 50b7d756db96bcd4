"""Low-rank adaptation: train a small correction, and leave the weights as they are (chapter 18).

y = x Wᵀ + (alpha / rank) · x Aᵀ Bᵀ      A is (rank, in), and B, which starts at 0, (out, rank)
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Model = TypeVar("Model", bound=nn.Module)


class LoRALinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int, alpha: float):
        super().__init__()
        self.base, self.rank, self.alpha = base, rank, alpha
        self.in_features, self.out_features = base.in_features, base.out_features
        bound = base.in_features**-0.5  # as in a new nn.Linear
        self.a = nn.Parameter(base.weight.new_empty(rank, base.in_features).uniform_(-bound, bound))
        self.b = nn.Parameter(base.weight.new_zeros(base.out_features, rank))
        self.train(base.training)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + F.linear(F.linear(x, self.a), self.b) * (self.alpha / self.rank)

    @property
    def weight(self) -> Tensor:
        """The merged matrix. Some modules read a layer's weights instead of calling it."""
        return self.base.weight + self.b @ self.a * (self.alpha / self.rank)

    @property
    def bias(self) -> Tensor | None:
        return self.base.bias


def add_lora(
    model: Model,
    rank: int,
    *,
    alpha: float | None = None,
    targets: Sequence[str] = ("w_q", "w_k", "w_v", "w_o"),
) -> Model:
    """Freeze `model`, give its `targets` a trainable correction that starts at 0, and return it.

    alpha    The correction is multiplied by alpha / rank, which is 1 unless alpha is given.
    targets  The `nn.Linear` layers whose names end so, such as "up" or "layers.0.w_q".
    """
    alpha = rank if alpha is None else alpha
    if not (isinstance(rank, int) and rank >= 1 and 0 < alpha < float("inf")):
        raise ValueError(
            f"rank, a whole number, and alpha must be above 0; got {rank!r} and {alpha!r}."
        )
    chosen = _chosen(model, [targets] if isinstance(targets, str) else targets)
    model.requires_grad_(False).zero_grad()
    for name, linear in chosen.items():
        model.set_submodule(name, LoRALinear(linear, rank, alpha))
    return model


def merge_lora(model: Model) -> Model:
    """Add each correction into its matrix, and return the model, plain and unfrozen."""
    if not (found := adapters(model)):
        raise ValueError("The model has no LoRA layer. Was it merged already?")
    if not all(isinstance(layer.base, nn.Linear) for layer in found.values()):
        raise ValueError("The model is quantised. Merge it first, and quantise it afterwards.")
    with torch.no_grad():
        for name, layer in found.items():
            layer.base.weight.copy_(layer.weight)
            model.set_submodule(name, layer.base)
    return model.requires_grad_(True)


def adapters(model: nn.Module) -> dict[str, LoRALinear]:
    if not isinstance(model, nn.Module):
        raise ValueError(f"LoRA needs an nn.Module, not a {type(model).__name__}.")
    return {name: m for name, m in model.named_modules() if isinstance(m, LoRALinear)}


def lora_settings(model: nn.Module) -> dict[str, Any] | None:
    """The arguments with which `add_lora` would give a plain model these layers."""
    if not (found := adapters(model)):
        return None
    first = next(iter(found.values()))
    return {"rank": first.rank, "alpha": first.alpha, "targets": list(found)}


def _chosen(model: nn.Module, targets: Sequence[str]) -> dict[str, nn.Linear]:
    if adapters(model):
        raise ValueError("The model has LoRA layers already. Merge them, or start from a new copy.")
    linears = {name: m for name, m in model.named_modules() if name and type(m) is nn.Linear}
    matches = {end: [name for name in linears if f".{name}".endswith(f".{end}")] for end in targets}
    if not matches or not all(matches.values()):
        missing = [end for end in matches if not matches[end]]
        known = sorted({name.rpartition(".")[2] for name in linears})
        raise ValueError(f"No nn.Linear fits targets={missing}. The model's are called {known}.")
    chosen = {name: linears[name] for names in matches.values() for name in names}
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    if tied := [name for name, linear in chosen.items() if uses[id(linear.weight)] > 1]:
        raise ValueError(
            f"{tied[0]} shares its matrix with another layer, which merging would change too. "
            "Leave it out of targets=."
        )
    return chosen
