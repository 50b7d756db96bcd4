"""Filling in blanks with a masked language model."""

from typing import Any

from torch import nn

from ..modes import evaluating
from ..training.devices import device_of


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
    chances, best = logits.softmax(dim=-1).topk(top)
    return [
        dict(zip(tokeniser.convert_ids_to_tokens(tokens), values, strict=True))
        for tokens, values in zip(best.tolist(), chances.tolist(), strict=True)
    ]
