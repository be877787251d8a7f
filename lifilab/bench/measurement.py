"""From a frame's samples to its RSS, which live runs and replay must do alike."""

from collections.abc import Sequence

import numpy as np

from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import Demodulation, demodulate_waveform
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray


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
        return Demodulation._make(map(np.concatenate, zip(*heard, strict=True)))
    unknown = np.full(len(tones_hz), np.nan)
    rss = unknown if rss is None else np.asarray(rss, float)
    flags = np.select([~np.isfinite(rss), rss <= 0], [Flag.GAP, Flag.TONE_MISSING])
    return Demodulation(rss, unknown, unknown, flags.astype(np.uint8))
