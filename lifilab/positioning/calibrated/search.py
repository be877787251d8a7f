"""The compiled search for the positions that explain a reading.

Each row is solved by itself, so a batch can be split anywhere.
"""

import math
from typing import Any

import numpy as np

from lifilab.positioning.calibrated import packing as at
from lifilab.positioning.calibrated.newton import (
    add_priors,
    interpolate,
    move,
    weigh,
)
from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel

_STRONGEST = 16  # Further LEDs add time, and mostly reflected light.
_SITES_TRIED = 4
_FEW_LEDS = 8  # With no more than this, one bad LED can mislead the search for a start.
_MOST_STEPS, _MOST_BLURRED_STEPS = 30, 8


def search(rss: FloatArray, normals: FloatArray, packed: tuple[Any, ...]) -> FloatArray:
    """(rows, 2, SOLUTION): the best solution, and the best one elsewhere or else the same again."""
    rows, count = rss.shape
    solutions = np.zeros((rows, 2, at.SOLUTION))
    scratch = (
        np.empty(count),
        np.empty(packed[-1].shape[2], np.float32),
        np.ones((3, packed[-1].shape[2]), np.float32),
        np.empty((4, 2 * count + 2)),
        np.empty((3, 9)),
        np.empty((8, 6)),
        np.empty((_SITES_TRIED + _FEW_LEDS + 1, at.SOLUTION)),
    )
    # Copies, because numba would compile again for arrays that are read-only or strided.
    rss, normals = np.array(rss, float, order="C"), np.array(normals, float, order="C")
    if count > _STRONGEST:
        levels = np.nan_to_num(rss * packed[2][at.PER_UNIT])
        rss[levels < np.partition(levels, -_STRONGEST)[:, -_STRONGEST, None]] = np.nan
    _search_rows(rss, normals, *packed, scratch, solutions)
    return solutions


@kernel
def _search_rows(
    rss: FloatArray,
    normals: FloatArray,
    spline: FloatArray,
    frame: FloatArray,
    leds: FloatArray,
    numbers: FloatArray,
    sites: FloatArray,
    starts: FloatArray,
    scratch: tuple[Any, ...],
    solutions: FloatArray,
) -> None:
    """One long function, since numba optimises each level of calls all over again."""
    count, spacing = rss.shape[1], numbers[at.SPACING]
    roots, scores, boosts, light, basis, system, found = scratch
    last = _SITES_TRIED + (count if count <= _FEW_LEDS else 0)
    for row in range(len(rss)):
        normal = normals[row % len(normals)]
        if _take_roots(rss[row], leds, roots) < 2:
            continue
        best, tried, limit, sound = np.int64(0), np.int64(0), 1e9, False
        for attempt in range(last + 1):
            # The first tries start from the best sites. If they fit badly, leave out each LED.
            # The last asks whether all the light has changed, which else looks like a far place.
            rescaled, fresh = attempt == last, attempt == 0 or attempt >= _SITES_TRIED
            skipped = -1 if rescaled else attempt - _SITES_TRIED
            if sound and (skipped >= 0 or (rescaled and _is_usual(found[best], frame))):
                continue
            if tried < attempt and not fresh:  # The sites have run out.
                continue
            if rescaled:
                _fit_boosts(roots, leds, starts, boosts)
            if fresh:
                _score_sites(roots, normal, skipped, leds, sites, starts, boosts, rescaled, scores)
            solution = found[tried]
            site, score = _take_site(sites, scores, spacing, 1e9 if fresh else limit, solution)
            if math.isinf(score):
                continue
            solution[3] = -2 * math.log(boosts[int(rescaled), site])
            blur = spacing / 2
            for step in range(_MOST_STEPS):
                interpolate(spline, frame, solution, basis, light)
                left_out, searching = skipped if blur > 0 else -1, blur > 0 and skipped < 0
                weigh(roots, normal, left_out, blur, light, leds, numbers, solution, system)
                add_priors(
                    light[0, 2 * count], searching, rescaled, frame, numbers, solution, system
                )
                if (
                    move(frame, 4 * spacing / (4 + step * step), solution, system) < 0.01
                    and not blur
                ):
                    break
                # While steps are long, errors of their size are no sign of an outlier.
                blur = min(blur / 2, system[7, 0] / 2 + spacing * abs(system[7, 3]))
                if blur * blur < 0.02 * (system[0, 0] + system[1, 1]) or step > _MOST_BLURRED_STEPS:
                    blur = 0.0
            solution[at.PLACING] = light[0, 2 * count + 1]
            if tried == 0 or solution[at.COST] < found[best, at.COST]:
                odd = solution[at.LOW_OUTLIERS] + solution[at.HIGH_OUTLIERS] + solution[at.DRIFTED]
                best, sound = tried, odd == 0 and solution[at.CHI2] < 6 + count
            if attempt == 0:
                limit = score + (5 if sound else 12)
            tried += 1
        _keep_two(found, tried, best, solutions[row])


