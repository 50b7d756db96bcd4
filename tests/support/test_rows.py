"""A table is refused wherever a loop over it would give the names of its columns."""

from functools import partial

import pandas
import pytest

import tfm_helpers as tfm

TABLE = pandas.DataFrame({"text": ["球赛", "股票", "进球", "股价"], "label": ["体", "财"] * 2})
ROWS = list(zip(TABLE["text"], TABLE["label"], strict=True))
VOCAB = tfm.Vocabulary.build(TABLE["text"], 1)


def classifier():
    return tfm.TextClassifier(tfm.FastClassifier(len(VOCAB), num_classes=2), VOCAB, ["体", "财"])


@pytest.mark.parametrize("table", [TABLE, TABLE[["text"]], TABLE.set_axis([0, 1], axis=1)])
@pytest.mark.parametrize(
    "call",
    [
        lambda table: classifier().predict(table),
        lambda table: classifier().probabilities(table),
        lambda table: classifier().accuracy(table),
        lambda table: tfm.NgramBaseline(ROWS).predict(table),
        lambda table: tfm.grouped_split(table, lambda row: [row], [1]),
        lambda table: tfm.TextDataset(table, VOCAB, ["体", "财"]),
        lambda table: tfm.Subwords.learn(table, 50),
        lambda table: tfm.class_report(table, table),
        tfm.NgramBaseline,
        tfm.Vocabulary.build,
        tfm.diagnose_data,
        tfm.diagnose_history,
        tfm.make_batches,
        tfm.make_pair_batches,
        tfm.mean_interval,
        tfm.split,
        tfm.stratified_split,
        tfm.train_classifier,
    ],
)
def test_a_whole_dataframe_is_refused(call, table):
    with pytest.raises(ValueError, match="whole DataFrame"):
        call(table)


def test_a_dict_of_columns_is_refused():
    learn, report = partial(tfm.Subwords.learn, size=50), partial(tfm.class_report, ["体", "财"])
    for call in (classifier().predict, tfm.split, tfm.mean_interval, learn, report):
        with pytest.raises(ValueError, match="only the keys"):
            call(TABLE.to_dict("list"))


def test_a_column_is_read_as_its_values_whatever_its_index():
    column, model = TABLE["text"].iloc[::-1], classifier()
    assert model.probabilities(column).equal(model.probabilities(list(column)))
    assert tfm.split(column, (1, 1)) == tfm.split(list(column), (1, 1))


@pytest.mark.parametrize("method", ["predict", "probabilities", "accuracy"])
def test_cutting_a_long_text_is_reported_at_the_callers_line(method):
    rows = [("球" * 128, "体"), ("球" * 129, "体")]
    with pytest.warns(UserWarning, match="1 of 2 texts were cut to max_len=128") as caught:
        getattr(classifier(), method)(rows if method == "accuracy" else [t for t, _ in rows])
    assert caught[0].filename == __file__
