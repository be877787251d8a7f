"""The bench that a model was trained under: storing it, and comparing another rig with it."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.readings import column_order
from lifilab.errors import InputError
from lifilab.rig.layout import Detectors, Layout
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.state import State

if TYPE_CHECKING:
    from lifilab.positioning.estimator import Estimator
    from lifilab.rig.rig import Rig

# Differences below these are rounding, or a second measurement of the same thing.
_SAME_PLACE_M, _SAME_AXIS, _SAME_TONE, _SAME_ORDER = 0.02, np.radians(2), 0.005, 0.05
_SAME_GAIN = 0.001
# Two calibrations of one bench differ by up to this many times as much, and this much in gain.
_CALIBRATION_SLACK, _SAME_MEASURED_GAIN = 5, 0.25
_NAMES_SHOWN = 6
_LAYOUT_KEYS = (
    "names", "positions_m", "axes", "orders", "gains", "tones_hz", "calibrated", "area_m",
    "height_m", "fov_deg", "signals", "detectors",
)  # fmt: skip


def layout_state(layout: Layout | None) -> State:
    """The entries "layout" and "rig" of a model's state. The rig is TOML."""
    from lifilab.rig.files import dump_rig

    if layout is None:
        return {"layout": None, "rig": None}
    rig = layout.rig and dump_rig(layout.rig)
    return {"layout": {key: getattr(layout, key) for key in _LAYOUT_KEYS}, "rig": rig}


def layout_from_state(layout: State | None, rig_toml: str | None) -> Layout | None:
    """The inverse of `layout_state`."""
    from lifilab.rig.files import parse_rig

    if layout is None:
        return None
    detectors = layout.get("detectors") and Detectors(**layout["detectors"])
    rig = parse_rig(rig_toml) if rig_toml else None
    return replace(Layout(**layout), detectors=detectors, rig=rig)


def rss_correction(model: "Estimator", rig: "Rig") -> FloatArray | None:
    """(columns,): what makes RSS under `rig` into RSS as `model` was trained on. None for 1.

    Raises `InputError`, naming each change, if no such factors exist.
    """
    trained, now = model.layout, _layout_of_receiver(rig, model.layout)
    column_order(now.columns, model.names_)
    if trained is None:
        return None
    faults = list(_wiring_changes(trained, now))
    if not faults:
        now = _same_leds(now, trained)
        factors, gain_faults = _gain_factors(trained, now)
        faults = [*_led_changes(model, trained, now), *gain_faults, *_receiver_changes(model, now)]
    if faults:
        raise InputError(
            f"the rig {rig.name} contradicts the bench that this {model.method} model was trained "
            f"on: {'; '.join(faults)}. Train it again, or use the rig that it was trained under"
        )
    if not (changed := np.abs(factors - 1) > _SAME_GAIN).any():
        return None
    logging.getLogger(__name__).warning(
        "since this %s model was trained, the duty, power or receiver gain has changed for %s; "
        "its readings are corrected for that",
        model.method,
        _leds(trained, changed),
    )
    of_signals = factors[np.unique(trained.signal_of_led, return_index=True)[1]]
    return np.resize(of_signals, len(model.names_))


def _layout_of_receiver(rig: "Rig", trained: Layout | None) -> Layout:
    """Of the receiver that has the model's detectors, or else of the first."""
    names = trained.detectors.names if trained and trained.detectors else None
    return rig.layout(next((key for key, own in rig.receivers.items() if own == names), None))


def _wiring_changes(trained: Layout, now: Layout) -> Iterator[str]:
    """LEDs that have joined or left one of the model's signals."""
    before, after = (
        {
            (led.casefold(), signal.casefold())
            for led, signal in zip(each.names, each.signals or each.names, strict=True)
        }
        for each in (trained, now)
    )
    signals = {signal for _, signal in before}
    changed = [(led, signal) for led, signal in sorted(before ^ after) if signal in signals]
    for led, signal in changed[:_NAMES_SHOWN]:
        yield f"LED {led} has {'left' if (led, signal) in before else 'joined'} signal {signal}"


def _same_leds(now: Layout, trained: Layout) -> Layout:
    order = column_order(now.names, trained.names)
    arrays = ("positions_m", "axes", "orders", "gains", "tones_hz")
    picked = {key: getattr(now, key)[order] for key in arrays}
    return replace(now, names=trained.names, signals=trained.signals, **picked)


