"""Figures of position errors. Errors come in metres, NaN where not located, and show in cm.

Each `plot_` function draws on the axes that it is given. Each `draw_` function makes a figure.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.errors import ErrorStatistics, error_cdf, horizontal_errors
from lifilab.positioning.points import group_means, pool_points
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import (
    COLOURS,
    literal,
    new_figure,
    new_panels,
    plain_log_labels,
    series_colour,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_MARKS = 5000  # More would hide each other, and swell a PDF.
_NARROWEST = 0.6  # A map's short side over its long one.
_ERROR = "Horizontal error (cm)"
_LOST = COLOURS[4]


def plot_cdf(axes: "Axes", errors_m: Mapping[str, FloatArray]) -> None:
    """A curve for each method's errors, (rows,) in metres.

    A curve stops short of 100% by the share that was not located.
    """
    for name, errors in errors_m.items():
        sorted_m, shares = error_cdf(errors)
        style: dict[str, Any] = {"label": literal(name), "color": series_colour(name)}
        axes.step(100 * sorted_m, 100 * shares, where="post", **style)
    axes.set(xlabel=_ERROR, ylabel="Share of readings (%)", ylim=(0, 101))
    if limits := _limits_cm(errors_m, 0.01, 1):
        axes.set(xscale="log", xlim=(limits[0], 1.1 * limits[1]))
        plain_log_labels(axes.xaxis)


def plot_error_map(
    axes: "Axes", truth_m: FloatArray, errors_m: FloatArray, norm: Any = None
) -> Any:
    """The mean error at each true place, (rows, 2 or 3); a cross where nothing was located.

    Give panels that are compared the same `norm`, from `shared_scale`.
    It returns what `colorbar` takes.
    """
    groups = pool_points(truth_m[:, :2], _MOST_MARKS)
    x, y, errors_cm = group_means(np.column_stack([truth_m[:, :2], 100 * errors_m]), groups).T
    lost, size = np.isnan(errors_cm), np.clip(5000 / len(x), 2, 45)
    norm = norm or shared_scale({"": errors_m})
    dots = axes.scatter(x[~lost], y[~lost], size, errors_cm[~lost], norm=norm, linewidths=0)
    axes.scatter(x[lost], y[lost], max(size / 2, 8), _LOST, marker="x", linewidths=0.8)
    _seen_from_above(axes, truth_m)
    return dots


def shared_scale(errors_m: Mapping[str, FloatArray]) -> Any:
    """One colour scale in cm, for the maps of several methods' errors, each (rows,) in metres.

    It is logarithmic, because methods can differ tenfold.
    """
    from matplotlib.colors import LogNorm

    low, high = _limits_cm(errors_m, 0.05, 0.99) or (0.1, 1)
    return LogNorm(max(low, high / 1000), max(high, 3 * low), clip=True)


def plot_learning_curves(axes: "Axes", curves: Mapping[str, Mapping[int, ErrorStatistics]]) -> None:
    """Each method's mean error against its number of training points."""
    for name, curve in curves.items():
        sizes = sorted(curve)
        means = [100 * curve[size].mean_m for size in sizes]
        axes.plot(sizes, means, "o-", markersize=3, label=literal(name), color=series_colour(name))
    axes.set(xscale="log", yscale="log", xlabel="Training points, drawn at random")
    axes.set_ylabel("Mean horizontal error (cm)")
    plain_log_labels(axes.xaxis)
    plain_log_labels(axes.yaxis)


