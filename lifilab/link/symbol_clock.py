"""Finding known symbols in samples that were taken at an unknown rate."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from lifilab.errors import InputError
from lifilab.link.resampling import padded_slice
from lifilab.support.arrays import FloatArray

_MOST_SAMPLES_A_SYMBOL = 64  # That are tried, if the number is not given.
LATEST_START = 6000
"""In symbols from the start of the capture."""

_EARLIEST_START = -32
_SYMBOLS_MATCHED = 1024
_LEAST_DEVIATIONS = 7.0  # Chance gives about 6 at the best of all rates and starts.
_AS_GOOD, _PEAK_SYMBOLS = 0.7, 8  # Of the best match; and how much later its peak may come.
_BASELINE_SYMBOLS = 32  # Anything slower is flicker, or a tone.
# Neighbours differ by about a symbol over the matched ones, so that one of them always matches.
_FRACTIONAL_STEPS = np.geomspace(1.2, _MOST_SAMPLES_A_SYMBOL, 3200)


class SymbolClock(NamedTuple):
    """Symbol k is centred on sample `start + k * step`."""

    start: float
    step: float

    def symbols_in(self, samples: int) -> int:
        return round((samples - self.start) / self.step)


def find_symbols(
    samples: NDArray[Any], levels: FloatArray, samples_per_symbol: float | None = None
) -> SymbolClock:
    """Where `levels` are, to a fraction of a symbol. Whole numbers of samples are tried first."""
    unknown = itertools.chain(range(1, _MOST_SAMPLES_A_SYMBOL + 1), _FRACTIONAL_STEPS)
    first_levels = levels[:_SYMBOLS_MATCHED]
    matcher = _Matcher(samples, len(levels))
    for step in [samples_per_symbol] if samples_per_symbol else unknown:
        deviations, clock = matcher.match(first_levels, float(step))
        if deviations > _LEAST_DEVIATIONS:
            break
    else:
        raise InputError(
            f"the sent symbols do not start within the first {LATEST_START:,} received ones: "
            "check that both files are from the same run"
        )
    matched = len(first_levels)
    while clock.step != 1:
        steps = clock.step * (1 + np.linspace(-8, 8, 65) / matched)
        _, clock = max(matcher.match(levels[:matched], float(step)) for step in steps)
        if matched >= len(levels):
            break
        matched = min(4 * matched, len(levels))
    return clock


class _Matcher:
    def __init__(self, samples: NDArray[Any], symbols: int) -> None:
        self._samples = samples
        self._symbols = LATEST_START + symbols
        self._integral = np.zeros(1)

    def match(self, levels: FloatArray, step: float) -> tuple[float, SymbolClock]:
        """The best correlation with `levels` at this step, in its standard deviations by chance."""
        phases = np.array([0.0] if step == 1 else [0.0, 0.5])[:, None]
        centres = (np.arange(_EARLIEST_START, LATEST_START + len(levels) + 1) + phases) * step
        means = np.diff(self._integral_at(centres - step / 2, step)).astype(np.float32)
        means -= uniform_filter1d(means, _BASELINE_SYMBOLS)
        pattern = (levels - levels.mean()).astype(np.float32)
        size = scipy.fft.next_fast_len(means.shape[1], real=True)
        spectrum = scipy.fft.rfft(means, size) * scipy.fft.rfft(pattern, size).conj()
        energy = np.cumsum(means**2, axis=1, dtype=float)
        energy = energy[:, len(levels) :] - energy[:, : -len(levels)]
        sums = scipy.fft.irfft(spectrum, size)[:, : energy.shape[1]]
        # Where the capture is silent, rounding alone must not pass for a match.
        squares = sums**2 / (np.maximum(energy, 1e-4 * energy.max()) * pattern.var() + 1e-30)
        # A pattern that repeats matches again and again, and the first time is wanted.
        first = np.argmax(squares.max(axis=0) >= _AS_GOOD * squares.max())
        squares = squares[:, : first + _PEAK_SYMBOLS]
        best = np.unravel_index(squares.argmax(), squares.shape)
        return float(np.sqrt(squares[best])), SymbolClock(float(centres[best]), step)

    def _integral_at(self, places: FloatArray, step: float) -> FloatArray:
        """The sum of the samples up to each place, where sample n covers n - 0.5 to n + 0.5."""
        needed = min(int((self._symbols + 2) * step), len(self._samples))
        if len(self._integral) <= needed:
            values = padded_slice(self._samples, 0, min(2 * needed, len(self._samples)))
            self._integral = np.cumsum(np.r_[0, values - values.mean()], dtype=float)
        inside = np.clip(places + 0.5, 0, needed)
        whole = np.minimum(inside.astype(int), needed - 1)
        before = self._integral[whole]
        return before + (self._integral[whole + 1] - before) * (inside - whole)
