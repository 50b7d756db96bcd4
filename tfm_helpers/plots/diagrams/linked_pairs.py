"""Sentence pairs that share a sentence form chains, and a chain must stay in one part."""

from matplotlib.axes import Axes

from ..canvas import Canvas


def draw() -> Axes:
    canvas = Canvas(8.0, 2.3)
    chinese = [
        canvas.box(x, 1.8, text, width=1.0)
        for x, text in ((1.8, "嗨"), (3.8, "你好"), (6.8, "谢谢"))
    ]
    english = [
        canvas.box(x, 0.8, text, width=1.0)
        for x, text in ((2.8, "Hi"), (4.8, "Hello"), (6.8, "Thanks"))
    ]
    for source, target in ((0, 0), (1, 0), (1, 1), (2, 2)):
        canvas.arrow(chinese[source].bottom, english[target].top, colour="blue")
    canvas.text(0.5, 1.8, "source")
    canvas.text(0.5, 0.8, "target")
    for x, width, label in ((3.3, 4.4, "one group of three pairs"), (6.8, 1.6, "another group")):
        canvas.frame(x, 1.3, width, 1.75)
        canvas.text(x, 0.2, label)
    return canvas.ax
