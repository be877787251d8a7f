"""Learned models from files of format version 1, which held a map of the light but no check."""

from contextlib import suppress

import numpy as np

from lifilab.core.readings import Readings
from lifilab.positioning.check import fit_check
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import SenselessSurvey
from lifilab.support.state import State

_SCALING = (
    "used", "unit_rss", "power", "feature_mean", "feature_scale", "axes", "centre_m", "scale_m",
)  # fmt: skip
# The map was a square grid over the survey, with a margin of a fifth of the survey's width.
_MAP_SIDE, _MAP_MARGIN = 64, 0.2
_POINTS_A_SIDE = 7  # Enough for a good fit, and quick.


def learned_from_version_1(model: Estimator, state: State) -> State:
    """Gather the scaling, and give `model` a check fitted to a survey drawn from its map.

    Each reading is drawn with the map's own uncertainty, so the check is no surer than the map.
    """
    scaling = {name: state.pop(f"{name}_") for name in _SCALING}
    light, used = state.pop("light_map_"), scaling["used"]
    margin = _MAP_MARGIN * light["span_m"] / light["cell_m"]
    steps = np.linspace(margin, _MAP_SIDE - 1 - margin, _POINTS_A_SIDE).round().astype(int)
    columns, rows = (along.ravel() for along in np.meshgrid(*steps.T))
    cells = columns * _MAP_SIDE + rows
    levels = np.random.default_rng(0).normal(light["level"][cells], light["spread"][cells])
    rss = np.full((len(cells), len(used)), np.nan)
    rss[:, used] = np.maximum(np.exp(levels) - light["pedestal"], light["floor"])
    places_m = light["corner_m"] + np.column_stack([columns, rows]) * light["cell_m"]
    places_m = np.column_stack([places_m, np.full(len(cells), scaling["centre_m"][2])])
    with suppress(SenselessSurvey):  # It was accepted when it was trained, and must still open.
        survey = Readings(state["names_"], rss, positions_m=places_m)
        model.check_ = fit_check(model.layout, model.height_m, model.seed, survey)
    extent_m = np.array([places_m.min(axis=0), places_m.max(axis=0)])
    return state | {"scaling_": scaling, "extent_m_": extent_m}
