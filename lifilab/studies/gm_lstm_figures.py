"""The pictures of the GM-LSTM study, drawn from its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lifilab.studies.curves import curves_of, plot_curves
from lifilab.studies.results import Row
from lifilab.support.figures import new_figure, plain_log_labels, series_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ERRORS = {"rmse": "Channel RMSE (µW/W)", "rmse-ratio": "Channel RMSE over Gauss-Markov's"}
_STATE = {"position-rmse": "Position RMSE (cm)", "orientation-rmse": "Orientation RMSE (degrees)"}
_SERVICE = {
    "throughput": "Throughput of a user (Gbit/s)",
    "outages": "Slots in outage, per user-minute",
    "handovers": "Handovers per user-minute",
}
_HORIZON = "Prediction horizon (s)"
# The file's name, its title, the sweep, the x label and the panels.
_PICTURES = (
    ("rmse-vs-horizon", "Figure 2a, at 0.2 to 1.6 m/s", "horizon", _HORIZON, _ERRORS),
    ("rmse-vs-speed", "Figure 2b, 100 ms ahead", "speed", "Speed (m/s)", _ERRORS),
    ("state-vs-horizon", "Errors of the state", "horizon", _HORIZON, _STATE),
    ("service-vs-horizon", "Four users, blockage", "horizon", _HORIZON, _SERVICE),
    ("service-vs-margin", "Four users, no blockage", "margin", "SINR margin (dB)", _SERVICE),
    ("service-vs-hysteresis", "Four users, blockage", "hysteresis", "Hysteresis (dB)", _SERVICE),
    ("service-vs-users", "With blockage", "users", "Users", _SERVICE),
)


def draw_figures(rows: Sequence[Row]) -> dict[str, "Figure"]:
    """Every figure of the study, by its file's name."""
    figures = {"rate-vs-time": _draw_traces(rows)}
    for name, title, sweep, x_label, measures in _PICTURES:
        figures[name], panels = new_figure(1, len(measures), 1 if len(measures) > 2 else 0.75)
        for axes, (measure, y_label) in zip(panels, measures.items(), strict=True):
            # As a ratio, rwp is far off the scale on which the others differ.
            plot_curves(axes, rows, f"{measure}-vs-{sweep}", ["rwp"] * (measure == "rmse-ratio"))
            axes.set(xlabel=x_label, ylabel=y_label)
            if measure in ("rmse", "position-rmse"):
                axes.set_yscale("log")
                plain_log_labels(axes.yaxis)
        figures[name].suptitle(f"{title} (simulated, with 95% intervals)")
        figures[name].legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=6)
    return figures


def plot_rate_trace(axes: "Axes", rows: Sequence[Row], series: str) -> None:
    """One predictor's delivered rate over time, with that of perfect knowledge in grey."""
    traces = curves_of(rows, "rate-vs-time")
    axes.fill_between(traces["perfect"][0], traces["perfect"][1], color="0.85", step="post")
    axes.step(*traces[series], color=series_colour(series), where="post", linewidth=0.7)
    axes.set(xlabel="Time (s)", ylabel="Gbit/s")


def _draw_traces(rows: Sequence[Row]) -> "Figure":
    predicted = [series for series in curves_of(rows, "rate-vs-time") if series != "perfect"]
    figure, panels = new_figure(len(predicted), 1, 0.28, sharex=True, sharey=True)
    for axes, series in zip(panels, predicted, strict=True):
        plot_rate_trace(axes, rows, series)
        axes.set_title(series, loc="left")
        axes.label_outer()
    figure.suptitle(
        "Figure 3: one of four users at 1 m/s (simulated)\nGrey: with perfect knowledge"
    )
    return figure
