"""The diagrams of chapter 10."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_checkpointing() -> Axes:
    """What the forward pass keeps for the backward pass, without and with checkpointing."""
    canvas = Canvas(9.2, 2.6)
    for y, name, stored in ((1.9, "plain", True), (0.7, "checkpointed", False)):
        canvas.text(0.05, y, name, ha="left")
        for layer in range(3):
            x = 1.65 + 2.65 * layer
            source = canvas.box(x, y, "input\nkept", "grey", 0.65, 0.6)
            label = f"inside layer {layer + 1}\n" + ("kept" if stored else "dropped")
            if stored:
                canvas.box(x + 1.33, y, label, "blue", 1.5, 0.6)
            else:
                canvas.frame(x + 1.33, y, 1.5, 0.6)
                canvas.text(x + 1.33, y, label)
                below = [(x, y - 0.55), (x + 1.33, y - 0.55), (x + 1.33, y - 0.3)]
                canvas.arrow(source.bottom, *below, colour="red")
                canvas.text(x + 0.66, y - 0.44, "computed again", fontsize=8)
            canvas.arrow(source.right, (x + 0.58, y))
            if layer < 2:
                canvas.arrow((x + 2.08, y), (x + 2.32, y))
    return canvas.ax


TEXT = "国足今晚迎战"  # "the national football team tonight takes on"


def draw_key_value_cache() -> Axes:
    """Which tokens each step of generation computes, without and with the key-value cache."""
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
