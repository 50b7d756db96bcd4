"""BERT, made of the course's own layers: three embeddings, then a Post-LN encoder with GELU."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from ..core.attention import masked_mean, padding_mask
from ..core.positions import LearnedPositions, look_up
from ..core.transformer import Encoder, Weights
from ..support.blueprints import settings
from ..support.devices import device_of
from ..support.endings import check_finite
from ..support.modes import evaluating

LAYER_NAMES = {  # our name for each part of a layer, and its name in transformers
    "self_attention.w_q": "attention.self.query",
    "self_attention.w_k": "attention.self.key",
    "self_attention.w_v": "attention.self.value",
    "self_attention.w_o": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "feed_forward.up": "intermediate.dense",
    "feed_forward.down": "output.dense",
    "norm2": "output.LayerNorm",
}


class Bert(nn.Module):
    """(batch, length) ids -> (batch, length, d_model) hidden states. Id 0 is padding.

    The default sizes are those of BERT-base. `from_transformers` gives one with trained weights.
    With `num_classes`, a head reads the mean state, and the result is (batch, num_classes) logits.
    """

    def __init__(
        self,
        vocab_size: int,
        d_model: int = 768,
        nhead: int = 12,
        num_layers: int = 12,
        dim_ff: int = 3072,
        dropout: float = 0.1,
        *,
        max_len: int = 512,
        num_segments: int = 2,
        eps: float = 1e-12,
        num_classes: int | None = None,
    ):
        super().__init__()
        self.config = settings(locals())
        self.tokens = nn.Embedding(vocab_size, d_model)
        self.segments = nn.Embedding(num_segments, d_model)
        self.positions = LearnedPositions(d_model, max_len)
        self.norm, self.dropout = nn.LayerNorm(d_model), nn.Dropout(dropout)
        self.encoder = Encoder(
            d_model, nhead, num_layers, dim_ff, dropout, norm_first=False, activation="gelu"
        )
        for layer in self.encoder.layers:  # BERT has no dropout inside the feed-forward network
            layer.set_submodule("feed_forward.dropout", nn.Dropout(0.0))
        for module in self.modules():
            if isinstance(module, nn.LayerNorm):
                module.eps = eps
        self.head = None if num_classes is None else nn.Linear(d_model, num_classes)

    def embed(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        """The encoder's input. `segments` is 0 in the first text of a pair and 1 in the second."""
        x, max_len = look_up(self.tokens, ids), len(self.positions.table)
        if ids.size(1) > max_len:
            raise ValueError(
                f"The text has {ids.size(1)} tokens, but this BERT has only {max_len} positions. "
                "Shorten it, or read it in parts."
            )
        segments = torch.zeros_like(ids) if segments is None else segments
        if segments.shape != ids.shape:
            raise ValueError(
                f"segments must have the shape of ids, {tuple(ids.shape)}; "
                f"got {tuple(segments.shape)}."
            )
        try:
            x = x + look_up(self.segments, segments)
        except ValueError:
            last = self.segments.num_embeddings - 1
            raise ValueError(f"segments must be integers from 0 to {last}.") from None
        return self.dropout(self.norm(self.positions(x)))

    def forward(
        self, ids: Tensor, segments: Tensor | None = None, *, return_weights: bool = False
    ) -> Tensor | tuple[Tensor, Weights]:
        """With `return_weights`, also return each layer's (batch, nhead, length, length)."""
        x = self.embed(ids, segments)
        result = self.encoder(x, padding_mask(ids), return_weights=return_weights)
        if self.head is None:
            return result
        logits = self.head(masked_mean(result[0] if return_weights else result, keep=ids != 0))
        return (logits, result[1]) if return_weights else logits

    @classmethod
    def from_transformers(cls, model: nn.Module, *, num_classes: int | None = None) -> Self:
        """A copy of a `BertModel` of transformers, or of the one inside a model with a head.

        `num_classes` gives it a new head, which is still to be trained.
        """
        body: Any = getattr(model, "bert", model)
        config = _plain_config(body)
        with torch.device("meta"):  # shapes only: every number is about to be replaced
            ours = cls(
                config.vocab_size,
                config.hidden_size,
                config.num_attention_heads,
                config.num_hidden_layers,
                config.intermediate_size,
                config.hidden_dropout_prob,
                max_len=config.max_position_embeddings,
                num_segments=config.type_vocab_size,
                eps=config.layer_norm_eps,
                num_classes=num_classes,
            )
        names = {
            "tokens.weight": "embeddings.word_embeddings.weight",
            "segments.weight": "embeddings.token_type_embeddings.weight",
            "positions.table": "embeddings.position_embeddings.weight",
        }
        for kind in ("weight", "bias"):
            names[f"norm.{kind}"] = f"embeddings.LayerNorm.{kind}"
            for n in range(config.num_hidden_layers):
                for here, there in LAYER_NAMES.items():
                    names[f"encoder.layers.{n}.{here}.{kind}"] = f"encoder.layer.{n}.{there}.{kind}"
        theirs = body.state_dict()
        weights = {name: theirs[names[name]].clone() for name in names}
        if num_classes is not None:
            head = nn.Linear(config.hidden_size, num_classes).to(weights["norm.weight"])
            weights |= head.state_dict(prefix="head.")
        ours.load_state_dict(weights, assign=True)
        return ours.train(body.training)


def fill_blanks(
    model: nn.Module, tokeniser: Any, text: str, top: int = 5
) -> list[dict[str, float]]:
    """For each [MASK] in `text`, its `top` likeliest tokens and their probabilities, best first.

    `model` and `tokeniser` are those of `load_bert`. A blank is one token, and so one Chinese
    character. Each is guessed while the others are still blank. Unknown characters read as [UNK].
    """
    blank = tokeniser.mask_token
    if not isinstance(text, str) or blank not in text:
        raise ValueError(
            f"The text needs a {blank}, in capitals, for each character to guess; got {text!r:.60}."
        )
    if not 1 <= top <= len(tokeniser):
        raise ValueError(f"top must be from 1 to {len(tokeniser)}; got {top}.")
    ids = tokeniser(text, return_tensors="pt", verbose=False).input_ids.to(device_of(model))
    config: Any = model.config
    if ids.size(1) > config.max_position_embeddings:
        raise ValueError(
            f"The text has {ids.size(1)} tokens, but this model has only "
            f"{config.max_position_embeddings} positions. Keep the part around the blank."
        )
    with evaluating(model):
        logits = model(ids).logits[ids == tokeniser.mask_token_id]  # (blanks, vocabulary)
    chances, best = check_finite(logits).softmax(dim=-1).topk(top)
    return [
        dict(zip(tokeniser.convert_ids_to_tokens(tokens), values, strict=True))
        for tokens, values in zip(best.tolist(), chances.tolist(), strict=True)
    ]


def _plain_config(body: Any) -> Any:
    """Relatives such as RoBERTa have the same names for their weights, and compute otherwise."""
    config: Any = getattr(body, "config", None)
    if getattr(config, "model_type", None) != "bert" or not hasattr(body, "embeddings"):
        raise ValueError(
            f"A {type(body).__name__} is not a BERT of transformers. "
            "Pass a BertModel, or the model that load_bert() returns."
        )
    needed = {
        "hidden_act": "gelu",
        "pad_token_id": 0,
        "is_decoder": False,
        "position_embedding_type": "absolute",
    }
    for setting, value in needed.items():
        if (found := getattr(config, setting, value)) != value:
            raise ValueError(
                f"Only a BERT with {setting}={value!r} can be copied; this one has {found!r}. "
                "Use it through transformers instead."
            )
    return config
