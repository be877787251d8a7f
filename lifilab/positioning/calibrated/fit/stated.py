"""Calibrating from the gains and orders that a layout states, with no readings."""

from dataclasses import replace

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import STATED, Calibration
from lifilab.positioning.calibrated.fit.optimise import unfitted
from lifilab.positioning.calibrated.fit.sanity import require_placed
from lifilab.positioning.calibrated.fit.start import stated_orders
from lifilab.positioning.calibrated.fit.tabulate import Extent, tabulate
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.hyperparameters import Hyperparameters
from lifilab.positioning.calibrated.model.lamps import EXPONENT, Lamps
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.model.wall_light import WallLight
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray


def from_stated(
    layout: Layout, floors: FloatArray, height_m: float, solve_height: bool
) -> Calibration:
    """`floors` (columns,) are those of any readings that came with the layout."""
    require_placed(layout, height_m)
    leds, live = layout.positions_m, np.ones(len(layout), bool)
    drop2, photodiodes = np.median(leds[:, 2] - height_m) ** 2, Photodiodes.nominal(layout)
    lamps = Lamps.ideal(np.full(len(layout), drop2), stated_orders(layout), leds, layout.axes)
    if layout.rig:
        lamps.parameters[:, EXPONENT] = np.log(layout.rig.receiver.cosine_exponent)
    hyper = Hyperparameters.usual(lamps, height_m, ~live).scaled(const.STATED_FACTORS)
    fit, in_3d = unfitted(lamps, hyper, height_m), solve_height or len(photodiodes) > 1
    extent = Extent.around(leds, np.array([height_m]), fit, layout, in_3d)
    table = tabulate(fit, extent, layout.gains / drop2, layout.fov_deg)
    table = replace(table, floors=floors.reshape(-1, len(layout)).max(axis=0) / table.scales)
    # Gains in a rig are those of the direct light, to which its room adds.
    of_rig = layout.rig is not None and layout.rig.layout().calibrated
    walls = WallLight.of(layout) if of_rig and len(layout) <= const.MAX_LEDS_WITH_WALLS else None
    solver = Solver(table, photodiodes, walls=walls and walls.scaled(drop2 * live, live))
    return Calibration(STATED, fit, solver, live, 0, ())
