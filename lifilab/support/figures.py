"""The look that all of lifilab's figures share."""

import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lifilab.support.outputs import new_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind people can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999999")
_PANEL_INCHES = (5.2, 3.9)
_SERIES = (
    ("calibrated", "best", "gm-lstm"),
    ("trilateration", "cnn", "gm"),
    ("mmbp", "robust", "constant-velocity"),
    ("lstm",),
    ("knn", "stale", "rwp"),
    ("gp", "tdma"),
    ("floor", "perfect", "truth"),
    ("paper",),
)


def series_colour(name: str) -> str:
    """A method has the same colour wherever it is drawn."""
    known = (colour for colour, names in zip(COLOURS, _SERIES, strict=True) if name in names)
    return next(known, COLOURS[zlib.crc32(name.encode()) % len(COLOURS)])


def new_figure(rows: int = 1, columns: int = 1, **options: Any) -> tuple["Figure", Any]:
    """A figure and its axes, as from `pyplot.subplots`, but with no window or global state."""
    from matplotlib.figure import Figure

    size = options.pop("figsize", (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows))
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def literal(text: str) -> str:
    """Users' text, such as an LED's name, made safe from matplotlib's maths parser."""
    return text.replace("$", r"\$")


def save_figure(figure: "Figure", path: Path) -> None:
    """Replaces an older figure: commands check their outputs before they start."""
    with new_file(path, overwrite=True) as scratch:
        figure.savefig(scratch, dpi=130)
