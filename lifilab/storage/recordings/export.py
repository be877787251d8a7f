"""A recording in a form for other tools."""

from pathlib import Path
from typing import Any

import numpy as np

from lifilab.core.frame import NO_POINT
from lifilab.errors import InputError
from lifilab.storage.recordings.file import write_copy
from lifilab.storage.recordings.recording import Recording
from lifilab.storage.tables.writer import reading_columns, write_table
from lifilab.support.outputs import StrPath, new_file, require_writable


def export_recording(source: StrPath, target: StrPath, overwrite: bool = False) -> int:
    """Write a table, .csv or .mat, or a plain .h5 copy. Returns how many frames it has.

    A table leaves out discarded frames. A copy is how a killed run becomes plain HDF5.
    """
    suffix = Path(target).suffix.lower()
    if suffix not in (".csv", ".mat", ".h5"):
        raise InputError(f"cannot export to {target}: the name must end in .csv, .mat or .h5")
    require_writable(target, overwrite=overwrite)
    with Recording(source) as recording:
        if suffix == ".h5":
            with new_file(target, overwrite=overwrite) as scratch:
                write_copy(scratch, recording)
            return len(recording)
        readings, details = recording.readings(), _details(recording)
    if suffix == ".mat":
        from lifilab.storage.recordings.matlab import write_mat

        with new_file(target, overwrite=overwrite) as scratch:
            write_mat(scratch, readings, recording.rig, details)
    else:
        point = np.where(details["point"] == NO_POINT, np.nan, details["point"])
        numbers = {"frame": details["frame"], "point": point}
        write_table(target, numbers | reading_columns(readings), overwrite)
    return len(readings)


def _details(recording: Recording) -> dict[str, Any]:
    """What readings lack, for the frames that were not discarded."""
    columns = recording.columns(["point", "discarded", "snr_db", "frequency_hz"])
    kept = np.flatnonzero(columns.pop("discarded") == 0)
    return {"frame": kept} | {name: column[kept] for name, column in columns.items()}
