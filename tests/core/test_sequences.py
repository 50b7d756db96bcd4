import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.core.decoding import greedy_decode
from tfm_helpers.core.training import count_target_tokens, teacher_forcing_loss

BOS, EOS = 2, 3
ROWS = [[4, 5, 6, 7], [6], [7, 4], [5, 5, 4]]


def make_model():
    return tfm.EncoderDecoder(8, 8, 16, 2, 1, 32, dropout=0.0)


def reversing(rows):
    return tfm.pad(rows), tfm.pad([[BOS, *reversed(row), EOS] for row in rows])


def test_the_loss_equals_a_loop_over_the_real_tokens():
    model, losses = make_model(), []
    for row in ROWS:
        source, target = reversing([row])
        for end in range(1, target.size(1)):
            losses.append(-model(source, target[:, :end])[0, -1].log_softmax(0)[target[0, end]])
    batch = reversing(ROWS)
    assert count_target_tokens(batch) == len(losses) == 14
    torch.testing.assert_close(teacher_forcing_loss(model, batch), torch.stack(losses).mean())


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_the_count_makes_the_mean_independent_of_the_batching(cut):
    model, parts = make_model(), [reversing(ROWS[:cut]), reversing(ROWS[cut:])]
    mean = tfm.evaluate(model, teacher_forcing_loss, parts, count=count_target_tokens)
    assert mean == pytest.approx(teacher_forcing_loss(model, reversing(ROWS)).item(), rel=1e-5)


def test_nothing_to_predict_gives_zero_and_not_nan():
    model, batch = make_model(), (tfm.pad([[4]]), tfm.pad([[BOS]], 3))
    loss = teacher_forcing_loss(model, batch)
    loss.backward()
    assert loss == 0 and count_target_tokens(batch) == 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("target", [torch.tensor([[BOS]]), torch.tensor([BOS, 4, EOS])])
def test_a_target_that_cannot_be_shifted_is_refused(target):
    with pytest.raises(ValueError, match="target must be"):
        teacher_forcing_loss(make_model(), (tfm.pad([[4]]), target))


def test_what_fit_teaches_is_what_decoding_writes():
    model, batch = make_model(), reversing(ROWS)
    tfm.fit(model, teacher_forcing_loss, [batch], epochs=120, lr=0.02, count=count_target_tokens)
    assert greedy_decode(model, batch[0], bos_id=BOS, eos_id=EOS) == [row[::-1] for row in ROWS]
