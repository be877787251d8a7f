"""An LED's light against its drive, and the bias and swing that carry the most data."""

from dataclasses import dataclass

import numpy as np

from lifilab.link.modem import PAM_BITS
from lifilab.link.ofdm import RMS
from lifilab.support.arrays import FloatArray

SNR_GAP = 10 ** (4.2 / 10)
"""How much more SNR than Shannon's bound uncoded QAM needs, for errors that a code can correct."""

_ENDS_TRIED = 33
_GAUSSIAN = np.linspace(-5, 5, 401)


@dataclass(frozen=True, eq=False)
class DriveCurve:
    """`light` at each `drive`. Both rise from 0 to 1 over the range that was probed.

    `snr` is (subcarriers,): what the receiver's noise alone would allow a straight LED over that
    whole range.
    """

    drive: FloatArray
    light: FloatArray
    snr: FloatArray

    def best_drive(self, modem: str = "dco") -> tuple[float, float]:
        """The bias, and the swing either side of it, at which this modem's rate is highest.

        More swing lifts the signal above the noise, and bends it more. Bussgang's theorem splits
        the light into a scaled copy of the signal, and distortion that acts as noise.
        """
        ends = np.linspace(0, 1, _ENDS_TRIED)
        low, high = (ends[places][:, None] for places in np.triu_indices(_ENDS_TRIED, 1))
        signal, weights = _distribution(modem)

        def light_for(share: FloatArray) -> FloatArray:
            return 2 * np.interp(low + (high - low) * share.clip(0, 1), self.drive, self.light)

        light: FloatArray
        if modem == "aco":  # Its subcarriers see the difference between a symbol's two halves.
            light = (light_for(signal) - light_for(-signal)) / 2
        else:
            light = light_for((1 + signal) / 2)
        light -= (light @ weights)[:, None]
        power = signal**2 @ weights
        gain_squared = ((light * signal) @ weights / power) ** 2
        distortion = np.maximum(light**2 @ weights / power - gain_squared, 0)
        snr = gain_squared[:, None] / (distortion[:, None] + 1 / self.snr)
        best = np.log2(1 + snr / SNR_GAP).sum(axis=1).argmax()
        return float(low[best, 0] + high[best, 0]) / 2, float(high[best, 0] - low[best, 0]) / 2


def _distribution(modem: str) -> tuple[FloatArray, FloatArray]:
    """The values of the modem's waveform before any clipping, and how likely each is."""
    if modem in PAM_BITS:
        count = 1 << PAM_BITS[modem]
        return np.linspace(-1, 1, count), np.full(count, 1 / count)
    density = np.exp(-(_GAUSSIAN**2) / 2)
    return RMS * _GAUSSIAN, density / density.sum()
