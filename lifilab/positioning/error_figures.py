"""Figures of position errors. Errors come in metres, NaN where not located, and show in cm."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lifilab.positioning.evaluation import ErrorStatistics
from lifilab.positioning.points import group_means, pool_points
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import literal, new_figure, series_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_CDF_STEPS = 1000
_MAP_POINTS = 5000
_MAP_COLUMNS = 3


def plot_cdf(axes: "Axes", errors_m: FloatArray, label: str, colour: str) -> None:
    """A curve stops short of 100% by the share of rows that were not located."""
    located = np.sort(errors_m[~np.isnan(errors_m)])
    ranks = np.linspace(0, len(located) - 1, min(len(located), _CDF_STEPS)).astype(int)
    axes.step(
        100 * located[ranks], 100 * (ranks + 1) / errors_m.size, where="post", label=label, c=colour
    )
    axes.set(xlabel="Horizontal error (cm)", ylabel="Share of readings (%)", ylim=(0, 101))


def plain_log_labels(axis: "Axis") -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    decades = np.ptp(np.log10(axis.get_view_interval()))
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3.2 else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def draw_cdf(errors_m: Mapping[str, FloatArray], title: str = "Held-out points") -> "Figure":
    figure, axes = new_figure(figsize=(6.4, 4.2))
    for name, errors in errors_m.items():
        plot_cdf(axes, errors, literal(name), series_colour(name))
    found = np.concatenate(list(errors_m.values()))
    if (found := 100 * found[found > 0]).size > 1:
        axes.set(xscale="log", xlim=(np.quantile(found, 0.01), 1.1 * found.max()))
        plain_log_labels(axes.xaxis)
    axes.set_title(title)
    axes.legend(loc="lower right")
    return figure


def draw_error_maps(truth_m: FloatArray, errors_m: Mapping[str, FloatArray]) -> "Figure":
    """One panel a method, each on its own scale: the mean error at each point."""
    columns = min(len(errors_m), _MAP_COLUMNS if len(errors_m) != 4 else 2)
    rows = math.ceil(len(errors_m) / columns)
    figure, panels = new_figure(rows, columns, squeeze=False, figsize=(4.6 * columns, 3.9 * rows))
    for axes in panels.flat[len(errors_m) :]:
        axes.remove()
    for axes, (name, errors) in zip(panels.flat, errors_m.items(), strict=False):
        plot_error_map(axes, truth_m, errors, literal(name))
    return figure


def plot_error_map(axes: "Axes", truth_m: FloatArray, errors_m: FloatArray, title: str) -> None:
    groups = pool_points(truth_m[:, :2], _MAP_POINTS)
    x, y, errors = group_means(np.column_stack([truth_m[:, :2], 100 * errors_m]), groups).T
    lost, size = np.isnan(errors), np.clip(20_000 / len(x), 5, 170)
    top = 1 if lost.all() else np.nanquantile(errors, 0.98)
    dots = axes.scatter(x[~lost], y[~lost], size, errors[~lost], vmin=0, vmax=top, linewidths=0)
    axes.figure.colorbar(dots, ax=axes, label="Error (cm)", extend="max")
    if lost.any():
        axes.scatter(x[lost], y[lost], max(size / 2, 14), "#D55E00", marker="x")
        title += " (×: not located)"
    axes.set(title=title, xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")


def draw_learning_curves(curves: Mapping[str, Mapping[int, ErrorStatistics]]) -> "Figure":
    figure, axes = new_figure(figsize=(6.4, 4.2))
    for name, curve in curves.items():
        sizes = sorted(curve)
        means = [100 * curve[size].mean_m for size in sizes]
        axes.plot(sizes, means, "o-", label=literal(name), color=series_colour(name))
    axes.set(xscale="log", yscale="log", xlabel="Training points, drawn at random")
    axes.set(ylabel="Mean horizontal error (cm)", title="Held-out points")
    plain_log_labels(axes.xaxis)
    plain_log_labels(axes.yaxis)
    figure.legend(loc="outside right upper")
    return figure
