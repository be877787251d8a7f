"""DCO-OFDM and ACO-OFDM: the frame and its transmitter.

A frame has training symbols, a header symbol, and up to 256 symbols of data. The header holds the
count of those and the scrambler's number, in BPSK, repeated across the subcarriers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.constellations import axis_bits, levels_of, pseudo_random_bits, qam_rms
from lifilab.link.modem import ReceivedFrame
from lifilab.link.resampling import PASSBAND
from lifilab.support.arrays import FloatArray, IntArray

FFT_SIZE = 512
PREFIX = 32
SYMBOL = FFT_SIZE + PREFIX
TRAINING_SYMBOLS = 4
LEAD_SYMBOLS = TRAINING_SYMBOLS + 1
COUNT_BITS, SCRAMBLER_BITS = 8, 4
MOST_SYMBOLS = 1 << COUNT_BITS
MOST_BITS = 12
FEWEST_SUBCARRIERS = 24  # With fewer, the training symbols are too narrow in band to be found.
LAST_SUBCARRIER = int(PASSBAND * FFT_SIZE)

RMS = 0.3
"""Of the waveform before it is clipped at 1."""

CLIPPING_NOISE = 1.2e-4
"""The mean share of the power that is lost so. A frame that loses more is scrambled anew, since
a short one has too few codewords to share out the errors of one large peak."""

_FLICKER_HZ = 300.0  # Mains flicker and its second harmonic lie below this.


def usable_subcarriers(rate_hz: float, low_hz: float = 0.0, aco: bool = False) -> IntArray:
    """Those above mains flicker and `low_hz`, and within what resampling keeps."""
    first = max(2, math.ceil(max(low_hz, _FLICKER_HZ) * FFT_SIZE / rate_hz))
    subcarriers = np.arange(first | aco, LAST_SUBCARRIER + 1, 1 + aco)
    if len(subcarriers) < FEWEST_SUBCARRIERS:
        raise InputError(
            f"at {rate_hz:g} Sa/s too little band is left above {max(low_hz, _FLICKER_HZ):g} Hz, "
            "where the data starts; choose a higher rate"
        )
    return subcarriers


@dataclass(frozen=True, eq=False)
class Ofdm:
    """A `Modem`. `subcarriers` are FFT bins, each with so many `bits` and a relative `power`.

    DCO-OFDM swings about 0. ACO-OFDM (`aco`) uses odd bins only, and keeps the positive half of
    its waveform, which rises from -1.
    """

    rate_hz: float
    subcarriers: IntArray
    bits: IntArray
    power: FloatArray
    aco: bool = False
    most_symbols: int = MOST_SYMBOLS

    @classmethod
    def uniform(
        cls, rate_hz: float, bits: int = 2, low_hz: float = 0.0, aco: bool = False
    ) -> "Ofdm":
        """The same bits and power on every usable subcarrier."""
        subcarriers = usable_subcarriers(rate_hz, low_hz, aco)
        ones = np.ones(len(subcarriers), int)
        return cls(rate_hz, subcarriers, bits * ones, ones.astype(float), aco)

    def __repr__(self) -> str:
        name = "ACO" if self.aco else "DCO"
        return f"Ofdm({name}, {len(self.bits)} subcarriers, {self.bits.sum()} bits a symbol)"

    @property
    def frequencies_hz(self) -> FloatArray:
        """(subcarriers,): each one's centre."""
        return self.subcarriers * (self.rate_hz / FFT_SIZE)

    @property
    def gross_bps(self) -> float:
        """The rate of the data symbols' bits, before training and error correction."""
        return float(self.bits.sum() * self.rate_hz / SYMBOL)

    @property
    def frame_sizes(self) -> range:
        """The counts of bits that a frame can have."""
        per_symbol = int(self.bits.sum())
        return range(per_symbol, per_symbol * self.most_symbols + 1, per_symbol)

    @cached_property
    def amplitudes(self) -> FloatArray:
        """(subcarriers,): the size in the FFT of a point of unit power."""
        return (RMS * FFT_SIZE * np.sqrt(self.power / (2 * self.power.sum()))).astype(np.float32)

    @cached_property
    def level_rms(self) -> FloatArray:
        """(subcarriers,): a point of unit power, in units of odd-integer levels."""
        return qam_rms(self.bits).astype(np.float32)

    @cached_property
    def training(self) -> np.ndarray:
        """(TRAINING_SYMBOLS, subcarriers) QPSK points."""
        label = "aco training" if self.aco else "dco training"
        signs = 2.0 * pseudo_random_bits(label, TRAINING_SYMBOLS * FFT_SIZE) - 1
        points = (signs / math.sqrt(2)).astype(np.float32).view(np.complex64)
        return np.ascontiguousarray(points.reshape(TRAINING_SYMBOLS, -1)[:, self.subcarriers])

    @cached_property
    def header_signs(self) -> FloatArray:
        """(subcarriers,): keeps the header's repeats from adding up to one large peak."""
        return 2.0 * pseudo_random_bits("header", len(self.bits)) - 1

    def frame_samples(self, frame_bits: int) -> int:
        """The length of a frame that has so many bits."""
        return (LEAD_SYMBOLS + frame_bits // int(self.bits.sum())) * SYMBOL

    def modulate(self, bits: IntArray) -> FloatArray:
        """One frame, as float32 from -1 to 1. The count of bits is one of `frame_sizes`."""
        if len(bits) not in self.frame_sizes:
            raise InputError(
                f"a frame has 1 to {self.most_symbols} symbols of {self.bits.sum()} bits"
            )
        for scrambler in range(1 << SCRAMBLER_BITS):
            data = self.ideal_points(bits, scrambler)
            samples = self.synthesize(np.vstack([self.lead(len(data), scrambler), data]))
            clipped = samples.clip(-1, 1)
            if np.mean((samples - clipped)[LEAD_SYMBOLS * SYMBOL :] ** 2) < CLIPPING_NOISE * RMS**2:
                break
        return 2 * np.maximum(clipped, 0) - 1 if self.aco else clipped

    def receive(self, capture: Waveform) -> Iterator[ReceivedFrame]:
        """Every whole frame in the capture, in order."""
        from lifilab.link.ofdm_receiver import OfdmReceiver

        return OfdmReceiver(self, capture).frames()

    def ideal_points(self, bits: IntArray, scrambler: int) -> np.ndarray:
        """(symbols, subcarriers): what a perfect link would have given for these bits."""
        levels = levels_of(scrambled(bits, scrambler), axis_bits(self.bits).ravel())
        return levels.view(np.complex64) / self.level_rms

    def lead(self, symbols: int, scrambler: int) -> np.ndarray:
        """(LEAD_SYMBOLS, subcarriers): the training symbols and the header."""
        number = (symbols - 1) << SCRAMBLER_BITS | scrambler
        places = np.arange(len(self.bits)) % (COUNT_BITS + SCRAMBLER_BITS)
        header = (2 * (number >> places & 1) - 1) * self.header_signs
        return np.vstack([self.training, header], dtype=np.complex64)

    def synthesize(self, points: np.ndarray) -> FloatArray:
        """The samples of (symbols, subcarriers) points, with their prefixes, before clipping."""
        spectra = np.zeros((len(points), FFT_SIZE // 2 + 1), np.complex64)
        spectra[:, self.subcarriers] = points * self.amplitudes
        bodies = scipy.fft.irfft(spectra)
        return np.hstack([bodies[:, -PREFIX:], bodies]).ravel()


def scrambled(bits: IntArray, scrambler: int) -> IntArray:
    """Makes any data look random. Doing it twice undoes it."""
    return bits ^ pseudo_random_bits(f"scrambler {scrambler}", len(bits))
