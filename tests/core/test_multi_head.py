import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tfm_helpers import MultiHeadAttention, join_heads, split_heads


def test_each_head_gets_its_own_columns_of_every_token():
    x = torch.randn(2, 5, 12)
    heads = split_heads(x, 3)
    assert torch.equal(heads, torch.stack(x.chunk(3, dim=-1), dim=1))
    assert torch.equal(join_heads(heads), x)


@pytest.mark.parametrize("nhead", [1, 2, 8])
def test_the_number_of_parameters_does_not_depend_on_the_heads(nhead):
    assert sum(p.numel() for p in MultiHeadAttention(16, nhead).parameters()) == 4 * (16 * 16 + 16)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (1, 3, 5), (4, 1, 5), (4, 3, 1), (4, 1, 3, 5)])
@pytest.mark.parametrize("return_weights", [False, True])
def test_masks_broadcast_to_batch_queries_keys(shape, return_weights):
    module, query, key = MultiHeadAttention(8, 4), torch.randn(4, 3, 8), torch.randn(4, 5, 8)
    mask = torch.rand(shape) < 0.6
    whole = (mask[:, 0] if mask.dim() == 4 else mask).expand(4, 3, 5)[:, None].repeat(1, 4, 1, 1)
    assert_close(
        *(module(query, key, key, m, return_weights=return_weights) for m in (mask, whole))
    )


@pytest.mark.parametrize("rope", [False, True])
def test_only_rope_makes_it_notice_the_order(rope):
    module, x, order = MultiHeadAttention(8, 2, rope=rope), torch.randn(1, 4, 8), [2, 0, 3, 1]
    shuffled = x[:, order]
    same = module(shuffled, shuffled, shuffled).allclose(module(x, x, x)[:, order], atol=1e-5)
    assert same != rope


@pytest.mark.parametrize("return_weights", [False, True])
def test_dropout_acts_in_training_only(return_weights):
    module, x = MultiHeadAttention(8, 2, dropout=0.5), torch.randn(2, 4, 8)

    def repeats():
        return torch.equal(*(module(x, x, x, return_weights=return_weights)[0] for _ in range(2)))

    assert not repeats()
    module.eval()
    assert repeats()


def test_a_copy_has_the_dtype_and_mode_of_the_original_but_not_its_storage():
    theirs = nn.MultiheadAttention(8, 2, dropout=0.3, dtype=torch.float64).eval()
    ours = MultiHeadAttention.from_torch(theirs)
    assert (ours.w_q.weight.dtype, ours.training, ours.dropout) == (torch.float64, False, 0.3)
    nn.init.zeros_(ours.w_q.weight)
    assert theirs.in_proj_weight.all()


@pytest.mark.parametrize("extra", [{"kdim": 4}, {"add_bias_kv": True}, {"add_zero_attn": True}])
def test_what_cannot_be_copied_faithfully_is_refused(extra):
    with pytest.raises(ValueError, match="plain nn.MultiheadAttention"):
        MultiHeadAttention.from_torch(nn.MultiheadAttention(8, 2, **extra))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiHeadAttention(10, 4), "divides d_model"),
        (lambda: MultiHeadAttention(8, 0), "positive nhead"),
        (lambda: MultiHeadAttention(6, 2, rope=True), "must be even"),
        (lambda: MultiHeadAttention(8, 2, 1.5), "probability"),
        (lambda: MultiHeadAttention(8, 2)(*torch.ones(3, 5, 8)), r"\(batch, length, 8\)"),
        (lambda: MultiHeadAttention(8, 2)(*torch.ones(3, 1, 5, 6)), r"\(batch, length, 8\)"),
        (lambda: split_heads(torch.ones(1, 2, 10), 4), "divides d_model"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
