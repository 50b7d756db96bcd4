"""A checkpoint resumes its own run exactly, and no other run."""

import copy
import random
import shutil
import subprocess
import sys
from collections import namedtuple
from functools import partial
from pathlib import Path

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, WeightedRandomSampler

import tfm_helpers as tfm

STORED = Path(__file__).parent / "stored"
IDS = numpy.random.default_rng(0).integers(1, 12, (24, 5))
ROWS = [(ids, int(ids[0] > 5)) for ids in IDS]


def smoothed(share):
    return lambda model, batch: F.cross_entropy(model(batch[0]), batch[1], label_smoothing=share)


def stopping_at(step):
    """For `on_gradients`, which only real steps call."""
    steps = []

    def count(model):
        steps.append(model)
        if len(steps) == step:
            raise KeyboardInterrupt

    return count


def weighted(first):
    return DataLoader(ROWS, 8, sampler=WeightedRandomSampler([first] * 12 + [1.0] * 12, 24))


def own_seed(seed=0, **options):
    data = [(ids.tolist(), label) for ids, label in ROWS]
    return tfm.make_batches(data, 8, shuffle=True, seed=seed, **options)


def run(folder, seed=0, sizes=None, change=None, train=None, loss=None, **options):
    if seed is None:
        torch.seed()
    else:
        torch.manual_seed(seed)
        random.seed(seed)
        numpy.random.seed(seed)
    sizes = {"d_model": 16, "nhead": 2, "num_layers": 1, "dim_ff": 32, **(sizes or {})}
    model = tfm.TransformerClassifier(12, num_classes=2, **sizes)
    if change:
        change(model)
    train = train() if train else DataLoader(ROWS, 8, shuffle=True)
    options = {"epochs": 2, "score_fn": tfm.classification_accuracy, **options}
    valid = options.pop("valid", lambda: DataLoader(ROWS[:8], 4))()
    return model, tfm.fit(model, loss or smoothed(0.1), train, valid, checkpoint=folder, **options)


def use_gelu(model):
    model.encoder.layers[0].feed_forward.activation = "gelu"


def smaller_eps(model):
    for norm in model.modules():
        if isinstance(norm, nn.LayerNorm):
            norm.eps = 1e-6


def penalised(model, batch):
    return smoothed(0.1)(model, batch) + 1e-6 * sum(p.square().sum() for p in model.parameters())


def hinge(power):
    return lambda model, batch: F.multi_margin_loss(model(batch[0]), batch[1], power)


def class_weights(*weights):
    return lambda model, batch: F.cross_entropy(model(batch[0]), batch[1], torch.tensor(weights))


def one_rare_row():
    return DataLoader([(ids, int(number == 5)) for number, ids in enumerate(IDS)], 2)


CONVERGED = {"loss": hinge(1), "epochs": 12, "lr": 0.03, "sizes": {"dropout": 0.0}}
RARE = {"train": one_rare_row, "epochs": 1}


def smoothed_in_training(model, batch):
    return smoothed(0.2 if model.training else 0.1)(model, batch)


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({}, {"train": lambda: DataLoader([(x[::-1].copy(), y) for x, y in ROWS], 8)}, "data"),
        ({}, {"train": lambda: DataLoader(ROWS, 8)}, "batches"),
        ({}, {"train": lambda: DataLoader(ROWS, 9, shuffle=True)}, "batches"),
        ({"train": partial(weighted, 1.0)}, {"train": partial(weighted, 3.0)}, "batches"),
        ({"train": own_seed}, {"train": partial(own_seed, 1)}, "batches"),
        ({"train": own_seed}, {"train": partial(own_seed, pad_to=3)}, "batches"),
        ({}, {"loss": smoothed(0.12)}, "loss function"),
        ({}, {"loss": smoothed_in_training}, "loss function"),
        ({}, {"schedule": lambda step, total, warmup: 1.0}, "schedule"),
        ({}, {"score_fn": lambda model, batch: -smoothed(0)(model, batch)}, "score_fn"),
        ({}, {"count": lambda batch: batch[0].numel()}, "batches"),
        ({}, {"sizes": {"nhead": 4}}, "model"),
        ({}, {"sizes": {"dropout": 0.2}}, "model"),
        ({}, {"sizes": {"positions": "rope"}}, "model"),
        ({}, {"change": use_gelu}, "model"),
        ({}, {"change": lambda model: model.head.requires_grad_(False)}, "frozen weights"),
        ({}, {"sizes": {"embedding_std": 1.0}}, "starting weights"),
        ({}, {"seed": 1}, "seed"),
        ({}, {"eps": 1e-3}, "eps"),
        ({}, {"change": lambda model: model.double()}, "type of the weights"),
        ({}, {"change": smaller_eps}, "model"),
        ({}, {"loss": penalised}, "loss function"),
        ({"precision": "bf16"}, {"precision": "bf16", "loss": smoothed(0.12)}, "loss function"),
        (CONVERGED, CONVERGED | {"loss": hinge(2)}, "loss function"),
        (CONVERGED, CONVERGED | {"score_fn": lambda model, batch: torch.tensor(1.0)}, "score_fn"),
        (RARE | {"loss": class_weights(1.0, 1)}, RARE | {"loss": class_weights(1.0, 9)}, "loss"),
    ],
)
def test_any_other_run_is_refused_and_nothing_is_changed(tmp_path, first, second, named):
    run(tmp_path, **first)
    before, built = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def remember(model):
        second.get("change", id)(model)
        built.extend([model, copy.deepcopy(model)])

    with pytest.raises(ValueError, match=f"another run. These differ: [^.]*{named}"):
        run(tmp_path, **second | {"change": remember})
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    torch.testing.assert_close(built[0].state_dict(), built[1].state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("train", [None, own_seed, partial(weighted, 2.0)])
@pytest.mark.parametrize(("step", "precision"), [(2, "fp32"), (4, "fp32"), (11, "fp16")])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, step, precision, train, device):
    options = {"epochs": 4, "train": train, "precision": precision, "device": device}
    unbroken, expected = run(None, **options)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, on_gradients=stopping_at(step), **options)
    steps = []
    resumed, history = run(tmp_path, on_gradients=steps.append, **options)
    assert len(steps) == 12 - (step - 1) // 3 * 3
    assert history.step_loss == expected.step_loss and history.best_epoch == expected.best_epoch
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


