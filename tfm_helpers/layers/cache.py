"""The key-value cache: what a causal model remembers, so that it reads each token only once."""

import copy

import torch
from torch import Tensor, nn


class KeyValueCache:
    """The ids that a model has read, and each attention module's keys and values for them.

    Start with an empty one for each batch of sequences, and use it with one model only.
    """

    def __init__(self) -> None:
        self.ids: Tensor | None = None  # (batch, length)
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # (batch, nhead, length, d_k)

    @property
    def length(self) -> int:
        """How many positions have been read."""
        return 0 if self.ids is None else self.ids.size(1)

    def extend_ids(self, ids: Tensor) -> Tensor:
        """Remember new ids, and return all so far."""
        if self.ids is not None and len(ids) != len(self.ids):
            raise ValueError(
                f"This cache holds {len(self.ids)} sequences, but ids has {len(ids)}. "
                "Start a new KeyValueCache for a new batch."
            )
        self.ids = ids.clone() if self.ids is None else torch.cat([self.ids, ids], dim=1)
        return self.ids

    def extend(self, layer: nn.Module, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Remember a layer's new keys and values, and return all so far."""
        if layer in self.layers:
            old_key, old_value = self.layers[layer]
            key, value = torch.cat([old_key, key], dim=2), torch.cat([old_value, value], dim=2)
        self.layers[layer] = key, value
        return key, value

    def select(self, rows: Tensor) -> None:
        """Keep these rows of the batch, in this order. A row may be named twice, or not at all."""
        if self.ids is not None:
            self.ids = self.ids[rows]
        self.layers = {layer: (k[rows], v[rows]) for layer, (k, v) in self.layers.items()}

    def copy(self) -> "KeyValueCache":
        """A cache to continue from here while this one stays as it is. No tensor is copied."""
        twin = copy.copy(self)
        twin.layers = dict(self.layers)
        return twin
