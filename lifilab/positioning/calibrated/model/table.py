"""The fitted light and its uncertainty, tabulated over the room."""

from dataclasses import dataclass

import numpy as np

from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.hyperparameters import noise_shapes
from lifilab.support.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Sources:
    """Where LEDs share signals: the `brightest` (nodes, signals) of each, at every node."""

    grid: Grid
    brightest: IntArray


@dataclass(frozen=True, eq=False)
class LightTable:
    """What a level detector reads at each node of the grid.

    `sqrt_rss` and `model_variance`, that of its error, are (nodes, LEDs). A reading also has a log
    gain common to all LEDs, a displacement and a tilt, with `gain_variance` (nodes,),
    `position_variance_m2` (nodes,) and `tilt_variance`. `noise` (3, LEDs) multiplies
    `noise_shapes`. RSS is `sqrt_rss` squared times `scales`, and `floors` are in the same scale.
    `area_m` is the low and high corner of where the receiver is expected, and `margin_m` how far
    from there is no surprise.
    """

    grid: Grid
    sqrt_rss: FloatArray
    model_variance: FloatArray
    gain_variance: FloatArray
    position_variance_m2: FloatArray
    tilt_variance: float
    noise: FloatArray
    scales: FloatArray
    floors: FloatArray
    leds_m: FloatArray
    exponent: float
    fov_deg: float
    area_m: FloatArray
    margin_m: float
    reach_m: float
    sources: Sources | None = None

    def leds_at(self, positions_m: FloatArray) -> IntArray:
        """(positions, columns): the row of `leds_m` that each column's light comes from."""
        if self.sources is None:
            return np.broadcast_to(
                np.arange(len(self.scales)), (len(positions_m), len(self.scales))
            )
        return self.sources.brightest[self.sources.grid.nearest(positions_m)]

    def outside_m(self, positions_m: FloatArray) -> FloatArray:
        """(positions, 3): how far each is outside `area_m`, along each axis."""
        return np.abs(positions_m - np.clip(positions_m, *self.area_m))

    def noise_variance(self, sqrt_rss: FloatArray) -> FloatArray:
        """Of one frame's (rows, LEDs)."""
        return np.einsum("knl,kl->nl", noise_shapes(sqrt_rss), self.noise)
