"""A frame as one row of a recording's columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.core.flags import Flag
from lifilab.core.frame import Frame
from lifilab.core.waveform import Waveform

PER_LED = -1
Rows = NDArray[np.void]


class Column(NamedTuple):
    """`width` is 0 for one value a frame."""

    dtype: str
    width: int
    unit: str
    meaning: str


_FLAG_BITS = ", ".join(f"{flag.value} {str(flag.name).lower()}" for flag in Flag)
FRAME_COLUMNS = {
    "time_s": Column("<f8", 0, "s", "since the run began; simulated time on a simulated bench"),
    "unix_time_s": Column("<f8", 0, "s", "the computer's clock when the frame was stored"),
    "rss": Column("<f8", PER_LED, "V", "peak amplitude of each LED's fundamental"),
    "frequency_hz": Column("<f8", PER_LED, "Hz", "each tone, as measured"),
    "snr_db": Column("<f8", PER_LED, "dB", "each tone's signal-to-noise ratio"),
    "flags": Column("u1", PER_LED, "", f"0 for a good reading, or a sum of {_FLAG_BITS}"),
    "tone_hz": Column("<f8", PER_LED, "Hz", "each tone, as set"),
    "duty": Column("<f8", PER_LED, "", "each LED's duty cycle, as set; 0 is off"),
    "truth_m": Column("<f8", 3, "m", "the receiver's known x, y and z, or NaN"),
    "normal": Column("<f8", 3, "", "the way that the receiver is known to face, or NaN"),
    "point": Column("<i8", 0, "", "the survey point's number, or -1"),
    "discarded": Column("u1", 0, "", "1 if the point was deleted or taken again"),
}
WAVEFORM_COLUMNS = {
    "first_sample": Column("<i8", 0, "", "where the frame's waveform starts in samples"),
    "sample_count": Column("<i8", 0, "", "its length; 0 if none was kept"),
    "sample_type": Column("S4", 0, "", "the numpy type that its samples came in"),
    "sample_rate_hz": Column("<f8", 0, "Hz", "its rate, after any decimation"),
    "volts_per_unit": Column("<f8", 0, "V", "volts = samples * volts_per_unit + offset_v"),
    "offset_v": Column("<f8", 0, "V", "volts = samples * volts_per_unit + offset_v"),
    "start_s": Column("<f8", 0, "s", "the first sample's time on the scope's own axis"),
    "block": Column("<i8", 0, "", "how many of the scope's samples each one stands for"),
    "clipped": Column("u1", 0, "", "1 if the scope's range was exceeded"),
    "saturated": Column("u1", 0, "", "1 if the detector's range was exceeded"),
}
COLUMNS = FRAME_COLUMNS | WAVEFORM_COLUMNS

_VECTORS = ("rss", "frequency_hz", "snr_db", "flags", "tone_hz", "duty", "truth_m", "normal")
_SCALES = ("sample_rate_hz", "volts_per_unit", "offset_v", "start_s", "block")
_MARKS = ("clipped", "saturated")


def dataset_path(name: str) -> str:
    return f"frames/{name}" if name in FRAME_COLUMNS else f"waveforms/{name}"


def row_type(leds: int) -> np.dtype[np.void]:
    shapes = {0: (), 3: (3,), PER_LED: (leds,)}
    return np.dtype([(name, c.dtype, shapes[c.width]) for name, c in COLUMNS.items()])


def to_row(frame: Frame, dtype: np.dtype[np.void], unix_time_s: float) -> bytes:
    """The row, followed by the samples of the frame's waveform."""
    row = np.zeros((), dtype)
    row["unix_time_s"] = unix_time_s
    for name in ("time_s", "point", *_VECTORS):
        row[name] = getattr(frame, name)
    if frame.waveform is None:
        return row.tobytes()
    samples = frame.waveform.samples
    row["sample_count"], row["sample_type"] = len(samples), samples.dtype.str
    for name in (*_SCALES, *_MARKS):
        row[name] = getattr(frame.waveform, name)
    return row.tobytes() + samples.tobytes()


def sample_type(row: np.void) -> np.dtype[Any]:
    return np.dtype(row["sample_type"].decode() or "u1")


def to_frame(index: int, row: np.void, samples: NDArray[Any] | None) -> Frame:
    waveform = None
    if samples is not None:
        scales = {name: row[name].item() for name in _SCALES}
        waveform = Waveform(samples, **scales, **{name: bool(row[name]) for name in _MARKS})
    vectors = {name: row[name].copy() for name in _VECTORS}
    return Frame(index, float(row["time_s"]), point=int(row["point"]), waveform=waveform, **vectors)
