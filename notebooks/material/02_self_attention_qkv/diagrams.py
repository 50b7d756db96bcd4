"""The diagram of chapter 02."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_self_attention() -> Axes:
    """The steps of self-attention, with the shape after each."""
    canvas = Canvas(9.2, 2.7)
    x = canvas.box(0.68, 1.35, "x\n(length,\nd_model)", "grey", 0.95, 0.75)
    query, key, value = (
        canvas.box(2.45, y, label, "blue", 1.3, 0.6)
        for y, label in (
            (2.25, "queries Q\n(length, d_k)"),
            (1.35, "keys K\n(length, d_k)"),
            (0.45, "values V\n(length, d_v)"),
        )
    )
    for box, matrix in ((query, "W_q"), (key, "W_k"), (value, "W_v")):
        canvas.arrow(x.right, (1.38, 1.35), (1.38, box.left[1]), box.left)
        canvas.text(1.58, box.left[1] + 0.14, matrix, fontsize=8)
    steps = [
        canvas.box(4.3, 1.8, "1. score\n(length, length)", "orange", 1.5, 0.6),
        canvas.box(6.3, 1.8, "2. scale, softmax\n(length, length)", "orange", 1.5, 0.6),
        canvas.box(8.3, 1.8, "3. weighted sum\n(length, d_v)", "orange", 1.5, 0.6),
    ]
    canvas.arrow(query.right, (3.55, 1.9))
    canvas.arrow(key.right, (3.55, 1.7))
    for before, after in pairwise(steps):
        canvas.arrow(before.right, after.left)
    canvas.arrow(value.right, (8.3, 0.45), steps[2].bottom)
    return canvas.ax
