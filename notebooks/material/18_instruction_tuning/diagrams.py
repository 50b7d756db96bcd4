"""The diagrams of chapter 18."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

STAGES = [
    ("pretraining", "any text", "the next token", "continues a text"),
    ("instruction tuning", "requests with answers", "the answer's next token", "answers"),
    ("preference tuning", "a better and a worse answer", "the better of the two", "answers better"),
]


def draw_making_an_assistant() -> Axes:
    """The same weights go through three kinds of training."""
    canvas = Canvas(10.0, 2.5)
    for y, label in [(2.2, "trains on"), (1.35, "stage"), (0.8, "to predict"), (0.25, "then it")]:
        canvas.text(0.1, y, label, ha="left")
    for place, (name, data, aim, result) in enumerate(STAGES):
        x = 2.5 + 3.0 * place
        stage = canvas.box(x, 1.35, name, "blue", 2.4, 0.5)
        canvas.arrow(canvas.box(x, 2.2, data, "grey", 2.4).bottom, stage.top)
        canvas.text(x, 0.8, aim)
        canvas.text(x, 0.25, result)
        if place:
            canvas.arrow((x - 1.8, 1.35), stage.left)
    return canvas.ax


def draw_loss_on_the_answer() -> Axes:
    """Each position predicts the next token, and only the answer's tokens are scored."""
    tokens = ["<|im_start|>", "user", "二〇…日", "<|im_end|>", "<|im_start|>", "assistant"]
    tokens += ["2", "0 … 2", "5", "<|im_end|>"]
    canvas = Canvas(10.9, 2.7)
    canvas.box(5.9, 1.2, "the decoder, under its causal mask", "orange", 9.8)
    canvas.text(0.05, 0.3, "reads", ha="left")
    canvas.text(0.05, 2.1, "predicts", ha="left")
    for place in range(len(tokens) - 1):
        x, scored = 1.5 + 1.1 * place, place >= 5
        canvas.arrow(canvas.box(x, 0.3, tokens[place], "grey", 1.04).top, (x, 1.0))
        following = canvas.box(x, 2.1, tokens[place + 1], "red" if scored else "grey", 1.04)
        canvas.arrow((x, 1.4), following.bottom)
    canvas.text(3.7, 2.52, "the prompt: no loss")
    canvas.text(8.65, 2.52, "the answer and its end: the loss")
    return canvas.ax


def draw_lora() -> Axes:
    """A frozen matrix, and the narrow path beside it that is trained."""
    canvas = Canvas(9.0, 2.7)
    x = canvas.box(0.5, 1.9, "x", "grey", 0.6)
    frozen = canvas.box(4.0, 1.9, "W, frozen\n576 × 576", "grey", 1.5, 1.3)
    a = canvas.box(2.3, 0.7, "A: 4 × 576", "blue", 1.3)
    b = canvas.box(4.0, 0.7, "B: 576 × 4", "blue", 1.3)
    scale = canvas.box(5.7, 0.7, "× α / r", "grey", 1.0)
    plus = canvas.box(7.0, 1.9, "+", "grey", 0.5)
    canvas.arrow(x.right, frozen.left)
    canvas.arrow(frozen.right, plus.left)
    canvas.arrow((1.2, 1.9), (1.2, 0.7), a.left)
    canvas.arrow(a.right, b.left)
    canvas.arrow(b.right, scale.left)
    canvas.arrow(scale.right, (7.0, 0.7), plus.bottom)
    canvas.arrow(plus.right, canvas.box(8.3, 1.9, "y", "grey", 0.6).left)
    canvas.text(2.3, 0.25, "starts random")
    canvas.text(4.0, 0.25, "starts at zero")
    return canvas.ax
