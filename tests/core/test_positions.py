import math

import pytest
import torch
from torch.testing import assert_close

from tfm_helpers import LearnedPositions, PositionalEncoding, TokenEmbedding, rope, sinusoids


@pytest.mark.parametrize("d_model", [1, 2, 7, 16])
def test_sinusoids_equal_the_scalar_formula(d_model):
    table = sinusoids(5000, d_model)
    assert table.shape == (5000, d_model) and table.dtype == torch.float32
    for position in (0, 1, 37, 4999):
        angles = [position / 10_000 ** (column // 2 * 2 / d_model) for column in range(d_model)]
        expected = [math.cos(a) if column % 2 else math.sin(a) for column, a in enumerate(angles)]
        assert table[position].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_table_is_added_and_moves_with_the_module_but_is_neither_trained_nor_saved():
    module, x = PositionalEncoding(6, max_len=9), torch.randn(2, 4, 6)
    assert_close(module(x), x + sinusoids(4, 6))
    assert not list(module.parameters()) and not module.state_dict()
    assert module.to("meta").table.is_meta


def test_only_the_learned_positions_in_use_get_a_gradient():
    module = LearnedPositions(4, max_len=5)
    module(torch.zeros(3, 2, 4), start=1).sum().backward()
    assert module.table.grad[:, 0].tolist() == [0, 3, 3, 0, 0]


@pytest.mark.parametrize("kind", [PositionalEncoding, LearnedPositions])
def test_added_positions_continue_from_start_up_to_max_len(kind):
    module, x = kind(4, max_len=5), torch.randn(2, 5, 4)
    assert_close(module(x[:, 3:], start=3), module(x)[:, 3:])
    assert module(x.bfloat16()).dtype == torch.bfloat16
    with pytest.raises(ValueError, match="6 tokens, but max_len is 5"):
        module(x, start=1)
    with pytest.raises(ValueError, match="0 or more"):
        module(x[:, :1], start=-1)
    for bad in (x[0], x[..., :1], x.long()):
        with pytest.raises(ValueError, match=r"\(batch, length, 4\)"):
            module(bad)


def test_rope_multiplies_each_pair_by_a_complex_turn():
    x = torch.randn(2, 5, 6)
    angles = torch.tensor([[p / 10_000 ** (i / 3) for i in range(3)] for p in range(7, 12)])
    turned = torch.view_as_complex(x.view(2, 5, 3, 2)) * torch.exp(1j * angles)
    assert_close(rope(x, start=7), torch.view_as_real(turned).flatten(-2))


def test_rope_scores_depend_on_the_distance_alone():
    query, key = torch.randn(2, 1, 8, dtype=torch.float64)

    def score(here, there):
        return (rope(query, here) * rope(key, there)).sum().item()

    assert score(3, 1) == pytest.approx(score(1003, 1001))
    assert score(3, 1) != pytest.approx(score(3, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rope_tells_distant_positions_apart_in_half_precision(dtype):
    x = torch.ones(4, 8)
    assert_close(rope(x.to(dtype), 3001), rope(x, 3001).to(dtype), atol=0.02, rtol=0)


@pytest.mark.parametrize("x", [torch.ones(4), torch.ones(2, 3), torch.ones(2, 4).long()])
def test_rope_refuses_what_it_cannot_turn(x):
    with pytest.raises(ValueError, match="even d_k"):
        rope(x)


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rope", "none"])
def test_the_embedding_is_the_scaled_token_plus_its_position(positions):
    module, ids = TokenEmbedding(9, 16, positions=positions), torch.tensor([[3, 3, 8]])
    added = module(ids)[0] - 4 * module.tokens.weight[ids[0]]
    if positions in ("rope", "none"):
        assert not added.any()
    else:
        assert_close(added, module.positions.table[:3])


def test_the_embedding_starts_at_the_scale_asked_for():
    assert TokenEmbedding(500, 16, std=0.3).tokens.weight.std().item() == pytest.approx(0.3, 0.1)


def test_an_unknown_kind_of_positions_is_refused():
    with pytest.raises(ValueError, match="sinusoidal.*'sine'"):
        TokenEmbedding(9, 4, positions="sine")
