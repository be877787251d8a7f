"""One record of a detector's output."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Waveform:
    """Samples as they came, with volts = samples * volts_per_unit + offset_v.

    `block` is how many of the scope's samples each of these stands for, and
    `sample_rate_hz` the rate after that. `clipped` says that the scope's range was exceeded,
    `saturated` that the detector's was.
    """

    samples: NDArray[Any]
    sample_rate_hz: float
    volts_per_unit: float = 1.0
    offset_v: float = 0.0
    start_s: float = 0.0
    block: int = 1
    clipped: bool = False
    saturated: bool = False

    @property
    def duration_s(self) -> float:
        """The record's length."""
        return len(self.samples) / self.sample_rate_hz

    def volts(self) -> FloatArray:
        """(samples,), in volts."""
        return self.samples.astype(np.float64) * self.volts_per_unit + self.offset_v
