"""Pruning that saves time: whole units leave the feed-forward networks, so the matrices shrink."""

import copy
from typing import TypeVar

import torch
from torch import nn

from ..layers.feed_forward import FeedForward

Model = TypeVar("Model", bound=nn.Module)


def prune_units(model: Model, share: float) -> Model:
    """A copy of `model` without the weakest `share` of the units in each `FeedForward`.

    A unit's strength is the norm of its weights in, times the norm of its weights out. At least
    one unit stays. The copy is an ordinary model with a smaller `dim_ff`, and can be trained on.
    """
    if not 0 <= share < 1:
        raise ValueError(f"share is the part to remove, from 0 up to but not 1; got {share}.")
    if not isinstance(model, nn.Module):
        raise ValueError(f"prune_units needs an nn.Module, not a {type(model).__name__}.")
    pruned = copy.deepcopy(model)
    networks = [module for module in pruned.modules() if isinstance(module, FeedForward)]
    if not networks:
        raise ValueError("The model holds no FeedForward module, so it has no units to remove.")
    for network in networks:
        if not isinstance(network.up, nn.Linear):
            raise ValueError("The model is quantised. Prune it first, and quantise it afterwards.")
        _shrink(network, max(1, round(network.up.out_features * (1 - share))))
    config = getattr(pruned, "config", None)
    if isinstance(config, dict) and "dim_ff" in config:  # so that it can be saved and built again
        config["dim_ff"] = networks[0].up.out_features
    return pruned


@torch.no_grad()
def _shrink(network: FeedForward, units: int) -> None:
    up, down = network.up, network.down
    strength = up.weight.norm(dim=1) * down.weight.norm(dim=0)
    kept = strength.topk(units).indices.sort().values
    # A unit is a row of `up`, its bias, and the column of `down` that reads it.
    up.weight = nn.Parameter(up.weight[kept], up.weight.requires_grad)
    up.bias = nn.Parameter(up.bias[kept], up.bias.requires_grad)
    down.weight = nn.Parameter(down.weight[:, kept].contiguous(), down.weight.requires_grad)
    up.out_features = down.in_features = units
