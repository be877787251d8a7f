"""What `live` and `replay` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json

if TYPE_CHECKING:
    from lifilab.bench.locator import Locator
    from lifilab.core.readings import Readings
    from lifilab.rig.rig import Rig

Ahead = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Also predict the position up to 0.5 s ahead."),
]
_LABEL = "model"


class PositionLog:
    """Locates frames as they come, and keeps the score against any ground truth."""

    def __init__(self, rig: "Rig", model: Path | None, ahead_s: float | None) -> None:
        self._locator = None if model is None else _locator(rig, model, ahead_s)
        self._frames = self._located = self._scored = 0
        self._error_m = 0.0

    def add(self, readings: "Readings") -> dict[str, Any]:
        """The next frames' columns: frame, time_s, the fix, the tracked fix and the look-ahead."""
        import numpy as np

        columns = {"frame": self._frames + np.arange(len(readings)), "time_s": readings.time_s}
        self._frames += len(readings)
        if self._locator is None:
            return columns
        located = self._locator.update_many(readings)[_LABEL]
        self._located += int(located.fixes.located.sum())
        if readings.positions_m is not None:
            errors_m = np.hypot(*(located.fixes.position_m - readings.positions_m).T[:2])
            self._scored += int(np.isfinite(errors_m).sum())
            self._error_m += float(np.nansum(errors_m))
        return columns | located.columns()

    def summary(self) -> str:
        if self._locator is None:
            return f"{self._frames:,} frames"
        text = f"Located {self._located:,} of {self._frames:,} frames"
        if self._scored:
            text += f"; mean horizontal error {100 * self._error_m / self._scored:.2f} cm"
        return text


def print_positions(columns: dict[str, Any], readings: "Readings", json: bool) -> None:
    if readings.positions_m is not None:
        columns = columns | {"truth_m": readings.positions_m}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    for values, rss in zip(rows, readings.rss.tolist(), strict=True):
        row = dict(zip(columns, values, strict=True))
        row["rss"] = dict(zip(readings.names, rss, strict=True))
        if json:
            print_json(row)
        else:
            print(_line(row), flush=len(readings) == 1)


def _locator(rig: "Rig", model: Path, ahead_s: float | None) -> "Locator":
    from lifilab.bench.locator import Locator
    from lifilab.storage.models import load_model

    return Locator({_LABEL: load_model(model)}, rig.names, ahead_s=ahead_s, duties=rig.duties)


def _line(row: dict[str, Any]) -> str:
    text = f"{row['frame']:7d} {row['time_s']:9.2f} s  "
    if "status" not in row:
        return text + "  ".join(f"{name} {volts:.4g} V" for name, volts in row["rss"].items())
    if row["status"] != "ok":
        return text + row["status"]
    text += "x {x:6.3f}  y {y:6.3f}  z {z:6.3f}".format_map(row)
    if row["r95"] >= 0:
        text += f"  r95 {row['r95']:.3f}"
    text += "  tracked {tracked_x:6.3f} {tracked_y:6.3f}".format_map(row)
    if "ahead_x" in row:
        text += "  ahead {ahead_x:6.3f} {ahead_y:6.3f}".format_map(row)
    return text
