"""Three whole models, each from ids to logits (chapters 07, 08 and 14). Id 0 is padding.

classifier:       embed → encoder → mean over the real tokens → head
encoder-decoder:  embed the source → encoder → memory
                  embed the target → decoder, which reads the memory → head
language model:   embed → encoder under a causal mask → head
"""

from torch import Tensor, nn

from ..support.blueprints import settings
from .attention import KeyValueCache, masked_mean, padding_mask, subsequent_mask
from .positions import TokenEmbedding
from .transformer import Decoder, Encoder, Weights


class TransformerClassifier(nn.Module):
    """(batch, length) ids -> (batch, num_classes) logits. Id 0 is padding.

    `positions` is "sinusoidal", "learned", "rope" or "none". `norm_first=False` gives Post-LN.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 1024,
        num_classes: int = 4,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        embedding_std: float = 0.02,
    ):
        super().__init__()
        self.config = settings(locals())  # what it takes to build this model again
        self.embedding = TokenEmbedding(
            vocab_size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
        )
        rope = positions == "rope"  # it acts inside attention, and the others in the embedding
        self.encoder = Encoder(
            d_model, nhead, num_layers, dim_ff, dropout, norm_first=norm_first, rope=rope
        )
        self.head = nn.Linear(d_model, num_classes)

    def forward(
        self, ids: Tensor, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights]:
        """With `return_weights`, it gives (logits, the attention weights of each layer)."""
        x = self.embedding(ids)  # (batch, length, d_model)
        mask = padding_mask(ids)  # (batch, 1, length)
        if return_weights:
            x, weights = self.encoder(x, mask, return_weights=True)
        else:
            x = self.encoder(x, mask)  # (batch, length, d_model)
        pooled = masked_mean(x, keep=ids != 0)  # (batch, d_model)
        logits = self.head(pooled)  # (batch, num_classes)
        return (logits, weights) if return_weights else logits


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
        self.config = settings(locals())
        self.source_embedding, self.target_embedding = (
            TokenEmbedding(
                size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
            )
            for size in (source_vocab_size, target_vocab_size)
        )
        rope = positions == "rope"
        decoder_layers = num_layers if decoder_layers is None else decoder_layers
        self.encoder = Encoder(
            d_model, nhead, num_layers, dim_ff, dropout, norm_first=norm_first, rope=rope
        )
        self.decoder = Decoder(
            d_model, nhead, decoder_layers, dim_ff, dropout, norm_first=norm_first, rope=rope
        )
        self.head = nn.Linear(d_model, target_vocab_size)

    def forward(
        self, source: Tensor, target: Tensor, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights, Weights]:
        memory, memory_mask = self.encode(source)
        return self.decode(target, memory, memory_mask, return_weights=return_weights)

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
    ) -> Tensor | tuple[Tensor, Weights, Weights]:
        """With `return_weights`, return (logits, self-attention, cross-attention), a list each.

        With a `cache`, target holds only the tokens that follow those already read. A cache
        belongs to the memory that it was first used with.
        """
        past = 0 if cache is None else cache.length
        x = self.target_embedding(target, start=past)
        all_ids = target if cache is None else cache.extend_ids(target)
        causal = subsequent_mask(target.size(1), past=past, device=target.device)
        mask = padding_mask(all_ids) & causal  # hides the padding and the future
        if not return_weights:
            return self.head(self.decoder(x, memory, mask, memory_mask, cache=cache))
        x, self_weights, cross_weights = self.decoder(
            x, memory, mask, memory_mask, return_weights=True, cache=cache
        )
        return self.head(x), self_weights, cross_weights


class LanguageModel(nn.Module):
    """(batch, length) ids -> (batch, length, vocab_size) logits. Id 0 is padding.

    With no source to attend to, a decoder layer is just an encoder layer under a causal mask.
    With `tie_embeddings`, one matrix both embeds the input and scores the output (chapter 14).
    With `pad_id=None`, id 0 is a token like any other, and nothing is padding.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 256,
        nhead: int = 8,
        num_layers: int = 4,
        dim_ff: int = 1024,
        dropout: float = 0.1,
        *,
        norm_first: bool = True,
        positions: str = "sinusoidal",
        max_len: int = 5000,
        embedding_std: float | None = None,
        tie_embeddings: bool = False,
        pad_id: int | None = 0,
    ):
        super().__init__()
        self.config = settings(locals())
        if pad_id not in (0, None):
            raise ValueError(f"pad_id must be 0, or None if no id is padding; got {pad_id!r}.")
        self.pad_id = pad_id
        if embedding_std is None:
            # Tied, each token's own logit starts near std · d_model, and would swamp the others.
            embedding_std = min(0.1, 4 / d_model) if tie_embeddings else 0.1
        self.embedding = TokenEmbedding(
            vocab_size, d_model, dropout, positions=positions, max_len=max_len, std=embedding_std
        )
        rope = positions == "rope"
        self.stack = Encoder(
            d_model, nhead, num_layers, dim_ff, dropout, norm_first=norm_first, rope=rope
        )
        self.head = nn.Linear(d_model, vocab_size)
        if tie_embeddings:
            self.head.weight = self.embedding.tokens.weight

    def forward(
        self,
        ids: Tensor,
        *,
        cache: KeyValueCache | None = None,
        return_weights: bool = False,
        last_only: bool = False,
    ) -> Tensor | tuple[Tensor, Weights]:
        """With a `cache`, ids holds only the tokens that follow those already read.

        With `last_only`, the logits are (batch, 1, vocab_size): all that writing needs.
        """
        past = 0 if cache is None else cache.length
        x = self.embedding(ids, start=past)
        all_ids = ids if cache is None else cache.extend_ids(ids)
        causal = subsequent_mask(ids.size(1), past=past, device=ids.device)
        mask = causal if self.pad_id is None else padding_mask(all_ids) & causal
        if return_weights:
            x, weights = self.stack(x, mask, cache=cache, return_weights=True)
        else:
            x = self.stack(x, mask, cache=cache)
        logits = self.head(x[:, -1:] if last_only else x)
        return (logits, weights) if return_weights else logits
