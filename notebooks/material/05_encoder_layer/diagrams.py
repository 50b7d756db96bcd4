"""The diagram of chapter 05."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Box, Canvas

SUBLAYERS = [("self-attention", "orange"), ("feed-forward", "blue")]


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
