"""The diagram of chapter 08."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

STEPS = [
    ("ids", "(batch, length)", "grey"),
    ("embeddings\n+ positions (04)", "(batch, length, d_model)", "purple"),
    ("encoder\nlayers (05)", "(batch, length, d_model)", "orange"),
    ("mean of the\nreal tokens (06)", "(batch, d_model)", "sky"),
    ("linear", "(batch, classes)", "blue"),
]


def draw_classifier() -> Axes:
    """The text classifier, with the shape after each step."""
    canvas = Canvas(9.4, 1.9)
    boxes = []
    for place, (label, shape, colour) in enumerate(STEPS):
        boxes.append(canvas.box(0.9 + 1.9 * place, 1.1, label, colour, 1.4, 0.65))
        canvas.text(0.9 + 1.9 * place, 1.65, shape, fontsize=8.5)
    for before, after in pairwise(boxes):
        canvas.arrow(before.right, after.left)
    for box in boxes[2:4]:
        canvas.arrow(boxes[0].bottom, (0.9, 0.35), (box.bottom[0], 0.35), box.bottom)
    canvas.text(2.8, 0.18, "which tokens are padding (06)")
    return canvas.ax
