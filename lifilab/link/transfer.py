"""A file over a link: whole, or not at all.

Each frame carries one packet: a header, then a piece of the file. The header has the format's
version, the file's size, the piece's offset, and the first half of the file's SHA-256.
"""

import hashlib
import os
import struct
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from lifilab.core.clipping import rails_of
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.coding import payload_bytes, protect, recover
from lifilab.link.modem import Modem, ReceivedFrame, score
from lifilab.link.profile import Profile, load_profile
from lifilab.link.report import LinkReport
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import require_known_version, require_within
from lifilab.support.outputs import StrPath, new_file
from lifilab.support.progress import Progress, Step, silent

PACKET_VERSION = 1
MAX_FILE_BYTES = 2_000_000_000
_HEADER = struct.Struct(">BII16s")
_GUARD_SAMPLES = 256  # Before and after the frames: players and filters spoil a waveform's ends.
_SAMPLES_CHECKED = 1_000_000  # Of a spoilt frame, for clipping.


def packets(path: StrPath, modem: Modem) -> Iterator[IntArray]:
    """The bits of each frame that the file takes. The last is only as long as it need be."""
    room = payload_bytes(modem.frame_sizes[-1]) - _HEADER.size
    if room <= 0:
        raise InputError("this link's frames are too short to carry a file")
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:  # Or it would be blamed on the output that is being written.
        raise InputError(f"{path}: {error.strerror}") from error
    with file:
        size = file.seek(0, os.SEEK_END)
        require_within(size, MAX_FILE_BYTES, f"bytes in {path}")
        file.seek(0)
        digest = _digest(file)
        file.seek(0)
        for offset in range(0, max(size, 1), room):
            packet = _HEADER.pack(PACKET_VERSION, size, offset, digest) + file.read(room)
            fitting = (bits for bits in modem.frame_sizes if payload_bytes(bits) >= len(packet))
            yield protect(packet, next(fitting))


def encode_file(path: StrPath, profile: StrPath | Profile) -> Iterator[FloatArray]:
    """The waveform that carries a file, in pieces, as float32 from -1 to 1."""
    link = load_profile(profile)
    modem = link.build()
    guard = np.full(_GUARD_SAMPLES, -1 if link.modem == "aco" else 0, np.float32)
    yield guard
    yield from map(modem.modulate, packets(path, modem))
    yield guard


def decode_file(
    capture: Waveform,
    profile: StrPath | Profile,
    output: StrPath,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> LinkReport:
    """Write the file that a capture carries, or raise `InputError` and write nothing.

    The capture may hold the waveform several times over, from any point in it. The report is of
    the frames that could be corrected.
    """
    modem = load_profile(profile).build()
    with new_file(output, overwrite=overwrite) as scratch, scratch.open("w+b") as file:
        inbox = Inbox(file, modem)
        for frame in modem.receive(capture):
            inbox.add(frame, capture)
            progress(Step("samples", max(int(frame.start), 0), len(capture.samples)))
            if inbox.complete:
                break
        return inbox.verified_report()


class Inbox:
    """Puts the pieces of a file in their places, in whatever order they come."""

    def __init__(self, file: BufferedIOBase, modem: Modem) -> None:
        self._file, self._modem = file, modem
        self._identity: tuple[int, bytes] | None = None
        self._lengths: dict[int, int] = {}
        self._received = 0
        self._report: LinkReport | None = None
        self._spoilt = 0
        self._clipped = False

    @property
    def complete(self) -> bool:
        return self._identity is not None and self._received >= self._identity[0]

    def add(self, frame: ReceivedFrame, capture: Waveform) -> bool:
        """Whether this frame of the capture gave a new piece. Any file but the first is ignored."""
        recovered = recover(frame.bits)
        if not recovered or len(recovered[0]) < _HEADER.size:
            self._spoilt += 1
            start, count = max(int(frame.start), 0), self._modem.frame_samples(len(frame.bits))
            samples = capture.samples[start:][: min(int(count * frame.step), _SAMPLES_CHECKED)]
            self._clipped |= capture.clipped or bool(rails_of(samples))
            return False
        packet, sent_bits = recovered
        version, size, offset, digest = _HEADER.unpack_from(packet)
        require_known_version(version, PACKET_VERSION, "the waveform")
        self._identity = self._identity or (size, digest)
        if self._identity != (size, digest) or offset in self._lengths or offset > size:
            return False
        self._file.seek(offset)
        self._lengths[offset] = self._file.write(packet[_HEADER.size :][: size - offset])
        self._received += self._lengths[offset]
        report = score(self._modem, frame, sent_bits)
        self._report = self._report + report if self._report else report
        return True

    def verified_report(self) -> LinkReport:
        """Raises `InputError`, with the likely cause, unless the file is whole and right."""
        if not (self._identity and self._report):
            raise InputError(
                self._why_spoilt()
                or "the capture holds no whole frame: check its channel, its sample rate and "
                "its length, and that the profile is the sender's"
            )
        size, digest = self._identity
        if not self.complete:
            cause = self._why_spoilt() or "the capture lacks the rest"
            raise InputError(f"only {self._received:,} of {size:,} bytes arrived; {cause}")
        self._file.seek(0)
        if _digest(self._file) != digest:
            raise InputError("the file arrived damaged: its checksum is wrong")
        return self._report

    def _why_spoilt(self) -> str | None:
        if not self._spoilt:
            return None
        frames = f"{self._spoilt:,} frames" if self._spoilt > 1 else "a frame"
        cause = "the link is worse than its profile says, or the sender used another profile"
        if self._clipped:
            cause += "; the capture is clipped too, so try less gain, and probe the link again"
        return f"{frames} had too many errors to correct: {cause}"


def _digest(file: BufferedIOBase) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()[:16]
