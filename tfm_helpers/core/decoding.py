"""Writing text one token at a time (chapters 07, 14 and 15).

greedy       the next token is argmax(logits)
sampling     it is drawn from softmax(logits / temperature), cut to the top k or the top p
beam search  the `width` beginnings with the highest Σ log P(token) all go on
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..support.devices import compiled, device_of, steps_between_looks
from ..support.endings import check_finite
from ..support.modes import evaluating
from .attention import KeyValueCache
from .models import EncoderDecoder
from .text import PAD_ID

Hypothesis = tuple[list[int], float]  # the ids without <bos> and <eos>, and their log-probability
Causal = Any  # a LanguageModel or a Llama: it has a `pad_id` and a `head`, and takes a `cache`


def greedy_decode(
    model: EncoderDecoder, source: Tensor, *, bos_id: int, eos_id: int, max_len: int = 128
) -> list[list[int]]:
    """For each row of `source`, (batch, length), write the likeliest next token until <eos>.

    Returns one list of ids per row, without <bos> and <eos>. A list of `max_len` ids was cut
    short. Padding is never written. The model's mode is left as it was.
    """
    _check_decoding(model, source, bos_id, eos_id, max_len)
    if not len(source):
        return []

    target = torch.full((len(source), 1), bos_id, device=source.device)
    finished = torch.zeros(len(source), dtype=torch.bool, device=source.device)
    with evaluating(model):
        memory, memory_mask = model.encode(source)  # the source is read once
        for _ in range(max_len):
            logits = _next_logits(model.decode(target, memory, memory_mask))
            logits[:, PAD_ID] = -math.inf  # the next step's mask would hide it
            token = logits.argmax(dim=-1)
            finished |= token == eos_id
            if finished.all():
                break
            # A finished row is padded while it waits for the others.
            target = torch.cat([target, token.masked_fill(finished, PAD_ID)[:, None]], dim=1)
    return [[i for i in row if i != PAD_ID] for row in target[:, 1:].tolist()]


# ---- Continuing a prompt with a language model (chapter 14)


def sampling_probabilities(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """(..., vocab_size) logits -> the chance of drawing each token. The steps come in this order:

    temperature  Divides the logits. 0 puts all the probability on the likeliest token.
    top_k        Keeps the k likeliest tokens, and any that tie with the last of them.
    top_p        Keeps the fewest likeliest tokens whose probabilities add up to p or more.
    """
    _check_sampling(temperature, top_k, top_p)
    _check_logits(logits)
    return _probabilities(logits, temperature, top_k, top_p)


def _probabilities(
    logits: Tensor, temperature: float, top_k: int | None, top_p: float | None
) -> Tensor:
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))  # fp16 sums too coarsely
    if temperature < torch.finfo(logits.dtype).tiny:
        return torch.zeros_like(logits).scatter(-1, logits.argmax(dim=-1, keepdim=True), 1.0)
    temperature = min(temperature, torch.finfo(logits.dtype).max)  # -∞ / ∞ would be NaN
    # With the largest logit at 0, a small temperature cannot make any of them +∞.
    logits = (logits - logits.amax(dim=-1, keepdim=True)) / temperature
    if top_k is not None and top_k < logits.size(-1):
        logits = logits.masked_fill(logits < logits.topk(top_k).values[..., -1:], -math.inf)
    if top_p is not None and top_p < 1:
        ranked, order = logits.softmax(dim=-1).sort(dim=-1, descending=True, stable=True)
        # A token is not needed if those ranked before it already reach p.
        needless = ranked.cumsum(dim=-1).roll(1, dims=-1) >= top_p
        needless[..., 0] = False
        logits = logits.masked_fill(needless.scatter(-1, order, needless), -math.inf)
    return logits.softmax(dim=-1)


def generate(
    model: Causal,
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
    compile: bool = False,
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
    compile     Run the steps after the prompt through `torch.compile`. The first call is slow.

    If the model's `pad_id` is None, as a `Llama`'s is, id 0 is read and written like any other, a
    row that has ended repeats `end_id`, and prompts may always differ in length.
    """
    _check_model(model)
    if model.pad_id is None and len(_by_length(ids)) > 1:  # There is nothing to pad them with.
        drawing = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        options = {"end_id": end_id, "use_cache": use_cache, "banned_ids": banned_ids, **drawing}
        return _each_length_alone(model, ids, new_tokens, prefix, options | {"compile": compile})
    ids = _pad_left(model, ids, prefix) if isinstance(ids, list | tuple) else _prompt(model, ids)
    _check_lengths(new_tokens, end_id)
    if temperature is None:
        temperature = 0.0 if top_k is None and top_p is None else 1.0
    _check_sampling(temperature, top_k, top_p)
    never = _never_written(model, banned_ids).to(ids.device)
    cache = KeyValueCache() if prefix is None else _branch(prefix, model, len(ids))
    if not use_cache and cache.ids is not None:
        ids = torch.cat([cache.ids, ids], dim=1)
    filler = (end_id or 0) if model.pad_id is None else PAD_ID
    written = ids.new_full((len(ids), new_tokens), filler)
    ended = torch.zeros_like(ids[:, :1], dtype=torch.bool)
    read, every = _reader(model), steps_between_looks(ids.device)
    read_on = compiled(read) if compile else read
    with evaluating(model), _checking_afterwards(ended) as finite:
        for step in range(new_tokens):
            logits = (read_on if step else read)(ids, cache=cache if use_cache else None)
            logits = finite(logits[:, -1]).index_fill_(1, never, -math.inf)
            if temperature == 0:  # no random number is drawn
                token = logits.argmax(dim=-1, keepdim=True)
            else:
                token = _probabilities(logits, temperature, top_k, top_p).multinomial(1)
            token = token.masked_fill(ended, filler)
            written[:, step : step + 1] = token
            if end_id is not None:
                ended |= token == end_id
                if (step + 1) % every == 0 and ended.all():  # the only wait for the device
                    break
            ids = token if use_cache else torch.cat([ids, token], dim=1)
    return written


