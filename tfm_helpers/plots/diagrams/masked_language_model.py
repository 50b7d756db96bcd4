"""How BERT is pretrained: a token is hidden, and guessed from both sides."""

from matplotlib.axes import Axes

from ..canvas import Canvas

TOKENS = ["[CLS]", "因", "为", "[MASK]", "太", "累", "了", "[SEP]"]


def draw() -> Axes:
    canvas = Canvas(9.0, 3.3)
    canvas.box(4.5, 1.05, "token + position + segment embeddings", "purple", 8.6)
    canvas.box(4.5, 1.7, "12 encoder layers, with no causal mask", "orange", 8.6, 0.5)
    for place, token in enumerate(TOKENS):
        x = 0.65 + 1.1 * place
        box = canvas.box(x, 0.3, token, "red" if token == "[MASK]" else "grey", 0.9)
        canvas.arrow(box.top, (x, 0.85))
        canvas.arrow((x, 1.25), (x, 1.45))
    head = canvas.box(3.95, 2.4, "a score for every token of the vocabulary", "blue", 3.4)
    canvas.arrow((3.95, 1.95), head.bottom)
    canvas.arrow(head.top, canvas.box(3.95, 3.05, "它", "red", 0.9).bottom)
    canvas.text(4.55, 3.05, "the target: the token that was hidden", ha="left")
    return canvas.ax
