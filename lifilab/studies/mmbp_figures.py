"""The MMBP study's figures. Whatever is grey or a hollow marker is the paper's own value."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lifilab.positioning.error_figures import plain_log_labels, plot_cdf, plot_error_map
from lifilab.positioning.methods.mmbp import HIDDEN_SIZES, PRESETS
from lifilab.studies.mmbp_outcomes import (
    HELD_OUT,
    PAPER_ERRORS,
    PAPER_PROTOCOL,
    PAPER_TIMES_S,
    PAPER_WORST_SIZE_CM,
    distances,
    outcomes,
    sweep_errors,
)
from lifilab.studies.mmbp_trial import SETS, Trial
from lifilab.support.figures import COLOURS, new_figure, save_figure, series_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PAPER = series_colour("paper")
_METHODS = {
    "trilateration": ("Trilateration", series_colour("trilateration")),
    "trilateration-fitted": ("Trilateration, fitted gains", COLOURS[4]),
    "even": ("MMBP, even set", series_colour("mmbp")),
    "arbitrary": ("MMBP, arbitrary set", COLOURS[0]),
}
_PROTOCOLS = {PAPER_PROTOCOL: "The paper's protocol", HELD_OUT: "Held-out points"}


def draw_all(trials: Sequence[Trial], times: Mapping[tuple[str, str], float], folder: Path) -> None:
    figures = {
        "summary": (_summary(trials, times), "Errors, and the times of Tables 3 and 5"),
        "positions": (_positions(trials[0]), "Figures 5, 7, 11 and 13"),
        "hidden-size": (_hidden_sizes(trials), "Figures 6 and 12"),
        "error-maps": (_error_maps(trials), "Figures 8 and 14: mean error at each point"),
        "cdf": (_cdfs(trials), "Figures 9, 15 and 17"),
        "training-curve": (_training_curves(trials), "Figures 10 and 16"),
    }
    for name, (figure, title) in figures.items():
        count = "the first trial" if name == "positions" else f"{len(trials)} trials"
        figure.suptitle(f"{title} (simulated, {count})")
        save_figure(figure, folder / f"{name}.png")


def _summary(trials: Sequence[Trial], times: Mapping[tuple[str, str], float]) -> "Figure":
    figure, (errors, seconds) = new_figure(1, 2, figsize=(12, 4.2))
    bars = {"Paper (measured)": [measures["mean"] for measures in PAPER_ERRORS.values()]}
    for protocol, label in _PROTOCOLS.items():
        found = outcomes(trials, protocol)
        bars[label] = [100 * np.nanmean(distances(found[name])) for name in PAPER_ERRORS]
    _bars(errors, [_METHODS[name][0] for name in PAPER_ERRORS], bars)
    errors.set_xlabel("Mean error (cm)")
    stages = [f"{_METHODS[name][0]}: {stage}" for name, stage in PAPER_TIMES_S]
    paper, ours = ([1000 * t[key] for key in PAPER_TIMES_S] for t in (PAPER_TIMES_S, times))
    _bars(seconds, stages, {"Paper": paper, "This machine": ours})
    seconds.set(xscale="log", xlabel="Time for 20 points, or to locate 100 (ms)")
    seconds.set_xlim(min(ours) / 2, 8 * max(paper + ours))
    plain_log_labels(seconds.xaxis)
    return figure


def _bars(axes: "Axes", labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    height = 0.8 / len(series)
    for place, (name, values) in enumerate(series.items()):
        offsets = np.arange(len(labels)) + (place + 0.5) * height - 0.4
        colour = (_PAPER, COLOURS[0], COLOURS[2])[place]
        axes.bar_label(axes.barh(offsets, values, height, label=name, color=colour), fmt=_short)
    axes.set_yticks(range(len(labels)), labels)
    axes.margins(x=0.16)
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small")


def _short(value: float) -> str:
    return f" {value:.0f}" if value >= 100 else f" {value:.2f}"


def _positions(trial: Trial) -> "Figure":
    figure, panels = new_figure(1, 3, figsize=(12.5, 5.4), sharex=True, sharey=True)
    for axes, (name, misses) in zip(panels, outcomes([trial], PAPER_PROTOCOL).items(), strict=True):
        truth, fixes = trial.truth_m, trial.truth_m + misses[0]
        axes.plot(*np.stack([truth, fixes]).transpose(2, 0, 1), color=_PAPER, linewidth=0.7)
        axes.plot(*truth.T, "k+", label="Test point")
        axes.plot(*fixes.T, ".", color=COLOURS[0], label="Fix")
        if name in trial.training:
            style = {"fillstyle": "none", "markersize": 12, "label": "Training point"}
            axes.plot(*truth[trial.training[name]].T, "o", color=COLOURS[4], **style)
        axes.set(title=_METHODS[name][0], xlabel="x (m)", ylabel="y (m)", aspect="equal")
    figure.legend(
        handles=panels[-1].get_legend_handles_labels()[0], loc="outside lower center", ncols=3
    )
    return figure


def _hidden_sizes(trials: Sequence[Trial]) -> "Figure":
    figure, panels = new_figure(1, 2, sharey=True)
    for axes, name in zip(panels, SETS, strict=True):
        for protocol, label in ((PAPER_PROTOCOL, "All 100 points"), (HELD_OUT, "The other 80")):
            errors_cm = 100 * sweep_errors(trials, name, protocol)
            (line,) = axes.plot(HIDDEN_SIZES, errors_cm.mean(axis=0), "o-", label=label)
            low, high = np.quantile(errors_cm, [0.1, 0.9], axis=0)
            axes.fill_between(HIDDEN_SIZES, low, high, color=line.get_color(), alpha=0.12)
        best = PRESETS[name].hidden, PAPER_ERRORS[name]["mean"]
        axes.plot(*best, "D", color=_PAPER, label="Paper's best size")
        axes.axhline(PAPER_WORST_SIZE_CM[name], color=_PAPER, linestyle=":", label="Paper's worst")
        axes.set(title=_METHODS[name][0], xlabel="Hidden units (bands: 80% of trials)")
    panels[0].set(ylabel="Mean error (cm)", ylim=(0, None))
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=4)
    return figure


def _error_maps(trials: Sequence[Trial]) -> "Figure":
    figure, panels = new_figure(2, 3, figsize=(14, 8))
    truth = np.tile(trials[0].truth_m, (len(trials), 1))
    for axes, (name, misses) in zip(
        panels[0], outcomes(trials, PAPER_PROTOCOL).items(), strict=True
    ):
        plot_error_map(axes, truth, distances(misses).ravel(), f"{_METHODS[name][0]}, as the paper")
    held_out = outcomes(trials, HELD_OUT)
    for axes, name in zip(panels[1], ("trilateration-fitted", *SETS), strict=True):
        trained = name if name in SETS else "even"
        tested = np.vstack([np.delete(t.truth_m, t.training[trained], 0) for t in trials])
        errors = distances(held_out[name]).ravel()
        plot_error_map(axes, tested, errors, f"{_METHODS[name][0]}, held out")
    return figure


def _cdfs(trials: Sequence[Trial]) -> "Figure":
    figure, panels = new_figure(1, 2, sharex=True, sharey=True, figsize=(11, 4.6))
    for axes, (protocol, title) in zip(panels, _PROTOCOLS.items(), strict=True):
        for name, misses in outcomes(trials, protocol).items():
            label, colour = _METHODS[name]
            plot_cdf(axes, distances(misses).ravel(), label, colour)
            if paper := PAPER_ERRORS.get(name):
                marks = [paper["p80"], paper["max"]], [80, 100]
                axes.plot(*marks, "D", color=colour, fillstyle="none", clip_on=False)
        axes.plot([], [], "kD", fillstyle="none", label="Paper's P80 and maximum")
        axes.set(title=title, xscale="log", xlim=(0.05, 60))
        plain_log_labels(axes.xaxis)
    figure.legend(handles=axes.get_legend_handles_labels()[0], loc="outside lower center", ncols=5)
    return figure


def _training_curves(trials: Sequence[Trial]) -> "Figure":
    figure, axes = new_figure(figsize=(6.4, 4.2))
    for name in SETS:
        label, colour = _METHODS[name]
        curves = np.array([trial.loss_curves[name] for trial in trials])
        iterations = np.arange(1, curves.shape[1] + 1)
        axes.loglog(iterations, np.median(curves, axis=0), color=colour, label=label)
        axes.fill_between(iterations, *np.quantile(curves, [0.1, 0.9], 0), color=colour, alpha=0.2)
    axes.set(xlabel="Iteration, up to the paper's count", ylabel="Mean squared training error (m²)")
    axes.legend()
    return figure
