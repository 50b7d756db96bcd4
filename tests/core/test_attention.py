import math
import random

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tfm_helpers import attention, fused_attention, subsequent_mask

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def readable(*inputs, **options):
    return attention(*inputs, **options)[0]


both_paths = pytest.mark.parametrize("attend", [readable, fused_attention])


def leaves(*shapes, **options):
    return [torch.randn(shape, requires_grad=True, **options) for shape in shapes]


def test_it_equals_the_formula_worked_one_number_at_a_time():
    query, key, value = torch.randn(2, 3), torch.randn(4, 3), torch.randn(4, 5)
    output, weights = attention(query, key, value)
    for i in range(2):
        powers = [math.exp(float(query[i] @ key[j]) / math.sqrt(3)) for j in range(4)]
        row = [power / sum(powers) for power in powers]
        assert weights[i].tolist() == pytest.approx(row, abs=1e-6)
        assert_close(output[i], sum(row[j] * value[j] for j in range(4)))


@both_paths
def test_it_equals_pytorch_in_outputs_and_gradients(attend):
    inputs = leaves((2, 3, 4, 8), (2, 3, 5, 8), (2, 3, 5, 6))
    mask = (torch.rand(2, 3, 4, 5) < 0.6) | (torch.arange(5) == 0)
    ours, theirs = attend(*inputs, mask), F.scaled_dot_product_attention(*inputs, mask)
    upstream = torch.randn_like(ours)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y, inputs, upstream) for y in (ours, theirs)))


def test_the_two_paths_agree_for_random_shapes_and_masks():
    rng = random.Random(0)
    for _ in range(200):
        batch = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
        queries, keys, d_k, d_v = (rng.randint(1, 5) for _ in range(4))
        shared = [rng.choice([1, size]) for size in batch]
        inputs = leaves((*batch, queries, d_k), (*shared, keys, d_k), (*shared, keys, d_v))
        full = rng.choice([[keys], [queries, keys], [*batch[:1], queries, keys]])
        mask = torch.rand([rng.choice([1, size, size]) for size in full]) < 0.6
        mask = mask[None] if mask.dim() == 2 else mask  # two axes can be ambiguous
        (output, weights), fused = attention(*inputs, mask), fused_attention(*inputs, mask)
        assert_close(output, fused)
        assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (output, fused)))
        totals = weights.sum(dim=-1)
        assert_close(totals, (totals > 0).float())


@both_paths
@pytest.mark.parametrize("batch", [(3,), (3, 3), (3, 3, 3)])
def test_a_mask_with_three_axes_goes_with_the_batch_and_never_with_the_heads(attend, batch):
    x, mask = torch.randn(*batch, 4, 2), torch.rand(3, 4, 4) < 0.5
    alone = [attend(x[row], x[row], x[row], mask[row]) for row in range(3)]
    assert_close(attend(x, x, x, mask), torch.stack(alone))


@both_paths
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("autocast", [False, True])
def test_a_query_with_nothing_to_see_gets_zeros_and_finite_gradients(attend, dtype, autocast):
    inputs = leaves(*[(2, 2, 3, 4)] * 3, dtype=torch.float32 if autocast else dtype)
    mask = subsequent_mask(3) & torch.tensor([[[False, True, True]], [[False, False, False]]])
    with torch.autocast("cpu", dtype, enabled=autocast and dtype != torch.float32):
        output = attend(*inputs, mask)
    assert output.dtype == dtype
    assert not output[1].any() and not output[0, :, 0].any()
    assert_close(output.float(), readable(*(x.float() for x in inputs), mask), atol=0.05, rtol=0)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(output.sum(), inputs))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_masked_key_gets_exactly_no_weight_however_well_it_matches(dtype):
    query = torch.full((1, 4), 100.0, dtype=dtype)
    key = torch.tensor([[-100.0] * 4, [100.0] * 4], dtype=dtype)
    assert attention(query, key, key, torch.tensor([True, False]))[1].tolist() == [[1, 0]]


def test_scores_that_fit_fp16_only_once_scaled_do_not_overflow():
    x = torch.full((2, 64), 40.0, dtype=torch.float16)  # x · x = 102,400
    assert attention(x, x, x)[1].tolist() == [[0.5, 0.5], [0.5, 0.5]]


@both_paths
def test_no_keys_at_all_gives_zeros(attend):
    query, key = torch.randn(2, 2, 3, 4), torch.randn(2, 2, 0, 4)
    for mask in (None, torch.ones(2, 1, 0, dtype=torch.bool)):
        assert torch.equal(attend(query, key, key, mask), torch.zeros(2, 2, 3, 4))


@both_paths
def test_dropout_drops_weights_and_keeps_their_mean(attend):
    output = attend(torch.zeros(2000, 1), torch.zeros(4, 1), torch.eye(4), dropout=0.5)
    assert output.unique().tolist() == [0, 0.5]
    assert output.mean().item() == pytest.approx(0.25, abs=0.02)


@both_paths
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_mask_of_numbers_is_refused(attend, dtype):
    x = torch.randn(2, 3, 4)
    with pytest.raises(ValueError, match=r"mask\.bool\(\)"):
        attend(x, x, x, torch.ones(3, 3, dtype=dtype))


@both_paths
@pytest.mark.parametrize("shape", [(2, 3), (4,), (5, 3, 3), (2, 3, 2), (2, 2, 2, 3, 3)])
def test_a_mask_that_does_not_fit_is_refused(attend, shape):
    x = torch.randn(2, 5, 3, 4)
    with pytest.raises(ValueError, match="does not fit"):
        attend(x, x, x, torch.ones(shape, dtype=torch.bool))


@both_paths
@pytest.mark.parametrize(
    "shapes",
    [
        [(4,), (3, 4), (3, 4)],
        [(3, 4), (3, 5), (3, 4)],
        [(3, 4), (3, 4), (2, 4)],
        [(2, 3, 4), (5, 3, 4), (5, 3, 4)],
        [(2, 3, 4), (2, 3, 4), (5, 3, 4)],
    ],
)
def test_inputs_that_do_not_fit_are_refused(attend, shapes):
    with pytest.raises(ValueError, match="Attention needs query"):
        attend(*leaves(*shapes))


@pytest.mark.gpu
@both_paths
@pytest.mark.parametrize(("dtype", "atol"), list(zip(DTYPES, [1e-4, 0.03, 0.2], strict=True)))
@pytest.mark.parametrize("shape", [(7, 7), (4, 1, 7), (4, 7, 1), (4, 7, 7), (4, 4, 7, 7)])
def test_cuda_equals_the_cpu_with_empty_rows(attend, dtype, atol, shape):
    inputs = leaves(*[(4, 4, 7, 16)] * 3)
    mask = torch.rand(shape) < 0.6
    mask[0] = False
    expected = readable(*inputs, mask)
    actual = attend(*(x.to("cuda", dtype) for x in inputs), mask.cuda()).float().cpu()
    upstream = torch.randn_like(expected)
    assert_close(actual, expected, atol=atol, rtol=atol)
    gradients = [torch.autograd.grad(y, inputs, upstream) for y in (actual, expected)]
    assert_close(*gradients, atol=atol, rtol=atol)
