"""A rig file that holds a calibration, so that the simulator can run the user's own room."""

import math
from typing import Any

import numpy as np

from lifilab.core.readings import column_order
from lifilab.errors import InputError
from lifilab.optics.detector import mean_rss
from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.constants import TINY
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.report.summary import CalibrationReport
from lifilab.rig.layout import Layout
from lifilab.rig.rig import Rig
from lifilab.rig.room import half_power_angle_deg
from lifilab.rig.toml import validate
from lifilab.rig.tones import TonePlanner
from lifilab.support.arrays import FloatArray


def fitted_rig(
    calibration: Calibration, report: CalibrationReport, layout: Layout, rig: Rig | None
) -> Rig:
    """`rig` with the fitted LEDs and receiver; with none, a simulated bench around them.

    A dead LED keeps the values that `rig` gives it, and is absent from a rig that is made up.
    """
    if layout.shares_tones and not (rig := rig or layout.rig):
        raise InputError("where LEDs share signals, a calibration can only be written into a rig")
    live = np.flatnonzero(~np.isnan(report.gain))
    values = rig.model_dump() if rig else _bench(calibration, layout)
    leds = {led["name"].casefold(): led for led in values["leds"]}
    for led in live:
        leds[report.names[led].casefold()].update(
            position_m=report.position_m[led].round(4).tolist(),
            axis=report.axis[led].round(5).tolist(),
            half_power_angle_deg=_angle_deg(report.order[led]),
            gain=float(report.gain[led]),
        )
    values["receiver"]["cosine_exponent"] = round(report.cosine_exponent, 4)
    if layout.detectors and len(layout.detectors) > 1:
        axes = dict(
            zip(layout.detectors.names, report.detector_axis.round(5).tolist(), strict=True)
        )
        for detector in values["detectors"]:
            detector["axis"] = axes.get(detector["name"], detector["axis"])
    # The fitted LEDs now hold the room's own flaws, so none is drawn on top.
    values["simulation"].update(gain_spread=0, tilt_spread_deg=0, order_spread=0)
    values["room"].update(_enclose(values["room"], report.position_m[live]))
    fitted = validate(Rig, values, "the calibrated rig")
    if layout.shares_tones:  # The table holds sums, which no single LED can be matched to.
        return fitted
    names = [report.names[led].casefold() for led in live]
    for name, gain, order in zip(names, *_matched(fitted, calibration.solver, names), strict=True):
        leds[name].update(gain=float(f"{gain:.5g}"), half_power_angle_deg=_angle_deg(order))
    return validate(Rig, values, "the calibrated rig")


def _matched(rig: Rig, solver: Solver, names: list[str]) -> tuple[FloatArray, FloatArray]:
    """The gains and orders with which the rig, in its own room, comes nearest to the table.

    A rig has no ripple, diffuse term or fields, so these two take up what those do on average.
    """
    table, places = solver.table, solver.table.grid.nodes_m()
    inside = (table.outside_m(places) <= table.grid.steps_m / 2).all(axis=1)
    places, wanted = places[inside], table.sqrt_rss[inside] ** 2 * table.scales
    if solver.walls:
        wanted += solver.walls(places, np.broadcast_to(UP, places.shape)) * table.scales
    layout, columns = rig.layout(), column_order(rig.names, names)
    given = mean_rss(rig, places, UP)[:, columns]
    cosines = link_geometry(layout.positions_m, layout.axes, places[:, None], UP)[0][:, columns]
    fits = [
        np.polyfit(
            np.log(np.maximum(cosine, const.RIPPLE_MIN_COSINE)),
            np.log((a + TINY) / (b + TINY)),
            1,
            w=a * (b > 0),
        )
        for cosine, a, b in zip(cosines.T, wanted.T, given.T, strict=True)
    ]
    orders, gains = np.transpose(fits)
    return layout.gains[columns] * np.exp(gains), layout.orders[columns] + orders


def _angle_deg(order: float) -> float:
    """Within the half-power angles that a rig accepts."""
    return round(float(np.clip(half_power_angle_deg(max(order, 0.11)), 1, 89.9)), 3)


def _bench(calibration: Calibration, layout: Layout) -> dict[str, Any]:
    table, live = calibration.table, calibration.live
    low, high = table.area_m
    names = np.array(layout.names)[live].tolist()
    values = Rig.model_validate(
        {
            "name": "calibrated",
            "room": {
                "origin_m": (low - [const.CLEARANCE_M, const.CLEARANCE_M, 0]).round(3).tolist(),
                "size_m": (high - low + 2 * const.CLEARANCE_M).round(3).tolist(),
                "work_area_m": table.area_m[:, :2].round(3).tolist(),
            },
            "led": [{"name": name, "position_m": low.tolist()} for name in names],
            "receiver": {"height_m": float(np.median(calibration.fit.points.positions_m[:, 2]))},
        }
    ).model_dump()
    # RSS in a table has any unit. Read as volts, it must not saturate the detector or the scope.
    brightest = float(np.max(table.sqrt_rss**2 @ table.scales))
    excess = brightest / (const.BRIGHTEST * values["receiver"]["saturation_v"])
    scale = values["scope"]["probe"] = 10.0 ** max(math.ceil(math.log10(excess)), 0)
    values["receiver"]["saturation_v"] *= scale
    values["receiver"]["transimpedance_v_per_a"] *= scale
    _give_tones(values, layout.tones_hz[live])
    return values


def _give_tones(values: dict[str, Any], stated_hz: FloatArray) -> None:
    """The tones that were stated, or a set that works, with a record that tells them apart."""
    scope, leds, known = values["scope"], values["leds"], np.flatnonzero(stated_hz > 0).tolist()
    values["clock_tolerance"] = 0.0
    if known:
        highest = const.SAMPLES_PER_CYCLE * stated_hz[known].max()
        scope["sample_rate_hz"] = 10.0 ** math.ceil(math.log10(highest))
        leds = [leds[k] for k in known]
    names, duties = [led["name"] for led in leds], [led["duty"] for led in leds]
    for _ in range(const.RECORD_DOUBLINGS):
        planner = TonePlanner(scope["sample_rate_hz"], scope["record_s"], 0.0)
        tones = stated_hz[known].tolist() or planner.propose(duties)
        conflicts = planner.conflicts(names, tones, duties) if tones else ["there are too many"]
        if tones and not conflicts:
            for led, tone in zip(leds, tones, strict=True):
                led["tone_hz"] = tone
            return
        scope["record_s"] *= 2
    raise InputError(f"no rig can be written with these LEDs' tones: {conflicts[0]}")


def _enclose(room: dict[str, Any], positions_m: FloatArray) -> dict[str, list[float]]:
    """The room, grown if a fitted LED has come to lie outside it."""
    origin = np.array(room["origin_m"])
    low = np.minimum(origin, positions_m.min(axis=0).round(3) - 0.001)
    high = np.maximum(origin + room["size_m"], positions_m.max(axis=0).round(3) + 0.001)
    return {"origin_m": low.round(6).tolist(), "size_m": (high - low).round(6).tolist()}
