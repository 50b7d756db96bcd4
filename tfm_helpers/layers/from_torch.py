"""Copying a layer of torch.nn into ours, which is how the two are shown to be equal."""

from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from .multi_head import MultiHeadAttention


def copy_layer(
    our_type: Any, theirs: nn.TransformerEncoderLayer | nn.TransformerDecoderLayer
) -> Any:
    decoder = isinstance(theirs, nn.TransformerDecoderLayer)
    cannot = f"A {type(theirs).__name__} cannot be copied into a {our_type.__name__}."
    if not decoder and not isinstance(theirs, nn.TransformerEncoderLayer):
        raise ValueError(cannot)
    if theirs.activation not in (F.relu, torch.relu) and not isinstance(theirs.activation, nn.ReLU):
        raise ValueError(
            "Our feed-forward network uses ReLU. Build the layer with activation='relu'."
        )
    ours = our_type(
        theirs.self_attn.embed_dim,
        theirs.self_attn.num_heads,
        theirs.linear1.out_features,
        theirs.dropout.p,
        norm_first=theirs.norm_first,
    )
    if hasattr(ours, "cross_attention") != decoder:
        raise ValueError(cannot)
    ours.self_attention = MultiHeadAttention.from_torch(theirs.self_attn)
    ours.feed_forward.up, ours.feed_forward.down = deepcopy((theirs.linear1, theirs.linear2))
    ours.norm1, ours.norm2 = deepcopy((theirs.norm1, theirs.norm2))
    if isinstance(theirs, nn.TransformerDecoderLayer):
        ours.cross_attention = MultiHeadAttention.from_torch(theirs.multihead_attn)
        ours.norm3 = deepcopy(theirs.norm3)
    return ours.train(theirs.training)
