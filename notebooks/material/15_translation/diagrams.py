"""The diagrams of chapter 15."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Box, Canvas


def draw_linked_pairs() -> Axes:
    """Sentence pairs that share a sentence form chains, and a chain must stay in one part."""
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


# (step, height, the tokens so far, their probability, kept)
HYPOTHESES = (
    (1, 2.45, "it", 0.5, True),
    (1, 1.35, "rain", 0.4, True),
    (1, 0.7, "wet", 0.1, False),
    (2, 2.75, "it rains", 0.3, True),
    (2, 2.15, "it pours", 0.2, False),
    (2, 1.35, "rain falls", 0.36, True),
    (2, 0.7, "rain <eos>", 0.04, False),
    (3, 2.75, "it rains <eos>", 0.3, True),
    (3, 1.35, "rain falls <eos>", 0.36, True),
)


def draw_beam_search() -> Axes:
    """A beam of two finds a likelier target than greedy decoding. The numbers are chapter 15's."""
    canvas = Canvas(9.4, 3.1)
    boxes = {"": canvas.box(0.5, 1.6, "<bos>", "blue", 0.8)}
    for step, y, text, probability, kept in HYPOTHESES:
        colour, width = "blue" if kept else "grey", 0.8 + 0.4 * step
        box = canvas.box(2.2 * step - 0.1, y, f"{text}   {probability:.2f}", colour, width)
        canvas.arrow(boxes[text.rpartition(" ")[0]].right, box.left, colour=colour)
        boxes[text] = box
    canvas.text(7.65, 2.75, "greedy decoding's choice", ha="left")
    canvas.text(7.65, 1.35, "the likeliest target", ha="left")
    for x, colour, meaning in ((3.0, "blue", "kept in the beam"), (5.0, "grey", "dropped")):
        canvas.box(x, 0.17, "", colour, 0.25, 0.25)
        canvas.text(x + 0.25, 0.17, meaning, ha="left")
    return canvas.ax


def draw_beam_cache() -> Axes:
    """The second step of that search at a width of 3: each row takes over its parent's cache."""
    canvas = Canvas(9.4, 3.1)
    before, children = ("it", "rain", "wet"), ((1, "falls"), (0, "rains"), (0, "pours"))

    def cache_row(x: float, row: int, word: str) -> tuple[Box, Box]:
        y = 2.2 - 0.65 * row
        return canvas.box(x, y, "<bos>", "orange", 0.7), canvas.box(x + 0.7, y, word, "orange", 0.7)

    old = [cache_row(1.15, row, word) for row, word in enumerate(before)]
    for row, (parent, token) in enumerate(children):
        start, _ = cache_row(4.0, row, before[parent])
        y = start.left[1]
        canvas.text(0.35, y, f"row {row}")
        canvas.arrow(old[parent][1].right, start.left, colour="orange")
        cache_row(7.2, row, before[row])
        for x in (5.5, 8.7):
            canvas.box(x, y, token, "grey", 0.7)
    canvas.text(1.5, 2.8, "before the step")
    canvas.text(4.75, 2.8, "after cache.select([1, 0, 0])")
    canvas.text(7.95, 2.8, "without it: the wrong pasts")
    canvas.frame(7.95, 1.55, 2.5, 2.0)
    for x, colour, meaning in (
        (2.4, "orange", "cached keys and values"),
        (5.2, "grey", "new token"),
    ):
        canvas.box(x, 0.17, "", colour, 0.25, 0.25)
        canvas.text(x + 0.25, 0.17, meaning, ha="left")
    return canvas.ax