@kernel
def _take_roots(rss: FloatArray, leds: FloatArray, roots: FloatArray) -> int:
    """Fill `roots`, and count those that are not missing."""
    read = 0
    for led in range(len(rss)):
        root = math.sqrt(rss[led] * leds[at.PER_UNIT, led])
        floor = leds[at.FLOOR, led]
        roots[led] = floor if root <= floor * (1 + 1e-9) else root
        read += root == root
    return read


@kernel
def _is_usual(solution: FloatArray, frame: FloatArray) -> bool:
    """Whether it lies where the receiver is expected."""
    x, y = solution[0], solution[1]
    inside_x = frame[at.AREA_LOW, 0] <= x <= frame[at.AREA_HIGH, 0]
    return inside_x and frame[at.AREA_LOW, 1] <= y <= frame[at.AREA_HIGH, 1]


@kernel
def _fit_boosts(
    roots: FloatArray, leds: FloatArray, starts: FloatArray, boosts: FloatArray
) -> None:
    """Row 1 becomes the factor on the roots that best fits each site. Row 0 stays all ones."""
    for site in range(boosts.shape[1]):
        boosts[1, site] = boosts[2, site] = 1e-6
    for led in range(len(roots)):
        if roots[led] > leds[at.FLOOR, led]:
            root = np.float32(roots[led])
            for site in range(boosts.shape[1]):
                boosts[1, site] += root * starts[led, 0, site]
                boosts[2, site] += root * root
    for site in range(boosts.shape[1]):
        boosts[1, site] = max(boosts[1, site] / boosts[2, site], np.float32(0.1))


@kernel
def _score_sites(
    roots: FloatArray,
    normal: FloatArray,
    skipped: int,
    leds: FloatArray,
    sites: FloatArray,
    starts: FloatArray,
    boosts: FloatArray,
    rescaled: bool,
    scores: FloatArray,
) -> None:
    """A capped, rough cost at every starting site."""
    nx, ny, nz = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2])
    zero, cap, shadow_cap = np.float32(0), np.float32(16), np.float32(9)
    for site in range(len(scores)):
        scores[site] = sites[3, site]
    for led in range(len(roots)):
        if led == skipped or math.isnan(roots[led]):
            continue
        root = np.float32(roots[led])
        most = zero if roots[led] <= leds[at.FLOOR, led] else np.float32(1e9)
        for site in range(len(scores)):
            expected = starts[led, 0, site]
            if nz < 1:
                facing = nz + nx * starts[led, 2, site] + ny * starts[led, 3, site]
                expected *= math.sqrt(max(facing, zero))
            error = min(root * boosts[int(rescaled), site] - expected, most)
            cost = error * error * starts[led, 1, site]
            scores[site] += min(cost, shadow_cap if error < zero else cap + np.float32(0.02) * cost)


@kernel
def _take_site(
    sites: FloatArray, scores: FloatArray, spacing: float, limit: float, solution: FloatArray
) -> tuple[int, float]:
    """Start `solution` at the best site, and strike out its neighbours. Gives it and its score."""
    site, score = 0, scores[0]
    for other in range(len(scores)):
        if scores[other] < score:
            site, score = other, scores[other]
    if score > limit:
        return site, math.inf
    x, y, z = sites[0, site], sites[1, site], sites[2, site]
    for other in range(len(scores)):
        dx, dy, dz = sites[0, other] - x, sites[1, other] - y, sites[2, other] - z
        if dx * dx + dy * dy + dz * dz < 3.1 * spacing * spacing:
            scores[other] = math.inf
    solution[0], solution[1], solution[2] = x, y, z
    solution[4] = solution[5] = 0.0
    return site, score


@kernel
def _keep_two(found: FloatArray, tried: int, best: int, kept: FloatArray) -> None:
    rival, extent2 = best, found[best, at.COVARIANCE] + found[best, at.COVARIANCE + 4]
    for other in range(tried):
        gap2 = 0.0
        for i in range(3):
            gap2 += (found[other, i] - found[best, i]) ** 2
        if gap2 > extent2 and (rival == best or found[other, at.COST] < found[rival, at.COST]):
            rival = other
    for i in range(at.SOLUTION if tried else 0):
        kept[0, i], kept[1, i] = found[best, i], found[rival, i]
