"""The recurrent baseline that the Transformer is compared with."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.attention import masked_mean
from ..core.positions import look_up
from ..support.blueprints import settings


class LSTMClassifier(nn.Module):
    """(batch, length) ids -> (batch, num_classes) logits. Id 0 is padding, wherever it stands.

    `pooling` is "mean", over the states at the real tokens, or "last", the state in which each
    direction finishes. Each direction is `d_model` wide.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 128,
        num_layers: int = 1,
        num_classes: int = 4,
        dropout: float = 0.1,
        *,
        bidirectional: bool = True,
        pooling: str = "mean",
        embedding_std: float = 0.2,
    ):
        super().__init__()
        self.config = settings(locals())
        if pooling not in ("mean", "last"):
            raise ValueError(f"pooling must be 'mean' or 'last'; got {pooling!r}.")
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1; got {num_layers}.")
        self.pooling = pooling
        self.embedding = nn.Embedding(vocab_size, d_model)
        nn.init.normal_(self.embedding.weight, std=embedding_std)
        # One nn.LSTM per direction. A bidirectional one would start its way back in the padding,
        # and packing the batch to prevent that leaves the CPU's fast kernel unused.
        directions = 2 if bidirectional else 1
        self.layers = nn.ModuleList(
            nn.ModuleList(nn.LSTM(width, d_model, batch_first=True) for _ in range(directions))
            for width in [d_model] + [directions * d_model] * (num_layers - 1)
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(directions * d_model, num_classes)

    def forward(self, ids: Tensor) -> Tensor:
        x = look_up(self.embedding, ids)
        if ids.size(1) == 0:
            return self.forward(F.pad(ids, (0, 1)))
        x = _pick(x, (ids == 0).int().argsort(dim=1, stable=True))  # real tokens to the front
        lengths = (ids != 0).sum(dim=1, keepdim=True)
        places = torch.arange(ids.size(1), device=ids.device)
        keep = places < lengths
        mirror = torch.where(keep, lengths - 1 - places, places)  # reverses the real tokens only
        for layer in self.layers:
            x = self.dropout(x)
            ahead, *back = layer.children()
            read = [ahead(x)[0], *(lstm(_pick(x, mirror))[0] for lstm in back)]
            x = torch.cat([read[0], *(_pick(states, mirror) for states in read[1:])], dim=-1)
        if self.pooling == "last":  # each direction's states, in the order in which it read
            x, keep = torch.cat(read, dim=-1), places == lengths - 1
        return self.head(self.dropout(masked_mean(x, keep)))


def _pick(x: Tensor, places: Tensor) -> Tensor:
    """Reorder the positions of each row of x."""
    return x.gather(1, places.unsqueeze(-1).expand_as(x))
