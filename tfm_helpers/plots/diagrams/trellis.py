"""Every path of tags through three characters, and the step that the forward algorithm repeats."""

from itertools import product

from matplotlib.axes import Axes

from ..canvas import Canvas


def draw() -> Axes:
    canvas = Canvas(8.4, 2.9)
    columns = []
    for place, character in enumerate("在南京"):
        x = 0.6 + 2.2 * place
        canvas.text(x, 2.7, character, fontsize=12)
        columns.append(
            [canvas.box(x, 2.1 - 0.85 * row, tag, "blue", 0.6) for row, tag in enumerate("OBI")]
        )
    for step, before, after in product(range(2), range(3), range(3)):
        colour = "red" if (step, after) == (1, 2) else "grey"
        (x, y), source = columns[step + 1][after].left, columns[step][before].right
        canvas.arrow(source, (x, y + 0.12 * (1 - before)), colour=colour)
    canvas.text(5.6, 2.1, "A box has an emission score.", ha="left")
    canvas.text(5.6, 1.25, "An arrow has a transition score.", ha="left")
    canvas.text(5.6, 0.4, "Every path that ends here\ncame along a red arrow.", ha="left")
    return canvas.ax
