"""The diagrams of chapter 17."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

WIDTH = 3.3
COLOURS = ("purple", "green", "orange", "green", "blue", "green", "sky")
POET = (
    "embeddings × √d_model",
    "LayerNorm",
    "RoPE on neighbours, base 10,000\nkeys and values for each head",
    "LayerNorm",
    "up, ReLU, down",
    "LayerNorm",
    "tied head, with a bias",
)
LLAMA = (
    "embeddings",
    "(1) RMSNorm",
    "(4) RoPE on halves, a larger base\n(5) keys and values for each group",
    "(1) RMSNorm",
    "(3) SwiGLU: gate × up, down",
    "(1) RMSNorm",
    "tied head; (2) no biases anywhere",
)


def draw_modern_decoder() -> Axes:
    """Chapter 14's model beside Llama, with the five changes numbered."""
    canvas = Canvas(9.0, 5.9)
    for x, title, labels in [(2.1, "Chapter 14", POET), (6.6, "Llama", LLAMA)]:
        canvas.text(x, 5.7, title, fontsize=11)
        boxes = [
            canvas.box(x, y, label, colour, WIDTH, 0.55 if colour == "orange" else 0.32)
            for y, label, colour in zip(
                (0.25, 1.1, 1.78, 2.95, 3.5, 4.65, 5.25), labels, COLOURS, strict=True
            )
        ]
        adds = [canvas.box(x, y, "+", "grey", 0.28, 0.24) for y in (2.37, 4.0)]
        path = [*boxes[:3], adds[0], *boxes[3:5], adds[1], *boxes[5:]]
        for place, below in enumerate(path[:-1]):
            canvas.arrow(below.top, path[place + 1].bottom)
        side = x + WIDTH / 2 + 0.18
        for y, add in zip((0.73, 2.6), adds, strict=True):
            canvas.arrow((x, y), (side, y), (side, add.right[1]), add.right, colour="red")
        canvas.frame(x + 0.08, 2.42, WIDTH + 0.5, 3.65)
        canvas.text(x - WIDTH / 2 - 0.32, 2.42, "each layer", rotation=90)
    return canvas.ax


def draw_rope_layouts() -> Axes:
    """Which two of a head's eight columns make each hand."""
    canvas = Canvas(9.0, 1.9)
    layouts = {
        "neighbours (chapter 04)": [(2 * i, 2 * i + 1) for i in range(4)],
        "halves (Llama in transformers)": [(i, i + 4) for i in range(4)],
    }
    for left, (title, pairs) in zip((0.4, 5.1), layouts.items(), strict=True):
        canvas.text(left + 1.75, 1.7, title, fontsize=11)
        for hand, colour in enumerate(("orange", "blue", "green", "purple")):
            a, b = (
                canvas.box(left + 0.5 * column, 1.2, f"{column}", colour, 0.42).bottom
                for column in pairs[hand]
            )
            low = 0.75 - (0.15 * hand if left > 1 else 0)
            canvas.arrow(a, (a[0], low), (b[0], low), b, colour=colour)
    canvas.text(4.5, 0.08, "The columns of one head. Two of one colour make a hand.")
    return canvas.ax


def draw_grouped_queries() -> Axes:
    """Six query heads over six, two and one heads of keys and values."""
    canvas = Canvas(10.0, 2.3)
    kinds = {"multi-head": 6, "grouped-query": 2, "multi-query": 1}
    canvas.text(0.6, 1.55, "queries")
    canvas.text(0.6, 0.5, "keys and values\n(cached)")
    for place, (title, kv_heads) in enumerate(kinds.items()):
        left, group = 1.55 + 2.95 * place, 6 // kv_heads
        canvas.text(left + 1.05, 2.1, title, fontsize=11)
        for shared in range(kv_heads):
            middle = left + 0.42 * (shared * group + (group - 1) / 2)
            below = canvas.box(middle, 0.5, f"{shared}", "purple", 0.34)
            for head in range(shared * group, (shared + 1) * group):
                query = canvas.box(left + 0.42 * head, 1.55, f"{head}", "orange", 0.34)
                canvas.arrow(below.top, query.bottom)
    return canvas.ax
