"""Writing a target with an encoder-decoder, one token at a time."""

import math

import torch
from torch import Tensor

from ..data.vocabulary import PAD_ID
from ..models.encoder_decoder import EncoderDecoder
from ..modes import evaluating


def greedy_decode(
    model: EncoderDecoder, source: Tensor, *, bos_id: int, eos_id: int, max_len: int = 128
) -> list[list[int]]:
    """For each row of `source`, (batch, length), write the likeliest next token until <eos>.

    Returns one list of ids per row, without <bos> and <eos>. A list of `max_len` ids was cut
    short. Padding is never written. The model's mode is left as it was.
    """
    check_decoding(model, source, bos_id, eos_id, max_len)
    if not len(source):
        return []

    target = torch.full((len(source), 1), bos_id, device=source.device)
    finished = torch.zeros(len(source), dtype=torch.bool, device=source.device)
    with evaluating(model):
        memory, memory_mask = model.encode(source)  # the source is read once
        for _ in range(max_len):
            logits = model.decode(target, memory, memory_mask)[:, -1]
            logits[:, PAD_ID] = -math.inf  # the next step's mask would hide it
            token = logits.argmax(dim=-1)
            finished |= token == eos_id
            if finished.all():
                break
            # A finished row is padded while it waits for the others.
            target = torch.cat([target, token.masked_fill(finished, PAD_ID)[:, None]], dim=1)
    return [[i for i in row if i != PAD_ID] for row in target[:, 1:].tolist()]


def check_decoding(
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
