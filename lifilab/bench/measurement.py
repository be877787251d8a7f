"""From a frame's samples to its RSS, and what the rig leads one to expect of it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.flags import Flag, flag_names
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import Demodulation, demodulate_waveform
from lifilab.dsp.windows import StreamDemodulator
from lifilab.errors import InputError
from lifilab.hardware.modulator import Output
from lifilab.optics.lambertian import falloff
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray, IntArray


def column_waves(rig: Rig, outputs: Mapping[str, Output]) -> tuple[FloatArray, FloatArray]:
    """Each column's tone in Hz and its duty, given every LED's output.

    The duty is zero where every LED of the column's signal is off.
    """
    lit = {led.signal_name for led in rig.leds if outputs[led.name].on}
    firsts = {signal: outputs[rig.leds[place].name] for signal, place in rig.signals.items()}
    waves = [(wave.tone_hz, wave.duty * (signal in lit)) for signal, wave in firsts.items()]
    tones_hz, duties = np.tile(np.transpose(waves), len(rig.channels))
    return tones_hz, duties


def measure(
    rig: Rig, waveforms: Sequence[Waveform], tones_hz: FloatArray, rss: FloatArray | None = None
) -> Demodulation:
    """One value for each of the rig's columns, whose tones are `tones_hz`.

    It comes from each detector's waveform, or else from a logger's own `rss`, or else is a gap.
    """
    if waveforms:
        tones_hz = tones_hz[: len(tones_hz) // len(waveforms)]
        heard = [
            demodulate_waveform(waveform, tones_hz, clock_tolerance=rig.clock_tolerance)
            for waveform in waveforms
        ]
        return _joined(heard)
    unknown = np.full(len(tones_hz), np.nan)
    rss = unknown if rss is None else np.asarray(rss, float)
    flags = np.select([~np.isfinite(rss), rss <= 0], [Flag.GAP, Flag.TONE_MISSING])
    return Demodulation(rss, unknown, unknown, flags.astype(np.uint8))


class StreamMeter:
    """`measure` for a continuous source, whose earlier windows help with each later one."""

    def __init__(self, rig: Rig, tones_hz: FloatArray) -> None:
        own_hz = tones_hz[: len(rig.signals)]
        self._detectors = [StreamDemodulator(own_hz, rig.clock_tolerance) for _ in rig.channels]

    def measure(self, windows: Sequence[Waveform]) -> Demodulation:
        """One value for each of the rig's columns, from each detector's next window."""
        return _joined(list(map(StreamDemodulator.measure, self._detectors, windows)))


def _joined(detectors: Sequence[Demodulation]) -> Demodulation:
    return Demodulation._make(map(np.concatenate, zip(*detectors, strict=True)))


def faults_of(rig: Rig, flags: IntArray, duty: FloatArray) -> IntArray:
    """Those of (..., columns) flags that mean trouble.

    An LED that is off has none. Nor, where LEDs share tones, has a signal whose lamps are all too
    far away to be heard, as long as enough others are.
    """
    faults = flags * (duty > 0)
    if shares_tones(rig):
        enough = np.sum((flags == 0) & (duty > 0), axis=-1, keepdims=True) >= MIN_LEDS
        faults = np.where(enough, faults & ~np.uint8(Flag.TONE_MISSING), faults)
    return faults


def faults_in_words(rig: Rig, flags: IntArray, duty: FloatArray) -> list[str]:
    """Such as "L2 clipped", for each column that has a fault in any of (frames, columns) flags."""
    faults = zip(rig.columns, np.bitwise_or.reduce(faults_of(rig, flags, duty)), strict=True)
    return [f"{name} {', '.join(flag_names(bits))}" for name, bits in faults if bits]


def shares_tones(rig: Rig) -> bool:
    """As `rig.layout().shares_tones`, but quick enough to ask of every frame."""
    return len(rig.signals) < len(rig.leds)


def with_height(rig: Rig, position_m: ArrayLike) -> FloatArray:
    """(3,), from (x, y, z), or from (x, y) at the height of the rig's receiver."""
    position_m = np.asarray(position_m, float)
    if position_m.shape not in ((2,), (3,)):
        raise InputError(f"a position is (x, y) or (x, y, z), not {position_m.tolist()}")
    return np.append(position_m, rig.receiver.height_m)[:3]


def by_signal(rig: Rig, rss: FloatArray) -> FloatArray:
    """(rows, signals): the sum over the first receiver's detectors, whatever its heading."""
    own = [detector.receiver == rig.detectors[0].receiver for detector in rig.detectors] or [True]
    return rss.reshape(len(rss), len(own), -1)[:, own].sum(axis=1)


def nominal_rss(rig: Rig, places_m: FloatArray) -> FloatArray:
    """(places, signals): the direct light at one detector at (places, 3), by the rig's figures."""
    leds, receiver = rig.layout(), rig.receiver
    each = leds.gains * falloff(
        leds.positions_m, leds.axes, leds.orders, places_m[:, None], receiver.axis, receiver.fov_deg
    )
    return np.sqrt(each**2 @ np.eye(len(leds.signal_names))[leds.signal_of_led])
