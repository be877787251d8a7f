"""The look that all of lifilab's figures share."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lifilab.errors import InputError
from lifilab.support.outputs import StrPath, new_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind people can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999999")
# From Paul Tol's muted palette, so that a user's own method is not drawn like a built-in one.
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677")
COLUMN_INCHES, PAGE_INCHES = 3.5, 7.16
"""The widths of one column and of two in an IEEE or Optica journal."""
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_DOTS_PER_INCH = 300
_LABEL_INCHES = 0.5  # Of height, for a title and a legend.
_MOST_PANELS_ACROSS = 3
_SERIES = (
    ("calibrated", "best", "gm-lstm", "direct"),
    ("trilateration", "cnn", "gm", "ccp"),
    ("mmbp", "robust", "constant-velocity", "general"),
    ("lstm",),
    ("knn", "stale", "rwp"),
    ("gp", "tdma"),
    ("floor", "perfect", "truth"),
    ("paper",),
)


def series_colour(name: str) -> str:
    """A method has the same colour wherever it is drawn."""
    for key in (name, name.split("-")[0]):  # "lstm-train" is drawn as "lstm" is.
        for colour, names in zip(COLOURS, _SERIES, strict=True):
            if key in names:
                return colour
    return _OTHER_COLOURS[zlib.crc32(name.encode()) % len(_OTHER_COLOURS)]


def new_figure(
    rows: int = 1, columns: int = 1, aspect: float = 0.75, **options: Any
) -> tuple["Figure", Any]:
    """A figure and its axes, as from `pyplot.subplots`, but with no window or global state.

    It is one journal column wide for one panel across, and a page wide for more. `aspect` is a
    panel's height over its width.
    """
    from lifilab.support.journal_figure import JournalFigure

    width = COLUMN_INCHES if columns == 1 else PAGE_INCHES
    size = options.pop("figsize", (width, rows * aspect * width / columns + _LABEL_INCHES))
    figure = JournalFigure(size, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLOURS, linewidth=[1.1] * len(COLOURS))
        panel.tick_params(which="both", labelsize="x-small")
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def new_panels(titles: Sequence[str], aspect: float = 0.9) -> tuple["Figure", list["Axes"]]:
    """A figure with one titled panel for each of the things compared, all on the same scales."""
    rows = math.ceil(len(titles) / _MOST_PANELS_ACROSS)
    columns = math.ceil(len(titles) / rows)
    figure, grid = new_figure(rows, columns, aspect, squeeze=False, sharex=True, sharey=True)
    for unused in grid.flat[len(titles) :]:
        unused.remove()
    for axes, title in zip(grid.flat, titles, strict=False):
        axes.set_title(literal(title))
    return figure, list(grid.flat[: len(titles)])


def plain_log_labels(axis: "Axis") -> None:
    """Label a logarithmic axis with plain numbers, such as 2, 5 and 10."""
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    subs = (1, 1.5, 2, 3, 4, 5, 7) if high < 10 * low else (1, 2, 5) if high < 1000 * low else (1,)
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def literal(text: str) -> str:
    """Users' text, such as an LED's name, made safe from matplotlib's maths parser."""
    return text.replace("$", r"\$")


def require_figure_name(path: StrPath) -> None:
    """Raise `InputError` unless `save_figure` can tell a format from the name."""
    if Path(path).suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")


def save_figure(figure: "Figure", path: StrPath) -> None:
    """Write PNG, PDF or SVG, by the name's suffix. It replaces an older file of that name."""
    from matplotlib import rc_context

    require_figure_name(path)
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with new_file(path, overwrite=True) as scratch, rc_context({"pdf.fonttype": 42}):
        figure.savefig(scratch, dpi=_DOTS_PER_INCH)
