"""The tagger: one vector for each character all the way up, and a CRF that links the tags."""

from itertools import pairwise

from matplotlib.axes import Axes

from ..canvas import Canvas

TAGS = {"李": "B-PER", "明": "I-PER", "在": "O", "南": "B-LOC", "京": "I-LOC"}
LAYERS = [
    ("embeddings (04)", "purple"),
    ("window: each token with its two neighbours", "sky"),
    ("encoder (05)", "orange"),
    ("linear: a score for each tag", "blue"),
]


def draw() -> Axes:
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
