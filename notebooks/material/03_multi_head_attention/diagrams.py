"""The diagram of chapter 03."""

from matplotlib.axes import Axes

from tfm_helpers.plots.canvas import Canvas


def draw_multi_head() -> Axes:
    """Project, split, attend, join and project, in the sizes of the Base model."""
    canvas = Canvas(9.4, 2.9)
    x = canvas.box(0.6, 1.45, "x\n(length, 512)", "grey", 1.1, 0.6)
    project = canvas.box(2.25, 1.45, "project to Q, K, V\n(length, 512) each", "blue", 1.55, 0.6)
    join = canvas.box(6.85, 1.45, "join\n(length, 512)", "grey", 1.2, 0.6)
    mix = canvas.box(8.6, 1.45, "project by W_o\n(length, 512)", "blue", 1.3, 0.6)
    canvas.arrow(x.right, project.left)
    canvas.arrow(join.right, mix.left)
    for y, head in ((2.5, 0), (1.75, 1), (0.4, 7)):
        label = f"head {head}: attention\non columns {64 * head}–{64 * head + 63}"
        box = canvas.box(4.7, y, label, "orange", 1.9, 0.55)
        canvas.arrow(project.right, (3.35, 1.45), (3.35, y), box.left)
        canvas.arrow(box.right, (5.9, y), (5.9, 1.45), join.left)
    canvas.text(4.7, 1.08, "⋮", fontsize=14)
    canvas.text(3.05, 2.3, "split")
    return canvas.ax
