"""Giving a few tones to many lamps, so that no two places look alike.

A place is known by the tones of its nearest lamps. So lamps on one tone should be far apart, which
keeps their beats small, and no group of neighbouring lamps should have the tones of another.
"""

from collections import Counter
from itertools import repeat

import numpy as np

from lifilab.errors import InputError
from lifilab.optics.lambertian import UP, falloff
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.rig.layout import Layout
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import MAX_SIGNALS, require_within

_GROUP_COSTS = {3: 0.3, 4: 1.0, 5: 1.0}  # Of a repeat, by the group's size. Small ones must repeat.
_BEAT_COST = 3000.0  # For two adjoining lamps on one tone. It falls as their light does,
_BEAT_POWER = 8  # with the fourth power of distance in RSS, and so the eighth in power.
_NEIGHBOURS = 48  # Further lamps add nothing to that.
_MOST_SWEEPS = 12  # Most layouts stop changing sooner.
_PLACES_PER_REACH = 8  # Neighbouring places then differ by far less than `_ALIKE`.
_MOST_PLACES, _PLACES_TRIED = 250_000, 2000  # They bound the time, and give the share to 1%.
_PLACES_AT_ONCE = 2000
_ALIKE = 0.08  # In sqrt(RSS) over that under a lamp: about what a real floor's model misses by.


def assign_tones(rig: Rig, count: int, seed: int = 0) -> Rig:
    """A copy of `rig` whose LEDs share `count` tones, as the signals T1, T2 and so on.

    It keeps the rig's own tones if there are just that many, and otherwise chooses a set that its
    scope can tell apart. `look_alike_share` says how well the result does.
    """
    require_within(count, MAX_SIGNALS, "tones")
    if not MIN_LEDS <= count <= len(rig.leds):
        raise InputError(
            f"cannot give {count} tones to {len(rig.leds)} LEDs: it takes at least {MIN_LEDS} "
            "tones, and an LED for each",
            setting="tones",
        )
    duties = [rig.leds[0].duty] * count
    tones_hz = sorted({led.tone_hz for led in rig.leds if led.tone_hz})
    if len(tones_hz) != count and not (tones_hz := rig.tone_planner.propose(duties) or []):
        raise InputError(f"{count} tones are too many. {rig.tone_planner.advice(duties)}")
    chosen = _choose(rig.layout(), count, np.random.default_rng(seed))
    leds = [
        led.model_dump() | {"signal": f"T{tone + 1}", "tone_hz": tones_hz[tone]}
        for led, tone in zip(rig.leds, chosen, strict=True)
    ]
    return rig.with_changes(leds=leds)


