"""A rig's demodulator settings, which live runs and replay must share."""

import numpy as np

from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.demodulation import Demodulation, demodulate_waveform
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray


def measure(rig: Rig, waveform: Waveform | None, tones_hz: FloatArray) -> Demodulation:
    """Each LED's RSS in a record; a gap if there is no record."""
    if waveform is None:
        unknown = np.full(len(tones_hz), np.nan)
        return Demodulation(unknown, unknown, unknown, np.full(len(tones_hz), Flag.GAP, np.uint8))
    return demodulate_waveform(waveform, tones_hz, clock_tolerance=rig.clock_tolerance)