def _led_changes(model: "Estimator", trained: Layout, now: Layout) -> Iterator[str]:
    """A comparison with NaN is false, so what was not known contradicts nothing."""
    slack = _CALIBRATION_SLACK if trained.calibrated or now.calibrated else 1
    shifts_m = np.linalg.norm(now.positions_m - trained.positions_m, axis=1)
    moved = shifts_m > slack * _SAME_PLACE_M
    turned = np.linalg.norm(now.axes - trained.axes, axis=1) > slack * _SAME_AXIS
    if (moved | turned).any() and now.calibrated and model.light_model:
        fitted = model.light_model.report()  # The rig may hold what this very model found.
        moved &= ~(
            np.linalg.norm(now.positions_m - fitted.position_m, axis=1) < slack * _SAME_PLACE_M
        )
        turned &= ~(np.linalg.norm(now.axes - fitted.axis, axis=1) < slack * _SAME_AXIS)
    if moved.any():
        yield f"{_leds(trained, moved)} moved, by up to {100 * shifts_m[moved].max():.0f} cm"
    from_rig = trained.area_m is not None  # A table of LEDs may simply have left the axes out.
    changes = {
        "tone": np.abs(now.tones_hz / trained.tones_hz - 1) > _SAME_TONE,
        "axis": turned & from_rig,
        "beam angle": (np.abs(now.orders - trained.orders) > _SAME_ORDER) & (slack == 1),
    }
    for quantity, changed in changes.items():
        if changed.any():
            yield f"the {quantity} of {_leds(trained, changed)} changed"


def _gain_factors(trained: Layout, now: Layout) -> tuple[FloatArray, list[str]]:
    """Each LED's correction, and the changes of gain or duty that cannot be corrected.

    A nominal gain follows the duty, the power and the receiver. A measured one follows nothing.
    """
    if trained.area_m is None:  # A table of LEDs says nothing of how they were driven.
        return np.ones(len(trained)), []
    (was_measured, old_duty), (is_measured, duty) = _drive(trained), _drive(now)
    measured, ratios = was_measured | is_measured, trained.gains / now.gains
    factors = np.where(measured, 1, ratios)
    of_first = factors[np.unique(trained.signal_of_led, return_index=True)[1]]
    changes = {
        "the duty of {} changed, and a measured gain holds for one duty": measured
        & (np.abs(duty - old_duty) > 0),
        "the gain of {} changed": was_measured
        & is_measured
        & (np.abs(np.log(ratios)) > _SAME_MEASURED_GAIN),
        "the power of {} changed, unlike that of others on its tone": ~np.isclose(
            factors, of_first[trained.signal_of_led], _SAME_GAIN
        ),
    }
    return factors, [
        text.format(_leds(trained, leds)) for text, leds in changes.items() if leds.any()
    ]


def _drive(layout: Layout) -> tuple[BoolArray, FloatArray]:
    """Whether each LED's gain was measured, and its duty, which is NaN if there is no rig."""
    if layout.rig is None:
        return np.full(len(layout), layout.calibrated), np.full(len(layout), np.nan)
    leds = [layout.rig.leds[place] for place in column_order(layout.rig.names, layout.names)]
    return np.array([led.gain is not None for led in leds]), np.array([led.duty for led in leds])


def _receiver_changes(model: "Estimator", now: Layout) -> Iterator[str]:
    trained = model.layout
    assert trained is not None and now.rig is not None and now.height_m is not None
    if trained.rig and not _same_detectors(_detectors(trained), _detectors(now)):
        yield "the detectors have other places or axes on the receiver"
    low_m, high_m = model.extent_m_[:, 2]
    raised = trained.height_m is not None and abs(now.height_m - trained.height_m) > _SAME_PLACE_M
    covered = low_m - _SAME_PLACE_M <= now.height_m <= high_m + _SAME_PLACE_M
    if raised and not covered and not model.get_params().get("solve_height"):
        yield f"the receiver's height changed from {trained.height_m:g} to {now.height_m:g} m"


def _detectors(layout: Layout) -> dict[str, FloatArray]:
    """Each detector's offset and axis, (2, 3), by its name. A lone detector has no name."""
    assert layout.rig is not None
    if (found := layout.detectors) is None:
        return {"": np.array([(0, 0, 0), layout.rig.receiver.axis])}
    names = [name.casefold() for name in found.names] if len(found) > 1 else [""]
    return dict(zip(names, np.stack([found.offsets_m, found.axes], axis=1), strict=True))


def _same_detectors(before: dict[str, FloatArray], after: dict[str, FloatArray]) -> bool:
    limits = np.array([_SAME_PLACE_M, _SAME_AXIS])
    return all(
        name in after and (np.linalg.norm(after[name] - pose, axis=1) <= limits).all()
        for name, pose in before.items()
    )


def _leds(layout: Layout, chosen: BoolArray) -> str:
    names = np.array(layout.names)[chosen].tolist()
    others = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"LED{'s' * (len(names) > 1)} {', '.join(names[:_NAMES_SHOWN])}{others}"
