"""Draw the picture of docs/code-tour.md: python docs/images/code_tour.py"""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt

from tfm_helpers import plots
from tfm_helpers.plots.canvas import Canvas

WAY = (
    ("text.py\ntexts to ids", "grey"),
    ("positions.py\nids to vectors", "purple"),
    ("transformer.py\nthe layers", "blue"),
    ("models.py\nto logits", "blue"),
    ("decoding.py\nlogits to text", "grey"),
)


def main() -> None:
    plots.use_theme()
    canvas = Canvas(8.6, 5.2)
    steps = [canvas.box(1.1 + 1.6 * i, 2.15, *step, 1.3, 0.55) for i, step in enumerate(WAY)]
    for before, after in pairwise(steps):
        canvas.arrow(before.right, after.left)
    attention = canvas.box(4.0, 1.3, "attention.py\nmasks, heads, cache", "orange", 1.7, 0.55)
    training = canvas.box(5.9, 1.3, "training.py\nthe loop", "green", 1.3, 0.55)
    canvas.arrow(steps[2].bottom, (4.3, attention.top[1]))
    canvas.arrow(steps[3].bottom, training.top)
    canvas.frame(4.3, 1.85, 8.2, 1.9)
    canvas.text(0.4, 2.62, "core/", ha="left")

    course = canvas.box(4.3, 4.9, "course/   check, the learner's copy, grading", width=5)
    applied = canvas.box(4.3, 3.35, "applied/   tagging, BERT, efficiency, data, files", width=5)
    for x, label in ((3.0, "plots/   figures, the explorer"), (5.6, "diagnosis/   diagnose")):
        middle = canvas.box(x, 4.12, label, width=2.4)
        canvas.arrow((x, course.bottom[1]), middle.top)
        canvas.arrow(middle.bottom, (x, applied.top[1]))
    support = canvas.box(4.3, 0.3, "support/   devices, saving, resuming", width=5)
    canvas.arrow(applied.bottom, (4.3, 2.8))
    canvas.arrow((4.3, 0.9), support.top)
    canvas.text(4.4, 2.98, "imports", ha="left")
    plt.savefig(Path(__file__).with_name("code-tour.png"), dpi=110, bbox_inches="tight")


if __name__ == "__main__":
    main()
