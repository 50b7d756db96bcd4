"""A decoder-only model whose first and last layers share one matrix, and its writing loop."""

from matplotlib.axes import Axes

from ..canvas import Canvas


def draw() -> Axes:
    canvas, y = Canvas(9.4, 3.0), 1.5
    text = canvas.box(0.8, y, "<bos> 白日依", "grey", 1.3, 0.7)
    embed = canvas.box(2.35, y, "look up\nrows of E", "purple", 1.1, 0.7)
    attend = canvas.box(4.05, y, "causal attention\nwith RoPE", "orange", 1.4, 0.7)
    forward = canvas.box(5.55, y, "feed-forward", "blue", 1.15, 0.7)
    score = canvas.box(7.25, y, "dot product with\neach row of E", "purple", 1.4, 0.7)
    token = canvas.box(8.8, y, "choose\n山", "grey", 0.9, 0.7)
    canvas.frame(4.74, y, 3.0, 0.95)
    canvas.text(4.74, y - 0.65, "N layers")
    row = [text, embed, attend, forward, score, token]
    for before, after in zip(row, row[1:], strict=False):
        canvas.arrow(before.right, after.left)

    matrix = canvas.box(4.74, 2.6, "one matrix E, with a row for each token", "purple", 3.2)
    canvas.arrow(matrix.left, (embed.top[0], 2.6), embed.top, colour="purple")
    canvas.arrow(matrix.right, (score.top[0], 2.6), score.top, colour="purple")
    canvas.arrow(token.bottom, (token.bottom[0], 0.45), (text.bottom[0], 0.45), text.bottom)
    canvas.text(4.74, 0.25, "append it, and go round again")
    return canvas.ax
