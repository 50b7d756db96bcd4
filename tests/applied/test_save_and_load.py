"""What save_model takes comes back whole, and what would not is refused before anything is lost."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.applied.save_and_load import MODELS

STORED = Path(__file__).parents[1] / "support" / "stored"
IDS = torch.tensor([[2, 3, 4, 5, 0], [4, 5, 6, 2, 3]])
NGRAMS = torch.tensor([[4, 5, 6], [2, 3, 0]])
SIZES = {"d_model": 8, "nhead": 2, "num_layers": 1, "dim_ff": 12}
EXAMPLES = {
    "TransformerClassifier": lambda: tfm.TransformerClassifier(9, **SIZES, norm_first=False),
    "FastClassifier": lambda: tfm.FastClassifier(9, **SIZES, ngrams=NGRAMS),
    "FewRowsClassifier": lambda: tfm.FewRowsClassifier(9, **SIZES, ngrams=NGRAMS),
    "LSTMClassifier": lambda: tfm.LSTMClassifier(9, 8, 2, pooling="last"),
    "EncoderDecoder": lambda: tfm.EncoderDecoder(9, 7, **SIZES, decoder_layers=2, max_len=9),
    "LanguageModel": lambda: tfm.LanguageModel(9, **SIZES, positions="rope", tie_embeddings=True),
    "Tagger": lambda: tfm.Tagger(9, 3, **SIZES, crf=True, ngrams=NGRAMS, window=5),
    "Bert": lambda: tfm.Bert(9, **SIZES, eps=0.1, num_classes=3),
    "Llama": lambda: tfm.Llama(9, **SIZES, kv_heads=1, rope_base=50, tie_embeddings=True),
}
FORMS = {"fp32": lambda model: model, "bf16": nn.Module.bfloat16, "int8": tfm.quantise_int8}
ROWS = [("球赛很好", "体育"), ("股票涨了", "财经"), ("球队赢了", "体育"), ("股市跌了", "财经")]
OPTIONS = {"epochs": 3, "d_model": 4, "nhead": 1, "dim_ff": 4, "max_len": 8, "token_dropout": 0.0}


def make(name="LanguageModel"):
    model = EXAMPLES[name]().eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    return model


def answers(model):
    return model(IDS, IDS) if isinstance(model, tfm.EncoderDecoder) else model(IDS)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_comes_back_exactly(tmp_path, name, form):
    model = FORMS[form](make(name))
    state = torch.get_rng_state()
    tfm.save_model(tmp_path, model)
    loaded, parts = tfm.load_model(tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    assert type(loaded) is type(model) and not loaded.training and parts == {}
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert torch.equal(answers(loaded), answers(model))


def test_tied_weights_are_stored_once_and_stay_tied(tmp_path):
    model = tfm.LanguageModel(2000, **SIZES, tie_embeddings=True)
    tfm.save_model(tmp_path, model)
    loaded, _ = tfm.load_model(tmp_path)
    assert loaded.head.weight is loaded.embedding.tokens.weight
    assert sum(map(len, files(tmp_path).values())) < 2 * model.head.weight.nbytes


def test_a_pruned_model_saves(tmp_path):
    model = tfm.prune_units(make("EncoderDecoder"), 0.5)
    tfm.save_model(tmp_path, model)
    assert torch.equal(answers(tfm.load_model(tmp_path)[0]), answers(model))


def test_parts_come_back_as_they_were(tmp_path):
    subwords = tfm.Subwords.learn(["the cat sat", "the cat ran", "小猫 小猫"], 20)
    plain = {"tags": ["O", "B-人"], "tokens": {"tokens": [1, 2.5, None, True]}, "kind": "mine"}
    tfm.save_model(tmp_path, make(), subwords=subwords, vocab=subwords.vocab, **plain)
    parts = tfm.load_model(tmp_path)[1]
    assert parts.pop("vocab").tokens == subwords.vocab.tokens
    assert parts.pop("subwords").encode("the cat 小猫") == subwords.encode("the cat 小猫")
    assert parts == plain


class Mine(tfm.LanguageModel):
    pass


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("head", nn.Linear(8, 5)),
        ("head.weight", nn.Parameter(torch.zeros(9, 8))),  # no longer tied
        ("extra", nn.Linear(2, 2)),
        ("stack.norm", nn.Identity()),
        ("stack.norm.eps", 0.1),
        ("stack.layers.0.self_attention.nhead", 4),
        ("stack.layers.0.feed_forward.activation", "gelu"),
        ("stack.forward", print),
    ],
)
def test_a_changed_model_is_refused_and_the_earlier_one_stays(tmp_path, path, value):
    model, (owner, _, name) = make(), path.rpartition(".")
    tfm.save_model(tmp_path, model)
    before = files(tmp_path)
    setattr(model.get_submodule(owner), name, value)
    with pytest.raises(ValueError, match=f"changed after it was built.*{path}"):
        tfm.save_model(tmp_path, model)
    assert files(tmp_path) == before


def test_a_changed_table_of_sinusoids_is_refused(tmp_path):
    model = make("TransformerClassifier")
    model.embedding.positions.table.zero_()
    with pytest.raises(ValueError, match="positions.table"):
        tfm.save_model(tmp_path, model)


def test_other_classes_and_parts_are_refused(tmp_path):
    for model in (Mine(9, **SIZES), nn.Linear(2, 2), "model"):
        with pytest.raises(ValueError, match="could not be built again"):
            tfm.save_model(tmp_path, model)
    for part in ({0: "O"}, {"O"}, [torch.ones(2)], print):
        with pytest.raises(ValueError, match="tags=.*would not come back"):
            tfm.save_model(tmp_path, make(), tags=part)
    assert files(tmp_path) == {}


def test_a_given_model_must_be_like_the_saved_one(tmp_path):
    tfm.save_model(tmp_path, make())
    options = {**SIZES, "positions": "rope", "tie_embeddings": True}
    with pytest.raises(ValueError, match="nhead=2, and this one has 4"):
        tfm.load_model(tmp_path, tfm.LanguageModel(9, **options | {"nhead": 4}))
    other = Mine(9, **options | {"dim_ff": 4}).eval()
    before = answers(other)
    with pytest.raises(ValueError, match="differ in .*feed_forward"):
        tfm.load_model(tmp_path, other)
    assert torch.equal(answers(other), before)
    with pytest.raises(ValueError, match="holds a LanguageModel.*load_model"):
        tfm.TextClassifier.load(tmp_path)


@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("changed", [False, True])
def test_a_checkpoint_gives_the_weights_that_fit_left(tmp_path, validate, changed):
    model, classes = make("TransformerClassifier"), torch.tensor([0, 1])
    model.encoder.layers[0].self_attention.nhead += 2 * changed
    valid = [(IDS, 1 - classes)] if validate else None  # so the best epoch is not the last
    history = tfm.fit(
        model,
        tfm.classification_loss,
        [(IDS, classes)],
        valid,
        epochs=4,
        lr=0.1,
        checkpoint=tmp_path,
    )
    assert history.best_epoch != 4
    if changed:
        with pytest.raises(ValueError, match=r"load_model\(folder, model\)"):
            tfm.load_model(tmp_path)
    loaded, _ = tfm.load_model(tmp_path, make("TransformerClassifier") if changed else None)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_checkpoint_of_train_classifier_opens_as_a_classifier(tmp_path):
    trained = tfm.train_classifier(ROWS, ROWS, checkpoint=tmp_path, **OPTIONS)
    loaded, texts = tfm.TextClassifier.load(tmp_path), ["球赛", "股"]
    assert torch.equal(loaded.probabilities(texts), trained.probabilities(texts))
    with pytest.raises(ValueError, match="holds a checkpoint"):
        loaded.save(tmp_path)


def test_a_released_checkpoint_of_train_classifier_opens_and_resumes(tmp_path):
    """Never remake this folder. It was stopped after the first of three epochs."""
    folder = shutil.copytree(STORED / "released-classifier-checkpoint", tmp_path / "copy")
    with pytest.raises(ValueError, match="repeat that call"):
        tfm.TextClassifier.load(folder)
    losses = [0.5805126, 0.4420637, 0.4420637]  # of the same run in the release
    for _ in range(2):  # the second time, the folder is of today's format
        resumed = tfm.train_classifier(ROWS, ROWS, checkpoint=folder, **OPTIONS)
        assert resumed.history.valid_loss == pytest.approx(losses, rel=1e-4)
    assert tfm.TextClassifier.load(folder).labels == resumed.labels
    first = tfm.load_model(STORED / "released-classifier-checkpoint", resumed.model)[0]
    batches = tfm.make_batches(tfm.TextDataset(ROWS, resumed.vocab, resumed.labels), 4)
    loss = tfm.evaluate(first, tfm.classification_loss, batches)
    assert loss == pytest.approx(losses[0], rel=1e-4)
