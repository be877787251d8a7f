"""The proactive study's figures, drawn from its rows alone."""

from pathlib import Path
from typing import Any

import numpy as np

from lifilab.studies.proactive_poses import ANGLES
from lifilab.studies.proactive_rates import IGNORING, RATE_UNIT
from lifilab.studies.results import Row
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import COLOURS, new_figure, save_figure, series_colour

_TABLE_II_M = {"LSTM": (0.1789, 0.2136, 0.2565, 0.3046), "CNN": (0.4742, 0.5192, 0.5750, 0.6385)}
_SOLVER_COLOURS = {"direct": COLOURS[0], "ccp": COLOURS[1], "general": COLOURS[2]}
_AHEAD, _USERS, _QOS = "L (slots ahead)", "Users", f"QoS threshold ({RATE_UNIT})"
_ERROR, _RATE = "Mean position error (m)", f"Sum rate ({RATE_UNIT})"
_GAP, _SERVED = "Gap to perfect knowledge (%)", "Users who reach the QoS"

# Each file's heading, then each panel's figure in results.csv, title, x label and y label.
_SHEETS = {
    "table-2-position-error": (
        "Table II: position error",
        ("position-error-0.2m", "0.2 m per slot", _AHEAD, _ERROR),
        ("position-error", "0.5 m per slot", _AHEAD, _ERROR),
        ("position-error-noisy", "0.5 m per slot, 5% gain noise", _AHEAD, _ERROR),
    ),
    "orientation-error": (
        "Orientation error at 0.5 m per slot",
        *((f"{angle}-error", angle.title(), _AHEAD, "Mean error (degrees)") for angle in ANGLES),
    ),
    "figure-3-training-loss": (
        "Figure 3: learning",
        ("training-loss", "0.2 m per slot", "Epoch", "Mean squared error (m and rad)"),
    ),
    "figure-4-error-cdf": (
        "Figure 4: distribution of the position error at 0.2 m per slot",
        *((f"error-cdf-{k}", f"L = {k}", "Position error (m)", "Walks (%)") for k in range(1, 5)),
    ),
    "figure-5-sum-rate-vs-users": (
        "Figure 5, with interference counted: L = 2, 0.5 m per slot, 1 W",
        ("sum-rate-vs-users", "Sum rate", _USERS, _RATE),
        ("rate-gap", "What ageing costs", _USERS, _GAP),
        ("users-at-qos-vs-users", "At least 1 nat/s/Hz", _USERS, _SERVED),
    ),
    "figure-6-sum-rate-vs-qos": (
        "Figure 6, with interference counted: 4 users, L = 2, 0.5 m per slot, 1 W",
        ("sum-rate-vs-qos", "Sum rate", _QOS, _RATE),
        ("users-at-qos-vs-qos", "Service", _QOS, _SERVED),
    ),
    "figures-5-6-ignoring-interference": (
        "The paper's accounting, which ignores interference: L = 2, 0.5 m per slot, 1 W",
        (f"sum-rate-vs-users{IGNORING}", "Figure 5", _USERS, _RATE),
        (f"rate-gap{IGNORING}", "What ageing costs", _USERS, _GAP),
        (f"sum-rate-vs-qos{IGNORING}", "Figure 6: 4 users", _QOS, _RATE),
    ),
    "sum-rate-vs-power": (
        "Interference counted",
        ("sum-rate-vs-power", "4 users, L = 2, 0.5 m per slot", "Peak power of an AP (W)", _RATE),
    ),
    "figure-7-solver-time": (
        "Figure 7: time to solve",
        ("solver-time", "Admission and zero-forcing", _USERS, "Time on this machine (s)"),
    ),
}


def draw_figures(rows: list[Row], folder: Path) -> None:
    for stem, (heading, *panels) in _SHEETS.items():
        shape = (2, 2) if len(panels) == 4 else (1, len(panels))
        figure, axes = new_figure(*shape, squeeze=False)
        figure.suptitle(f"{heading} (simulated)")
        for panel, (name, title, x_label, y_label) in zip(axes.flat, panels, strict=True):
            _draw_panel(panel, name, rows)
            panel.set(title=title, xlabel=x_label, ylabel=y_label)
            panel.legend(fontsize="small", ncols=2)
        save_figure(figure, folder / f"{stem}.png")


def _draw_panel(panel: Any, name: str, rows: list[Row]) -> None:
    """Bands are 95% confidence intervals."""
    intervals = _curves(rows, f"{name}-ci95")
    for series, (x, y) in _curves(rows, name).items():
        colour = _SOLVER_COLOURS.get(series) or series_colour(series.split("-")[0])
        dashed = series in ("floor", "perfect") or series.endswith(("validation", "plain"))
        style = {"color": colour, "linestyle": "--" if dashed else "-", "label": series}
        if name.startswith("error-cdf"):
            panel.plot(y, x, **style)
            continue
        panel.plot(x, y, marker="o", markersize=3.5, **style)
        panel.set_xticks(x)
        if series in intervals:
            half = intervals[series][1]
            panel.fill_between(x, y - half, y + half, color=colour, alpha=0.2, linewidth=0)
    if name == "position-error-0.2m":
        for (method, errors_m), marker in zip(_TABLE_II_M.items(), "sx", strict=True):
            style = {"color": series_colour("paper"), "label": f"{method}, as published"}
            panel.plot(range(1, 5), errors_m, marker=marker, linestyle=":", **style)
    if name == "sum-rate-vs-power":
        panel.set_xscale("log")
    if name == "solver-time":
        panel.set_yscale("log")
    elif not name.startswith("error-cdf"):
        # From zero, with head room for the legend.
        panel.set_ylim(min(panel.dataLim.y0, 0), 1.3 * panel.get_ylim()[1])


def _curves(rows: list[Row], figure: str) -> dict[str, FloatArray]:
    """Each series' x and values, as (2, points)."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if row.figure == figure:
            points.setdefault(row.series, []).append((float(row.x), row.value))
    return {series: np.array(pairs).T for series, pairs in points.items()}
