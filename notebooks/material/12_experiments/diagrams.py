"""The diagram of chapter 12."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

STEPS = [
    ("split once,\nfor all models", "", "purple"),
    ("train each with\nthree settings", "training part", "blue"),
    ("keep each model's\nbest setting", "validation part", "orange"),
    ("train that with\nseveral seeds", "training part", "blue"),
    ("score once,\nwith an interval", "test part", "green"),
]


def draw_fair_comparison() -> Axes:
    """Which part of the data each step of a comparison may use."""
    canvas = Canvas(9.4, 1.7)
    boxes = []
    for place, (label, part, colour) in enumerate(STEPS):
        boxes.append(canvas.box(0.9 + 1.9 * place, 1.25, label, colour, 1.5, 0.65))
        if part:
            data = canvas.box(0.9 + 1.9 * place, 0.3, part, "grey", 1.5)
            canvas.arrow(data.top, boxes[-1].bottom)
    for before, after in pairwise(boxes):
        canvas.arrow(before.right, after.left)
    return canvas.ax
