import pytest
import torch

pytest.importorskip("seaborn")

from tfm_helpers import plots, subsequent_mask


def cells(ax):
    return ax.collections[0].get_array().tolist()


def texts(items):
    return [item.get_text() for item in items]


def test_queries_are_rows_from_the_top_and_small_matrices_show_numbers():
    matrix = torch.tensor([[0.25, 0.75, 0], [1, 0, 0]], dtype=torch.bfloat16, requires_grad=True)
    ax = plots.heatmap(matrix, "我你", "abc")
    assert cells(ax) == matrix.tolist() and ax.yaxis_inverted()
    assert texts(ax.get_yticklabels()) == ["我", "你"]
    assert texts(ax.get_xticklabels()) == ["a", "b", "c"]
    assert texts(ax.texts)[:3] == ["0.25", "0.75", "0.00"]
    assert ax.collections[0].colorbar is None


def test_a_large_signed_matrix_has_a_colour_bar_centred_on_zero():
    ax = plots.heatmap(torch.linspace(-1, 3, 40).view(2, 20))
    assert not ax.texts and ax.collections[0].colorbar is not None
    assert ax.collections[0].get_clim() == (-3, 3)


def test_masks_are_whole_numbers_and_minus_infinity_is_left_blank():
    mask = subsequent_mask(2)[0]
    assert texts(plots.heatmap(mask).texts) == ["1", "0", "1", "1"]
    ax = plots.heatmap(torch.full((2, 2), 2.0).masked_fill(~mask, -torch.inf))
    assert cells(ax) == [[2, None], [2, 2]] and ax.collections[0].get_clim() == (0, 2)


def test_heads_share_one_scale_and_one_colour_bar():
    weights = torch.tensor([[[0.5, 0.5]], [[0.25, 0.75]]])
    panels = plots.heads(weights)
    assert [cells(ax) for ax in panels] == weights.tolist()
    assert {ax.collections[0].get_clim() for ax in panels} == {(0, 0.75)}
    assert len(panels[0].figure.axes) == 3


def test_confusion_has_the_truth_in_rows_and_every_label_of_either_side():
    ax = plots.confusion(["a", "a", "a", "b"], ["a", "b", "b", "c"], gloss={"a": "first"})
    assert cells(ax) == [[1, 2, 0], [0, 0, 1], [0, 0, 0]]
    assert texts(ax.get_yticklabels()) == ["a\nfirst", "b", "c"]
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("true", "predicted")


def test_confusion_counts_class_numbers_in_tensors():
    ax = plots.confusion(torch.tensor([0, 0, 1]), torch.tensor([0, 0, 0]))
    assert cells(ax) == [[2, 0], [1, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.heatmap(torch.ones(1, 2, 2)), r"weights\[0, 0\]"),
        (lambda: plots.heatmap(torch.ones(0, 2)), "one matrix"),
        (lambda: plots.heatmap(torch.ones(2, 2), "abc"), "3 labels"),
        (lambda: plots.heads(torch.ones(1, 2, 2, 2)), r"weights\[0\]"),
        (lambda: plots.confusion(["a"], []), "1 labels and 0 predictions"),
        (lambda: plots.confusion([], []), "at least one"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