def look_alike_share(layout: Layout) -> float:
    """The share of the work area that reads like some distant place, by the lamps' direct light."""
    from scipy.spatial import KDTree

    places_m, reach_m = _places(layout)
    parts = np.array_split(places_m, len(places_m) // _PLACES_AT_ONCE + 1)
    light = np.vstack([_direct_light(layout, part) for part in parts])
    tried = np.random.default_rng(0).permutation(len(places_m))[:_PLACES_TRIED]
    tree = KDTree(light)
    furthest_m = [
        np.abs(places_m[tree.query_ball_point(light[place], _ALIKE)] - places_m[place]).max()
        for place in tried
    ]
    return float(np.mean(np.greater(furthest_m, reach_m)))


def _direct_light(layout: Layout, places_m: FloatArray) -> FloatArray:
    """(places, signals): sqrt(RSS), near 1 under a lamp. Lamps on one tone add their powers."""
    from scipy.spatial import KDTree

    nearest = range(1, min(_NEIGHBOURS, len(layout)) + 1)
    leds = KDTree(layout.positions_m).query(places_m, nearest)[1]
    gains = layout.gains if (layout.gains > 0).all() else np.ones(len(layout))
    lamps = layout.positions_m[leds], layout.axes[leds], _orders(layout)[leds]
    rss = gains[leds] * falloff(*lamps, places_m[:, None], UP, layout.fov_deg)
    power = np.zeros((len(places_m), len(layout.signal_names)))
    np.add.at(power, (np.arange(len(places_m))[:, None], layout.signal_of_led[leds]), rss**2)
    return np.sqrt(np.sqrt(power) * _drop_m(layout) ** 2 / np.median(gains))


def _choose(layout: Layout, count: int, random: np.random.Generator) -> IntArray:
    """(LEDs,): each one's tone. Each in turn takes the cheapest, until none changes."""
    from scipy.spatial import KDTree

    tree = KDTree(layout.positions_m[:, :2])
    distances_m, neighbours = tree.query(tree.data, min(_NEIGHBOURS + 1, len(layout)))
    spacing_m = max(float(np.median(distances_m[:, 1])), np.finfo(float).eps)
    beats = _BEAT_COST / np.maximum(distances_m / spacing_m, 1) ** _BEAT_POWER
    beats[neighbours == np.arange(len(layout))[:, None]] = 0

    tones = random.permutation(len(layout)) % count
    nearest = tree.query(_places(layout)[0][:, :2], min(max(_GROUP_COSTS), len(layout)))[1]
    groups = _Groups(nearest, tones, count, random)
    for _ in range(_MOST_SWEEPS):
        before = tones.copy()
        for led in random.permutation(len(layout)):
            if np.sum(tones == tones[led]) > 1:  # Every tone stays in use.
                costs = np.bincount(tones[neighbours[led]], beats[led], count).astype(float)
                tones[led] = groups.retune(led, tones[led], costs)
        if (tones == before).all():
            break
    return tones


class _Groups:
    """The groups of lamps that are the nearest to some place, and how often their tones recur.

    A group's key is the sum of a random number for each of its tones, so their order is lost.
    """

    def __init__(
        self, nearest: IntArray, tones: IntArray, count: int, random: np.random.Generator
    ) -> None:
        self.numbers = random.integers(2**60, size=count)
        groups = [
            group
            for size in _GROUP_COSTS
            if size <= nearest.shape[1]
            for group in np.unique(np.sort(nearest[:, :size]), axis=0)
        ]
        self.costs = np.array([_GROUP_COSTS[len(group)] for group in groups])
        self.keys = np.array([self.numbers[tones[group]].sum() for group in groups])
        self.uses = Counter(self.keys.tolist())
        self.of_led: list[list[int]] = [[] for _ in tones]
        for number, group in enumerate(groups):
            for led in group:
                self.of_led[led].append(number)

    def retune(self, led: int, tone: int, costs: FloatArray) -> int:
        """Move a lamp to the tone that costs least, with its repeats added to `costs` (tones,)."""
        own = self.of_led[led]
        self.uses.subtract(self.keys[own].tolist())
        keys = self.keys[own, None] - self.numbers[tone] + self.numbers  # (groups, tones)
        repeats = np.fromiter(map(self.uses.get, keys.ravel().tolist(), repeat(0)), float)
        costs = np.vstack([costs, self.costs[own, None] * repeats.reshape(keys.shape)]).sum(axis=0)
        best = tone if costs[tone] == costs.min() else int(costs.argmin())
        self.keys[own] = keys[:, best]
        self.uses.update(self.keys[own].tolist())
        return best


def _places(layout: Layout) -> tuple[FloatArray, float]:
    """A grid (places, 3) over the work area, or else under the lamps, and one lamp's reach."""
    height_m = layout.height_m or 0.0
    # The width of a lamp's footprint, which is its drop where the order is 1.
    reach_m = 2 * _drop_m(layout) / float(np.median(_orders(layout)) + 3) ** 0.5
    if not reach_m > 0:
        raise InputError("tones can only be planned for LEDs that are above the receiver")
    corners = layout.positions_m[:, :2] if layout.area_m is None else layout.area_m
    low, high = corners.min(axis=0), corners.max(axis=0)
    step_m = max(reach_m / _PLACES_PER_REACH, float(np.prod(high - low) / _MOST_PLACES) ** 0.5)
    xs, ys = (np.arange(a, b + step_m / 2, step_m) for a, b in zip(low, high, strict=True))
    return np.stack(np.meshgrid(xs, ys, [height_m]), axis=3).reshape(-1, 3), reach_m


def _drop_m(layout: Layout) -> float:
    return float(np.median(layout.positions_m[:, 2])) - (layout.height_m or 0.0)


def _orders(layout: Layout) -> FloatArray:
    return np.nan_to_num(layout.orders, nan=1.0)
