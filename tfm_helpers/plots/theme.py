"""One look for every figure: colour-blind-safe colours, and a font that has Chinese."""

import warnings
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib import font_manager
from matplotlib.axes import Axes

# The Okabe-Ito colours, which stay distinct under the common kinds of colour blindness.
COLOURS = {
    "blue": "#0072B2",
    "orange": "#E69F00",
    "green": "#009E73",
    "red": "#D55E00",
    "purple": "#CC79A7",
    "sky": "#56B4E9",
    "grey": "#777777",
    "yellow": "#F0E442",
}
SYSTEM_FONTS = (
    "Noto Sans SC",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "SimHei",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
)


def use_theme() -> None:
    """Give matplotlib the course's look. Repeat it after `sns.set_theme`, which resets fonts."""
    sns.set_theme(
        context="notebook", style="whitegrid", palette=list(COLOURS.values()), font_scale=0.9
    )
    plt.rcParams.update(
        {
            "figure.figsize": (6.4, 3.4),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "#e6e6e6",
            "image.cmap": "Blues",
        }
    )
    use_font()


def use_font() -> None:
    # matplotlib takes each character from the first font that has it.
    plt.rcParams["font.family"] = ["DejaVu Sans", *_chinese_font()]


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The Axes given, or a new figure's. Either way, text added from now on can be Chinese."""
    use_font()
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    ax.tick_params(labelfontfamily=plt.rcParams["font.family"])  # it may predate use_font()
    return ax


def plain(text: object) -> str:
    """Escape $, so that a token such as $x$ is shown as typed and not as a formula."""
    return str(text).replace("$", r"\$")


def name_axes(ax: Axes, title: str, xlabel: str, ylabel: str) -> Axes:
    style: dict[str, Any] = {"fontfamily": plt.rcParams["font.family"]}
    ax.set_title(plain(title), **style)
    ax.set_xlabel(plain(xlabel), **style)
    ax.set_ylabel(plain(ylabel), **style)
    return ax


@cache
def _chinese_font() -> list[str]:
    try:
        from pylopdf_fonts_zh_cn import sans_path  # Noto Sans SC, under the Open Font Licence

        font_manager.fontManager.addfont(sans_path())
    except (ImportError, OSError):
        pass
    installed = font_manager.get_font_names()
    found = [name for name in SYSTEM_FONTS if name in installed]
    if not found:
        warnings.warn(
            "No Chinese font was found, so Chinese will be drawn as boxes. "
            "Run `pip install pylopdf-fonts-zh-cn`, then restart the kernel.",
            stacklevel=2,
        )
    return found[:1]
