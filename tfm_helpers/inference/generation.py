"""Continuing a prompt with a `LanguageModel`, reading each token only once."""

import math

import torch
from torch import Tensor

from ..layers.cache import KeyValueCache
from ..models.language_model import LanguageModel
from ..modes import evaluating


def read_prefix(model: LanguageModel, ids: Tensor) -> KeyValueCache:
    """Read the opening that many prompts share, (1, length), for `generate(..., prefix=)`.

    The result holds for the model's present weights. After more training, read the prefix again.
    """
    ids, cache = _prompt(model, ids), KeyValueCache()
    with evaluating(model):
        model(ids, cache=cache)
    return cache


def generate(
    model: LanguageModel,
    ids: Tensor,
    new_tokens: int,
    *,
    prefix: KeyValueCache | None = None,
    end_id: int | None = None,
    use_cache: bool = True,
) -> Tensor:
    """Continue the prompts `ids`, (batch, length), with the likeliest token each time.

    Returns the new ids alone, (batch, new_tokens), on the model's device.

    prefix     From `read_prefix`: what comes before `ids`. It is left as it was, for the next call.
    end_id     A row that has written this id gets padding from there on.
    use_cache  With False, every step reads the whole text again, which is only slower.
    """
    ids = _prompt(model, ids)
    if new_tokens < 0:
        raise ValueError(f"new_tokens cannot be negative; got {new_tokens}.")
    cache = KeyValueCache() if prefix is None else _branch(prefix, model, len(ids))
    if not use_cache and cache.ids is not None:
        ids = torch.cat([cache.ids, ids], dim=1)
    written = ids.new_zeros(len(ids), new_tokens)
    ended = torch.zeros_like(ids[:, :1], dtype=torch.bool)
    with evaluating(model):
        for step in range(new_tokens):
            logits = model(ids, cache=cache if use_cache else None)[:, -1]
            logits[:, 0] = -math.inf  # padding is never the next token
            token = logits.argmax(dim=-1, keepdim=True).masked_fill(ended, 0)
            written[:, step : step + 1] = token
            if end_id is not None:
                ended |= token == end_id
                if ended.all():
                    break
            ids = token if use_cache else torch.cat([ids, token], dim=1)
    return written


def _prompt(model: LanguageModel, ids: Tensor) -> Tensor:
    if not isinstance(model, LanguageModel):
        raise ValueError(f"The model must be a LanguageModel, not a {type(model).__name__}.")
    if not isinstance(ids, Tensor) or ids.dim() != 2 or not ids.numel():
        raise ValueError(
            "ids must be a tensor of shape (batch, length) with at least one token, "
            "such as pad([vocab.encode(text)])."
        )
    if (ids == 0).any():
        raise ValueError(
            "The prompts hold padding, which would take up positions and change the result. "
            "Put only prompts of equal length in one batch."
        )
    return ids.to(model.embedding.tokens.weight.device)


def _branch(prefix: KeyValueCache, model: LanguageModel, batch: int) -> KeyValueCache:
    """A cache for `batch` rows that starts as `prefix`, and shares its tensors."""
    if not isinstance(prefix, KeyValueCache) or not set(prefix.layers) <= set(model.modules()):
        raise ValueError("prefix must come from read_prefix(model, ids), with this same model.")
    cache = prefix.copy()
    if cache.ids is not None and len(cache.ids) != batch:
        if len(cache.ids) != 1:
            raise ValueError(
                f"The prefix has {len(cache.ids)} rows and ids has {batch}. "
                "Read one prefix for all rows, or one for each."
            )
        cache.ids = cache.ids.expand(batch, -1)
        for layer, (key, value) in prefix.layers.items():
            cache.layers[layer] = key.expand(batch, -1, -1, -1), value.expand(batch, -1, -1, -1)
    return cache
