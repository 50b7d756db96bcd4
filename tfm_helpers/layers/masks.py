"""Masks. They are boolean, and True always means "may attend"."""

import torch
from torch import Tensor


def subsequent_mask(size: int, *, past: int = 0, device: torch.device | None = None) -> Tensor:
    """The causal mask, (1, size, size): each position sees itself and what came before.

    With `past` earlier tokens in a cache it is (1, size, past + size), and all of those are seen.
    """
    if size < 0 or past < 0:
        raise ValueError(f"size and past count tokens and cannot be negative; got {size}, {past}.")
    return torch.ones(1, size, past + size, dtype=torch.bool, device=device).tril(past)


def padding_mask(ids: Tensor, pad_id: int = 0) -> Tensor:
    """(batch, length) ids -> (batch, 1, length): every query may see the real tokens only."""
    if ids.dim() != 2:
        raise ValueError(
            f"ids must be (batch, length), but has shape {tuple(ids.shape)}. "
            "For a single sequence, use ids[None]."
        )
    return (ids != pad_id).unsqueeze(1)


def masked_mean(x: Tensor, keep: Tensor) -> Tensor:
    """Average x, (batch, length, width), over the positions where keep, (batch, length), is True.

    A row with nothing to keep gives zeros.
    """
    if keep.dtype != torch.bool or x.dim() != 3 or keep.shape != x.shape[:2]:
        raise ValueError(
            "masked_mean needs x of shape (batch, length, width) and a boolean keep of shape "
            f"(batch, length); got {tuple(x.shape)} and {keep.dtype} {tuple(keep.shape)}."
        )
    keep = keep.unsqueeze(-1)
    precise = torch.promote_types(x.dtype, torch.float32)  # a long sum can overflow fp16
    total = x.masked_fill(~keep, 0).sum(dim=1, dtype=precise)
    return (total / keep.sum(dim=1).clamp(min=1)).to(torch.result_type(x, 1.0))


def align_mask(mask: Tensor, scores_shape: tuple[int, ...]) -> Tensor:
    """Check a mask, and give it as many axes as the scores have."""
    if mask.dtype != torch.bool:
        raise ValueError(
            f"The mask must be boolean, with True meaning may attend, but it is {mask.dtype}. "
            "If it holds ones and zeros, pass mask.bool()."
        )
    given, axes = tuple(mask.shape), len(scores_shape)
    if mask.dim() == 3:  # its first axis is the batch, and must not meet the heads
        for _ in range(axes - 3):
            mask = mask.unsqueeze(1)
    while mask.dim() > axes and mask.size(0) == 1:
        mask = mask[0]
    mask = mask[(None,) * (axes - mask.dim())]
    if mask.dim() > axes or any(
        have not in (1, need) for have, need in zip(mask.shape, scores_shape, strict=True)
    ):
        raise ValueError(
            f"A mask of shape {given} does not fit scores of shape {scores_shape}. It must "
            "broadcast to (batch, queries, keys); padding_mask and subsequent_mask make such masks."
        )
    return mask
