"""Pictures of a link. Each `plot_` function draws on the axes that it is given."""

import math
from typing import TYPE_CHECKING

import numpy as np

from lifilab.link.profile import Profile
from lifilab.link.report import LinkReport, si
from lifilab.link.response import LinkResponse
from lifilab.support.figures import COLOURS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_response(axes: "Axes", response: LinkResponse) -> None:
    """The frequency response, with its -3 dB point."""
    axes.semilogx(response.frequencies_hz, response.response_db)
    if not math.isnan(response.bandwidth_hz):
        axes.plot(response.bandwidth_hz, -3, "o", label=f"-3 dB: {si(response.bandwidth_hz, 'Hz')}")
        axes.legend()
    _frequency_axis(axes, "Response (dB)")


def plot_snr(axes: "Axes", measured: LinkResponse | LinkReport) -> None:
    """SNR against frequency."""
    axes.plot(measured.frequencies_hz, measured.snr_db, ".")
    _frequency_axis(axes, "SNR (dB)")


def plot_curve(axes: "Axes", response: LinkResponse) -> None:
    """Light against drive, with the best bias and swing."""
    if curve := response.curve:
        bias, swing = curve.best_drive(response.modem)
        axes.plot(curve.drive, curve.light, ".-")
        label = f"best: {bias:.2f} ± {swing:.2f}"
        axes.axvspan(bias - swing, bias + swing, color=COLOURS[1], alpha=0.2, label=label)
        axes.legend()
    axes.set(xlabel="Drive (share of the range)", ylabel="Light (share of the range)")


def plot_loading(axes: "Axes", profile: Profile) -> None:
    """Each subcarrier's bits and power."""
    frequencies_hz = [each.frequency_hz for each in profile.subcarriers]
    axes.step(
        frequencies_hz, [each.bits for each in profile.subcarriers], label="bits", where="mid"
    )
    axes.plot(
        frequencies_hz, [each.power for each in profile.subcarriers], ".", ms=2, label="power"
    )
    axes.locator_params("y", integer=True)
    axes.legend()
    _frequency_axis(axes, "Bits, and relative power")


def plot_symbols(axes: "Axes", report: LinkReport) -> None:
    """OFDM's commonest constellation, or the eye of OOK or PAM before equalisation."""
    if report.eye is not None:
        times = np.linspace(-1, 1, report.eye.shape[1])
        axes.plot(times, report.eye.T, color=COLOURS[0], alpha=0.15, linewidth=0.7)
        axes.set(xlabel="Time (symbols)", ylabel="Received (standard deviations)")
        return
    bits, points = report.constellation()
    axes.plot(points.real, points.imag, ".", markersize=1, alpha=0.5, rasterized=True)
    axes.set(xlabel="In phase", ylabel="Quadrature", title=f"{2**bits}-QAM", aspect="equal")


def draw_response(response: LinkResponse, profile: Profile) -> "Figure":
    """The response, the SNR, the LED's curve and the loading."""
    figure, panels = new_figure(2, 2)
    for plot, axes in zip((plot_response, plot_snr, plot_curve), panels.flat, strict=False):
        plot(axes, response)
    plot_loading(panels[1, 1], profile)
    return figure


def draw_report(report: LinkReport) -> "Figure":
    """The constellation beside the SNR at the slicer, or the eye beside the equalised levels."""
    figure, (left, right) = new_figure(1, 2)
    plot_symbols(left, report)
    if report.eye is None:
        plot_snr(right, report)
    else:
        right.hist(report.points.ravel(), bins=200, histtype="stepfilled")
        right.set(xlabel="Equalised level", ylabel="Symbols")
    figure.suptitle(str(report.errors))
    return figure


def _frequency_axis(axes: "Axes", label: str) -> None:
    from matplotlib.ticker import EngFormatter

    axes.xaxis.set_major_formatter(EngFormatter())
    axes.set(xlabel="Frequency (Hz)", ylabel=label)
