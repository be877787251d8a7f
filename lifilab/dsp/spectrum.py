"""A waveform's spectrum, for display."""

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import droop
from lifilab.dsp.sinusoids import fast_length, hann_transform
from lifilab.support.arrays import FloatArray


def spectrum(waveform: Waveform) -> tuple[FloatArray, FloatArray]:
    """Frequencies in Hz and peak volts: one-sided, Hann-tapered, without the mean."""
    count = fast_length(len(waveform.samples))
    volts = waveform.volts()[:count]
    cycles = np.fft.rfftfreq(count)
    heights = np.abs(hann_transform(volts - volts.mean())) / droop(cycles, waveform.block)
    return cycles * waveform.sample_rate_hz, heights
