"""The way from a token to the answer: through every later step, or straight there."""

from itertools import pairwise

from matplotlib.axes import Axes

from ..canvas import Canvas

STORY = ("红猫\nred cat", "嗯\num", "啊\nah", "哦\noh")


def draw() -> Axes:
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
