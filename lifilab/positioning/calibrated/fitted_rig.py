"""A rig file that holds a calibration, so that the simulator can run the user's own room."""

from typing import Any

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.optics.channel import Channel
from lifilab.optics.detector import rss_per_gain
from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.report import CalibrationReport
from lifilab.rig.layout import Layout
from lifilab.rig.rig import Rig
from lifilab.rig.room import half_power_angle_deg
from lifilab.rig.toml import validate

_CLEARANCE_M = 0.25
_BRIGHTEST = 0.25  # Of saturation: the RSS of all LEDs together, in a rig that is made up.


def fitted_rig(
    calibration: Calibration, report: CalibrationReport, layout: Layout, rig: Rig | None
) -> Rig:
    """`rig` with the fitted LEDs and receiver; with none, a simulated bench around them.

    A dead LED keeps the values that `rig` gives it, and is absent from a rig that is made up.
    """
    area, live = calibration.table.area_m, np.flatnonzero(calibration.live)
    values = rig.model_dump() if rig else _bench(calibration, layout)
    leds = {led["name"].casefold(): led for led in values["leds"]}
    for led in live:
        angle = float(np.clip(half_power_angle_deg(report.order[led]), 1, 89.9))
        leds[report.names[led].casefold()].update(
            position_m=report.position_m[led].round(4).tolist(),
            axis=report.axis[led].round(5).tolist(),
            half_power_angle_deg=round(angle, 3),
            gain=float(report.gain[led]),
        )
    values["receiver"]["cosine_exponent"] = round(report.cosine_exponent, 4)
    # The fitted LEDs now hold the room's own flaws, so none is drawn on top.
    values["simulation"].update(gain_spread=0, tilt_spread_deg=0, order_spread=0)
    values["room"].update(_enclose(values["room"], report.position_m[live]))
    fitted = validate(Rig, values, "the calibrated rig")

    # A rig has no ripple, diffuse term or fields: its gains take up what they do on average.
    inside = np.all(
        np.abs((nodes := calibration.table.grid.nodes_m()) - area.mean(axis=0))
        <= np.ptp(area, axis=0) / 2 + calibration.table.grid.steps_m / 2,
        axis=1,
    )
    receiver = fitted.receiver
    facing = (receiver.axis, 90.0, receiver.cosine_exponent)
    nominal = rss_per_gain(fitted) * Channel.of_rig(fitted).gain(nodes[inside], *facing)
    expected = calibration.table.roots[inside] ** 2 * calibration.table.units
    columns = {name.casefold(): column for column, name in enumerate(fitted.names)}
    for led, light in zip(live, expected.T, strict=True):
        name = report.names[led].casefold()
        leds[name]["gain"] *= float(light.sum() / nominal[:, columns[name]].sum())
    return validate(Rig, values, "the calibrated rig")


def _bench(calibration: Calibration, layout: Layout) -> dict[str, Any]:
    table, live = calibration.table, calibration.live
    low, high = table.area_m
    names = np.array(layout.names)[live].tolist()
    values = Rig.model_validate(
        {
            "name": "calibrated",
            "room": {
                "origin_m": (low - [_CLEARANCE_M, _CLEARANCE_M, 0]).round(3).tolist(),
                "size_m": (high - low + 2 * _CLEARANCE_M).round(3).tolist(),
                "work_area_m": table.area_m[:, :2].round(3).tolist(),
            },
            "led": [{"name": name, "position_m": low.tolist()} for name in names],
            "receiver": {"height_m": float(np.median(calibration.fit.points.positions_m[:, 2]))},
        }
    ).model_dump()
    values["leds"] = [dict(led) for led in values["leds"]]
    # RSS in a table has any unit. Read as volts, it must not saturate the simulated detector.
    brightest = float(np.max(table.roots**2 @ table.units))
    scale = max(brightest / (_BRIGHTEST * values["receiver"]["saturation_v"]), 1.0)
    values["receiver"]["saturation_v"] *= scale
    values["receiver"]["transimpedance_v_per_a"] *= scale
    _give_tones(values)
    return values


def _give_tones(values: dict[str, Any]) -> None:
    from lifilab.rig.tones import TonePlanner

    scope, duties = values["scope"], [led["duty"] for led in values["leds"]]
    values["clock_tolerance"] = 0.0
    while not (
        tones := TonePlanner(scope["sample_rate_hz"], scope["record_s"], 0.0).propose(duties)
    ):
        scope["record_s"] *= 2
    for led, tone in zip(values["leds"], tones, strict=True):
        led["tone_hz"] = tone


def _enclose(room: dict[str, Any], positions_m: FloatArray) -> dict[str, list[float]]:
    """The room, grown if a fitted LED has come to lie outside it."""
    origin = np.array(room["origin_m"])
    low = np.minimum(origin, positions_m.min(axis=0).round(3) - 0.001)
    high = np.maximum(origin + room["size_m"], positions_m.max(axis=0).round(3) + 0.001)
    return {"origin_m": low.round(6).tolist(), "size_m": (high - low).round(6).tolist()}
