import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm
from tfm_helpers import masked_mean, padding_mask, subsequent_mask


def test_a_position_sees_itself_and_the_past():
    mask = subsequent_mask(3)
    assert mask.dtype == torch.bool
    assert mask.tolist() == [[[1, 0, 0], [1, 1, 0], [1, 1, 1]]]


@pytest.mark.parametrize("past", range(6))
def test_after_cached_tokens_the_mask_is_the_last_rows_of_the_whole_one(past):
    assert torch.equal(subsequent_mask(5 - past, past=past), subsequent_mask(5)[:, past:])


def test_the_padding_mask_hides_the_pad_id():
    ids = torch.tensor([[5, 2, 0], [0, 2, 7]])
    assert padding_mask(ids).dtype == torch.bool
    assert padding_mask(ids).tolist() == [[[1, 1, 0]], [[0, 1, 1]]]
    assert padding_mask(ids, pad_id=2).tolist() == [[[1, 0, 1]], [[1, 0, 1]]]


def test_the_masked_mean_ignores_even_nan_at_other_positions():
    x, keep = torch.randn(20, 6, 3), torch.rand(20, 6) < 0.6
    keep[0] = False
    expected = [row[kept].mean(dim=0).nan_to_num() for row, kept in zip(x, keep, strict=True)]
    spoilt = x.masked_fill(~keep[..., None], torch.nan).requires_grad_()
    mean = masked_mean(spoilt, keep)
    assert_close(mean, torch.stack(expected))
    mean.sum().backward()
    assert spoilt.grad.isfinite().all() and not spoilt.grad[~keep].any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_mean_of_a_long_text_keeps_its_dtype_and_does_not_overflow(dtype):
    x = torch.full((1, 3001, 1), 50.0, dtype=dtype)
    assert_close(masked_mean(x, torch.ones(1, 3001, dtype=torch.bool)), x[:, 0], atol=0, rtol=0)


def test_the_mean_of_integers_is_not_rounded():
    assert masked_mean(torch.tensor([[[1], [2]]]), torch.tensor([[True, True]])).item() == 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: subsequent_mask(-1), "negative"),
        (lambda: subsequent_mask(1, past=-1), "negative"),
        (lambda: padding_mask(torch.tensor([1, 0])), r"ids\[None\]"),
        (lambda: masked_mean(torch.ones(2, 3, 4), torch.ones(2, 3)), "boolean keep"),
        (lambda: masked_mean(torch.ones(2, 3, 4), torch.ones(2, 1, 3).bool()), r"\(2, 1, 3\)"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "attend",
    [
        lambda x, mask: tfm.attention(x, x, x, mask)[0],
        lambda x, mask: tfm.fused_attention(x, x, x, mask),
        lambda x, mask, heads=tfm.MultiHeadAttention(8, 2): heads(x, x, x, mask),  # noqa: B008
    ],
)
def test_a_mask_that_could_be_for_the_batch_or_for_the_queries_is_refused(attend):
    x, ids = torch.randn(3, 3, 8), torch.tensor([[4, 5, 6], [4, 0, 0], [4, 5, 0]])
    with pytest.raises(ValueError, match=r"\(batch, keys\) or \(queries, keys\).*padding_mask"):
        attend(x, ids != 0)
    assert_close(attend(x[1:2], ids[1:2] != 0), attend(x, padding_mask(ids))[1:2])
    assert_close(attend(x[:2], subsequent_mask(3)[0]), attend(x, subsequent_mask(3))[:2])
