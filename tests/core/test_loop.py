import copy
import math
import pickle

import pytest
import torch
from torch import nn

import tfm_helpers as tfm


def make(dropout=0.0):
    torch.manual_seed(0)
    return tfm.TransformerClassifier(12, 16, 2, 1, 32, 2, dropout)


def batches(sizes=(8, 8, 8), seed=0):
    ids = torch.randint(1, 12, (sum(sizes), 5), generator=torch.Generator().manual_seed(seed))
    return list(zip(ids.split(sizes), (ids[:, 0] > 5).long().split(sizes), strict=True))


def fit(model, train=None, valid=None, loss=tfm.classification_loss, **options):
    return tfm.fit(model, loss, train or batches(), valid, **options)


def same(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


def failing_at(step, error):
    calls = []

    def loss(model, batch):
        calls.extend([1] * model.training)
        if len(calls) == step:
            raise error
        return tfm.classification_loss(model, batch)

    return loss


def scripted(scores, snapshots):
    def score(model, batch):
        snapshots.append(copy.deepcopy(model))
        return torch.tensor(scores[len(snapshots) - 1])

    return score


def test_it_learns_and_the_rate_ends_at_zero():
    model = make()
    history = fit(model, epochs=30, lr=0.01, warmup_steps=10)
    assert history.train_loss[-1] < history.train_loss[0] / 5
    assert history.step_lr[0] == pytest.approx(0.001) and history.step_lr[9] == 0.01
    assert history.step_lr[-1] == 0 and len(history.step_loss) == 90 and not model.training


@pytest.mark.parametrize(("total", "warmup"), [(10, 0), (10, 3), (1000, 400)])
def test_schedule_rises_then_falls(total, warmup):
    shares = [tfm.warmup_cosine(step, total, warmup) for step in range(1, total + 1)]
    assert shares[:warmup] == sorted(shares[:warmup])
    assert shares[warmup:] == sorted(shares[warmup:], reverse=True)
    assert shares[-1] == 0 and 0.9 < max(shares) <= 1


def test_patience_stops_and_the_best_epoch_is_kept():
    model, seen = make(), []
    score = scripted([0.5, 0.4, 0.8, 0.7, 0.6, 0.9], seen)
    history = fit(model, valid=batches((4,)), epochs=6, score_fn=score, patience=2)
    assert (history.stopped, history.best_epoch, len(history.train_loss)) == ("patience", 3, 5)
    assert same(model, seen[2]) and not same(model, seen[4])


def test_an_interrupt_keeps_the_best_weights_and_goes_on_to_the_caller():
    model, seen = make(), []
    loss, score = failing_at(8, KeyboardInterrupt), scripted([0.9, 0.1], seen)
    with pytest.raises(KeyboardInterrupt, match="7 steps.*best epoch, 1") as caught:
        fit(model, valid=batches((4,)), loss=loss, score_fn=score)
    history = caught.value.history
    assert (history.stopped, history.best_epoch) == ("interrupted", 1) and same(model, seen[0])


def test_a_non_finite_loss_names_the_step_and_spares_the_weights():
    model, factors = make(), iter([1, 1, math.nan])
    with pytest.raises(tfm.NonFiniteLossError, match="(?s)step 3.*learning rate") as caught:
        fit(model, loss=lambda m, b: tfm.classification_loss(m, b) * next(factors))
    assert all(p.isfinite().all() for p in model.parameters())
    assert len(pickle.loads(pickle.dumps(caught.value)).history.step_loss) == 2


def test_running_out_of_memory_names_the_cures():
    cures = "(?s)accumulate.*max_len.*precision.*checkpoint_activations"
    with pytest.raises(torch.OutOfMemoryError, match=cures):
        fit(make(), loss=failing_at(2, torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(RuntimeError, match="something else"):
        fit(make(), loss=failing_at(2, RuntimeError("something else")))


def first_gradients(train, dropout=0.0, **options):
    found = []

    def record(model):
        found.append(torch.cat([p.grad.flatten().cpu() for p in model.parameters()]))

    fit(make(dropout), train, epochs=1, on_gradients=record, **options)
    return found[0]


def test_uneven_accumulation_gives_the_gradient_of_the_big_batch():
    whole = first_gradients(batches((19,)))
    torch.testing.assert_close(first_gradients(batches((8, 8, 3)), accumulate=4), whole)


def test_activation_checkpointing_changes_no_gradient():
    plain = first_gradients(batches(), 0.3)
    torch.testing.assert_close(first_gradients(batches(), 0.3, checkpoint_activations=True), plain)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_gives_nearly_the_same_gradient(precision):
    exact, mixed = first_gradients(batches()), first_gradients(batches(), precision=precision)
    assert 0 < (exact - mixed).norm() < 0.1 * exact.norm()


def test_evaluate_weighs_batches_by_size():
    model = make()
    parts, whole = (
        tfm.evaluate(model, tfm.classification_loss, batches(sizes)) for sizes in [(8, 1), (9,)]
    )
    assert parts == pytest.approx(whole, abs=1e-6) and model.training


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 0},
        {"lr": -1},
        {"eps": 0},
        {"patience": 2},
        {"precision": "int4"},
        {"device": "x"},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit(make(), **options)


def test_activation_checkpointing_needs_our_stacks():
    with pytest.raises(ValueError, match="Encoder or a Decoder"):
        fit(nn.Embedding(12, 2), checkpoint_activations=True)


def test_mps_is_opt_in(monkeypatch):
    monkeypatch.delenv("TFM_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert tfm.pick_device().type == "cpu"
    monkeypatch.setenv("TFM_DEVICE", "mps")
    assert tfm.pick_device().type == "mps" and tfm.pick_device("cpu").type == "cpu"


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    fit(make(), epochs=1, checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="differ: data"):
        fit(make(), batches(seed=1), epochs=1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="differ: optimiser"):
        fit(make(), epochs=1, lr=0.5, checkpoint=tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.gpu
def test_cuda_trains_as_the_cpu_does():
    on_cuda = make()
    losses = fit(on_cuda, epochs=3).step_loss
    assert next(on_cuda.parameters()).is_cuda
    assert losses == pytest.approx(fit(make(), epochs=3, device="cpu").step_loss, abs=1e-3)


def test_a_model_whose_logits_are_nan_gets_nothing_right():
    logits = torch.tensor([[torch.nan, 0], [0, torch.nan], [0, -torch.inf], [1, 1]])
    batch = logits, torch.tensor([0, 1, 0, 0])
    assert tfm.classification_accuracy(torch.nn.Identity(), batch) == 0.5
