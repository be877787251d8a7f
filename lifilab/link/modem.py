"""What every modem offers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.coding import payload_bytes
from lifilab.link.report import ErrorCount, LinkReport
from lifilab.support.arrays import FloatArray, IntArray

OFDM_MODEMS = ("dco", "aco")
PAM_BITS = {"ook": 1, "pam4": 2, "pam8": 3, "pam16": 4}
MODEMS = (*OFDM_MODEMS, *PAM_BITS)


@dataclass(frozen=True, eq=False)
class ReceivedFrame:
    """A frame's `bits`, before error correction, and the `points` that they were decided from.

    `points` is (symbols, subcarriers), scaled so that the symbols sent have a mean power of 1.
    The frame starts at the capture's sample `start`, and the sender's samples are `step` of the
    capture's apart. `gain` is OFDM's RMS on each subcarrier, noise included, in the capture's
    volts for a unit of the waveform. `scrambler` is the one that the sender chose. `eye` is as in
    `LinkReport`.
    """

    bits: IntArray
    points: np.ndarray
    start: float
    step: float
    clock_ppm: float
    gain: FloatArray | None = None
    scrambler: int = 0
    eye: FloatArray | None = None


class Modem(Protocol):
    """Turns bits into frames of a waveform between -1 and 1, and finds them again in a capture."""

    @property
    def rate_hz(self) -> float:
        """The waveform's sample rate."""

    @property
    def bits(self) -> IntArray:
        """(subcarriers,): the bits in each one's symbol."""

    @property
    def frequencies_hz(self) -> FloatArray:
        """(subcarriers,): for OOK and PAM, half the symbol rate."""

    @property
    def gross_bps(self) -> float:
        """The rate of the data symbols' bits, before training and error correction."""

    @property
    def frame_sizes(self) -> range:
        """The counts of bits that a frame can have."""

    def frame_samples(self, frame_bits: int) -> int:
        """The length of a frame that has so many bits."""

    def modulate(self, bits: IntArray) -> FloatArray:
        """One frame, as float32. The count of bits is one of `frame_sizes`."""

    def receive(self, capture: Waveform) -> Iterator[ReceivedFrame]:
        """Every whole frame in the capture, in order. Only slices of it are held at a time."""

    def ideal_points(self, bits: IntArray, scrambler: int) -> np.ndarray:
        """The points that a perfect link would have given for these bits."""


def require_modem(name: str) -> str:
    """The modem's name in lower case, if there is such a modem."""
    if name.lower() not in MODEMS:
        raise InputError(f"the modem is one of {', '.join(MODEMS)}", setting="modem")
    return name.lower()


def net_bps(modem: Modem, frame_bits: int) -> float:
    """The rate after training, headers and error correction, in frames of this size."""
    return 8 * payload_bytes(frame_bits) * modem.rate_hz / modem.frame_samples(frame_bits)


def score(modem: Modem, frame: ReceivedFrame, sent_bits: IntArray) -> LinkReport:
    """The frame against the (bits,) zeros and ones that were sent in it."""
    errors = frame.points - modem.ideal_points(sent_bits, frame.scrambler)
    return LinkReport(
        errors=ErrorCount.between(frame.bits, sent_bits),
        frequencies_hz=modem.frequencies_hz,
        bits_per_symbol=modem.bits,
        error_power=np.mean(errors.real**2 + errors.imag**2, axis=0, dtype=float) + 1e-12,
        gross_bps=modem.gross_bps,
        net_bps=net_bps(modem, len(sent_bits)),
        clock_ppm=frame.clock_ppm,
        points=frame.points,
        eye=frame.eye,
    )
