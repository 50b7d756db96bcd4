"""The diagram of chapter 04."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_text_to_vectors() -> Axes:
    """From a text to the vectors that attention reads."""
    canvas = Canvas(9.4, 1.8)
    boxes = [
        canvas.box(0.55, 1.35, "text\n我打你", "grey", 0.9, 0.6),
        canvas.box(2.15, 1.35, "tokens\n我 | 打 | 你", "grey", 1.1, 0.6),
        canvas.box(3.8, 1.35, "ids\n(length,)", "grey", 1.0, 0.6),
        canvas.box(5.65, 1.35, "embeddings\n(length, d_model)", "purple", 1.45, 0.6),
        canvas.box(7.05, 1.35, "+", "purple", 0.4),
        canvas.box(8.55, 1.35, "x\n(length, d_model)", "grey", 1.45, 0.6),
    ]
    for before, after in pairwise(boxes):
        canvas.arrow(before.right, after.left)
    for box, label in zip(boxes, ("cut", "number", "look up"), strict=False):
        canvas.text(box.right[0] + 0.3, 1.52, label, fontsize=8)
    positions = canvas.box(7.05, 0.4, "positions\n(length, d_model)", "purple", 1.45, 0.6)
    canvas.arrow(positions.top, boxes[4].bottom)
    return canvas.ax