def plot_track(axes: "Axes", truth_m: FloatArray, fixes: Fixes, label: str = "estimate") -> None:
    """The estimated track as dots against the true one, (rows, 2 or 3), seen from above."""
    shown = slice(None, None, len(fixes) // _MOST_MARKS + 1)
    style: dict[str, Any] = {"color": series_colour(label), "label": literal(label)}
    axes.plot(*fixes.position_m[shown, :2].T, ".", markersize=_dot_size(fixes), **style)
    axes.plot(*truth_m[shown, :2].T, color="0.3", linewidth=0.5, label="truth", zorder=1.9)
    _seen_from_above(axes, truth_m)


def plot_error_over_time(
    axes: "Axes", time_s: FloatArray, truth_m: FloatArray, fixes: Fixes, label: str = "error"
) -> None:
    """Each fix's error as a dot, over a band that reaches up to its `r95`.

    `time_s` is (rows,), and `truth_m` is (rows, 2 or 3).
    """
    shown = slice(None, None, len(fixes) // _MOST_MARKS + 1)
    # Several files each bring their own clock, and are shown one after another.
    time_s = np.nancumsum(np.diff(time_s, prepend=0).clip(0))[shown]
    colour, errors_cm = series_colour(label), 100 * horizontal_errors(fixes, truth_m)[shown]
    axes.fill_between(time_s, 100 * fixes.r95_m[shown], color=colour, alpha=0.25, linewidth=0)
    axes.plot(
        time_s, errors_cm, ".", markersize=_dot_size(fixes), color=colour, label=literal(label)
    )
    axes.set(xlabel="Time (s)", ylabel=_ERROR)


def draw_cdf(errors_m: Mapping[str, FloatArray], title: str = "") -> "Figure":
    """`plot_cdf`, one column wide."""
    figure, axes = new_figure()
    plot_cdf(axes, errors_m)
    axes.set_title(title)
    figure.legend(loc="outside lower center", ncols=3, fontsize="x-small")
    return figure


def draw_error_maps(
    truth_m: FloatArray | Mapping[str, FloatArray], errors_m: Mapping[str, FloatArray]
) -> "Figure":
    """A `plot_error_map` for each method, on one colour scale. Each may have its own truth."""
    truths_m = truth_m if isinstance(truth_m, Mapping) else dict.fromkeys(errors_m, truth_m)
    figure, panels = new_panels(list(errors_m), _aspect(np.vstack(list(truths_m.values()))))
    norm = shared_scale(errors_m)
    for axes, (name, errors) in zip(panels, errors_m.items(), strict=True):
        dots = plot_error_map(axes, truths_m[name], errors, norm)
        axes.label_outer()
    bar = figure.colorbar(dots, ax=panels, label=f"{_ERROR}; ×: not located", extend="both")
    plain_log_labels(bar.ax.yaxis)
    return figure


def draw_learning_curves(curves: Mapping[str, Mapping[int, ErrorStatistics]]) -> "Figure":
    """`plot_learning_curves`, one column wide."""
    figure, axes = new_figure()
    plot_learning_curves(axes, curves)
    figure.legend(loc="outside lower center", ncols=3, fontsize="x-small")
    return figure


def draw_tracks(truth_m: FloatArray, fixes: Mapping[str, Fixes]) -> "Figure":
    """A `plot_track` for each method."""
    figure, panels = new_panels(list(fixes), _aspect(truth_m))
    for axes, (name, found) in zip(panels, fixes.items(), strict=True):
        plot_track(axes, truth_m, found, name)
        axes.label_outer()
    figure.suptitle("Fixes (dots) and the truth (line)")
    return figure


def draw_errors_over_time(
    time_s: FloatArray, truth_m: FloatArray, fixes: Mapping[str, Fixes]
) -> "Figure":
    """A `plot_error_over_time` for each method, on one scale."""
    figure, panels = new_panels(list(fixes), aspect=0.7)
    for axes, (name, found) in zip(panels, fixes.items(), strict=True):
        plot_error_over_time(axes, time_s, truth_m, found, name)
        axes.label_outer()
    sizes_m = {name: np.r_[horizontal_errors(f, truth_m), f.r95_m] for name, f in fixes.items()}
    if limits := _limits_cm(sizes_m, 0.005, 1):
        panels[0].set(yscale="log", ylim=(limits[0], 1.2 * limits[1]))
        plain_log_labels(panels[0].yaxis)
    figure.suptitle("Errors (dots) and r95 (band)")
    return figure


def _seen_from_above(axes: "Axes", places_m: FloatArray) -> None:
    """A map to scale, with enough ground beside a straight walk that it is more than a strip."""
    low, high = (end.reduce(places_m[:, :2], initial=np.nan) for end in (np.fmin, np.fmax))
    middle, half_m = (low + high) / 2, _NARROWEST * np.max(high - low) / 2
    axes.update_datalim([middle - half_m, middle + half_m])
    axes.autoscale_view()
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")


def _aspect(places_m: FloatArray) -> float:
    """A panel's height over its width, so that a long room leaves no empty space above it."""
    width_m, depth_m = np.ptp(places_m[:, :2], axis=0)
    return float(np.clip(depth_m / max(width_m, 1e-9), _NARROWEST, 1))


def _dot_size(fixes: Fixes) -> float:
    """In points: smaller where there are many."""
    return float(np.clip(40 / np.sqrt(len(fixes) + 1), 1.5, 4))


def _limits_cm(errors_m: Mapping[str, FloatArray], *shares: float) -> list[float]:
    """Quantiles of all the errors that a logarithmic axis can show; none if there are too few."""
    found = np.concatenate(list(errors_m.values()))
    found = found[found > 0]
    return np.quantile(100 * found, shares).tolist() if len(found) > 1 else []
