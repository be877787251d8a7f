"""Waveforms in binary files: WAV, the makers' own formats, and named arrays."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.storage.kinds import reporting_faults
from lifilab.storage.units import Label, parse_label
from lifilab.storage.variables import Variable, read_variables
from lifilab.storage.waveforms.roles import find_channels
from lifilab.storage.waveforms.traces import Capture, Trace, peak_of
from lifilab.support.limits import MAX_CHANNELS

_MAPPED_BYTES = 1 << 24
_HEAD_SAMPLES = 1000  # Enough to tell a clock from a signal.


def open_wav(path: Path) -> Capture:
    """Full scale is 1, whatever the bit depth."""
    from scipy.io import wavfile

    with reporting_faults(path, "an uncompressed WAV file"), warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        warnings.filterwarnings("error", "Reached EOF", wavfile.WavFileWarning)
        rate_hz, samples = wavfile.read(path, mmap=_is_worth_mapping(path))
    samples = np.asarray(samples)
    if not len(samples) or not rate_hz:
        raise InputError(f"{path} has no samples, or no sample rate")

    def trace(column: NDArray[Any]) -> Trace:
        if column.dtype.kind == "f":
            # Float audio can pass full scale unharmed; a converter stops exactly on it.
            clipped = 0.9999 < peak_of(column) <= 1
            return Trace(column, interval_s=1 / rate_hz, clipped=clipped)
        offset = -float(column.dtype.kind == "u")
        return Trace(column, 2.0 ** (1 - 8 * column.itemsize), offset, 1 / rate_hz)

    columns = samples.reshape(len(samples), -1).T
    names = [str(number + 1) for number in range(len(columns))]
    return Capture(names, lambda places: [trace(columns[place]) for place in places])


def _is_worth_mapping(path: Path) -> bool:
    """A large file stays on disk, unless its samples take three bytes, which NumPy cannot map."""
    with path.open("rb") as file:
        _, found, fmt = file.read(4096).partition(b"fmt ")
    return bool(found) and fmt[18:20] != b"\x18\0" and path.stat().st_size > _MAPPED_BYTES


def open_scope_binary(path: Path) -> Capture:
    """Whatever RigolWFM reads: Rigol, Keysight, Tektronix, LeCroy, Siglent, Yokogawa and R&S."""
    from RigolWFM.wfm import Wfm

    with reporting_faults(path, "a known binary format; save the waveform as CSV instead"):
        channels = [c for c in Wfm.from_file(str(path)).channels if c.volts is not None]
        traces = [
            Trace(c.volts, interval_s=c.seconds_per_point, start_s=float(c.times[0]))
            for c in channels
        ]
    if not traces:
        raise InputError(f"{path} has no analog channel")
    names = [f"CH{channel.channel_number}" for channel in channels]
    return Capture(names, lambda places: [traces[place] for place in places])


def open_arrays(path: Path) -> Capture:
    """The longest arrays of a .mat, .h5, .npy or .tdms file: vectors, or a matrix of channels."""
    variables = [variable for variable in read_variables(path) if variable.is_numeric]
    if not variables:
        raise InputError(f"{path} is not a waveform: it holds no array of real numbers")
    length = max(max(variable.values.shape) for variable in variables)
    variables = [variable for variable in variables if length in variable.values.shape]
    held = Counter(variable.group for variable in variables)
    found = [
        (label, column, variable)
        for variable in variables
        for label, column in _columns(variable, held[variable.group] == 1, path)
    ]
    labels = {at: label for at, (label, _, _) in enumerate(found)}
    columns = {at: column for at, (_, column, _) in enumerate(found)}
    heads = {at: column[:_HEAD_SAMPLES] for at, column in columns.items()}
    channels = find_channels(labels, heads, {}, path)

    def trace(place: int) -> Trace:
        stated = found[channels[place].column][2].settings
        plain = replace(channels[place], settings=stated).trace(columns, path)
        if plain.samples.dtype.kind == "f" or "yinc" not in stated:
            return plain
        # Keysight stores codes, with their scale beside them.
        step, origin = (plain.scale * float(stated.get(key, 0)) for key in ("yinc", "yorg"))
        return replace(plain, scale=step, offset=origin - step * float(stated.get("yreference", 0)))

    return Capture([c.label.name for c in channels], lambda places: list(map(trace, places)))


def _columns(variable: Variable, alone: bool, path: Path) -> list[tuple[Label, NDArray[Any]]]:
    values = variable.values
    if values.ndim == 1:
        # Keysight's "Channel 1" holds one array, under a name such as "Data".
        by_group = alone and variable.group and variable.name.endswith("Data")
        return [(parse_label(variable.group if by_group else variable.name), values)]
    if values.ndim > 2 or min(values.shape) > MAX_CHANNELS:
        raise InputError(f"{path} is not a waveform: it holds an array of shape {values.shape}")
    rows = values if len(values) < values.shape[1] else values.T
    return [(Label("", "", parse_label(variable.name).unit), row) for row in rows]
