"""Training curves, and comparisons that show the spread over seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from ..support.history import History
from ..support.language import say
from .theme import COLOURS, axes, name_axes, plain, use_font

DASHES = ("-", "--", "-.", ":")  # so that colour is never the only difference


def lines(
    curves: Mapping[str, Any],
    x: Sequence[float] | None = None,
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    smooth: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """One line per name, against `x` or else against 1, 2, 3 and so on.

    A curve is a list of numbers, or one such list per seed: the line is then the mean, in a band
    from the lowest to the highest. `smooth` averages each point with those just before it.
    """
    ax, handles, palette = axes(ax), [], list(COLOURS.values())
    for number, (name, curve) in enumerate(curves.items()):
        runs = torch.atleast_2d(_as_tensor(curve))
        if runs.dim() > 2:
            raise ValueError(f"{name!r} must be a list of numbers, or one such list per seed.")
        length = runs.size(1)
        if x is not None and len(x) != length:
            raise ValueError(f"{name!r} has {length} points, but x has {len(x)}.")
        if smooth > 1 and length:
            windows = [runs[:, max(0, end - smooth) : end] for end in range(1, length + 1)]
            runs = torch.stack([window.mean(dim=1) for window in windows], dim=1)
        places = list(range(1, length + 1) if x is None else x)
        colour, marker = palette[number % len(palette)], "os^D"[number % 4] if length <= 20 else ""
        style: dict[str, Any] = {"color": colour, "linestyle": DASHES[number % 4], "marker": marker}
        handles += ax.plot(places, runs.mean(dim=0).numpy(), markersize=4, **style)
        if len(runs) > 1:
            low, high = runs.amin(dim=0).numpy(), runs.amax(dim=0).numpy()
            ax.fill_between(places, low, high, color=colour, alpha=0.18, linewidth=0)
    if x is None:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if any(curves):
        ax.legend(handles, [plain(name) for name in curves])
    return name_axes(ax, title, xlabel, ylabel)


def bars(
    values: Mapping[str, Any],
    *,
    title: str = "",
    xlabel: str = "",
    fmt: str = "{:.3g}",
    ax: Axes | None = None,
) -> Axes:
    """One horizontal bar per name. For a list of numbers it shows the mean, with a dot for each.

    A `fmt` that writes shares as percentages, such as "{:.0%}", does so on the axis too.
    """
    ax = axes(ax, (6.4, 1.1 + 0.36 * len(values)))
    for place, (name, value) in enumerate(values.items()):
        runs = _as_tensor(value).flatten()
        if not len(runs):
            raise ValueError(f"{name!r} has no numbers to draw.")
        mean = runs.mean().item()
        ax.barh(place, mean if math.isfinite(mean) else 0, height=0.65, color=COLOURS["sky"])
        if len(runs) > 1:
            ax.plot(runs.numpy(), [place] * len(runs), "o", color="black", markersize=3)
        end = (max(0.0, runs.nan_to_num(0, 0, 0).max().item()), place)
        label = plain(fmt.format(mean))
        if runs.max() > runs.min():  # it stands beside the largest dot, but is not its value
            label = say("mean {value}", value=label)
        ax.annotate(label, end, xytext=(6, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(values)), [plain(name) for name in values])
    ax.yaxis.set_inverted(True)
    ax.margins(x=0.26 if ax.lines else 0.14)
    if "%}" in fmt:
        last = math.inf if ax.dataLim.xmax > 1 else 1.001  # 110% would only be the labels' room
        ax.xaxis.set_major_formatter(lambda x, _: f"{round(100 * x, 6):g}%" if x < last else "")
    ax.grid(False, axis="y")
    return name_axes(ax, title, xlabel, "")


def history(run: History, *, score: str | None = None, title: str = "") -> list[Axes]:
    """The losses, the validation score and the learning rate of a run. The best epoch is marked.

    `score` is the name of the score, if that is not the accuracy.
    """
    use_font()
    count = 1 + bool(run.valid_score) + bool(run.step_lr)
    figure = plt.figure(figsize=(3.3 * count + 0.4, 3), layout="constrained")
    panels = [figure.add_subplot(1, count, place + 1) for place in range(count)]
    losses = {say("training"): run.train_loss} | (
        {say("validation"): run.valid_loss} if run.valid_loss else {}
    )
    by_epoch = [lines(losses, xlabel=say("epoch"), ylabel=say("loss"), ax=panels[0])]
    if run.valid_score:
        label = (
            say("validation accuracy") if score is None else say("validation {score}", score=score)
        )
        by_epoch.append(
            lines({"": run.valid_score}, xlabel=say("epoch"), ylabel=label, ax=panels[1])
        )
    if run.step_lr:
        lines({"": run.step_lr}, xlabel=say("step"), ylabel=say("learning rate"), ax=panels[-1])
    for ax in by_epoch if run.best_epoch else []:
        ax.axvline(run.best_epoch or 0, color=COLOURS["grey"], linestyle=":")
    if title:
        figure.suptitle(plain(title))
    return panels


def _as_tensor(values: Any) -> Tensor:
    if isinstance(values, list | tuple) and values:
        parts = [_as_tensor(value) for value in values]
        if len({part.shape for part in parts}) > 1:
            raise ValueError("The runs of one curve must all have the same number of points.")
        return torch.stack(parts)
    return torch.as_tensor(values, dtype=torch.float64, device="cpu").detach()
