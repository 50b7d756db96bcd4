"""Choosing the next token: greedily, or by sampling with a temperature, top-k and top-p."""

import math
from numbers import Integral, Real

import torch
from torch import Tensor


def sampling_probabilities(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """(..., vocab_size) logits -> the chance of drawing each token. The steps come in this order:

    temperature  Divides the logits. 0 puts all the probability on the likeliest token.
    top_k        Keeps the k likeliest tokens, and any that tie with the last of them.
    top_p        Keeps the fewest likeliest tokens whose probabilities add up to p or more.
    """
    check_sampling(temperature, top_k, top_p)
    if not isinstance(logits, Tensor) or not logits.dim() or not logits.size(-1):
        raise ValueError("logits must be a tensor of shape (..., vocab_size).")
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


def next_token(
    logits: Tensor, temperature: float, top_k: int | None, top_p: float | None
) -> Tensor:
    """(batch, vocab_size) logits -> (batch, 1) ids. A temperature of 0 draws no random number."""
    if temperature == 0:
        return logits.argmax(dim=-1, keepdim=True)
    return sampling_probabilities(logits, temperature, top_k, top_p).multinomial(1)


def check_sampling(temperature: float, top_k: int | None, top_p: float | None) -> None:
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
