"""What a probe found out about a link, and the profile that follows from it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import median_filter

from lifilab.errors import InputError
from lifilab.link.drive_curve import SNR_GAP, DriveCurve
from lifilab.link.loading import TARGET_BER, load_bits
from lifilab.link.modem import OFDM_MODEMS
from lifilab.link.ofdm import FEWEST_SUBCARRIERS, FFT_SIZE, SYMBOL
from lifilab.link.profile import Profile, Subcarrier
from lifilab.link.report import si
from lifilab.support.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from pandas import DataFrame

_HALF_POWER_DB = 10 * math.log10(2)
_FLAT_DB = 1.0  # Below the peak: where AC coupling has let go, and the most to extrapolate.
_SMOOTHING = 7  # Subcarriers in the running median, which ignores a few that a tone has spoilt.


class TooLittleSignal(InputError):
    """The probe was heard, but too faintly to carry data."""


@dataclass(frozen=True, eq=False, repr=False)
class LinkResponse:
    """The whole link, from the waveform that `modem` sends to the receiver's volts.

    `gain` and `snr` are (subcarriers,), with the same power on each. `gain` is in volts for a unit
    of the waveform, and `snr` is a ratio of electrical powers that counts distortion as noise.
    They were measured at this `bias`, `swing` and `tone_share`. `curve` is None if the capture
    ended before that part of the probe.
    """

    modem: str
    rate_hz: float
    subcarriers: IntArray
    gain: FloatArray
    snr: FloatArray
    clock_ppm: float = 0.0
    curve: DriveCurve | None = None
    bias: float = 0.5
    swing: float = 0.5
    tone_share: float = 0.0

    @property
    def frequencies_hz(self) -> FloatArray:
        """(subcarriers,): each one's centre."""
        return self.subcarriers * (self.rate_hz / FFT_SIZE)

    @property
    def response_db(self) -> FloatArray:
        """(subcarriers,): electrical power, against its level at low frequencies."""
        decibels = 20 * np.log10(self.gain + 1e-30)
        return decibels - _low_frequency_db(self.subcarriers[self._clear], decibels[self._clear])

    @property
    def snr_db(self) -> FloatArray:
        """(subcarriers,): `snr` in decibels."""
        return 10 * np.log10(self.snr + 1e-30)

    @property
    def bandwidth_hz(self) -> float:
        """Where the response first falls by 3 dB. NaN if that is past the band."""
        smooth = median_filter(self.response_db[self._clear], _SMOOTHING, mode="nearest")
        peak = int(smooth.argmax())
        below = peak + np.flatnonzero(smooth[peak:] < -_HALF_POWER_DB)
        if not len(below):
            return math.nan
        pair = [below[0], below[0] - 1]
        return float(
            np.interp(-_HALF_POWER_DB, smooth[pair], self.frequencies_hz[self._clear][pair])
        )

    @property
    def _clear(self) -> slice:
        """Without the lowest subcarriers where noise outweighs the signal and spoils the gain."""
        return slice(int(np.argmax(self.snr > 1)), None)

    @property
    def achievable_bps(self) -> float:
        """The gross rate that these SNRs allow, with a gap of 4.2 dB to Shannon's bound."""
        return float(np.log2(1 + self.snr / SNR_GAP).sum() * self.rate_hz / SYMBOL)

    def profile(self, target_ber: float | None = None, low_hz: float = 0.0) -> Profile:
        """Bits and power for each subcarrier, leaving those below `low_hz` empty."""
        target_ber = TARGET_BER if target_ber is None else target_ber
        if not 0 < target_ber <= 0.1:
            raise InputError("the target must be above 0, and at most 0.1", setting="target_ber")
        usable = self.frequencies_hz >= low_hz
        if np.count_nonzero(usable) < FEWEST_SUBCARRIERS:
            raise InputError(
                f"too little band is left above {low_hz:g} Hz, since the data ends at "
                f"{self.frequencies_hz[-1]:.0f} Hz",
                setting="low_hz",
            )
        bits, power = load_bits(self.snr * usable, target_ber)
        if self.modem in OFDM_MODEMS and np.count_nonzero(bits) < FEWEST_SUBCARRIERS:
            raise TooLittleSignal(
                f"only {np.count_nonzero(bits)} subcarriers can carry a bit, and it takes "
                f"{FEWEST_SUBCARRIERS}: get more light, or probe at a lower rate"
            )
        columns = (self.frequencies_hz, self.response_db, self.snr_db, bits, power)
        subcarriers = [
            Subcarrier(
                index=index,
                frequency_hz=float(f"{frequency_hz:.7g}"),
                response_db=round(response_db, 2),
                snr_db=round(snr_db, 2),
                bits=count,
                power=float(f"{share:.4g}"),
            )
            for index, frequency_hz, response_db, snr_db, count, share in zip(
                self.subcarriers.tolist(), *(column.tolist() for column in columns), strict=True
            )
        ]
        bandwidth_hz = None if math.isnan(self.bandwidth_hz) else float(f"{self.bandwidth_hz:.4g}")
        settings = {name: getattr(self, name) for name in ("modem", "bias", "swing", "tone_share")}
        return Profile(
            rate_hz=self.rate_hz,
            bandwidth_hz=bandwidth_hz,
            subcarriers=tuple(subcarriers),
            **settings,
        )

    def __str__(self) -> str:
        top_hz = self.frequencies_hz[-1]
        bandwidth = f"above {si(top_hz, 'Hz')}"
        if not math.isnan(self.bandwidth_hz):
            bandwidth = f"at {si(self.bandwidth_hz, 'Hz')}"
        snr = f"SNR {self.snr_db.min():.1f} to {self.snr_db.max():.1f} dB"
        return f"-3 dB {bandwidth}, {snr}, which allows {si(self.achievable_bps, 'b/s')}"

    def __repr__(self) -> str:
        return f"LinkResponse({self})"

    def summary(self) -> dict[str, Any]:
        """Plain values, as `--json` prints them."""
        names = ("modem", "rate_hz", "bandwidth_hz", "achievable_bps", "clock_ppm")
        values = {name: getattr(self, name) for name in names} | self.columns()
        if self.curve:
            bias, swing = self.curve.best_drive(self.modem)
            values |= {"best_bias": bias, "best_swing": swing}
            values |= {"drive": self.curve.drive, "light": self.curve.light}
        return values

    def columns(self) -> dict[str, FloatArray]:
        """The frequencies, the response and the SNR by name, each (subcarriers,)."""
        return {
            "frequency_hz": self.frequencies_hz,
            "response_db": self.response_db,
            "snr_db": self.snr_db,
        }

    def to_pandas(self) -> "DataFrame":
        """A row for each subcarrier."""
        from pandas import DataFrame

        return DataFrame(self.columns())


def _low_frequency_db(subcarriers: IntArray, decibels: FloatArray) -> float:
    """The level that the passband tends to, since the lowest subcarrier is already below it.

    For any low-pass of first or second order, the inverse power is a quadratic in frequency
    squared.
    """
    smooth = median_filter(decibels, _SMOOTHING, mode="nearest")
    peak_db = float(smooth.max())
    first = int(np.argmax(smooth > peak_db - _FLAT_DB))
    passband = first + np.flatnonzero(np.minimum.accumulate(smooth[first:]) > peak_db - 3)
    if len(passband) < _SMOOTHING:
        return peak_db
    loss = 10 ** ((peak_db - smooth[passband]) / 10)
    at_zero = np.polynomial.Polynomial.fit(subcarriers[passband] ** 2, loss, 2)(0)
    return peak_db - float(np.clip(10 * np.log10(max(at_zero, 1e-3)), -_FLAT_DB, _FLAT_DB))
