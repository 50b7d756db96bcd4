"""The diagrams of chapter 05."""

from itertools import pairwise, product

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Box, Canvas
from tfm_helpers.plots.theme import COLOURS

SUBLAYERS = [("self-attention", "orange"), ("feed-forward", "blue")]


def draw_norm_axes() -> Axes:
    """A batch of two texts, twice, with one set of numbers that each norm averages in green."""
    canvas = Canvas(8.6, 3.0)
    for left, title, per_token in [
        (1.3, "LayerNorm averages each token", True),
        (5.7, "BatchNorm averages each column", False),
    ]:
        canvas.text(left + 1.12, 2.85, title, fontsize=10.5)
        for text, (label, tokens) in enumerate([("text 1", "三一四"), ("text 2", "二七一")]):
            top = 2.4 - 1.1 * text
            canvas.text(left - 0.95, top - 0.32, label)
            for row, token in enumerate(tokens):
                canvas.ax.text(left - 0.38, top - 0.32 * row, token, ha="center", va="center")
            for row, column in product(range(3), range(8)):
                chosen = (text, row) == (0, 1) if per_token else column == 2
                place = left + 0.32 * column, top - 0.32 * row
                colour = COLOURS["green"] if chosen else "0.88"
                canvas.ax.plot(*place, "s", markersize=17, color=colour)
        canvas.text(left + 1.12, 0.25, "d_model columns")
    return canvas.ax


def draw_encoder_layer() -> Axes:
    """The encoder layer twice: with its norms after the additions, and before the sublayers."""
    canvas = Canvas(8.2, 5.0)
    _column(canvas, 1.1, "Post-LN: norm(x + sublayer(x))", norm_first=False)
    _column(canvas, 5.3, "Pre-LN: x + sublayer(norm(x))", norm_first=True)
    return canvas.ax


def _column(canvas: Canvas, x: float, title: str, *, norm_first: bool) -> None:
    """The residual stream runs straight up in red, and each sublayer is a branch to its right."""
    stream: list[Box] = [canvas.box(x, 0.2, "x", "grey", 1.2, 0.32)]
    side = x + 1.6
    for place, (label, colour) in enumerate(SUBLAYERS):
        y = 0.55 + 1.8 * place
        if norm_first:
            first = canvas.box(side, y + 0.45, "LayerNorm", "green", 1.4, 0.32)
            last = canvas.box(side, y + 1.05, label, colour, 1.4)
            canvas.arrow(first.top, last.bottom)
        else:
            first = last = canvas.box(side, y + 0.5, label, colour, 1.4)
        add = canvas.box(x, y + (1.45 if norm_first else 0.9), "+", "grey", 0.3, 0.3)
        canvas.arrow((x, y), (side, y), first.bottom)
        canvas.arrow(last.top, (side, add.right[1]), add.right)
        stream.append(add)
        if not norm_first:
            stream.append(canvas.box(x, y + 1.47, "LayerNorm", "green", 1.2, 0.32))
    stream.append(canvas.box(x, 4.35, "next layer", "grey", 1.2, 0.32))
    for below, above in pairwise(stream):
        canvas.arrow(below.top, above.bottom, colour="red")
    canvas.text(x + 0.85, 4.8, title, fontsize=10.5)
