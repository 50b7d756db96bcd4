"""Beam search: writing a target while keeping several beginnings alive, for a batch at once."""

import math
from typing import Any

import torch
from torch import Tensor

from ..data.vocabulary import PAD_ID
from ..layers.cache import KeyValueCache
from ..models.encoder_decoder import EncoderDecoder
from ..modes import evaluating
from .decoding import check_decoding

Hypothesis = tuple[list[int], float]  # the ids without <bos> and <eos>, and their log-probability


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
) -> list[Any]:
    """For each row of `source`, (batch, length), the best of `width` hypotheses, as a list of ids.

    Each step keeps the likeliest continuations. One that ends in <eos> is set aside and keeps its
    place, so the beam narrows until none is left. Width 1 is greedy decoding.

    length_penalty  The winner has the highest log-probability / length ** length_penalty, where
                    the length counts <eos>. At 0 the likeliest wins, which favours short targets.
    max_len         A list of this many ids was cut short. It wins only if no hypothesis ended.
    return_all      Give each row's (ids, log-probability) pairs instead, the winner first.

    The lists hold no <bos>, <eos> or padding. The model's mode is left as it was.
    """
    check_decoding(model, source, bos_id, eos_id, max_len)
    if not isinstance(width, int) or width < 1:
        raise ValueError(f"width counts hypotheses and must be 1 or more; got {width!r}.")
    if not 0 <= length_penalty <= 10:
        raise ValueError(
            f"length_penalty must be from 0 to 10, and is usually 1 or less; got {length_penalty}."
        )
    if not len(source):
        return []
    with evaluating(model):
        found = _search(model, source, bos_id, eos_id, width, max_len)
    if not all(found):
        raise ValueError("The model's logits are not finite. Check it with diagnose().")

    def merit(hypothesis: Hypothesis) -> tuple[bool, float]:
        ids, log_probability = hypothesis
        return len(ids) < max_len, log_probability / (len(ids) + 1) ** length_penalty

    ranked = [sorted(hypotheses, key=merit, reverse=True) for hypotheses in found]
    return ranked if return_all else [hypotheses[0][0] for hypotheses in ranked]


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

    def set_aside(sentences: Tensor, targets: Tensor, scores: Tensor) -> None:
        for i, ids, total in zip(
            sentences.tolist(), targets.tolist(), scores.tolist(), strict=True
        ):
            found[i].append((ids[1:], total))

    for _ in range(max_len):
        logits = model.decode(target[:, -1:], memory[sentence], memory_mask[sentence], cache=cache)
        totals = score[:, None] + logits[:, -1].log_softmax(dim=-1, dtype=precise)
        totals[:, PAD_ID] = -math.inf  # the next step's mask would hide it
        parent, token, place, score = _best_continuations(totals, sentence, place, room, width)
        sentence, ended = sentence[parent], token == eos_id
        set_aside(sentence[ended], target[parent[ended]], score[ended])
        room -= torch.bincount(sentence[ended], minlength=batch)

        parent, token, place, score, sentence = (
            x[~ended] for x in (parent, token, place, score, sentence)
        )
        target = torch.cat([target[parent], token[:, None]], dim=1)
        if not len(target):
            break
        cache.select(parent)  # each hypothesis inherits the keys and values of the one it extends
    set_aside(sentence, target, score)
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
