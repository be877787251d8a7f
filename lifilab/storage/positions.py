"""Positions for other tools: tables, TUM trajectories and ROS 2 bags."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.errors import InputError, StorageError
from lifilab.storage.tables.writer import table_writer
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath, new_file, require_writable

Write = Callable[[Mapping[str, Fixes], Mapping[str, Any]], None]
"""Takes the next rows: each label's fixes, and the same rows as a table."""

POSITION_SUFFIXES = (".csv", ".tum", ".mcap", ".ros2")
_POSE_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"
_BAG_VERSION: Final = 8  # The oldest that rosbags writes, so that most releases of ROS 2 read it.
_UNKNOWN_VARIANCE = 1e6  # ROS has no mark for a missing part of a pose, so filters take this.


def write_positions(path: StrPath, fixes: Fixes, overwrite: bool = False) -> None:
    """Write fixes in the format that the name implies.

    A name that ends in .tum gives a TUM trajectory, .mcap a ROS 2 bag in one file, .ros2 the same
    bag as a folder, and any other a CSV table. The first three need times, and leave out rows
    with no position.
    """
    with positions_writer(path, overwrite) as write:
        write({"": fixes}, fixes.columns())


def positions_writer(path: StrPath, overwrite: bool = False) -> AbstractContextManager[Write]:
    """`write_positions` in parts. The file appears whole once the `with` block has ended."""
    target = Path(path)
    if target.suffix.lower() in (".h5", ".hdf5", ".mat", ".xlsx", ".bag"):
        raise InputError(f"cannot write positions to {target}: use .csv, .tum, .mcap or .ros2")
    writers = {".tum": _tum_writer, ".mcap": _bag_writer, ".ros2": _bag_writer}
    return writers.get(target.suffix.lower(), _csv_writer)(target, overwrite)


class _Poses(NamedTuple):
    """The rows that have a position. Quaternions are (rows, 4), with w last."""

    stamp_s: FloatArray
    position_m: FloatArray
    quaternion: FloatArray
    covariance_m2: FloatArray


class _Trajectory:
    """Stamps follow the run's own clock, from the wall clock's time at its first row if known."""

    def __init__(self) -> None:
        self._origin_s: float | None = None

    def poses(self, fixes: Fixes) -> _Poses:
        time_s = fixes.unix_time_s if fixes.time_s is None else fixes.time_s
        if time_s is None:
            raise InputError("a trajectory needs times, and these rows have no time_s")
        if self._origin_s is None and len(fixes):
            wall_s = time_s if fixes.unix_time_s is None else fixes.unix_time_s
            self._origin_s = float(np.nan_to_num(wall_s[0] - time_s[0]))
        kept = np.isfinite(fixes.position_m).all(axis=1) & np.isfinite(time_s)
        fixes, stamp_s = fixes.rows(kept), time_s[kept] + (self._origin_s or 0.0)
        return _Poses(stamp_s, fixes.position_m, _quaternions(fixes), fixes.covariance_m2)


def _quaternions(fixes: Fixes) -> FloatArray:
    """From the receiver's frame to the room's. What is not known is level, or along x."""
    from scipy.spatial.transform import Rotation

    if not len(fixes):
        return np.empty((0, 4))
    up = np.full((len(fixes), 3), np.nan) if fixes.normal is None else fixes.normal
    up = np.where(np.isfinite(up).all(axis=1, keepdims=True), up, (0, 0, 1))
    yaw = np.zeros(len(fixes)) if fixes.heading_rad is None else np.nan_to_num(fixes.heading_rad)
    x, y, z = up.T
    # Turning back by the heading leaves the up axis of a pitch about y after a roll about x.
    ahead, left = x * np.cos(yaw) + y * np.sin(yaw), y * np.cos(yaw) - x * np.sin(yaw)
    pitch, roll = np.arctan2(ahead, z), np.arctan2(-left, np.hypot(ahead, z))
    return np.asarray(Rotation.from_euler("ZYX", np.column_stack([yaw, pitch, roll])).as_quat())


@contextmanager
def _csv_writer(path: Path, overwrite: bool) -> Iterator[Write]:
    with table_writer(path, overwrite) as write:
        yield lambda _, table: write(table)


@contextmanager
def _tum_writer(path: Path, overwrite: bool) -> Iterator[Write]:
    trajectory = _Trajectory()
    with new_file(path, overwrite=overwrite) as scratch, scratch.open("w") as file:
        file.write("# timestamp tx ty tz qx qy qz qw\n")

        def write(fixes: Mapping[str, Fixes], _: object) -> None:
            if len(fixes) != 1:
                raise InputError(f"{path} can hold one trajectory, not {len(fixes)}; use .mcap")
            np.savetxt(file, np.column_stack(trajectory.poses(*fixes.values())[:3]), "%.6f")

        yield write


@contextmanager
def _bag_writer(path: Path, overwrite: bool) -> Iterator[Write]:
    try:
        from rosbags.rosbag2 import StoragePlugin, Writer
        from rosbags.typesys import Stores, get_typestore
    except ImportError as error:
        raise StorageError("ROS 2 bags need an extra: pip install 'lifilab[ros]'") from error

    types, trajectory = get_typestore(Stores.ROS2_HUMBLE), _Trajectory()
    require_writable(path, overwrite=overwrite and path.suffix.lower() == ".mcap")
    topics: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(".part", f".{path.stem}.", path.parent) as scratch:
        folder = Path(scratch, path.stem)
        with Writer(folder, version=_BAG_VERSION, storage_plugin=StoragePlugin.MCAP) as bag:

            def write(fixes: Mapping[str, Fixes], _: object) -> None:
                for label, rows in fixes.items():
                    if label not in topics:
                        topic = _topic(label if len(fixes) > 1 else "")
                        topics[label] = bag.add_connection(topic, _POSE_TYPE, typestore=types)
                    for stamp_ns, message in _messages(trajectory.poses(rows), types.types):
                        bag.write(topics[label], stamp_ns, types.serialize_cdr(message, _POSE_TYPE))

            yield write
        (folder if path.suffix.lower() == ".ros2" else next(folder.glob("*.mcap"))).replace(path)


def _topic(label: str) -> str:
    """ROS allows letters, digits and underscores, and no part may begin with a digit."""
    return f"/lifilab/pose_{re.sub('[^A-Za-z0-9]+', '_', label)}".rstrip("_")


def _messages(poses: _Poses, types: Mapping[str, Any]) -> Iterator[tuple[int, Any]]:
    if (poses.stamp_s < 0).any():
        raise InputError("a ROS 2 bag cannot hold a time before 0")
    point, quaternion, pose, with_covariance = (
        types[f"geometry_msgs/msg/{name}"]
        for name in ("Point", "Quaternion", "Pose", "PoseWithCovariance")
    )
    for stamp_s, position_m, turn, covariance_m2 in zip(*poses, strict=True):
        stamp_ns = round(stamp_s * 1e6) * 1000
        covariance = np.diag(np.full(6, _UNKNOWN_VARIANCE))
        covariance[:3, :3] = np.where(np.isnan(covariance_m2), covariance[:3, :3], covariance_m2)
        stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
        placed = with_covariance(pose(point(*position_m), quaternion(*turn)), covariance.ravel())
        yield stamp_ns, types[_POSE_TYPE](types["std_msgs/msg/Header"](stamp, "map"), placed)
