"""What a layout of LEDs will give: light, SNR and the best possible accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.optics.channel import Channel
from lifilab.optics.detector import mean_rss, rss_noise_v
from lifilab.positioning.calibrated.model.receiver import Photodiodes, rotations, tilts_of
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within

MAX_PLACES = 1_000_000
MAP_LABELS = {
    "illuminance_lx": ("Illuminance (lx)", 1),
    "snr_db": ("Third strongest SNR (dB)", 1),
    "bound_m": ("Least RMS error (cm)", 100),
    "facing_bound_deg": ("Least error of facing (deg)", 1),
    "link_bps": ("Link rate (Mb/s)", 1e-6),
}
"""What a table or a figure calls each map, and the factor into that label's unit."""
_PLACES_PER_SIDE = 60
_NUDGE = 1e-3  # In metres and radians, for central differences.
_CELLS_AT_ONCE = 200_000
_TILT_DIRECTIONS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_JUMP = 0.01  # A second difference over this share of the light is the edge of the field of view.
_SINGULAR = 1e-9  # Of the information's largest eigenvalue: less is rounding.


@dataclass(frozen=True, eq=False)
class Coverage:
    """Values at each of `positions_m`, which run along x first over a grid of this `shape` (y, x).

    `snr_db` is that of the third strongest signal, since a fix needs three. `bound_m` is the least
    RMS error of any unbiased estimator, and infinite where the LEDs do not determine a position.
    `facing_bound_deg` is the same for the receiver's normal, and None where that is taken as known.
    `link_bps` is the data link's rate, which `lifilab plan` adds for a rig with a generator.
    """

    positions_m: FloatArray
    shape: tuple[int, int]
    illuminance_lx: FloatArray
    snr_db: FloatArray
    bound_m: FloatArray
    facing_bound_deg: FloatArray | None = None
    link_bps: FloatArray | None = None

    def __repr__(self) -> str:
        bound = f"median bound {100 * np.median(self.bound_m):.3g} cm"
        return f"Coverage({len(self.bound_m):,} places, {self.covered:.0%} covered, {bound})"

    @property
    def covered(self) -> float:
        """The share of the places at which the LEDs determine a position."""
        return float(np.isfinite(self.bound_m).mean())

    def maps(self) -> dict[str, FloatArray]:
        """The maps that it has, each (places,), by their fields' names."""
        return {name: values for name in MAP_LABELS if (values := getattr(self, name)) is not None}

    def ranges(self) -> dict[str, dict[str, Any]]:
        """The "min", "median" and "max" of each map."""
        return {
            name: {"min": values.min(), "median": np.median(values), "max": values.max()}
            for name, values in self.maps().items()
        }

    def columns(self) -> dict[str, FloatArray]:
        """As a table with a row for each place: x, y and z, then the maps."""
        return dict(zip("xyz", self.positions_m.T, strict=True)) | self.maps()

    def to_pandas(self) -> Any:
        """`columns` as a data frame."""
        import pandas

        return pandas.DataFrame(self.columns())


