"""What the encoder and the decoder share: layers of one shape, run one after another."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class Stack(nn.Module):
    """Each layer is built anew, so each starts from weights of its own.

    `layer_options`, such as an encoder's `activation`, go to every layer.

    With `checkpoint_activations` set, a layer's activations are recomputed in the backward pass
    instead of stored (chapter 10).
    """

    layer_type: Any

    def __init__(
        self,
        d_model: int,
        nhead: int,
        num_layers: int,
        dim_ff: int | None = None,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        rope: bool = False,
        **layer_options: Any,
    ):
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1; got {num_layers}.")
        self.layers = nn.ModuleList(
            self.layer_type(
                d_model, nhead, dim_ff, dropout, norm_first=norm_first, rope=rope, **layer_options
            )
            for _ in range(num_layers)
        )
        # Pre-LN never normalises the residual stream itself, so the stack ends with one norm.
        self.norm: nn.Module = nn.LayerNorm(d_model) if norm_first else nn.Identity()
        self.checkpoint_activations = False

    def run_layers(self, x: Tensor, *inputs: Tensor | None, **collectors: Any) -> Tensor:
        # A layer that fills a cache or a list of weights must not be run a second time.
        recompute = (
            self.checkpoint_activations
            and torch.is_grad_enabled()
            and all(collector is None for collector in collectors.values())
        )
        for layer in self.layers:
            if recompute:
                x = checkpoint(layer, x, *inputs, use_reentrant=False)
            else:
                x = layer(x, *inputs, **collectors)
        return self.norm(x)

    @classmethod
    def from_torch(cls, stack: nn.TransformerEncoder | nn.TransformerDecoder) -> Self:
        """A copy of PyTorch's stack. The copy is batch first, and takes our kind of mask."""
        layers = [cls.layer_type.from_torch(layer) for layer in stack.layers]
        ours = cls(layers[0].self_attention.d_model, layers[0].self_attention.nhead, 1)
        ours.layers = nn.ModuleList(layers)
        ours.norm = nn.Identity() if stack.norm is None else copy.deepcopy(stack.norm)
        return ours.train(stack.training)