def read_prefix(model: Causal, ids: Tensor) -> KeyValueCache:
    """Read the opening that many prompts share, (1, length), for `generate(..., prefix=)`.

    The result holds for the model's present weights. After more training, read the prefix again.
    """
    _check_model(model)
    ids, cache = _prompt(model, ids), KeyValueCache()
    with evaluating(model):
        _reader(model)(ids, cache=cache)
    return cache


def _reader(model: Causal) -> Callable[..., Tensor]:
    """The model, asked for the last position's logits alone if it offers that."""
    offered = "last_only" in inspect.signature(model.forward).parameters
    options = {"last_only": True} if offered else {}
    return lambda ids, cache: model(ids, cache=cache, **options)


# ---- Beam search (chapter 15)


def beam_search(
    model: EncoderDecoder,
    source: Tensor,
    *,
    bos_id: int,
    eos_id: int,
    width: int = 4,
    length_penalty: float = 1.0,
    max_len: int = 128,
    return_all: bool = False,
) -> list[list[int]] | list[list[Hypothesis]]:
    """For each row of `source`, (batch, length), the best of `width` hypotheses, as a list of ids.

    Each step keeps the likeliest continuations. One that ends in <eos> is set aside and keeps its
    place, so the beam narrows until none is left. Width 1 is greedy decoding.

    length_penalty  The winner has the highest log-probability / length ** length_penalty, where
                    the length counts <eos>. At 0 the likeliest wins, which favours short targets.
    max_len         A list of this many ids was cut short. It wins only if no hypothesis ended.
    return_all      Give each row's (ids, log-probability) pairs instead, the winner first.

    The lists hold no <bos>, <eos> or padding. The model's mode is left as it was.
    """
    _check_decoding(model, source, bos_id, eos_id, max_len)
    _check_beam(width, length_penalty)
    if not len(source):
        return []
    with evaluating(model):
        found = _search(model, source, bos_id, eos_id, width, max_len)
    ranked = [
        sorted(hypotheses, key=partial(_merit, max_len, length_penalty), reverse=True)
        for hypotheses in found
    ]
    return ranked if return_all else [hypotheses[0][0] for hypotheses in ranked]


def _merit(max_len: int, length_penalty: float, hypothesis: Hypothesis) -> tuple[bool, float]:
    """To sort by: first whether it ended in <eos>, then its log-probability for its length."""
    ids, log_probability = hypothesis
    return len(ids) < max_len, log_probability / (len(ids) + 1) ** length_penalty


