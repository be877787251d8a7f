"""The MMBP study's figures. Whatever is grey or a hollow marker is the paper's own value."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lifilab.positioning.error_figures import draw_error_maps
from lifilab.positioning.errors import error_cdf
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
from lifilab.support.figures import COLOURS, new_figure, plain_log_labels, series_colour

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


Times = Mapping[tuple[str, str], float]


def draw_figures(trials: Sequence[Trial], times: Times) -> dict[str, "Figure"]:
    """Every figure of the study, by its file's name."""
    summary, (errors, seconds) = new_figure(1, 2)
    plot_mean_errors(errors, trials)
    plot_times(seconds, times)
    training, axes = new_figure()
    plot_training_curves(axes, trials)
    figures = {
        "summary": (summary, "Errors, and the times of Tables 3 and 5"),
        "positions": (_row_of(plot_positions, trials[0], PAPER_ERRORS), "Figures 5, 7, 11 and 13"),
        "hidden-size": (_row_of(plot_hidden_sizes, trials, SETS), "Figures 6 and 12"),
        "error-maps": (_error_maps(trials), "Figures 8 and 14: mean error at each point"),
        "cdf": (_row_of(plot_cdfs, trials, _PROTOCOLS), "Figures 9, 15 and 17"),
        "training-curve": (training, "Figures 10 and 16"),
    }
    for name, (figure, title) in figures.items():
        count = "the first trial" if name == "positions" else f"{len(trials)} trials"
        figure.suptitle(f"{title} (simulated, {count})")
    return {name: figure for name, (figure, _) in figures.items()}


def plot_mean_errors(axes: "Axes", trials: Sequence[Trial]) -> None:
    """Each method's mean error, by both protocols."""
    bars = {"Paper (measured)": [measures["mean"] for measures in PAPER_ERRORS.values()]}
    for protocol, label in _PROTOCOLS.items():
        found = outcomes(trials, protocol)
        bars[label] = [100 * np.nanmean(distances(found[name])) for name in PAPER_ERRORS]
    _bars(axes, [_METHODS[name][0].replace(", ", ",\n") for name in PAPER_ERRORS], bars)
    axes.set_xlabel("Mean error (cm)")


def plot_times(axes: "Axes", times: Times) -> None:
    """`times` are seconds, by (method, stage), as `time_methods` gives them."""
    stages = [f"{_METHODS[name][0]}:\n{stage}" for name, stage in PAPER_TIMES_S]
    paper, ours = ([1000 * t[key] for key in PAPER_TIMES_S] for t in (PAPER_TIMES_S, times))
    _bars(axes, stages, {"Paper": paper, "This machine": ours})
    axes.set(xscale="log", xlabel="Time for 20 points, or to locate 100 (ms)")
    axes.set_xlim(min(ours) / 2, 20 * max(paper + ours))


def plot_positions(axes: "Axes", trial: Trial, name: str) -> None:
    """The fixes of "trilateration", "even" or "arbitrary", each joined to its true point."""
    truth = trial.truth_m
    fixes = truth + outcomes([trial], PAPER_PROTOCOL)[name][0]
    axes.plot(*np.stack([truth, fixes]).transpose(2, 0, 1), color=_PAPER, linewidth=0.5)
    axes.plot(*truth.T, "k+", markersize=3, markeredgewidth=0.5, label="Test point")
    axes.plot(*fixes.T, ".", markersize=2.5, color=COLOURS[0], label="Fix")
    if name in trial.training:
        trained = truth[trial.training[name]].T
        axes.plot(*trained, "o", color=COLOURS[4], fillstyle="none", label="Training point")
    axes.set(title=_METHODS[name][0], xlabel="x (m)", ylabel="y (m)", aspect="equal")


