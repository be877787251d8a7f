"""Readings in a MATLAB file."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from lifilab.core.readings import Readings
from lifilab.rig.files import dump_rig, parse_rig
from lifilab.rig.rig import Rig
from lifilab.storage.kinds import reporting_faults
from lifilab.support.limits import require_known_version

MAT_VERSION = 1


def write_mat(path: Path, readings: Readings, rig: Rig, extras: dict[str, Any]) -> None:
    """One row a frame in every matrix. What the readings lack is NaN."""
    unknown = np.full((len(readings), 3), np.nan)
    variables: dict[str, Any] = {"positions_m": unknown, "normals": unknown}
    variables |= {name: column for name, column in vars(readings).items() if column is not None}
    variables |= {
        "names": np.array([readings.names], object),
        "led_positions_m": rig.layout().positions_m,
        "rig": dump_rig(rig),
        "format_version": MAT_VERSION,
    }
    io.savemat(path, extras | variables, long_field_names=True, oned_as="column")


def read_mat(path: Path) -> tuple[Readings, Rig]:
    """What `write_mat` wrote."""
    with reporting_faults(path, "a MAT-file from `lifilab export`"):
        found = io.loadmat(path, appendmat=False)
        require_known_version(int(found["format_version"].item()), MAT_VERSION, path)
        names = tuple(str(cell.item()) for cell in found["names"].ravel())
        rows = len(found["rss"])
        rss, flags = (found[name].reshape(rows, len(names)) for name in ("rss", "flags"))
        vectors = (
            found[name].reshape(rows, 3).astype(float) for name in ("positions_m", "normals")
        )
        positions, normals = (None if np.isnan(vector).all() else vector for vector in vectors)
        shapes = {"time_s": rows, "unix_time_s": rows, "snr_db": rss.shape}
        rest = {name: found[name].reshape(shapes[name]) for name in shapes.keys() & found.keys()}
        readings = Readings(
            names, rss.astype(float), flags.astype(np.uint8), positions, normals=normals, **rest
        )
        return readings, parse_rig(str(found["rig"].item()), f"the rig in {path}")
