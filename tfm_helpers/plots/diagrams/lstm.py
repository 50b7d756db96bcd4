"""One step of an LSTM: the cell runs along the top, and three gates act on it."""

from matplotlib.axes import Axes

from ..canvas import Canvas


def draw() -> Axes:
    canvas = Canvas(9.2, 3.4)
    old_cell = canvas.box(0.65, 3.05, "old cell", "grey", 1.1)
    keep = canvas.box(2.3, 3.05, "×", "sky", 0.4)
    add = canvas.box(4.5, 3.05, "+", "sky", 0.4)
    new_cell = canvas.box(8.5, 3.05, "new cell", "grey", 1.1)
    for before, after in ((old_cell, keep), (keep, add), (add, new_cell)):
        canvas.arrow(before.right, after.left, colour="red")

    inputs = canvas.box(0.65, 0.35, "token and\nold state", "grey", 1.1, 0.55)
    forget, write, candidate, show = (
        canvas.box(x, 1.05, label, "blue", 1.25, 0.55)
        for x, label in (
            (2.3, "forget gate\n0 to 1"),
            (3.75, "input gate\n0 to 1"),
            (5.2, "candidate\n−1 to 1"),
            (6.9, "output gate\n0 to 1"),
        )
    )
    for box in (forget, write, candidate, show):
        canvas.arrow(inputs.right, (box.bottom[0], 0.35), box.bottom)
    canvas.arrow(forget.top, keep.bottom)

    written = canvas.box(4.5, 1.85, "×", "sky", 0.4)
    canvas.arrow(write.top, (3.75, 1.85), written.left)
    canvas.arrow(candidate.top, (5.2, 1.85), written.right)
    canvas.arrow(written.top, add.bottom)

    squash = canvas.box(6.9, 2.55, "tanh", "sky", 0.6, 0.32)
    shown = canvas.box(6.9, 1.85, "×", "sky", 0.4)
    canvas.arrow((6.9, 3.05), squash.top)
    canvas.arrow(squash.bottom, shown.top)
    canvas.arrow(show.top, shown.bottom)
    canvas.arrow(shown.right, canvas.box(8.5, 1.85, "new state", "grey", 1.1).left)
    return canvas.ax
