"""The demo's pictures."""

from typing import TYPE_CHECKING

from lifilab.core.fixes import Fixes
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings
from lifilab.dsp.spectrum import spectrum
from lifilab.positioning.evaluation import ErrorStatistics
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.figures import new_figure, series_colour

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


def draw_tracks(
    rig: Rig,
    survey: Readings,
    truth_m: FloatArray,
    fixes: dict[str, Fixes],
    errors: dict[str, ErrorStatistics],
) -> "Figure":
    assert survey.positions_m is not None
    figure, panels = new_figure(2, (len(fixes) + 1) // 2, figsize=(12, 8.4))
    for axes, (name, found) in zip(panels.flat, fixes.items(), strict=False):
        leds_m = rig.layout().positions_m
        axes.plot(*leds_m.T[:2], "*", color="#F0E442", mec="black", markersize=15, label="LED")
        axes.plot(*survey.positions_m.T[:2], "+", color="grey", label="Survey point")
        axes.plot(*found.position_m.T[:2], ".", color=series_colour(name), markersize=3)
        axes.plot(*truth_m.T[:2], color="black", linewidth=0.6, label="True path (simulated)")
        axes.set(title=f"{name}: mean error {100 * errors[name].mean_m:.2f} cm", aspect="equal")
        axes.set(xlabel="x (m)", ylabel="y (m)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
