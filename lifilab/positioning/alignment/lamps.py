"""The light that the LEDs' stated places predict along a track, up to a gain for each signal."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.optics.lambertian import UP, falloff
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray

_USUAL_DROP_M = 2.0  # From the LEDs down to a receiver whose height is not known.


class LampModel:
    """The LEDs behind `signals`, all of whose positions must be known."""

    def __init__(self, layout: Layout, signals: tuple[str, ...]) -> None:
        places = {name.casefold(): place for place, name in enumerate(layout.signal_names)}
        if absent := [name for name in signals if name.casefold() not in places]:
            raise InputError(f"no LED has the signal {', '.join(absent)}")
        self._layout = layout
        self._feeds = layout.signal_of_led[:, None] == [places[name.casefold()] for name in signals]
        self._orders = np.nan_to_num(layout.orders, nan=1.0)
        self._gains = layout.gains if np.isfinite(layout.gains).all() else np.ones(len(layout))
        height_m = layout.positions_m[:, 2].min() - _USUAL_DROP_M
        self.usual_height_m = float(height_m if layout.height_m is None else layout.height_m)

    def light(
        self, positions_m: FloatArray, normals: ArrayLike = UP, order_factor: float = 1.0
    ) -> FloatArray:
        """(rows, signals): the square root of RSS. LEDs that share a tone add their powers."""
        layout, facing = self._layout, np.asarray(normals)[..., None, :]
        orders = order_factor * self._orders
        rss = falloff(layout.positions_m, layout.axes, orders, positions_m[:, None], facing)
        return np.sqrt(np.sqrt((self._gains * rss) ** 2 @ self._feeds))

    def rough_positions(self, light: FloatArray) -> FloatArray:
        """(rows, 3): under the LEDs' centroid, weighted by how bright each is."""
        weights = (light / light.max(axis=0).clip(1e-300)) ** 4 @ self._feeds.T + 1e-300
        positions_m = weights @ self._layout.positions_m / weights.sum(axis=1, keepdims=True)
        positions_m[:, 2] = self.usual_height_m
        return positions_m
