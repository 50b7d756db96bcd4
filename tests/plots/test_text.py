"""Text in figures. A missing glyph is an error throughout the tests; see pyproject.toml."""

import io
import sys

import pytest
import torch

pytest.importorskip("seaborn")

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib import font_manager

from tfm_helpers import History, plots
from tfm_helpers.plots import theme
from tfm_helpers.plots.canvas import Canvas
from tfm_helpers.plots.diagrams import diagram_names

# Each puts `text` in every place that takes text; the number is how many places there are.
PLOTS = {
    "lines": (4, lambda t, **on: plots.lines({t: [-1, 2]}, title=t, xlabel=t, ylabel=t, **on)),
    "bars": (3, lambda t, **on: plots.bars({t: -1}, title=t, xlabel=t, **on)),
    "heatmap": (4, lambda t, **on: plots.heatmap([[-1.0]], [t], title=t, xlabel=t, **on)),
    "confusion": (3, lambda t, **on: plots.confusion([t], [t], title=t, **on)),
    "heads": (3, lambda t: plots.heads(torch.ones(1, 1, 1), [t], title=t)),
    "history": (1, lambda t: plots.history(History(train_loss=[1.0]), title=t)),
}


@pytest.fixture
def drawn(monkeypatch):
    """Draw the current figure, and list the strings that reach the renderer as plain text."""

    def draw():
        renderer, texts = plt.gcf().canvas.get_renderer(), []
        original = renderer.draw_text

        def draw_text(gc, x, y, text, *rest, ismath=False, **options):
            texts.append(None if ismath else text)
            original(gc, x, y, text, *rest, ismath=ismath, **options)

        monkeypatch.setattr(renderer, "draw_text", draw_text)
        plt.gcf().draw(renderer)
        return texts

    return draw


@pytest.mark.parametrize("name", PLOTS)
def test_chinese_dollars_and_tags_are_drawn_as_typed(name, drawn):
    places, plot = PLOTS[name]
    text = r"_体育 $x$ <b> \$"
    plot(text)
    assert drawn().count(text) == places


@pytest.mark.parametrize("name", ["lines", "bars", "heatmap", "confusion"])
def test_chinese_works_on_axes_that_were_made_before_any_theme(name, drawn):
    places, plot = PLOTS[name]
    ax = plt.subplots()[1]
    assert plot("体育", ax=ax) is ax
    assert drawn().count("体育") == places


def test_chinese_and_the_minus_sign_survive_seaborn_resetting_the_font(drawn):
    plots.use_theme()
    sns.set_theme()
    plots.lines({"损失": [-1, 1]})
    texts = drawn()
    assert "损失" in texts and any(text.startswith("−1") for text in texts)


def test_the_theme_gives_plain_matplotlib_chinese_and_the_palette(drawn):
    plots.use_theme()
    (line,) = plt.plot([0, 1])
    plt.title("繁體與简体，“标点”")
    assert "繁體與简体，“标点”" in drawn()
    assert plt.matplotlib.colors.same_color(line.get_color(), plots.COLOURS["blue"])


def test_a_missing_glyph_does_fail_a_test():
    plt.title("体育")
    with pytest.raises(UserWarning, match="missing from"):
        plt.savefig(io.BytesIO())


@pytest.fixture
def no_system_font(monkeypatch):
    fonts = [font for font in font_manager.fontManager.ttflist if "DejaVu" in font.name]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    theme._chinese_font.cache_clear()
    yield
    theme._chinese_font.cache_clear()


def test_the_font_comes_with_the_course(no_system_font):
    plots.use_theme()
    assert plt.rcParams["font.family"] == ["DejaVu Sans", "Noto Sans SC"]


def test_with_no_font_at_all_a_warning_says_what_to_install(no_system_font, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylopdf_fonts_zh_cn", None)
    with pytest.warns(UserWarning, match="pip install pylopdf-fonts-zh-cn"):
        plots.use_theme()
    assert plt.rcParams["font.family"] == ["DejaVu Sans"]


def test_a_box_has_its_label_and_an_arrow_ends_at_its_side(drawn):
    canvas = Canvas(4, 3)
    box = canvas.box(2, 1, "查询", "orange", width=2, height=1)
    assert (box.top, box.bottom, box.left, box.right) == ((2, 1.5), (2, 0.5), (1, 1), (3, 1))
    canvas.arrow((0, 2), (2, 2), box.top)
    assert canvas.ax.lines[0].get_xydata().tolist() == [[0, 2], [2, 2]]
    assert canvas.ax.texts[-1].xy == box.top
    assert drawn() == ["查询"]


@pytest.mark.slow
@pytest.mark.parametrize("name", diagram_names())
def test_every_diagram_draws_with_no_missing_glyph(name, drawn):
    plots.diagram(name)
    assert drawn()


def test_an_unknown_diagram_lists_the_known_ones():
    with pytest.raises(ValueError, match="transformer"):
        plots.diagram("transfomer")