def _search(
    model: EncoderDecoder, source: Tensor, bos_id: int, eos_id: int, width: int, max_len: int
) -> list[list[Hypothesis]]:
    """Only the live hypotheses of all the sentences go through the model, one in each row."""
    memory, memory_mask = model.encode(source)
    batch, device, cache = len(source), source.device, KeyValueCache()
    found: list[list[Hypothesis]] = [[] for _ in range(batch)]
    room = torch.full((batch,), width, device=device)  # places that no ended hypothesis has taken
    # For each live hypothesis: its sentence, its place in that beam, its ids and its score.
    sentence = torch.arange(batch, device=device)
    place = torch.zeros_like(sentence)
    target = torch.full((batch, 1), bos_id, device=device)
    precise = torch.promote_types(memory.dtype, torch.float32)  # long sums need more than fp16
    score = torch.zeros(batch, dtype=precise, device=device)

    for _ in range(max_len):
        logits = model.decode(target[:, -1:], memory[sentence], memory_mask[sentence], cache=cache)
        totals = score[:, None] + _next_logits(logits).log_softmax(dim=-1, dtype=precise)
        totals[:, PAD_ID] = -math.inf  # the next step's mask would hide it
        parent, token, place, score = _best_continuations(totals, sentence, place, room, width)
        sentence, ended = sentence[parent], token == eos_id
        _set_aside(found, sentence[ended], target[parent[ended]], score[ended])
        room -= torch.bincount(sentence[ended], minlength=batch)

        parent, token, place, score, sentence = (
            x[~ended] for x in (parent, token, place, score, sentence)
        )
        target = torch.cat([target[parent], token[:, None]], dim=1)
        if not len(target):
            break
        cache.select(parent)  # each hypothesis inherits the keys and values of the one it extends
    _set_aside(found, sentence, target, score)
    return found


