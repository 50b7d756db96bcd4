"""Where the next token lands when a batch of prompts is padded on the right, and on the left."""

from matplotlib.axes import Axes

from ..canvas import Canvas

PROMPTS = ("白日依山", "白日")  # "the white sun leans on the hills", "the white sun"
NEXT = "尽依"


def draw() -> Axes:
    canvas = Canvas(8.4, 2.3)
    for left, title, align in (
        (0.7, "Padded on the right", str.ljust),
        (5.0, "Padded on the left", str.rjust),
    ):
        canvas.text(left + 1.3, 2.1, title, fontsize=11)
        for row, (prompt, following) in enumerate(zip(PROMPTS, NEXT, strict=True)):
            y = 1.55 - 0.6 * row
            for place, token in enumerate(align(prompt, 4)):
                label, colour = ("<pad>", "grey") if token == " " else (token, "orange")
                last = canvas.box(left + 0.62 * place, y, label, colour, 0.56, 0.45)
            canvas.arrow(last.right, (last.right[0] + 0.35, y))
            canvas.text(last.right[0] + 0.55, y, "?" if token == " " else following)
    canvas.text(2.0, 0.35, "The short row continues from padding.")
    canvas.text(6.3, 0.35, "Every row continues from a real token.")
    return canvas.ax
