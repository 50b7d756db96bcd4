"""The diagram of chapter 09."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

STEPS = [
    ("1. Read one\ndecoded batch", "the data:\nlabels, vocabulary,\ntruncation"),
    ("2. Is the first loss\nnear ln(classes)?", "the start:\ninitialisation"),
    ("3. Can it overfit\none batch?", "the model:\nwiring, gradients,\nthe loop"),
    ("4. Does the loss fall\non all the rows?", "the training:\nlearning rate,\nshuffling"),
    ("5. Is it as good\non new texts?", "generalisation:\noverfitting,\nshortcuts"),
]


def draw_troubleshooting() -> Axes:
    """Five tests in the order of their cost, and where to look when one of them fails."""
    canvas, before = Canvas(9.6, 2.3), None
    for place, (test, suspects) in enumerate(STEPS):
        x = 0.9 + 1.95 * place
        step = canvas.box(x, 1.9, test, "sky", 1.62, 0.6)
        canvas.arrow(step.bottom, canvas.box(x, 0.55, suspects, "red", 1.62, 0.85).top)
        canvas.text(x + 0.08, 1.3, "if it fails", ha="left", fontsize=8)
        if before is not None:
            canvas.arrow(before.right, step.left)
        before = step
    return canvas.ax
