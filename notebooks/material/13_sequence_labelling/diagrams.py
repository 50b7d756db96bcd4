"""The diagrams of chapter 13."""

from itertools import pairwise, product

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas

TAGS = {"李": "B-PER", "明": "I-PER", "在": "O", "南": "B-LOC", "京": "I-LOC"}
LAYERS = [
    ("embeddings (04)", "purple"),
    ("window: each token with its two neighbours", "sky"),
    ("encoder (05)", "orange"),
    ("linear: a score for each tag", "blue"),
]


def draw_tagger() -> Axes:
    """The tagger: one vector for each character all the way up, and a CRF that links the tags."""
    canvas = Canvas(8.6, 3.9)
    heights = [0.3 + 0.66 * level for level in range(6)]
    for y, (label, colour) in zip(heights[1:], LAYERS, strict=False):
        canvas.box(3.2, y, label, colour, 6.0)
    tags = []
    for place, (character, tag) in enumerate(TAGS.items()):
        x = 0.7 + 1.25 * place
        canvas.box(x, heights[0], character, "grey", 0.5)
        tags.append(canvas.box(x, heights[-1], tag, "grey", 0.8))
        for below, above in pairwise(heights):
            canvas.arrow((x, below + 0.2), (x, above - 0.2))
    for before, after in pairwise(tags):
        canvas.arrow(before.right, after.left, colour="red")
    canvas.text(6.4, heights[0], "(batch, length)", ha="left")
    canvas.text(6.4, heights[3], "(batch, length, d_model)", ha="left")
    canvas.text(6.4, heights[4], "(batch, length, num_tags)", ha="left")
    canvas.text(6.4, heights[5], "red: the CRF's transitions", ha="left")
    return canvas.ax


def draw_trellis() -> Axes:
    """Every path of tags through three characters, and the three ways into one box."""
    canvas = Canvas(8.4, 2.9)
    columns = []
    for place, character in enumerate("在南京"):
        x = 0.6 + 2.2 * place
        canvas.text(x, 2.7, character, fontsize=12)
        columns.append(
            [canvas.box(x, 2.1 - 0.85 * row, tag, "blue", 0.6) for row, tag in enumerate("OBI")]
        )
    for step, before, after in product(range(2), range(3), range(3)):
        colour = "red" if (step, after) == (1, 2) else "grey"
        (x, y), source = columns[step + 1][after].left, columns[step][before].right
        canvas.arrow(source, (x, y + 0.12 * (1 - before)), colour=colour)
    canvas.text(5.6, 2.1, "A box has an emission score.", ha="left")
    canvas.text(5.6, 1.25, "An arrow has a transition score.", ha="left")
    canvas.text(5.6, 0.4, "Every path that ends here\ncame along a red arrow.", ha="left")
    return canvas.ax


# The lesson's two tables for 在南京, with a row for each character and a column for O, B and I.
BEST = [[2.0, 0.0, 0.0], [3.5, 2.8, 1.0], [4.0, 3.5, 5.8]]
CAME_FROM = [[0, 0, 0], [0, 0, 1], [0, 0, 1]]
PATH = [0, 1, 2]


def draw_way_back() -> Axes:
    """Each box's best score and its note, and the notes followed from the best last box."""
    canvas = Canvas(8.8, 2.9)
    columns = []
    for t, character in enumerate("在南京"):
        x = 0.6 + 2.2 * t
        canvas.text(x, 2.7, character, fontsize=12)
        colours = ["red" if j == PATH[t] else "blue" for j in range(3)]
        labels = [f"{tag}  {score:.1f}" for tag, score in zip("OBI", BEST[t], strict=True)]
        columns.append(
            [canvas.box(x, 2.1 - 0.85 * j, labels[j], colours[j], 0.8) for j in range(3)]
        )
    for t, j in product((1, 2), range(3)):
        before = CAME_FROM[t][j]
        x, y = columns[t - 1][before].right
        colour = "red" if j == PATH[t] else "grey"
        canvas.arrow(columns[t][j].left, (x, y + 0.12 * (before - j)), colour=colour)
    canvas.text(5.7, 2.1, "A box holds its best score.", ha="left")
    canvas.text(5.7, 1.25, "Its arrow is its note:\nwhere that score came from.", ha="left")
    canvas.text(5.7, 0.4, "Start at the best last box,\nand follow the arrows.", ha="left")
    return canvas.ax
