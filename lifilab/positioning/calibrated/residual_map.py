"""A picture of where a calibration fits, and where it does not."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.calibrated.estimator import Calibrated
from lifilab.positioning.calibrated.report.summary import CalibrationReport
from lifilab.support.figures import COLOURS, new_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LEDS = 11  # With the errors, twelve panels fill a page.
_MOST_ARROWS = 150  # More would hide each other.
_ARROW_SHARE = 0.1  # Of the survey's width: the length to which a long error is magnified.


def draw_residual_map(model: Calibrated) -> "Figure":
    """Each point's left-out position error, then a panel for each LED, or for the worst ones."""
    report = model.report()
    if not len(report.points_m):
        raise InputError("this model was not fitted to readings, so it has no residuals to draw")
    typical = report.typical_residual
    leds = np.sort(np.argsort(-typical)[: min(_MOST_LEDS, np.isfinite(typical).sum())])
    titles = [f"{report.names[led]}: median {typical[led]:.1%}" for led in leds]
    width, depth = np.ptp(np.vstack([report.points_m, report.position_m[leds]])[:, :2], axis=0)
    figure, (first, *panels) = new_panels(["", *titles], float(np.clip(depth / width, 0.4, 1.5)))
    plot_left_out_errors(first, report)
    for led, axes in zip(leds, panels, strict=True):
        dots = plot_residuals(axes, report, report.names[led])
    for axes in figure.axes:
        axes.label_outer()
        axes.tick_params(labelbottom=True)
    label = "Reading above prediction (%)"
    figure.colorbar(dots, ax=figure.axes, label=label, extend="both", shrink=0.7)
    return figure


def plot_residuals(axes: "Axes", report: CalibrationReport, name: str) -> Any:
    """How far the named LED's reading at each point is above its prediction, in percent.

    A star marks the LED. All LEDs of a report share one colour scale.
    It returns what `colorbar` takes.
    """
    if name not in report.names:
        raise InputError(f"the calibration has no LED {name}")
    led, limit = report.names.index(name), 100 * np.nanquantile(np.abs(report.residuals), 0.95)
    (x, y), percent = report.points_m[:, :2].T, 100 * report.residuals[:, led]
    style: dict[str, Any] = {"cmap": "RdBu_r", "edgecolors": "0.4", "linewidths": 0.4}
    dots = axes.scatter(x, y, 22, percent, vmin=-limit, vmax=limit, **style)
    axes.plot(*report.position_m[led, :2], "*", color=COLOURS[1], markersize=9, mec="k", mew=0.5)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    return dots


def plot_left_out_errors(axes: "Axes", report: CalibrationReport) -> None:
    """A magnified arrow from each point to where a refit without that point locates it."""
    located = np.flatnonzero(~np.isnan(report.errors_m[:, 0]))
    located = located[:: len(located) // _MOST_ARROWS + 1]
    places, errors = report.left_out_m[located, :2], report.errors_m[located]
    axes.plot(*(places if len(places) else report.points_m[:, :2]).T, ".", color="0.3", ms=3)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="The points, as fitted")
    if len(places):
        longest = max(np.quantile(np.linalg.norm(errors, axis=1), 0.9), 1e-6)
        zoom = max(float(f"{_ARROW_SHARE * np.ptp(places, axis=0).max() / longest:.1g}"), 1)
        style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "color": COLOURS[0]}
        axes.quiver(*places.T, *errors.T, scale=1 / zoom, width=0.008, **style)
        axes.set_title(f"Left-out error (×{zoom:g})")
