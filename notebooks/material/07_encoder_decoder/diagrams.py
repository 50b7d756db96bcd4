"""The diagram of chapter 07."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Box, Canvas

WIDTH, STEP = 2.5, 1.75
FEED_FORWARD = ("feed-forward", "blue", "")
# A label, a colour, and which of Q, K and V come from the norm just below.
ENCODER = [("self-attention\nmask: source padding", "orange", "VKQ"), FEED_FORWARD]
DECODER = [
    ("1. self-attention\nmask: causal and target padding", "orange", "VKQ"),
    ("2. cross-attention\nmask: source padding", "orange", "Q"),
    ("3. feed-forward", "blue", ""),
]
OFFSETS = {"V": -0.8, "K": -0.4, "Q": 0.0}


def draw_encoder_decoder() -> Axes:
    """The encoder-decoder in full: where each Q, K and V comes from, and which mask applies."""
    canvas = Canvas(9.0, 8.5)
    left, right = 1.9, 6.7
    _, encoded = _column(canvas, left, "source: 二〇二四年三月二十五日", ENCODER, "encoder")
    sublayers, decoded = _column(canvas, right, "target so far: <bos> 2 0 2", DECODER, "decoder")

    memory = canvas.box(left, 6.15, "memory\n(source length, d_model)", "grey", WIDTH, 0.55)
    canvas.arrow(encoded.top, memory.bottom)
    edge, y = sublayers[1].left
    for name, shift in (("K", 0.13), ("V", -0.13)):
        canvas.arrow(memory.right, (4.3, 6.15), (4.3, y + shift), (edge, y + shift), colour="red")
        canvas.text(4.8, y + 2 * shift, name)

    head = canvas.box(right, 7.65, "linear: one logit for each token", "sky", WIDTH, 0.32)
    canvas.arrow(decoded.top, head.bottom)
    canvas.arrow(head.top, canvas.box(right, 8.25, "next token: 4", "grey", WIDTH, 0.32).bottom)
    return canvas.ax


def _column(
    canvas: Canvas, x: float, text: str, sublayers: list[tuple[str, str, str]], name: str
) -> tuple[list[Box], Box]:
    """A Pre-LN stack. Returns the sublayers' boxes and the final norm."""
    tokens = canvas.box(x, 0.2, text, "grey", WIDTH, 0.32)
    below = canvas.box(x, 0.8, "embeddings + positions", "purple", WIDTH, 0.32)
    canvas.arrow(tokens.top, below.bottom)
    boxes, side = [], x + WIDTH / 2 + 0.2
    for place, (label, colour, inputs) in enumerate(sublayers):
        y = 1.55 + STEP * place
        norm = canvas.box(x, y, "LayerNorm", "green", WIDTH, 0.24)
        box = canvas.box(x, y + 0.68, label, colour, WIDTH, 0.5)
        add = canvas.box(x, y + 1.25, "+", "grey", 0.24, 0.24)
        canvas.arrow(below.top, norm.bottom)
        for letter in inputs or " ":
            at = x + OFFSETS.get(letter, 0.0)
            canvas.arrow((at, norm.top[1]), (at, box.bottom[1]))
            canvas.text(at + 0.14, y + 0.26, letter)
        canvas.arrow(box.top, add.bottom)
        canvas.arrow((x, y - 0.29), (side, y - 0.29), (side, y + 1.25), add.right)
        boxes.append(box)
        below = add
    height = STEP * len(sublayers) + 0.2
    canvas.frame(x + 0.08, 1.1 + height / 2, WIDTH + 0.6, height)
    label_x = x - WIDTH / 2 - 0.4 if name == "encoder" else side + 0.38
    canvas.text(label_x, 1.1 + height / 2, f"{name} layer × N", rotation=90)
    final = canvas.box(x, 1.55 + STEP * len(sublayers) + 0.2, "LayerNorm", "green", WIDTH, 0.24)
    canvas.arrow(below.top, final.bottom)
    return boxes, final