def plot_hidden_sizes(axes: "Axes", trials: Sequence[Trial], name: str) -> None:
    """The mean error against the hidden layer's size, for the "even" or "arbitrary" set."""
    for protocol, label in ((PAPER_PROTOCOL, "All 100 points"), (HELD_OUT, "The other 80")):
        errors_cm = 100 * sweep_errors(trials, name, protocol)
        (line,) = axes.plot(HIDDEN_SIZES, errors_cm.mean(axis=0), ".-", label=label)
        low, high = np.quantile(errors_cm, [0.1, 0.9], axis=0)
        axes.fill_between(HIDDEN_SIZES, low, high, color=line.get_color(), alpha=0.12)
    best = PRESETS[name].hidden, PAPER_ERRORS[name]["mean"]
    axes.plot(*best, "D", markersize=4, color=_PAPER, label="Paper's best size")
    axes.axhline(PAPER_WORST_SIZE_CM[name], color=_PAPER, linestyle=":", label="Paper's worst")
    axes.update_datalim([(best[0], 0)])
    axes.set(title=_METHODS[name][0], xlabel="Hidden units (bands: 80% of trials)")
    axes.set_ylabel("Mean error (cm)")


def plot_cdfs(axes: "Axes", trials: Sequence[Trial], protocol: str) -> None:
    """Each method's errors, by "paper-protocol" or on "held-out" points."""
    for name, misses in outcomes(trials, protocol).items():
        (label, colour), (errors_m, shares) = _METHODS[name], error_cdf(distances(misses).ravel())
        axes.step(100 * errors_m, 100 * shares, where="post", label=label, color=colour)
        if paper := PAPER_ERRORS.get(name):
            marks = [paper["p80"], paper["max"]], [80, 100]
            axes.plot(*marks, "D", markersize=4, color=colour, fillstyle="none")
    axes.plot([], [], "kD", markersize=4, fillstyle="none", label="Paper's P80 and maximum")
    axes.set(title=_PROTOCOLS[protocol], xscale="log")
    axes.set(xlabel="Horizontal error (cm)", ylabel="Share of readings (%)")
    plain_log_labels(axes.xaxis)


def plot_training_curves(axes: "Axes", trials: Sequence[Trial]) -> None:
    """The median training error of each set, in a band that holds 80% of trials."""
    for name in SETS:
        label, colour = _METHODS[name]
        curves = np.array([trial.loss_curves[name] for trial in trials])
        iterations = np.arange(1, curves.shape[1] + 1)
        axes.loglog(iterations, np.median(curves, axis=0), color=colour, label=label)
        axes.fill_between(iterations, *np.quantile(curves, [0.1, 0.9], 0), color=colour, alpha=0.2)
    axes.set(xlabel="Iteration, up to the paper's count", ylabel="Mean squared training error (m²)")
    axes.legend(fontsize="x-small")


def _row_of(plot: Callable[..., None], data: object, cases: Collection[str]) -> "Figure":
    """A panel for each case, on shared scales, over one legend."""
    figure, panels = new_figure(1, len(cases), 0.4 * len(cases), sharex=True, sharey=True)
    for axes, case in zip(panels, cases, strict=True):
        plot(axes, data, case)
        axes.label_outer()
    legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, fontsize="x-small")
    return figure


def _error_maps(trials: Sequence[Trial]) -> "Figure":
    truths, errors = {}, {}
    for name, misses in outcomes(trials, PAPER_PROTOCOL).items():
        title = f"{_METHODS[name][0]},\nas the paper"
        truths[title], errors[title] = np.vstack([t.truth_m for t in trials]), distances(misses)
    for name in ("trilateration-fitted", *SETS):
        title, trained = f"{_METHODS[name][0]},\nheld out", name if name in SETS else "even"
        truths[title] = np.vstack([np.delete(t.truth_m, t.training[trained], 0) for t in trials])
        errors[title] = distances(outcomes(trials, HELD_OUT)[name])
    return draw_error_maps(truths, {title: each.ravel() for title, each in errors.items()})


def _bars(axes: "Axes", labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    height = 0.8 / len(series)
    for place, (name, values) in enumerate(series.items()):
        offsets = np.arange(len(labels)) + (place + 0.5) * height - 0.4
        bars = axes.barh(offsets, values, height, label=name, color=(_PAPER, *COLOURS[::2])[place])
        axes.bar_label(bars, fmt=lambda v: f" {v:.{0 if v >= 100 else 2}f}", fontsize="x-small")
    axes.set_yticks(range(len(labels)), labels)
    axes.margins(x=0.2)
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.4, 1), ncols=2, fontsize="x-small")
