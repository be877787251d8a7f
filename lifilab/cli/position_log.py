"""How `live` and `replay` show positions."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from lifilab.cli.console import print_json
from lifilab.support.json_lines import rows_of

if TYPE_CHECKING:
    from lifilab.core.readings import Readings

MODEL = "model"
Ahead = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Also predict the position up to 0.5 s ahead."),
]
Udp = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Also send each frame's position there, as JSON."),
]


def print_positions(table: dict[str, Any], readings: "Readings", json: bool) -> None:
    if readings.positions_m is not None:
        table = table | {"truth_m": readings.positions_m}
    for row, rss in zip(rows_of(table), readings.rss.tolist(), strict=True):
        row["rss"] = dict(zip(readings.names, rss, strict=True))
        if json:
            print_json(row)
        else:
            print(_line(row), flush=len(readings) == 1)


def _line(row: dict[str, Any]) -> str:
    text = f"{row['frame']:7d} " + (f"{row['time_s']:9.2f} s  " if "time_s" in row else " ")
    prefixes = [
        name.removesuffix("status")
        for name in row
        if name.endswith("status") and not name.endswith("tracked_status")
    ]
    if not prefixes:
        return text + "  ".join(f"{name} {volts:.4g} V" for name, volts in row["rss"].items())
    return text + "  |  ".join(
        _fix({name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)})
        for prefix in prefixes
    )


def _fix(row: dict[str, Any]) -> str:
    text = str(row["status"])
    if text == "ok":
        text = "x {x:6.3f}  y {y:6.3f}  z {z:6.3f}  r95 {r95:.3f}".format_map(row)
    if row.get("tracked_status") in ("ok", "coasting"):
        text += "  tracked {tracked_x:6.3f} {tracked_y:6.3f}".format_map(row)
    if row["status"] == "ok" and "ahead_x" in row:
        text += "  ahead {ahead_x:6.3f} {ahead_y:6.3f}".format_map(row)
    return text
