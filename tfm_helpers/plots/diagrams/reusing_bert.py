"""Four classifiers, which take more and more from BERT."""

from matplotlib.axes import Axes

from ..canvas import Canvas

WAYS = [  # each with its embeddings, its encoder, and how many boxes from the top are trained
    ("from scratch", "random vectors", "small random encoder", 3),
    ("BERT's embeddings", "BERT's vectors", "small random encoder", 2),
    ("frozen features", "BERT's vectors", "BERT's encoder", 1),
    ("fine-tuning", "BERT's vectors", "BERT's encoder", 3),
]


def draw() -> Axes:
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
