"""Pictures of matrices: attention weights, masks and confusion."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
import torch
from matplotlib.axes import Axes
from torch import Tensor

from ..support.language import say, wanted_glosses
from .theme import axes, name_axes, plain, use_font


def heatmap(
    matrix: Any,
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    *,
    title: str = "",
    xlabel: str | None = None,
    ylabel: str | None = None,
    numbers: bool | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a matrix. A square one uses `rows` for its columns too, unless told otherwise.

    Cells show their `numbers` if the matrix is small; otherwise there is a colour bar. With
    negative values the colours run from red through white to blue. NaN and −∞ are grey.
    The axes are called "key" and "query", unless `xlabel` and `ylabel` name them.
    """
    given = torch.as_tensor(matrix).detach().cpu()
    if given.dim() != 2 or not given.numel():
        raise ValueError(
            f"heatmap draws one matrix; got the shape {tuple(given.shape)}. "
            "Pick a row of the batch and a head first, as in weights[0, 0]."
        )
    height, width = given.shape
    columns = rows if columns is None and height == width else columns
    for labels, size in ((rows, height), (columns, width)):
        if labels is not None and len(labels) != size:
            raise ValueError(f"There are {len(labels)} labels for a matrix of {height} by {width}.")
    values = given.double()
    finite = values.nan_to_num(0, 0, 0)
    top, signed = vmax or finite.abs().max().item() or 1.0, bool((finite < 0).any())
    numbers = max(height, width) <= 12 if numbers is None else numbers
    cell = 0.52 if numbers else 0.3
    ax = axes(ax, (min(9, 1.8 + cell * width), min(6, 1.2 + 0.8 * cell * height)))
    ax.set_facecolor("#dddddd")
    ax.grid(False)
    sns.heatmap(
        values.numpy(),
        mask=(~values.isfinite()).numpy(),
        vmin=-top if signed else 0,
        vmax=top,
        cmap="RdBu" if signed else "Blues",
        annot=numbers,
        fmt=".2f" if given.is_floating_point() else ".0f",
        annot_kws={"fontsize": 9},
        cbar=not numbers and given.dtype != torch.bool,
        linewidths=0.5 if max(height, width) <= 24 else 0,
        xticklabels=max(1, width // 8) if columns is None else [plain(c) for c in columns],
        yticklabels=max(1, height // 8) if rows is None else [plain(r) for r in rows],
        ax=ax,
    )
    ax.tick_params(axis="y", labelrotation=0)
    if columns is None or all(len(str(column)) <= 2 for column in columns):
        ax.tick_params(axis="x", labelrotation=0)
    xlabel = say("key") if xlabel is None else xlabel
    ylabel = say("query") if ylabel is None else ylabel
    return name_axes(ax, title, xlabel, ylabel)


def heads(
    weights: Tensor,
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    *,
    title: str = "",
) -> list[Axes]:
    """One heat map for each head of (nhead, queries, keys) weights, on one colour scale."""
    if weights.dim() != 3 or not weights.numel():
        raise ValueError(
            f"heads needs (nhead, queries, keys); got {tuple(weights.shape)}. "
            "Pick a row of the batch first, as in weights[0]."
        )
    use_font()
    side = min(5.0, max(2.8, 0.9 + 0.22 * weights.size(-1)))
    across = min(len(weights), 4 if side < 3.2 else 2)
    down = -(-len(weights) // across)
    figure = plt.figure(figsize=(side * across + 0.8, side * down), layout="constrained")
    panels = [figure.add_subplot(down, across, head + 1) for head in range(len(weights))]
    top = weights.nan_to_num(0, 0, 0).abs().max().item()
    for head, ax in enumerate(panels):
        name = say("head {head}", head=head)
        heatmap(weights[head], rows, columns, title=name, numbers=False, vmax=top, ax=ax)
        if (bar := ax.collections[0].colorbar) is not None and head < len(weights) - 1:
            bar.remove()
    if title:
        figure.suptitle(plain(title))
    return panels


def confusion(
    truth: Sequence[str],
    predicted: Sequence[str],
    *,
    gloss: dict[str, str] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Count each pair of a true and a predicted label. `gloss` adds a translation to each label."""
    if len(truth) != len(predicted) or not len(truth):
        raise ValueError(
            "confusion needs one prediction for each true label, and at least one; "
            f"got {len(truth)} labels and {len(predicted)} predictions."
        )
    # Two equal elements of a tensor would count as two labels.
    truth, predicted = (x.tolist() if isinstance(x, Tensor) else x for x in (truth, predicted))
    labels, pairs = sorted({*truth, *predicted}), Counter(zip(truth, predicted, strict=True))
    counts = [[pairs[true, guess] for guess in labels] for true in labels]
    gloss = wanted_glosses(gloss or {})
    names = [f"{label}\n{gloss[label]}" if label in gloss else label for label in labels]
    side = min(8.0, 1.2 + 0.7 * len(labels))
    ax = axes(ax, (1.6 * side, side))
    return heatmap(counts, names, title=title, xlabel=say("predicted"), ylabel=say("true"), ax=ax)
