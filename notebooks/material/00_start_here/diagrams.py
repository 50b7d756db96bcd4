"""The diagram of chapter 00."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Box, Canvas

WIDTH = 2.7


def draw_transformer() -> Axes:
    """The whole encoder-decoder, with the chapter that builds each part."""
    canvas = Canvas(8.6, 7.4)
    left, right = 2.1, 6.3
    feed_forward = ("feed-forward (05)", "blue")
    encoder = [("self-attention (02, 03)", "orange"), feed_forward]
    decoder = [
        ("masked self-attention (06)", "orange"),
        ("cross-attention (07)", "orange"),
        feed_forward,
    ]
    _, encoded = _column(canvas, left, "source: 我爱你 (I love you)", encoder, "Encoder layer × N")
    sublayers, decoded = _column(
        canvas, right, "target so far: <bos> I love", decoder, "Decoder layer × N"
    )

    cross, middle = sublayers[1].left, (left + right) / 2
    canvas.arrow(encoded.top, (left, 4.75), (middle, 4.75), (middle, cross[1]), cross, colour="red")
    canvas.text(3.2, 4.9, "keys and values")
    classifier = canvas.box(left, 5.6, "or: average and classify (08)", "sky", WIDTH)
    canvas.arrow((left, 4.75), classifier.bottom)

    head = canvas.box(right, 6.3, "linear and softmax (07)", "sky", WIDTH)
    canvas.arrow(decoded.top, head.bottom)
    canvas.arrow(head.top, canvas.box(right, 7.05, "next token: you", "grey", WIDTH).bottom)
    return canvas.ax


def _column(
    canvas: Canvas, x: float, text: str, sublayers: list[tuple[str, str]], name: str
) -> tuple[list[Box], Box]:
    """Returns the sublayers' boxes and the topmost box."""
    tokens = canvas.box(x, 0.25, text, "grey", WIDTH)
    below = canvas.box(x, 0.95, "embeddings + positions (04)", "purple", WIDTH)
    canvas.arrow(tokens.top, below.bottom)
    boxes, side = [], x + WIDTH / 2 + 0.2
    for place, (label, colour) in enumerate(sublayers):
        y = 2.0 + 1.35 * place
        boxes.append(canvas.box(x, y, label, colour, WIDTH))
        added = canvas.box(x, y + 0.6, "add and normalise (05)", "green", WIDTH, 0.32)
        canvas.arrow(below.top, boxes[-1].bottom)
        canvas.arrow(boxes[-1].top, added.bottom)
        canvas.arrow((x, y - 0.4), (side, y - 0.4), (side, y + 0.6), added.right)
        below = added
    height = 1.35 * len(sublayers) + 0.25
    canvas.frame(x + 0.08, 1.4 + height / 2, WIDTH + 0.6, height)
    canvas.text(x - WIDTH / 2 - 0.38 if x < 4 else side + 0.38, 1.4 + height / 2, name, rotation=90)
    return boxes, below
