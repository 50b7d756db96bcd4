"""Which tokens each step of generation computes, without and with the key-value cache."""

from matplotlib.axes import Axes

from ..canvas import Canvas

TEXT = "国足今晚迎战"  # "the national football team tonight takes on"


def draw() -> Axes:
    canvas = Canvas(9.2, 2.8)
    for left, title, cached in ((1.1, "Without a cache", False), (5.7, "With a cache", True)):
        canvas.text(left + 1.4, 2.6, title, fontsize=11)
        for step in range(3):
            y, length = 2.1 - 0.55 * step, 3 + step
            canvas.text(left - 0.65, y, f"step {step + 1}")
            for place in range(length):
                known = cached and step > 0 and place < length - 1
                colour = "grey" if known else "orange"
                last = canvas.box(left + 0.5 * place, y, TEXT[place], colour, 0.42, 0.42)
            canvas.arrow(last.right, (last.right[0] + 0.35, y))
            canvas.text(last.right[0] + 0.5, y, TEXT[length])
    for x, colour, meaning in ((2.2, "orange", "computed"), (4.2, "grey", "read from the cache")):
        canvas.box(x, 0.3, "", colour, 0.25, 0.25)
        canvas.text(x + 0.25, 0.3, meaning, ha="left")
    return canvas.ax