def _best_continuations(
    totals: Tensor, sentence: Tensor, place: Tensor, room: Tensor, width: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From totals, (live, vocab_size), the best of each sentence, as many as it has room for.

    Returns for each the row that it extends, its token, its new place and its score.
    """
    each = min(width, totals.size(1))  # no hypothesis can fill more than the whole beam
    totals, tokens = totals.topk(each)
    table = totals.new_full((len(room), width, each), -math.inf)
    table[sentence, place] = totals
    row_at = sentence.new_zeros(len(room), width)
    row_at[sentence, place] = torch.arange(len(totals), device=totals.device)

    best, index = table.flatten(1).topk(width)  # (batch, width), the best first
    fits = torch.arange(width, device=room.device) < room[:, None]
    sentence, place = (fits & best.isfinite()).nonzero(as_tuple=True)
    index = index[sentence, place]
    parent = row_at[sentence, index // each]
    return parent, tokens[parent, index % each], place, best[sentence, place]


def _set_aside(
    found: list[list[Hypothesis]], sentences: Tensor, targets: Tensor, scores: Tensor
) -> None:
    for i, ids, score in zip(sentences.tolist(), targets.tolist(), scores.tolist(), strict=True):
        found[i].append((ids[1:], score))


# ---- Guards: they bring the input into shape, or explain what is wrong with it.


def _next_logits(logits: object) -> Tensor:
    """Those of the last position, (batch, vocab_size)."""
    assert isinstance(logits, Tensor)
    return check_finite(logits[:, -1])


@contextmanager
def _checking_afterwards(ended: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
    """`check_finite` for a loop that must not wait for the device: the error comes at its end."""
    faults = torch.zeros_like(ended, dtype=torch.float32)  # NaN for a row that has met any

    def finite(logits: Tensor) -> Tensor:
        faults.add_(logits.amax(dim=-1, keepdim=True) * 0)  # ∞ · 0 is NaN too
        return logits.masked_fill(faults.isnan(), 0)  # drawing from NaN would crash a GPU

    try:
        yield finite
    except ValueError:  # Steps after the end of every row may pass max_len, and do not count.
        if not ended.all():
            raise
    check_finite(faults)


def _check_decoding(
    model: EncoderDecoder, source: Tensor, bos_id: int, eos_id: int, max_len: int
) -> None:
    """Refuse the arguments that no search can work with."""
    for name, token in {"bos_id": bos_id, "eos_id": eos_id}.items():
        if not PAD_ID < token < model.head.out_features:
            raise ValueError(
                f"{name} must be a target id from 1 to {model.head.out_features - 1}; got {token}. "
                "Build the vocabulary with specials=['<bos>', '<eos>'] and look the ids up in it."
            )
    if max_len < 0:
        raise ValueError(f"max_len counts tokens and cannot be negative; got {max_len}.")
    if not isinstance(source, Tensor) or source.dim() != 2:
        raise ValueError("source must be a (batch, length) tensor. Make one with pad([ids, ...]).")


def _check_beam(width: int, length_penalty: float) -> None:
    if not isinstance(width, int) or width < 1:
        raise ValueError(f"width counts hypotheses and must be 1 or more; got {width!r}.")
    if not 0 <= length_penalty <= 10:
        raise ValueError(
            f"length_penalty must be from 0 to 10, and is usually 1 or less; got {length_penalty}."
        )


def _check_logits(logits: object) -> None:
    if not isinstance(logits, Tensor) or not logits.dim() or not logits.size(-1):
        raise ValueError("logits must be a tensor of shape (..., vocab_size).")
    check_finite(logits)


def _check_lengths(new_tokens: int, end_id: int | None) -> None:
    if not isinstance(new_tokens, Integral | Tensor):
        raise ValueError(f"new_tokens must be a whole number; got {new_tokens!r}.")
    if isinstance(end_id, str):
        raise ValueError(f"end_id must be an id, not a token. Give vocab[{end_id!r}].")
    if new_tokens < 0:
        raise ValueError(f"new_tokens cannot be negative; got {new_tokens}.")


def _check_sampling(temperature: float, top_k: int | None, top_p: float | None) -> None:
    if not (isinstance(temperature, Real) and 0 <= temperature < math.inf):
        raise ValueError(
            f"temperature must be 0 (greedy) or a positive number; got {temperature!r}."
        )
    if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 1):
        raise ValueError(
            f"top_k must be a whole number from 1 on, or None to keep every token; got {top_k!r}."
        )
    if top_p is not None and not (isinstance(top_p, Real) and 0 < top_p <= 1):
        raise ValueError(f"top_p must be above 0 and at most 1, such as 0.9; got {top_p!r}.")


def _check_model(model: Causal) -> None:
    if not (hasattr(model, "pad_id") and hasattr(model, "head")):
        name = type(model).__name__
        raise ValueError(f"The model must be a LanguageModel or a Llama, not a {name}.")


def _by_length(prompts: object) -> list[list[int]]:
    """The rows of each length, if the prompts are a list of lists."""
    groups: dict[int, list[int]] = {}
    for row, prompt in enumerate(prompts if isinstance(prompts, list | tuple) else []):
        groups.setdefault(len(prompt) if isinstance(prompt, list | tuple) else 0, []).append(row)
    return list(groups.values())


def _each_length_alone(
    model: Causal, prompts: Any, new_tokens: int, prefix: KeyValueCache | None, options: Any
) -> Tensor:
    written: dict[int, Tensor] = {}
    for rows in _by_length(prompts):
        own = prefix and _branch(prefix, model, len(prompts))
        if own:
            own.select(torch.tensor(rows))
        part = generate(model, [prompts[row] for row in rows], new_tokens, prefix=own, **options)
        written |= zip(rows, part, strict=True)
    return torch.stack([written[row] for row in range(len(prompts))])


def _prompt(model: Causal, ids: object) -> Tensor:
    if not isinstance(ids, Tensor) or ids.dim() != 2 or not ids.numel():
        raise ValueError(
            "ids must be a tensor of shape (batch, length) with at least one token, "
            "such as pad([vocab.encode(text)])."
        )
    if model.pad_id is not None and (ids == PAD_ID).any():
        raise ValueError(
            "The prompts hold padding, which would take up positions and change the result. "
            "Put only prompts of equal length in one tensor, or give generate a list of lists "
            "of ids, with no padding."
        )
    return ids.to(device_of(model))


def _pad_left(
    model: Causal, prompts: Sequence[Sequence[int]], prefix: KeyValueCache | None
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


def _never_written(model: Causal, banned_ids: Sequence[int]) -> Tensor:
    size = model.head.out_features
    if not isinstance(banned_ids, Collection) or not all(i in range(size) for i in banned_ids):
        raise ValueError(
            f"banned_ids must be a list of ids from 0 to {size - 1}; got {banned_ids!r:.60}."
        )
    never = sorted({model.pad_id, *map(int, banned_ids)} - {None})
    if len(never) == size:
        raise ValueError("banned_ids holds every token. Leave at least one that may be written.")
    return torch.tensor(never, dtype=torch.long)


def _branch(prefix: KeyValueCache, model: Causal, batch: int) -> KeyValueCache:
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
