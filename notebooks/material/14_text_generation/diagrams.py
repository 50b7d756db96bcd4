"""The diagrams of chapter 14."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_decoder_only() -> Axes:
    """A decoder-only model whose first and last layers share one matrix, and its writing loop."""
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


PROMPTS = ("白日依山", "白日")  # "the white sun leans on the hills", "the white sun"
NEXT = "尽依"


def draw_left_padding() -> Axes:
    """Where the next token lands when prompts are padded on the right, and on the left."""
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