class Augmented(Dataset):
    def __init__(self, draw=None):
        self.draw, self.generator = draw, numpy.random.default_rng(0)

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        ids, label = ROWS[index]
        return numpy.roll(ids, int(5 * (self.draw or self.generator.random)())), label


class Stream(IterableDataset):
    def __init__(self):
        self.rows, self.epoch = list(ROWS), 0

    def __len__(self):
        return len(ROWS)

    def __iter__(self):
        self.epoch += 1
        random.Random(self.epoch).shuffle(self.rows)
        return iter(self.rows)


def python_draw():
    return random.gauss(0, 1)  # it draws two numbers at a time, and keeps one


def numpy_draw():
    return numpy.random.randn()


def noisy_loss(model, batch):
    return smoothed(0.1)(model, batch) * (5 + python_draw() + numpy_draw())


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (partial(Augmented, python_draw), {}),
        (partial(Augmented, numpy_draw), {}),
        (Augmented, {}),
        (Stream, {}),
        (ROWS.copy, {"loss": noisy_loss}),
        (ROWS.copy, {"epochs": numpy.int64(3), "schedule": lambda *_: numpy.float32(0.5)}),
    ],
)
def test_a_checkpoint_changes_no_result_wherever_the_random_numbers_come_from(
    tmp_path, data, options
):
    def loader():
        return DataLoader(data(), 8)

    options = {"epochs": 3, "train": loader, "valid": loader} | options
    expected = run(None, **options)[1]
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, on_gradients=stopping_at(5), **options)
    history = run(tmp_path, **options)[1]
    assert (history.step_loss, history.valid_loss) == (expected.step_loss, expected.valid_loss)


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_a_cell_may_be_run_again_with_the_model_and_the_loader_that_it_used(tmp_path, dropout):
    expected = run(None, sizes={"dropout": dropout}, train=own_seed, valid=own_seed, epochs=4)[1]
    torch.manual_seed(0)
    model, train = tfm.TransformerClassifier(12, 16, 2, 1, 32, 2, dropout), own_seed()
    valid = own_seed()
    cell = partial(tfm.fit, model, smoothed(0.1), train, valid, epochs=4, checkpoint=tmp_path)
    cell = partial(cell, score_fn=tfm.classification_accuracy)
    for step in (5, 6):
        with pytest.raises(KeyboardInterrupt):
            cell(on_gradients=stopping_at(step))
    assert cell().step_loss == cell().step_loss == expected.step_loss


def test_code_that_sets_no_seed_resumes(tmp_path):
    first = run(tmp_path, seed=None)[1]
    assert run(tmp_path, seed=None)[1] == first


def test_batchnorm_and_the_random_numbers_of_python_are_left_alone(tmp_path):
    Batch = namedtuple("Batch", "x y")

    def train(folder):
        torch.manual_seed(0)
        random.seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
        batches = [Batch(torch.randn(6, 3), numpy.arange(6) % 2) for _ in range(2)]

        def loss(model, batch):
            return F.cross_entropy(model(batch.x * random.random()), torch.tensor(batch.y))

        tfm.fit(model, loss, batches, epochs=3, checkpoint=folder)
        return model.state_dict()

    for _ in range(2):
        torch.testing.assert_close(train(tmp_path), train(None), atol=0, rtol=0)


@pytest.mark.slow
def test_another_process_with_other_threads_resumes(tmp_path):
    expected = run(tmp_path)[1]
    code = (
        "import runpy, sys, torch; torch.set_num_threads(3); "
        "print(runpy.run_path(sys.argv[1])['run'](sys.argv[2])[1].seconds)"
    )
    command, root = [sys.executable, "-c", code, __file__, tmp_path], Path(tfm.__file__).parents[1]
    output = subprocess.run(command, capture_output=True, check=True, cwd=root).stdout
    assert output.decode().strip() == str(expected.seconds)


def plain_run(folder, scale=1, **options):
    """Three epochs of two steps, with nothing random in them."""
    model = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(torch.linspace(-1, 1, 6), model.parameters())
    batches = [(torch.eye(2) * n * scale, torch.tensor([0, 1])) for n in (1, 2)]
    options |= {"epochs": 3, "lr": 0.1, "checkpoint": folder}
    return tfm.fit(model, tfm.classification_loss, batches, **options)


@pytest.mark.parametrize("name", ["v1-checkpoint", "v2-checkpoint"])
def test_a_checkpoint_of_every_released_format_resumes(tmp_path, name):
    """Never remake these folders. A new format adds its own."""
    folder, steps = shutil.copytree(STORED / name, tmp_path / "copy"), []
    with pytest.raises(ValueError, match="differ: data"):
        plain_run(folder, scale=2)
    resumed = plain_run(folder, on_gradients=steps.append)
    assert len(steps) == 4
    assert resumed.step_loss == pytest.approx(plain_run(None).step_loss, rel=1e-4)
    assert plain_run(folder) == resumed
