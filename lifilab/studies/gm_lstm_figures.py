"""The pictures of the GM-LSTM study, drawn from its rows."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lifilab.studies.results import Row
from lifilab.support.figures import new_figure, save_figure, series_colour

Curves = dict[str, dict[str, list[Row]]]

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
_STYLES = {"floor": "--", "perfect": "--", "constant-velocity": ":x"}


def draw_figures(rows: Sequence[Row], folder: Path) -> None:
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for row in rows:
        curves[row.figure][row.series].append(row)
    for name, title, sweep, x_label, panels in _PICTURES:
        figure, axes = new_figure(1, len(panels))
        for panel, (measure, y_label) in zip(axes, panels.items(), strict=True):
            _draw_sweep(panel, curves, f"{measure}-vs-{sweep}")
            panel.set(xlabel=x_label, ylabel=y_label)
        figure.suptitle(f"{title} (simulated, with 95% intervals)")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
        save_figure(figure, folder / f"{name}.png")
    _draw_trace(curves["rate-vs-time"], folder / "rate-vs-time.png")


def _draw_sweep(panel: Any, curves: Curves, name: str) -> None:
    for series, rows in curves[name].items():
        if series == "rwp" and name.startswith("rmse-ratio"):
            continue  # Far off the scale on which the others differ.
        x, value = _points(rows)
        _, half_width = _points(curves[f"{name}-ci95"][series])
        colour = series_colour(series)
        panel.plot(x, value, _STYLES.get(series, "-o"), color=colour, label=series, markersize=4)
        panel.fill_between(x, value - half_width, value + half_width, color=colour, alpha=0.2, lw=0)
    if name.startswith(("rmse-vs", "position")):
        panel.set_yscale("log")
        panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")


def _draw_trace(trace: dict[str, list[Row]], path: Path) -> None:
    predicted = [series for series in trace if series != "perfect"]
    figure, axes = new_figure(len(predicted), 1, figsize=(9, 8), sharex=True, sharey=True)
    for panel, series in zip(axes, predicted, strict=True):
        panel.fill_between(*_points(trace["perfect"]), color="0.85", step="post")
        panel.step(*_points(trace[series]), color=series_colour(series), where="post")
        panel.set_title(series, loc="left", fontsize="medium")
    axes[-1].set_xlabel("Time (s)")
    figure.supylabel("Delivered rate (Gbit/s); grey: with perfect knowledge", fontsize="medium")
    figure.suptitle("Figure 3: one of four users at 1 m/s (simulated). Zero is an outage")
    save_figure(figure, path)


def _points(rows: list[Row]) -> Any:
    return np.array([(row.x, row.value) for row in rows]).T