def predict_coverage(
    rig: Rig,
    height_m: float | None = None,
    step_m: float | None = None,
    solve_height: bool = False,
    tilt_deg: float | None = None,
) -> Coverage:
    """Over the rig's work area, at the receiver's height unless another is given.

    With `tilt_deg`, the receiver is tilted that far, in the worst of four directions, and its tilt
    is unknown. Several detectors always solve for height, tilt and heading.
    """
    if tilt_deg is not None and not 0 <= tilt_deg < 90:
        raise InputError(f"a tilt must be from 0° to under 90°, not {tilt_deg:g}°")
    if rig.vcsel:
        raise InputError(f"{rig.name} has lasers, and only Lambertian LEDs can be planned")
    height = rig.receiver.height_m if height_m is None else height_m
    low, high = np.array(rig.room.area_m)
    highest_led_m = max(led.position_m[2] for led in rig.leds)
    if not rig.room.contains((*low, height)) or height >= highest_led_m:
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
    cells = len(places) * len(rig.leds) * len(Photodiodes.nominal(rig.layout()))
    maps = [
        (illuminance_lx(rig, some), _snr_db(rig, some), *_bounds(rig, some, solve_height, tilt_deg))
        for some in np.array_split(places, cells // _CELLS_AT_ONCE + 1)
    ]
    light, snr_db, bound_m, facing_rad = np.hstack(maps)
    facing_deg = None if np.isnan(facing_rad).all() else np.degrees(facing_rad)
    return Coverage(places, (len(ys), len(xs)), light, snr_db, bound_m, facing_deg)


def illuminance_lx(rig: Rig, positions_m: ArrayLike) -> FloatArray:
    """(positions,): on a level surface, reflections included. A tone is lit for its duty only."""
    lumens = [
        led.power_w * led.efficacy_lm_per_w * (led.duty if led.tone_hz else 1) for led in rig.leds
    ]
    return Channel.of_rig(rig).gain(positions_m) @ np.array(lumens)


def accuracy_bound_m(
    rig: Rig, positions_m: ArrayLike, solve_height: bool = False, tilt_deg: float | None = None
) -> FloatArray:
    """(positions,): the Cramér-Rao bound on the RMS error of one frame's (x, y), or (x, y, z).

    The noise is the detector's shot and thermal noise, and the rig's `simulation.fluctuation`.
    `tilt_deg` is as in `predict_coverage`.
    """
    return _bounds(rig, np.atleast_2d(np.asarray(positions_m, float)), solve_height, tilt_deg)[0]


def _bounds(rig: Rig, places_m: FloatArray, in_3d: bool, tilt_deg: float | None) -> FloatArray:
    """(2, places): on the position, and on the normal in radians or NaN."""
    several = len(Photodiodes.nominal(rig.layout())) > 1
    tilting = several or tilt_deg is not None
    solved = np.array([True, True, in_3d or several, tilting, tilting, several])
    nudges = _NUDGE * np.eye(len(solved))[solved]
    worst = np.zeros((2, len(places_m)))
    for tilt in np.radians(tilt_deg) * _TILT_DIRECTIONS if tilt_deg else np.zeros((1, 2)):
        poses = _usual_poses(rig, places_m) + np.array([0, 0, 0, *tilt, 0])
        moved = poses + np.vstack([0 * nudges[0], nudges, -nudges])[:, None]
        rss, noise = (
            each.reshape(*moved.shape[:2], -1)
            for each in _read(rig, moved.reshape(-1, len(solved)))
        )
        ahead, behind = np.split(rss[1:], 2)
        # A step across the edge of the field of view is no information that an estimator could use.
        jumps = np.abs(ahead + behind - 2 * rss[0]) > _JUMP * np.maximum(ahead, behind)
        sds = np.hypot(noise[0], rig.simulation.fluctuation * rss[0])
        slopes = np.where(jumps, 0, ahead - behind) / (2 * _NUDGE * sds)
        values, vectors = np.linalg.eigh(np.einsum("inl,jnl->nij", slopes, slopes))
        determined = values[:, 0] > _SINGULAR * (values[:, -1] + _NUDGE)
        variances = np.zeros(poses.shape)
        variances[:, solved] = np.matvec(vectors**2, 1 / np.where(determined[:, None], values, 1))
        bounds = np.sqrt([variances[:, :3].sum(axis=1), variances[:, 3:5].sum(axis=1)])
        worst = np.maximum(worst, np.where(determined, bounds, np.inf))
    return worst * [[1], [1 if tilting else np.nan]]


def _usual_poses(rig: Rig, places_m: FloatArray) -> FloatArray:
    """(places, 6): x, y, z, two tilts and a heading."""
    angles = np.append(tilts_of(np.array([rig.receiver.axis])), 0)
    return np.hstack([places_m, np.tile(angles, (len(places_m), 1))])


def _read(rig: Rig, poses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """(poses, detectors, signals): RSS and its noise. LEDs that share a signal add in power."""
    layout = rig.layout()
    photodiodes = Photodiodes.nominal(layout)
    by_led = mean_rss(rig, *photodiodes.poses(poses[:, :3], rotations(poses[:, 3:5], poses[:, 5])))
    rss = np.sqrt(by_led**2 @ np.eye(len(layout.signal_names))[layout.signal_of_led])
    noise = np.broadcast_to(rss_noise_v(rig, by_led)[:, :1] + 1e-30, rss.shape)
    shape = len(photodiodes), len(poses), -1
    return rss.reshape(shape).swapaxes(0, 1), noise.reshape(shape).swapaxes(0, 1)


def _snr_db(rig: Rig, places_m: FloatArray) -> FloatArray:
    """Each signal counts at the detector that reads it best."""
    ratios = np.sort(np.divide(*_read(rig, _usual_poses(rig, places_m))).max(axis=1), axis=1)
    with np.errstate(divide="ignore"):
        return 20 * np.log10(ratios[:, -min(MIN_LEDS, ratios.shape[1])])
