"""Locating a whole file of readings: row by row, as a track, or smoothed."""

from pathlib import Path
from typing import Literal

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.misfit import watched
from lifilab.storage import Recording, load_data, read_imu
from lifilab.support.hdf5 import RECORDING, file_kind
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent

Mode = Literal["single", "track", "smooth"]


def locate_file(
    data: StrPath,
    model: Estimator,
    mode: Mode = "single",
    imu: StrPath | None = None,
    columns: str | None = None,
    progress: Progress = silent,
) -> tuple[Readings, Fixes]:
    """The readings in a recording or a table, and one fix for each.

    "track" uses no later row, and "smooth" all rows. Both use a recording's own IMU samples, or
    those in the table `imu`. `columns` says what a table's columns hold, as for `read_table`.
    """
    if imu is not None and mode == "single":
        raise InputError(
            "an IMU helps only a track: ask for tracking or smoothing", setting="track"
        )
    readings, _, rig = load_data(data, names=model.names_, columns=columns)
    if np.isnan(readings.rss).all():
        raise InputError(f"{data} has no readings")
    model = model.for_rig(rig) if rig else model
    if mode == "single":
        fixes = watched(model, readings, model.locate_readings(readings, progress))
    elif readings.time_s is None:
        raise InputError(f"a track needs each row's time, and {data} has no column time_s")
    else:
        from lifilab.positioning.tracking.receiver import track

        samples = read_imu(imu) if imu is not None else _recorded_imu(data, model)
        fixes = track(model, readings, samples, smoothed=mode == "smooth", progress=progress)
    if readings.flags is None and (fixes.status == Status.BAD_READING.value).all():
        raise InputError(f"every row of {data} has negative or infinite RSS; is it in dB?")
    return readings, fixes


def _recorded_imu(data: StrPath, model: Estimator) -> ImuSamples | None:
    if model.light_model is not model or file_kind(Path(data)) != RECORDING:
        return None
    with Recording(data) as recording:
        return recording.imu()
