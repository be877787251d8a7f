"""The demo's pictures."""

from typing import TYPE_CHECKING

from lifilab.core.frame import Frame
from lifilab.dsp.spectrum import spectrum
from lifilab.rig.rig import Rig
from lifilab.support.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_signal(rig: Rig, frame: Frame) -> "Figure":
    assert frame.waveform
    figure, (trace, lines) = new_figure(1, 2)
    rate_khz = frame.waveform.sample_rate_hz / 1e3
    volts = frame.waveform.volts()[: round(3 * rate_khz)]
    trace.plot([sample / rate_khz for sample in range(len(volts))], volts, linewidth=1)
    trace.set(title="Simulated detector output", xlabel="Time (ms)", ylabel="Volts")
    hz, heights = spectrum(frame.waveform)
    lines.plot(hz / 1e3, 1e3 * heights, linewidth=1)
    lines.plot(frame.frequency_hz / 1e3, 1e3 * frame.rss, "o", label="Demodulated RSS")
    for name, tone_hz, rss in zip(rig.names, frame.frequency_hz, frame.rss, strict=True):
        place = (tone_hz / 1e3, 1e3 * rss)
        lines.annotate(name, place, (0, 6), textcoords="offset points", ha="center")
    lines.set(title="Its spectrum", xlabel="Frequency (kHz)", ylabel="Peak amplitude (mV)")
    lines.set(xlim=(0, 16), ylim=(0, 1.15e3 * frame.rss.max()))
    lines.legend()
    return figure
