"""The proactive study's figures, drawn from its rows alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lifilab.studies.curves import plot_curves
from lifilab.studies.proactive_poses import ANGLES
from lifilab.studies.proactive_rates import IGNORING, RATE_UNIT
from lifilab.studies.results import Row
from lifilab.support.figures import new_figure, series_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_TABLE_II_M = {"LSTM": (0.1789, 0.2136, 0.2565, 0.3046), "CNN": (0.4742, 0.5192, 0.5750, 0.6385)}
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


def draw_figures(rows: Sequence[Row]) -> dict[str, "Figure"]:
    """Every figure of the study, by its file's name. Bands are 95% confidence intervals."""
    figures = {}
    for stem, (heading, *panels) in _SHEETS.items():
        shape = (2, 2) if len(panels) == 4 else (1, len(panels))
        aspect = 1 if len(panels) == 3 else 0.75
        # Panels with the same labels are compared, but for angles of very different sizes.
        alike = len({panel[2:] for panel in panels}) == 1 and stem != "orientation-error"
        figure, grid = new_figure(*shape, aspect, squeeze=False, sharex=alike, sharey=alike)
        lines: dict[str, Any] = {}
        for axes, (name, title, x_label, y_label) in zip(grid.flat, panels, strict=True):
            _plot_panel(axes, rows, name)
            axes.set(title=title, xlabel=x_label, ylabel=y_label)
            if alike:
                axes.label_outer()
            lines |= {line.get_label(): line for line in axes.get_lines()}
        figure.suptitle(f"{heading} (simulated)")
        figure.legend(
            handles=list(lines.values()),
            loc="outside lower center",
            ncols=min(3 * shape[1], 6),
            fontsize="x-small",
        )
        figures[stem] = figure
    return figures


def _plot_panel(axes: "Axes", rows: Sequence[Row], name: str) -> None:
    plot_curves(axes, rows, name)
    if name == "position-error-0.2m":
        for (method, errors_m), marker in zip(_TABLE_II_M.items(), "sx", strict=True):
            label, colour = f"{method}, as published", series_colour("paper")
            axes.plot(range(1, 5), errors_m, f"{marker}:", markersize=3, color=colour, label=label)
    if name == "sum-rate-vs-power":
        axes.set_xscale("log")
    elif not name.startswith("error-cdf"):
        axes.locator_params("x", integer=True)
    if name == "solver-time":
        axes.set_yscale("log")
    else:
        axes.update_datalim([(axes.dataLim.x0, 0)])
