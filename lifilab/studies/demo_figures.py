"""The demo's picture of one frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.frame import Frame
from lifilab.dsp.spectrum import spectrum
from lifilab.support.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PERIODS_SHOWN = 6  # Of the lowest tone.
_HARMONICS_SHOWN = 3.2  # Of the highest tone: just past its third.


def plot_waveform(axes: "Axes", frame: Frame) -> None:
    """The first few periods of a frame that has its waveform."""
    assert frame.waveform
    rate_hz = frame.waveform.sample_rate_hz
    volts = frame.waveform.volts()[: round(_PERIODS_SHOWN * rate_hz / frame.tone_hz.min())]
    axes.plot(1e3 * np.arange(len(volts)) / rate_hz, volts)
    axes.set(xlabel="Time (ms)", ylabel="Volts")


def plot_spectrum(axes: "Axes", frame: Frame, names: Sequence[str]) -> None:
    """The spectrum of a frame that has its waveform, with the RSS of each of these LEDs."""
    assert frame.waveform
    hz, heights_v = spectrum(frame.waveform)
    tones_khz, rss_mv = frame.frequency_hz / 1e3, 1e3 * frame.rss
    axes.plot(hz / 1e3, 1e3 * heights_v)
    axes.plot(tones_khz, rss_mv, "o", label="Demodulated RSS")
    for name, x, y in zip(names, tones_khz, rss_mv, strict=True):
        axes.annotate(literal(name), (x, y), (0, 6), textcoords="offset points", ha="center")
    axes.set(xlabel="Frequency (kHz)", ylabel="Peak amplitude (mV)")
    axes.set(xlim=(0, _HARMONICS_SHOWN * tones_khz.max()), ylim=(0, 1.15 * rss_mv.max()))
    axes.legend()


def draw_signal(frame: Frame, names: Sequence[str]) -> "Figure":
    """`plot_waveform` beside `plot_spectrum`."""
    figure, (left, right) = new_figure(1, 2)
    plot_waveform(left, frame)
    plot_spectrum(right, frame, names)
    left.set_title("Simulated detector output")
    right.set_title("Its spectrum")
    return figure
