"""How well a link carried its bits."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import betaincinv

from lifilab.support.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from pandas import DataFrame

FEC_LIMIT = 3.8e-3
"""The bit error ratio that hard-decision codes are customarily taken to correct."""

_TAIL = 0.025  # On each side of a 95% interval.


@dataclass(frozen=True)
class ErrorCount:
    """So many of `bits` were `wrong`."""

    wrong: int
    bits: int

    @classmethod
    def between(cls, received: IntArray, sent: IntArray) -> Self:
        return cls(int(np.count_nonzero(received != sent)), len(sent))

    @property
    def ber(self) -> float:
        return self.wrong / self.bits

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval. It takes errors as independent; bursts widen it."""
        right = self.bits - self.wrong
        low = betaincinv(self.wrong, right + 1, _TAIL) if self.wrong else 0.0
        high = betaincinv(self.wrong + 1, right, 1 - _TAIL) if right else 1.0
        return float(low), float(high)

    def __add__(self, other: "ErrorCount") -> "ErrorCount":
        return ErrorCount(self.wrong + other.wrong, self.bits + other.bits)

    def __str__(self) -> str:
        low, high = self.interval
        return f"BER {self.ber:.2e} (95%: {low:.2e} to {high:.2e}) in {self.bits:,} bits"

    def summary(self) -> dict[str, Any]:
        low, high = self.interval
        counts = {"bits": self.bits, "bit_errors": self.wrong}
        return counts | {"ber": self.ber, "ber_low": low, "ber_high": high}


@dataclass(frozen=True, eq=False, repr=False)
class LinkReport:
    """One or more frames against what was sent, before error correction. Reports add up.

    `frequencies_hz`, `bits_per_symbol` and `error_power` are (subcarriers,); OOK and PAM have
    one. `error_power` is the mean squared error of symbols whose mean power is 1. `gross_bps`
    counts every bit of a symbol. `net_bps` is what is left for the user after training, headers
    and error correction. `clock_ppm` is how much faster the sender's clock ran than the
    receiver's. `points`, (symbols, subcarriers), and `eye`, (traces, times over two symbols), are
    from the last frame; OFDM has no eye.
    """

    errors: ErrorCount
    frequencies_hz: FloatArray
    bits_per_symbol: IntArray
    error_power: FloatArray
    gross_bps: float
    net_bps: float
    clock_ppm: float
    points: np.ndarray
    eye: FloatArray | None = None
    frames: int = 1

    @property
    def ber(self) -> float:
        """The bit error ratio. `errors.interval` has its confidence interval."""
        return self.errors.ber

    @property
    def snr_db(self) -> FloatArray:
        """(subcarriers,): at the slicer, with distortion counted as noise."""
        return -10 * np.log10(self.error_power)

    @property
    def evm(self) -> float:
        """The RMS error vector over all subcarriers, as a share of the RMS symbol."""
        return float(np.sqrt(self.error_power.mean()))

    def constellation(self) -> tuple[int, np.ndarray]:
        """The commonest count of bits, and the last frame's complex (points,) that have it."""
        bits = int(np.bincount(self.bits_per_symbol).argmax())
        return bits, self.points[:, self.bits_per_symbol == bits].ravel()

    def __add__(self, later: "LinkReport") -> "LinkReport":
        share = later.errors.bits / (self.errors.bits + later.errors.bits)
        means = {
            name: (1 - share) * getattr(self, name) + share * getattr(later, name)
            for name in ("error_power", "net_bps", "clock_ppm")
        }
        return replace(
            later, errors=self.errors + later.errors, frames=self.frames + later.frames, **means
        )

    def __str__(self) -> str:
        rates = f"{si(self.gross_bps, 'b/s')} gross, {si(self.net_bps, 'b/s')} net"
        return f"{rates}, EVM {self.evm:.1%}, {self.errors}"

    def __repr__(self) -> str:
        return f"LinkReport({self})"

    def summary(self) -> dict[str, Any]:
        """Plain values, as `--json` prints them."""
        names = ("evm", "gross_bps", "net_bps", "clock_ppm", "frames", "frequencies_hz", "snr_db")
        return self.errors.summary() | {name: getattr(self, name) for name in names}

    def to_pandas(self) -> "DataFrame":
        """A row for each subcarrier."""
        from pandas import DataFrame

        columns = {"frequency_hz": self.frequencies_hz, "bits": self.bits_per_symbol}
        return DataFrame(columns | {"snr_db": self.snr_db})


def si(value: float, unit: str) -> str:
    """Such as "72.5 kb/s"."""
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.4g} {prefix}{unit}"
    return f"{value:.4g} {unit}"
