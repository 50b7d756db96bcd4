"""The diagrams of chapter 01."""

from itertools import pairwise

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_lstm() -> Axes:
    """One step of an LSTM: the cell runs along the top, and three gates act on it."""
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


STORY = ("红猫\nred cat", "嗯\num", "啊\nah", "哦\noh")


def draw_recurrence() -> Axes:
    """The way from a token to the answer: through every later step, or straight there."""
    canvas = Canvas(9.4, 2.9)
    canvas.text(2.1, 2.75, "RNN: through every later step", fontsize=11)
    steps = []
    for place, token in enumerate(STORY):
        x = 0.5 + 1.1 * place
        steps.append(canvas.box(x, 1.35, "step", "blue", 0.6))
        below = canvas.box(x, 0.35, token, "grey", 0.8, 0.55)
        canvas.arrow(below.top, steps[-1].bottom, colour="grey" if place else "red")
    for before, after in pairwise(steps):
        canvas.arrow(before.right, after.left, colour="red")
        canvas.text(before.right[0] + 0.25, 1.52, "state", fontsize=8)
    canvas.arrow(steps[-1].top, canvas.box(3.8, 2.2, "answer", "grey", 0.8).bottom, colour="red")

    canvas.text(7.2, 2.75, "Attention: straight there", fontsize=11)
    look_up = canvas.box(7.2, 1.35, "weighted look-up", "orange", 1.9)
    for place, token in enumerate(STORY):
        below = canvas.box(5.55 + 1.1 * place, 0.35, token, "grey", 0.8, 0.55)
        canvas.arrow(below.top, (6.6 + 0.4 * place, 1.15), colour="grey" if place else "red")
    canvas.arrow(look_up.top, canvas.box(7.2, 2.2, "answer", "grey", 0.8).bottom, colour="red")
    return canvas.ax
