"""Waveforms in binary files: WAV and NumPy's .npy."""

import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.storage.waveforms.export_layout import steady_step

_MOST_CHANNELS = 64


@dataclass(frozen=True)
class SampleArray:
    """The samples of `all_channels` are (samples, channels). Its rate is NaN where not given."""

    all_channels: Waveform
    full_scale: float = np.inf

    @property
    def channels(self) -> list[str]:
        return [str(number + 1) for number in range(self.all_channels.samples.shape[1])]

    def read(self, places: Sequence[int], rate_hz: float | None) -> list[Waveform]:
        whole = replace(
            self.all_channels, sample_rate_hz=rate_hz or self.all_channels.sample_rate_hz
        )
        columns = [whole.samples[:, place] for place in places]
        return [replace(whole, samples=column, clipped=self._clips(column)) for column in columns]

    def _clips(self, samples: np.ndarray) -> bool:
        """Float audio can pass full scale unharmed; a converter stops exactly on it."""
        return self.full_scale < np.inf and bool(
            0.9999 < np.abs(samples).max() / self.full_scale <= 1
        )


def open_wav(path: Path) -> SampleArray:
    """Full scale is 1, whatever the bit depth."""
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wavfile.WavFileWarning)
            warnings.filterwarnings("error", "Reached EOF", wavfile.WavFileWarning)
            rate_hz, samples = wavfile.read(path)
    except wavfile.WavFileWarning as error:
        raise InputError(f"{path} is truncated") from error
    except (ValueError, struct.error, UnboundLocalError, ZeroDivisionError, TypeError) as error:
        raise InputError(
            f"{path} is truncated, or is not an uncompressed WAV file: {error}"
        ) from error
    if not len(samples):
        raise InputError(f"{path} has no samples")
    columns = samples.reshape(len(samples), -1)
    if samples.dtype.kind == "f":
        return SampleArray(Waveform(columns, float(rate_hz)), full_scale=1.0)
    unit = 2.0 ** (1 - 8 * samples.itemsize)
    return SampleArray(Waveform(columns, float(rate_hz), unit, -float(samples.dtype.kind == "u")))


def open_npy(path: Path) -> SampleArray:
    """One channel, or several along the shorter axis, of which the first may be the times."""
    try:
        samples = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, SyntaxError) as error:
        raise InputError(f"{path} is truncated, or is not an array of numbers: {error}") from error
    samples = samples[:, None] if samples.ndim == 1 else samples
    if (
        samples.ndim != 2
        or samples.dtype.kind not in "iuf"
        or not 0 < min(samples.shape) <= _MOST_CHANNELS
    ):
        raise InputError(
            f"{path} is not a waveform: it holds {samples.dtype} of shape {samples.shape}"
        )
    samples = samples.T if samples.shape[0] < samples.shape[1] else samples
    step = steady_step(samples[:1000, 0].astype(float)) if samples.shape[1] > 1 else None
    if not step:
        return SampleArray(Waveform(samples, np.nan))
    if step == 1:
        return SampleArray(Waveform(samples[:, 1:], np.nan))
    first, last = samples[[0, -1], 0].tolist()
    rate_hz = float(f"{(len(samples) - 1) / (last - first):.7g}") if last > first else np.nan
    return SampleArray(Waveform(samples[:, 1:], rate_hz, start_s=first))
