"""A calibration in a model file: the keys of version 2, and the way there from version 1."""

from typing import Any

import numpy as np

from lifilab.positioning.calibrated.calibration import Calibration
from lifilab.positioning.calibrated.fit.validation import LeftOut
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.shared.floor import Floor
from lifilab.support.state import State, rebuild

# Each record's stored fields. To rename or add one is to make a new version.
_KEYS = {
    "Calibration": "route fit solver live point_count warnings left_out",
    "Fit": "lamps prior hyper points targets extra_variance extra_position_variance",
    "Lamps": "parameters sites_m axes",
    "Hyperparameters": "log_sds log_noise fixed_variance drop_m reach_m",
    "Floor": "route fit solver live point_count warnings left_out parameter_variances points_m "
    "signal_residuals",
    "SharedFit": "lamps prior hyper points targets extra_variance extra_position_variance",
    "SharedLamps": "parameters sites_m axes signal_of_led walls noise_power fov_deg",
    "SharedHyperparameters": "log_sds log_noise fixed_variance drop_m reach_m floor_log_sds",
    "Walls": "plans plan across places_m",
    "Sources": "grid brightest",
    "SurveyPoints": "positions_m normals rss scatter counts rows floors",
    "Solver": "table photodiodes inflation least_r95_m correction walls",
    "LightTable": "grid sqrt_rss model_variance gain_variance position_variance_m2 tilt_variance "
    "noise scales floors leds_m exponent fov_deg area_m margin_m reach_m sources",
    "Grid": "x_m y_m z_m",
    "Photodiodes": "offsets_m axes gains",
    "WallLight": "grid terms",
    "Correction": "regression range2",
    "KernelRidge": "centres length weights",
    "LeftOut": "points_m errors_m r95_m",
}
_RENAMED_SINCE_1 = {
    "values": "parameters", "spreads": "hyper", "logs": "log_sds", "led_logs": "log_noise",
    "extra": "fixed_variance", "doubt": "extra_variance", "slack": "extra_position_variance",
    "roots": "sqrt_rss", "doubts": "model_variance", "wobble": "tilt_variance", "units": "scales",
}  # fmt: skip


def to_state(value: Any) -> Any:
    """A calibration, or a part of one, as nested dicts."""
    if keys := _KEYS.get(type(value).__name__):
        return {key: to_state(getattr(value, key)) for key in keys.split()}
    return value


def from_state(state: State) -> Calibration:
    kind = Floor if "signal_residuals" in state else Calibration
    return rebuild(kind, state | {"warnings": tuple(state["warnings"])})


def from_version_1(old: State) -> State:
    """It had one photodiode, and made no refits."""
    state = _renamed(old)
    del state["sources"]
    table = state.pop("table")
    table["gain_variance"], table["position_variance_m2"] = table.pop("shared").T
    if correction := table.pop("polish"):
        length = float(np.sqrt(correction["width2"] / 2))
        regression = {"centres": correction["centres"], "weights": correction["weights"].T}
        correction = {"regression": regression | {"length": length}, "range2": correction["range2"]}
    solver = {"inflation": table.pop("inflation"), "least_r95_m": 0.0, "correction": correction}
    solver |= {"table": table, "walls": None, "photodiodes": to_state(Photodiodes.nominal())}
    return state | {"solver": solver, "left_out": to_state(LeftOut.none())}


def _renamed(value: Any) -> Any:
    if isinstance(value, dict):
        return {_RENAMED_SINCE_1.get(key, key): _renamed(each) for key, each in value.items()}
    return value
