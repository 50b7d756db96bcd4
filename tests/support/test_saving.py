"""A saved model opens whole: in another process, after a crash, and in later versions."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import tfm_helpers as tfm

STORED = Path(__file__).parent / "stored"
VOCAB = tfm.Vocabulary(["<pad>", "<unk>", *"球赛股票ab\ud83d"])
TEXTS = ["球赛", "股票Ab", "", "新"]


def make(kind="fast", seed=0):
    torch.manual_seed(seed)
    sizes = len(VOCAB), 8, 2, 1, 8, 3
    if kind == "fast":
        model = tfm.FastClassifier(*sizes, ngrams=torch.tensor([[4, 5, 6], [2, 3, 0]]), max_len=16)
    else:
        model = tfm.TransformerClassifier(*sizes, positions=kind)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return tfm.TextClassifier(model, VOCAB, ["01", "体育", "NA"], 16, lowercase=kind == "fast")


def same(a, b):
    return a.labels == b.labels and torch.equal(a.probabilities(TEXTS), b.probabilities(TEXTS))


@pytest.mark.parametrize("kind", ["fast", "sinusoidal", "learned", "rope"])
def test_a_round_trip_changes_nothing(tmp_path, kind):
    model = make(kind)
    model.save(tmp_path / "模型" / "new")
    state = torch.get_rng_state()
    assert same(tfm.TextClassifier.load(str(tmp_path / "模型" / "new")), model)
    assert torch.equal(torch.get_rng_state(), state)
    assert sorted(file.suffix for file in tmp_path.rglob("*.*")) == [".json", ".safetensors"]


def test_it_loads_in_a_fresh_process(tmp_path):
    model = make()
    model.save(tmp_path)
    code = (
        "import sys, tfm_helpers as tfm; "
        f"print(tfm.TextClassifier.load(sys.argv[1]).probabilities({TEXTS!a}).tolist())"
    )
    command, root = [sys.executable, "-c", code, tmp_path], Path(tfm.__file__).parents[1]
    output = subprocess.run(command, capture_output=True, check=True, cwd=root).stdout
    torch.testing.assert_close(torch.tensor(json.loads(output)), model.probabilities(TEXTS))


@pytest.mark.parametrize("name", ["v1-plain", "v1-fast", "v2-fast-int8"])
def test_every_released_format_gives_its_old_answers(name):
    """Never remake these folders. A new format adds its own."""
    expected = json.loads((STORED / f"{name}.json").read_text(encoding="utf-8"))
    actual = tfm.TextClassifier.load(STORED / name).probabilities(expected["texts"])
    torch.testing.assert_close(actual, torch.tensor(expected["probabilities"]))


def test_a_model_of_the_first_format_can_be_saved_over(tmp_path):
    folder = shutil.copytree(STORED / "v1-fast", tmp_path / "copy")
    make().save(folder)
    assert same(tfm.TextClassifier.load(folder), make()) and len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(("function", "call"), [*itertools.product(["fsync", "replace"], [0, 1])])
def test_a_crash_while_saving_spares_the_previous_model(tmp_path, monkeypatch, function, call):
    old, calls, real = make(), itertools.count(), getattr(os, function)
    old.save(tmp_path)

    def crashing(*arguments):
        if next(calls) == call:
            raise OSError("No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, function, crashing)
    with pytest.raises(OSError, match="No space"):
        make(seed=1).save(tmp_path)
    assert same(tfm.TextClassifier.load(tmp_path), old)


def test_saving_again_replaces_the_model_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    make().save(tmp_path)
    make(seed=1).save(tmp_path)
    assert same(tfm.TextClassifier.load(tmp_path), make(seed=1))
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "newer"),
        ({"weights": "../other.safetensors"}, "damaged"),
        ({"parts": {"labels": {"value": ["a"]}}}, "damaged"),
        ({"parts": {"vocab": {"tokens": None}}}, "damaged"),
        ({"config": {"vocab_size": 9}}, "damaged"),
        ({"model": "other"}, "damaged"),
        ({"parts": {"max_len": {"value": 17}}}, "damaged"),
    ],
    ids=str,
)
def test_a_changed_description_is_refused(tmp_path, change, message):
    make().save(tmp_path)
    file = tmp_path / "model.json"
    saved = json.loads(file.read_bytes())
    change = change | {"parts": saved["parts"] | change.get("parts", {})}
    file.write_text(json.dumps(saved | change), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        tfm.TextClassifier.load(tmp_path)


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_cut_or_missing_file_is_refused(tmp_path, pattern):
    make().save(tmp_path)
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(ValueError, match="damaged"):
        tfm.TextClassifier.load(tmp_path)
    file.unlink()
    with pytest.raises(FileNotFoundError, match=file.name):
        tfm.TextClassifier.load(tmp_path)


def test_saving_never_replaces_what_is_not_ours(tmp_path):
    (tmp_path / "model.json").write_bytes(b"{}")
    for place in (tmp_path, tmp_path / "model.json"):
        with pytest.raises(ValueError, match="another"):
            make().save(place)
    assert (tmp_path / "model.json").read_bytes() == b"{}"


@pytest.mark.parametrize("moment", range(4))
def test_a_save_that_meets_another_at_any_moment_leaves_a_whole_model(
    tmp_path, monkeypatch, moment
):
    mine, theirs, moments, real = make(), make(seed=1), itertools.count(), os.replace
    mine.save(tmp_path)  # the same weights again, as when a finished script is run twice

    def replace(*paths):
        if next(moments) == moment:
            theirs.save(tmp_path)
        real(*paths)
        if next(moments) == moment:
            theirs.save(tmp_path)

    monkeypatch.setattr(os, "replace", replace)
    mine.save(tmp_path)
    assert same(tfm.TextClassifier.load(tmp_path), theirs if moment == 3 else mine)
    assert len(list(tmp_path.iterdir())) == (3 if moment == 2 else 2)  # a leftover does no harm


def test_a_folder_loads_at_all_times_while_others_save_to_it(tmp_path):
    models = [make(seed=seed) for seed in range(2)]
    models[0].save(tmp_path)

    def save_and_load(number):
        models[number % 2].save(tmp_path)
        return tfm.TextClassifier.load(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(save_and_load, range(40)))
    assert all(any(same(model, saved) for saved in models) for model in loaded)
