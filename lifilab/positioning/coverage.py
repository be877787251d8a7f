"""What a layout of LEDs will give: light, SNR and the best possible accuracy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.optics.channel import Channel
from lifilab.optics.detector import mean_rss, rss_noise_v
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within

MAX_PLACES = 1_000_000
_PLACES_PER_SIDE = 60
_NUDGE_M = 1e-3
_CELLS_AT_ONCE = 200_000
_LEDS_FOR_A_FIX = 3


@dataclass(frozen=True, eq=False)
class Coverage:
    """Values at each of `positions_m`, which run along x first over a grid of this `shape` (y, x).

    `snr_db` is that of the third strongest LED, since a fix needs three. `bound_m` is the least
    RMS error of any unbiased estimator, and infinite where the LEDs do not determine a position.
    """

    positions_m: FloatArray
    shape: tuple[int, int]
    illuminance_lx: FloatArray
    snr_db: FloatArray
    bound_m: FloatArray


def predict_coverage(
    rig: Rig, height_m: float | None = None, step_m: float | None = None, solve_height: bool = False
) -> Coverage:
    """Over the rig's work area, at the receiver's height unless another is given."""
    if rig.vcsel:
        raise InputError(f"{rig.name} has lasers, and only Lambertian LEDs can be planned")
    height = rig.receiver.height_m if height_m is None else height_m
    low, high = np.array(rig.room.area_m)
    if not rig.room.contains((*low, height)) or height >= max(
        led.position_m[2] for led in rig.leds
    ):
        raise InputError(f"a height of {height:g} m is not inside the room and below its LEDs")
    step = float(np.max(high - low)) / _PLACES_PER_SIDE if step_m is None else step_m
    if not 0 < step < np.inf:
        raise InputError(f"the step must be a positive length, not {step:g} m")
    counts = np.maximum(np.round((high - low) / step), 2)
    require_within(counts.prod(), MAX_PLACES, "places on the floor")
    # Cell centres: on a wall itself, the receiver would be half inside it.
    xs, ys = (
        a + (b - a) * (np.arange(n) + 0.5) / n for a, b, n in zip(low, high, counts, strict=True)
    )
    places = np.stack(np.meshgrid(xs, ys, [height]), axis=3).reshape(-1, 3)
    parts = np.array_split(places, len(places) * len(rig.leds) // _CELLS_AT_ONCE + 1)
    maps = [
        (illuminance_lx(rig, some), _snr_db(rig, some), accuracy_bound_m(rig, some, solve_height))
        for some in parts
    ]
    return Coverage(places, (len(ys), len(xs)), *np.hstack(maps))


def illuminance_lx(rig: Rig, positions_m: ArrayLike) -> FloatArray:
    """On a level surface, reflections included. An LED with a tone is lit for its duty only."""
    lumens = [
        led.power_w * led.efficacy_lm_per_w * (led.duty if led.tone_hz else 1) for led in rig.leds
    ]
    return Channel.of_rig(rig).gain(positions_m) @ np.array(lumens)


def accuracy_bound_m(rig: Rig, positions_m: ArrayLike, solve_height: bool = False) -> FloatArray:
    """The Cramér-Rao bound on the RMS error of one frame's (x, y), or of its (x, y, z).

    The noise is the detector's shot and thermal noise, and the rig's `simulation.fluctuation`.
    """
    places = np.atleast_2d(np.asarray(positions_m, float))
    nudges = _NUDGE_M * np.eye(3)[: 2 + solve_height]
    moved = places + np.vstack([np.zeros(3), nudges, -nudges])[:, None]
    rss, *others = mean_rss(rig, moved.reshape(-1, 3)).reshape(len(moved), len(places), -1)
    ahead, behind = np.split(np.array(others), 2)
    # A step across the edge of the field of view is no information that an estimator could use.
    jumps = np.abs(ahead + behind - 2 * rss) > 0.01 * np.maximum(ahead, behind)
    slopes = np.where(jumps, 0, ahead - behind) / (2 * _NUDGE_M) / _noise_v(rig, rss)
    strengths = np.linalg.eigvalsh(np.einsum("inl,jnl->nij", slopes, slopes))
    determined = strengths[:, 0] > 1e-9 * strengths[:, -1] + 1e-12
    return np.where(determined, np.sqrt(np.sum(1 / np.maximum(strengths, 1e-12), axis=1)), np.inf)


def _noise_v(rig: Rig, rss: FloatArray) -> FloatArray:
    return np.hypot(rss_noise_v(rig, rss), rig.simulation.fluctuation * rss) + 1e-30


def _snr_db(rig: Rig, places_m: FloatArray) -> FloatArray:
    rss = mean_rss(rig, places_m)
    ratios = np.sort(rss / (rss_noise_v(rig, rss) + 1e-30), axis=1)
    with np.errstate(divide="ignore"):
        return 20 * np.log10(ratios[:, -min(_LEDS_FOR_A_FIX, len(rig.leds))])
