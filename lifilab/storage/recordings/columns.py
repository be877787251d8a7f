"""The columns that a recording declares, and a frame as one row of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.flags import Flag
from lifilab.core.frame import PER_COLUMN, Frame
from lifilab.core.imu import ImuSamples
from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.rig.rig import Rig


class Column(NamedTuple):
    """One column of a recording. `dtype` is a numpy type, and `shape` that of one row's value."""

    unit: str
    meaning: str
    dtype: str = "<f8"
    shape: tuple[int, ...] = ()


Columns = Mapping[str, Column]
Values = dict[str, NDArray[Any]]

_FLAG_BITS = ", ".join(f"{flag.value} {str(flag.name).lower()}" for flag in Flag)
_TO_VOLTS = "volts = samples * volts_per_unit + offset_v"
# Version 1 has exactly these two sets of columns, and packs its journal in this order.
FRAME_COLUMNS = {
    "time_s": Column("s", "since the run began; simulated time on a simulated bench"),
    "unix_time_s": Column("s", "the computer's clock when the light was captured"),
    "rss": Column("V", "peak amplitude of each signal's fundamental"),
    "frequency_hz": Column("Hz", "each tone, as measured"),
    "snr_db": Column("dB", "each tone's signal-to-noise ratio"),
    "flags": Column("", f"0 for a good reading, or a sum of {_FLAG_BITS}", "u1"),
    "tone_hz": Column("Hz", "each tone, as set"),
    "duty": Column("", "each signal's duty cycle, as set; 0 is off"),
    "truth_m": Column("m", "the receiver's known x, y and z, or NaN", shape=(3,)),
    "normal": Column("", "the way that the receiver is known to face, or NaN", shape=(3,)),
    "point": Column("", "the survey point's number, or -1", "<i8"),
    "discarded": Column("", "1 if the point was deleted or taken again", "u1"),
}
WAVEFORM_COLUMNS = {
    "first_sample": Column("", "where the frame's waveform starts in samples", "<i8"),
    "sample_count": Column("", "its length; 0 if none was kept", "<i8"),
    "sample_type": Column("", "the numpy type that its samples came in", "S4"),
    "sample_rate_hz": Column("Hz", "its rate, after any decimation"),
    "volts_per_unit": Column("V", _TO_VOLTS),
    "offset_v": Column("V", _TO_VOLTS),
    "start_s": Column("s", "the first sample's time on the scope's own axis"),
    "block": Column("", "how many of the scope's samples each one stands for", "<i8"),
    "clipped": Column("", "1 if the scope's range was exceeded", "u1"),
    "saturated": Column("", "1 if the detector's range was exceeded", "u1"),
}
STANDARD_COLUMNS = FRAME_COLUMNS | WAVEFORM_COLUMNS

IMU = "imu"
IMU_COLUMNS = {
    "time_s": Column("s", "on the IMU's own clock, which is set to the run's as it connects"),
    "gyro_rad_per_s": Column("rad/s", "about the forward, left and up axes", shape=(3,)),
    "accel_m_per_s2": Column("m/s²", "along those axes, gravity included", shape=(3,)),
    "frame": Column("", "the frame that the sample arrived with", "<i8"),
}

_SCALES = ("sample_rate_hz", "volts_per_unit", "offset_v", "start_s", "block")
_MARKS = ("clipped", "saturated")


def standard_columns(rig: Rig) -> dict[str, Column]:
    """With several detectors, readings and waveforms gain a detector axis."""
    detectors = (len(rig.channels),) if len(rig.channels) > 1 else ()
    shapes = dict.fromkeys(PER_COLUMN, (*detectors, len(rig.signals)))
    shapes |= dict.fromkeys(WAVEFORM_COLUMNS, detectors)
    return {
        name: column._replace(shape=shapes.get(name, column.shape))
        for name, column in STANDARD_COLUMNS.items()
    }


def row_type(columns: Columns) -> np.dtype[np.void]:
    return np.dtype([(name, column.dtype, column.shape) for name, column in columns.items()])


def blank(column: Column, rows: int) -> NDArray[Any]:
    """Values for rows that have none: NaN, or zero in a type that lacks it."""
    values = np.zeros((rows, *column.shape), column.dtype)
    return values + np.nan if values.dtype.kind in "fc" else values


def packed(columns: Columns, values: Mapping[str, ArrayLike], count: int) -> bytes:
    """`count` rows as the journal holds them. A column with no values is left blank."""
    if undeclared := values.keys() - columns.keys():
        raise InputError(f"the recording declares no column {', '.join(sorted(undeclared))}")
    rows = np.empty(count, row_type(columns))
    for name, column in columns.items():
        given = values[name] if name in values else blank(column, count)
        try:
            rows[name] = np.asarray(given).reshape(count, *column.shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"the values of {name} do not fit its column: {error}") from error
    return rows.tobytes()


def packed_frame(columns: Columns, frame: Frame) -> bytes:
    """The frame's row, followed by the samples of each of its waveforms."""
    values = {name: value for name, value in vars(frame).items() if name in FRAME_COLUMNS}
    if waveforms := frame.waveforms:
        values |= {name: [getattr(w, name) for w in waveforms] for name in (*_SCALES, *_MARKS)}
        values["sample_count"] = [len(waveform.samples) for waveform in waveforms]
        values["sample_type"] = [waveform.samples.dtype.str for waveform in waveforms]
    declared = {name: value for name, value in values.items() if name in columns}
    row = packed(columns, {**declared, **frame.extras}, 1)
    return b"".join([row, *(waveform.samples.tobytes() for waveform in waveforms)])


def sample_type(stored: bytes) -> np.dtype[Any]:
    return np.dtype(stored.decode() or "u1")


def to_frame(
    index: int, row: Mapping[str, Any], samples: Sequence[NDArray[Any]], imu: ImuSamples | None
) -> Frame:
    """`row` has every standard column, and `samples` one array for each detector."""
    waveforms = tuple(
        Waveform(
            codes,
            **{name: row[name].item(detector) for name in _SCALES},
            **{name: bool(row[name].item(detector)) for name in _MARKS},
        )
        for detector, codes in enumerate(samples)
        if len(codes)
    )
    return Frame(
        index,
        **{name: row[name].item() for name in ("time_s", "unix_time_s", "point")},
        **{name: row[name].flatten() for name in (*PER_COLUMN, "truth_m", "normal")},
        waveforms=waveforms,
        imu=imu,
        extras={name: value for name, value in row.items() if name not in STANDARD_COLUMNS},
    )
