"""A picture of where a calibration fits, and where it does not."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.calibrated.estimator import Calibrated
from lifilab.positioning.calibrated.report.summary import CalibrationReport
from lifilab.support.figures import COLOURS, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 11  # With the errors, a grid of three by four.
_MOST_ARROWS = 150  # More would hide each other.


def draw_residual_map(model: Calibrated) -> "Figure":
    """Each point's left-out position error, then a panel for each LED, or for the worst ones."""
    report = model.report()
    if not len(report.points_m):
        raise InputError("this model was not fitted to readings, so it has no residuals to draw")
    typical = report.typical_residual
    leds = np.sort(np.argsort(-typical)[: min(_MOST_PANELS, np.isfinite(typical).sum())])
    columns = math.ceil(math.sqrt(len(leds) + 1))
    rows = math.ceil((len(leds) + 1) / columns)
    size = (3.1 * columns + 1, 3.0 * rows)
    figure, grid = new_figure(rows, columns, figsize=size, squeeze=False, sharex=True, sharey=True)
    first, *panels = grid.flat
    _draw_errors(first, report)
    limit = 100 * np.nanquantile(np.abs(report.residuals), 0.95)
    for led, panel in zip(leds, panels, strict=False):
        dots = panel.scatter(
            *report.points_m[:, :2].T, c=100 * report.residuals[:, led], s=45, cmap="RdBu_r",
            vmin=-limit, vmax=limit, edgecolors="0.4", linewidths=0.5,
        )  # fmt: skip
        panel.plot(*report.position_m[led, :2], "*", color=COLOURS[1], markersize=13, mec="k")
        panel.set_title(literal(f"{report.names[led]}: median {typical[led]:.1%}"), fontsize=10)
    for panel in panels[len(leds) :]:
        panel.set_visible(False)
    for panel in grid.flat:
        panel.set_aspect("equal")
        panel.tick_params(labelbottom=True)
    figure.colorbar(dots, ax=grid, label="reading above prediction (%)", extend="both", shrink=0.7)
    figure.supxlabel("x (m)")
    figure.supylabel("y (m)")
    return figure


def _draw_errors(panel: Any, report: CalibrationReport) -> None:
    located = np.flatnonzero(~np.isnan(report.errors_m[:, 0]))
    located = located[:: len(located) // _MOST_ARROWS + 1]
    places, errors = report.left_out_m[located, :2], report.errors_m[located]
    panel.plot(*(places if len(places) else report.points_m[:, :2]).T, ".", color="0.3", ms=4)
    if not len(places):
        panel.set_title("The points, as fitted", fontsize=10)
        return
    longest = max(np.quantile(np.linalg.norm(errors, axis=1), 0.9), 1e-6)
    zoom = max(float(f"{0.1 * np.ptp(places, axis=0).max() / longest:.1g}"), 1)
    panel.quiver(
        *places.T,
        *errors.T,
        angles="xy",
        scale_units="xy",
        scale=1 / zoom,
        color=COLOURS[0],
        width=0.006,
    )
    panel.set_title(f"Position error when left out (×{zoom:g})", fontsize=10)
