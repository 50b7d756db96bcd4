"""The diagrams of chapter 16."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

TOKENS = ["[CLS]", "因", "为", "[MASK]", "太", "累", "了", "[SEP]"]


def draw_masked_language_model() -> Axes:
    """How BERT is pretrained: a token is hidden, and guessed from both sides."""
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


WAYS = [  # each with its embeddings, its encoder, and how many boxes from the top are trained
    ("from scratch", "random vectors", "small random encoder", 3),
    ("BERT's embeddings", "BERT's vectors", "small random encoder", 2),
    ("frozen features", "BERT's vectors", "BERT's encoder", 1),
    ("fine-tuning", "BERT's vectors", "BERT's encoder", 3),
]


def draw_reusing_bert() -> Axes:
    """Four classifiers, which take more and more from BERT."""
    canvas = Canvas(9.4, 3.1)
    for place, (name, vectors, encoder, trained) in enumerate(WAYS):
        x = 1.2 + 2.33 * place
        canvas.text(x, 2.9, name, fontsize=11)
        first = canvas.box(x, 0.75, vectors, "purple", 1.85)
        second = canvas.box(x, 1.5, encoder, "orange", 1.85)
        canvas.arrow(first.top, second.bottom)
        canvas.arrow(second.top, canvas.box(x, 2.25, "mean, then linear", "blue", 1.85).bottom)
        canvas.frame(x, 2.625 - 0.375 * trained, 2.1, 0.75 * trained - 0.05)
    canvas.text(4.7, 0.15, "Training on the labels changes what is inside the dashed line.")
    return canvas.ax
