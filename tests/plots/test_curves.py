import math

import pytest
import torch

pytest.importorskip("seaborn")

from tfm_helpers import History, plots


def points(line):
    return line.get_xydata().tolist()


def test_each_line_has_its_own_colour_and_dashes_and_counts_from_one():
    first, second = plots.lines({"a": [5, 6], "b": torch.ones(3, requires_grad=True)}).lines
    assert points(first) == [[1, 5], [2, 6]] and points(second) == [[1, 1], [2, 1], [3, 1]]
    assert first.get_color() != second.get_color()
    assert first.get_linestyle() != second.get_linestyle()


def test_seeds_give_their_mean_in_a_band_from_lowest_to_highest():
    ax = plots.lines({"a": [[0, 1], [1, 1], [5, 4]]}, x=[10, 20])
    assert points(ax.lines[0]) == [[10, 2], [20, 2]]
    corners = set(map(tuple, ax.collections[0].get_paths()[0].vertices.tolist()))
    assert corners == {(10, 0), (10, 5), (20, 1), (20, 4)}


def test_smoothing_looks_back_only():
    assert plots.lines({"": [0, 2, 4, 10]}, smooth=2).lines[0].get_ydata().tolist() == [0, 1, 3, 7]


def test_bars_show_the_mean_with_a_dot_for_each_seed():
    ax = plots.bars({"a": [0.5, 1.0], "b": 0.25}, fmt="{:.0%}")
    assert [bar.get_width() for bar in ax.patches] == [0.75, 0.25]
    assert [text.get_text() for text in ax.texts] == ["mean 75%", "25%"]
    assert [points(line) for line in ax.lines] == [[[0.5, 0], [1, 0]]]


@pytest.mark.parametrize(
    ("top", "fmt", "labels"),
    [
        (1.0, "{:.0%}", ["0%", "2.5%", "100%", ""]),
        (1.3, "{:+.1%} more", ["0%", "2.5%", "100%", "120%"]),
        (1.3, "{:.1f}%", ["0.000", "0.025", "1.000", "1.200"]),
    ],
)
def test_bars_of_percentages_stand_on_an_axis_of_percentages(top, fmt, labels):
    ax = plots.bars({"a": top}, fmt=fmt)
    ax.set_xticks([0, 0.025, 1, 1.2])
    assert [label.get_text() for label in ax.get_xticklabels()] == labels


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_that_diverged_can_still_be_drawn():
    bars = plots.bars({"a": math.inf, "b": [math.nan, 1], "c": 2})
    assert [text.get_text() for text in bars.texts] == ["inf", "nan", "2"]
    lines = plots.lines({"a": [[1, math.inf, math.nan], [1, 2, 3]], "b": []})
    for ax in (bars, lines):
        ax.figure.canvas.draw()
        assert all(map(math.isfinite, ax.axis()))


def test_a_history_has_a_panel_for_each_thing_recorded_and_marks_the_best_epoch():
    run = History(train_loss=[3, 2], valid_loss=[4, 5], valid_score=[0.6, 0.5], step_lr=[1, 2, 1])
    run.best_epoch = 1
    loss, score, rate = plots.history(run, score="F1")
    assert [list(line.get_ydata()) for line in loss.lines[:2]] == [[3, 2], [4, 5]]
    assert list(loss.lines[2].get_xdata()) == list(score.lines[1].get_xdata()) == [1, 1]
    assert score.get_ylabel() == "validation F1"
    assert points(rate.lines[0]) == [[1, 1], [2, 2], [3, 1]]
    assert len(plots.history(History())) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.lines({"a": [1, 2]}, x=[1]), "'a' has 2 points, but x has 1"),
        (lambda: plots.lines({"a": [[1, 2], [1]]}), "same number of points"),
        (lambda: plots.lines({"a": torch.ones(2, 2, 2)}), "one such list per seed"),
        (lambda: plots.bars({"a": []}), "'a' has no numbers"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:No Chinese font")
def test_tensors_on_cuda_are_drawn_like_those_on_the_cpu():
    x = torch.rand(2, 3)
    assert points(plots.lines({"": x.cuda()}).lines[0]) == points(plots.lines({"": x}).lines[0])
    assert plots.heatmap(x.cuda()).collections[0].get_array().tolist() == x.tolist()
