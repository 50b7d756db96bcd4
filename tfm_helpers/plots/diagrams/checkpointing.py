"""What the forward pass keeps for the backward pass, without and with checkpointing."""

from matplotlib.axes import Axes

from ..canvas import Canvas


def draw() -> Axes:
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
