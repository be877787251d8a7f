"""Saving a waveform for a generator or a sound card to play."""

import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath, new_file

_FULL_SCALE = 32_767
_MOST_WAV_SAMPLES = 2**31 - 64  # A WAV file counts its bytes, and its bytes a second, in 32 bits.


def write_waveform(
    path: StrPath, pieces: Iterable[FloatArray], rate_hz: float, *, overwrite: bool = False
) -> int:
    """Join pieces of a waveform between -1 and 1 in a file, and return the count of samples.

    A .wav file is 16-bit. A .csv file has `time_s` and `value`, and a .npy file float32 values.
    """
    writers = {".wav": _write_wav, ".csv": _write_csv, ".npy": _write_npy}
    if not (write := writers.get(Path(path).suffix.lower())):
        raise InputError(f"cannot write {path}: a waveform is saved as {', '.join(writers)}")
    with new_file(path, overwrite=overwrite) as scratch:
        return write(scratch, pieces, rate_hz)


def _write_wav(path: Path, pieces: Iterable[FloatArray], rate_hz: float) -> int:
    if rate_hz != round(rate_hz) or rate_hz > _MOST_WAV_SAMPLES:
        raise InputError(f"a WAV file cannot have a rate of {rate_hz:.10g} Sa/s; use .csv or .npy")
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, round(rate_hz), 0, "NONE", ""))
        for piece in pieces:
            if file.tell() + len(piece) > _MOST_WAV_SAMPLES:
                raise InputError("the waveform is too long for a WAV file; use .npy")
            file.writeframes(np.rint(piece * _FULL_SCALE).astype(np.int16).tobytes())
        return file.tell()


def _write_csv(path: Path, pieces: Iterable[FloatArray], rate_hz: float) -> int:
    count = 0
    with path.open("w", encoding="ascii") as file:
        file.write("time_s,value\n")
        for piece in pieces:
            times_s = (count + np.arange(len(piece))) / rate_hz
            np.savetxt(file, np.column_stack([times_s, piece]), "%.12g,%.6f")
            count += len(piece)
    return count


def _write_npy(path: Path, pieces: Iterable[FloatArray], rate_hz: float) -> int:
    """NumPy leaves room in a header for the shape to grow, so it is rewritten in place."""
    header = {"descr": "<f4", "fortran_order": False}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        count = sum(file.write(piece.astype("<f4").tobytes()) for piece in pieces) // 4
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
    return count
