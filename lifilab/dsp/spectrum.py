"""A waveform's spectrum, for display."""

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import droop
from lifilab.dsp.sinusoids import fast_length, hann_spectra
from lifilab.support.arrays import FloatArray


def spectrum(waveform: Waveform) -> tuple[FloatArray, FloatArray]:
    """Frequencies in Hz and peak volts: one-sided, Hann-tapered, without the mean."""
    count = fast_length(len(waveform.samples))
    volts = waveform.volts()[None, :count]
    cycles = np.fft.rfftfreq(count)
    heights = hann_spectra(volts - volts.mean())[0] / droop(cycles, waveform.block)
    return cycles * waveform.sample_rate_hz, heights
