"""The diagram of chapter 11."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_own_data() -> Axes:
    """The way from a labelled file to predictions, and what each part of the split is for."""
    canvas = Canvas(9.2, 2.7)
    file = canvas.box(0.6, 1.35, "your file", "grey", 1.1, 0.6)
    clean = canvas.box(2.1, 1.35, "read, check,\ndrop copies", "green", 1.3, 0.6)
    canvas.arrow(file.right, clean.left)
    uses = []
    for y, part, use in (
        (2.25, "training", "fit the baseline\nand the Transformer"),
        (1.35, "validation", "read the errors,\nmake every choice"),
        (0.45, "test", "score once"),
    ):
        box = canvas.box(3.9, y, part, "grey", 1.1, 0.6)
        uses.append(canvas.box(5.75, y, use, "blue", 1.8, 0.6))
        canvas.arrow(clean.right, (3.0, 1.35), (3.0, y), box.left)
        canvas.arrow(box.right, uses[-1].left)
    canvas.arrow(uses[0].bottom, uses[1].top)
    canvas.arrow(uses[1].bottom, uses[2].top)
    canvas.arrow(uses[1].right, (7.0, 1.35), (7.0, 2.25), uses[0].right)
    canvas.text(7.1, 1.8, "mend, repeat", ha="left")
    saved = canvas.box(8.2, 0.45, "save, and label\na new file", "green", 1.6, 0.6)
    canvas.arrow(uses[2].right, saved.left)
    return canvas.ax
