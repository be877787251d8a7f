"""Any figure of a study's results.csv, as curves on given axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.errors import InputError
from lifilab.studies.results import Row
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import series_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Bounds, variants of another series, and a baseline that would hide the curve of `gm`.
_DASHED = ("floor", "perfect", "validation", "plain", "constant-velocity")
_MOST_MARKERS = 12


def plot_curves(
    axes: "Axes", rows: Sequence[Row], figure: str, leave_out: Sequence[str] = ()
) -> None:
    """Each series of `figure`, such as "sum-rate-vs-users", in a band of its 95% interval."""
    if not (curves := curves_of(rows, figure)):
        raise InputError(f"the results have no figure {figure!r}")
    intervals = curves_of(rows, f"{figure}-ci95")
    for series, (x, values) in curves.items():
        if series in leave_out:
            continue
        colour = series_colour(series)
        style: dict[str, Any] = {"color": colour, "label": series, "markersize": 2.5}
        style["linestyle"] = "--" if series.endswith(_DASHED) else "-"
        if figure.startswith("error-cdf"):  # Its x is the percentile.
            axes.plot(values, x, **style)
        else:
            axes.plot(x, values, marker="o" if len(x) <= _MOST_MARKERS else "", **style)
        if series in intervals:
            half = intervals[series][1]
            axes.fill_between(x, values - half, values + half, color=colour, alpha=0.2, linewidth=0)


def curves_of(rows: Sequence[Row], figure: str) -> dict[str, FloatArray]:
    """Each series' x and values, as (2, points)."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if row.figure == figure:
            points.setdefault(row.series, []).append((float(row.x), row.value))
    return {series: np.array(pairs).T for series, pairs in points.items()}
