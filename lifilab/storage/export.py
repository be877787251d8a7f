"""A recording as a table, for other tools."""

from pathlib import Path
from typing import Any

import numpy as np

from lifilab.errors import InputError
from lifilab.frame import NO_POINT
from lifilab.outputs import StrPath, new_file, require_writable
from lifilab.storage.recording import Recording
from lifilab.storage.tables import reading_columns, write_table


def export_recording(source: StrPath, target: StrPath, overwrite: bool = False) -> int:
    """Write each frame that was not discarded to a .csv or .mat file. Returns how many."""
    suffix = Path(target).suffix.lower()
    if suffix not in (".csv", ".mat"):
        raise InputError(f"cannot export to {target}: the name must end in .csv or .mat")
    require_writable(target, overwrite=overwrite)
    with Recording(source) as recording:
        readings = recording.readings()
        details = recording.columns(["point", "discarded", "snr_db", "frequency_hz"])
        kept = np.flatnonzero(details.pop("discarded") == 0)
        details = {name: column[kept] for name, column in details.items()}
        if suffix == ".mat":
            from lifilab.storage.matlab import write_mat

            extras: dict[str, Any] = {"frame": kept, **details}
            with new_file(target, overwrite=overwrite) as scratch:
                write_mat(scratch, readings, recording.rig, extras)
        else:
            point = np.where(details["point"] == NO_POINT, np.nan, details["point"])
            write_table(
                target, {"frame": kept, "point": point} | reading_columns(readings), overwrite
            )
    return len(kept)
