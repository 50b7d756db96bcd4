"""Continuing a prompt with a `LanguageModel`, reading each token only once."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..layers.cache import KeyValueCache
from ..models.language_model import LanguageModel
from ..modes import evaluating
from .sampling import check_sampling, next_token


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
    ids: Tensor | Sequence[Sequence[int]],
    new_tokens: int,
    *,
    prefix: KeyValueCache | None = None,
    end_id: int | None = None,
    use_cache: bool = True,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    banned_ids: Sequence[int] = (),
) -> Tensor:
    """Continue the prompts `ids`, (batch, length), by default with the likeliest token each time.

    Returns the new ids alone, (batch, new_tokens), on the model's device.

    ids         Or a list of lists of ids. With positions="rope" they may differ in length.
    prefix      From `read_prefix`: what comes before `ids`. It is left as it was.
    end_id      A row that has written this id gets padding from there on.
    use_cache   With False, every step reads the whole text again, which is only slower.
    temperature, top_k, top_p
                Give any of them to draw each token from `sampling_probabilities` instead.
                `torch.manual_seed` makes the draws repeatable.
    banned_ids  Never written, such as the id of <unk>. Nor is padding.
    """
    ids = _pad_left(model, ids, prefix) if isinstance(ids, list | tuple) else _prompt(model, ids)
    if not isinstance(new_tokens, Integral | Tensor):
        raise ValueError(f"new_tokens must be a whole number; got {new_tokens!r}.")
    if isinstance(end_id, str):
        raise ValueError(f"end_id must be an id, not a token. Give vocab[{end_id!r}].")
    if new_tokens < 0:
        raise ValueError(f"new_tokens cannot be negative; got {new_tokens}.")
    if temperature is None:
        temperature = 0.0 if top_k is None and top_p is None else 1.0
    check_sampling(temperature, top_k, top_p)
    never = _never_written(model, banned_ids)
    cache = KeyValueCache() if prefix is None else _branch(prefix, model, len(ids))
    if not use_cache and cache.ids is not None:
        ids = torch.cat([cache.ids, ids], dim=1)
    written = ids.new_zeros(len(ids), new_tokens)
    ended = torch.zeros_like(ids[:, :1], dtype=torch.bool)
    with evaluating(model):
        for step in range(new_tokens):
            logits = model(ids, cache=cache if use_cache else None)[:, -1]
            logits[:, never] = -math.inf
            token = next_token(logits, temperature, top_k, top_p).masked_fill(ended, 0)
            written[:, step : step + 1] = token
            if end_id is not None:
                ended |= token == end_id
                if ended.all():
                    break
            ids = token if use_cache else torch.cat([ids, token], dim=1)
    return written


def _prompt(model: LanguageModel, ids: object) -> Tensor:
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
            "Put only prompts of equal length in one tensor, or give generate a list of lists "
            "of ids, with no padding."
        )
    return ids.to(model.embedding.tokens.weight.device)


def _pad_left(
    model: LanguageModel, prompts: Sequence[Sequence[int]], prefix: KeyValueCache | None
) -> Tensor:
    """Padding goes first, so that every row ends on a real token and keeps its distances."""
    if not prompts or not all(isinstance(row, list | tuple) and row for row in prompts):
        raise ValueError(
            "ids must be a tensor of shape (batch, length), or a list of lists of ids with "
            "at least one token in each, such as [vocab.encode(['<bos>', *text])]."
        )
    if not all(isinstance(i, Integral) for row in prompts for i in row):
        raise ValueError("The prompts must hold integers. Turn text into ids with vocab.encode.")
    rows = [_prompt(model, torch.tensor([row]))[0] for row in prompts]
    if len({len(row) for row in rows}) > 1 and (
        prefix is not None or model.embedding.positions is not None
    ):
        raise ValueError(
            'Prompts of unequal length need a model with positions="rope", and no prefix: '
            "otherwise padding would change the result. Continue them one at a time."
        )
    return pad_sequence(rows, batch_first=True, padding_side="left")


def _never_written(model: LanguageModel, banned_ids: Sequence[int]) -> list[int]:
    size = model.embedding.tokens.num_embeddings
    if not isinstance(banned_ids, Collection) or not all(i in range(size) for i in banned_ids):
        raise ValueError(
            f"banned_ids must be a list of ids from 0 to {size - 1}; got {banned_ids!r:.60}."
        )
    never = sorted({0, *map(int, banned_ids)})  # 0 is padding
    if len(never) == size:
        raise ValueError("banned_ids holds every token. Leave at least one that may be written.")
    return never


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
