"""The whole Transformer: an encoder reads the source, and a decoder writes the target."""

from typing import Any

from torch import Tensor, nn

from ..layers.cache import KeyValueCache
from ..layers.decoder import Decoder
from ..layers.embedding import TokenEmbedding
from ..layers.encoder import Encoder
from ..layers.masks import padding_mask, subsequent_mask


class EncoderDecoder(nn.Module):
    """Source ids and the target so far -> (batch, target length, target_vocab_size) logits.

    The logits at each position predict the next target token. Id 0 is padding on both sides.
    Both stacks have `num_layers` layers, unless `decoder_layers` gives the decoder another number.
    """

    def __init__(
        self,
        source_vocab_size: int,
        target_vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 1024,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        embedding_std: float = 0.1,
        decoder_layers: int | None = None,
    ):
        super().__init__()
        self.source_embedding, self.target_embedding = (
            TokenEmbedding(
                size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
            )
            for size in (source_vocab_size, target_vocab_size)
        )
        style = {"norm_first": norm_first, "rope": positions == "rope"}
        decoder_layers = num_layers if decoder_layers is None else decoder_layers
        self.encoder = Encoder(d_model, nhead, num_layers, dim_ff, dropout, **style)
        self.decoder = Decoder(d_model, nhead, decoder_layers, dim_ff, dropout, **style)
        self.head = nn.Linear(d_model, target_vocab_size)

    def forward(self, source: Tensor, target: Tensor, *, return_weights: bool = False) -> Any:
        return self.decode(target, *self.encode(source), return_weights=return_weights)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Read the source once. Returns the memory, and the mask that hides its padding."""
        mask = padding_mask(source)
        return self.encoder(self.source_embedding(source), mask), mask

    def decode(
        self,
        target: Tensor,
        memory: Tensor,
        memory_mask: Tensor,
        *,
        return_weights: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Any:
        """With `return_weights`, return (logits, self-attention, cross-attention), a list each.

        With a `cache`, target holds only the tokens that follow those already read. A cache
        belongs to the memory that it was first used with.
        """
        past = 0 if cache is None else cache.length
        x = self.target_embedding(target, start=past)
        so_far = target if cache is None else cache.extend_ids(target)
        causal = subsequent_mask(target.size(1), past=past, device=target.device)
        inputs = (x, memory, padding_mask(so_far) & causal, memory_mask)
        if not return_weights:
            return self.head(self.decoder(*inputs, cache=cache))
        x, self_weights, cross_weights = self.decoder(*inputs, return_weights=True, cache=cache)
        return self.head(x), self_weights, cross_weights
