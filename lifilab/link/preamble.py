"""Finding where frames start."""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from lifilab.link.resampling import Resampler
from lifilab.support.arrays import FloatArray

# The squared correlation over its mean by chance is exponential, so chance passes this about once
# in 1e13 samples.
_THRESHOLD = 30.0
# Samples from where the correlation passes the threshold to its true peak, at most. An OFDM
# symbol resembles itself up to a symbol earlier.
_PEAK_WIDTH = 640
_SLACK = 64  # Samples by which a frame may start before it is expected.


class PreambleFinder:
    """Correlates a capture with a known `preamble`, within a `band` given in cycles a sample.

    The capture is first given a flat spectrum (the phase transform), so that neither the
    channel's slope nor a strong tone matters. The envelope is used, so polarity does not either.
    """

    def __init__(self, preamble: FloatArray, band: tuple[float, float]) -> None:
        self._length = len(preamble)
        self._size = scipy.fft.next_fast_len(4 * self._length, real=True)
        self._band = slice(*(round(edge * self._size) for edge in band))
        spectrum = scipy.fft.rfft(preamble, self._size)[self._band]
        self._matched = spectrum.conj() / np.sqrt(np.mean(np.abs(spectrum) ** 2))

    def find(self, capture: Resampler, after: float) -> float | None:
        """The capture's sample at which the first preamble from about `after` on starts."""
        starts = self._size - self._length - _PEAK_WIDTH
        block = after - _SLACK * capture.step
        while block + self._length * capture.step < len(capture.samples):
            strengths = self._strengths(capture.take(block, self._size))
            if len(passed := np.flatnonzero(strengths[:starts] > _THRESHOLD)):
                peak = passed[0] + strengths[passed[0] : passed[0] + _PEAK_WIDTH].argmax()
                return float(block + peak * capture.step)
            block += starts * capture.step
        return None

    def _strengths(self, samples: FloatArray) -> FloatArray:
        spectrum = scipy.fft.rfft(samples - samples.mean())[self._band]
        flat = spectrum / (np.abs(spectrum) + 1e-30)
        powers = np.abs(scipy.fft.ifft([flat * self._matched, flat], self._size)) ** 2
        by_chance = uniform_filter1d(powers[1], self._length, origin=-(self._length // 2))
        # Where the capture is silent, rounding alone must not pass for a match.
        return powers[0] / (np.maximum(by_chance, 0.01 * by_chance.max()) + 1e-30)
