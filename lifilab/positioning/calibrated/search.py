"""The compiled inversion: from one reading to a position, a covariance and a verdict.

Each row is solved by itself, so a batch can be split anywhere. The unknowns are x, y, z, a gain
common to all LEDs, and the receiver's wobble about two axes. Errors follow Student's t, and any
LED may instead be shadowed, when it reads anything below what is expected.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from lifilab.arrays import FloatArray, IntArray
from lifilab.positioning.calibrated.spreads import ADDITIVE_KNEE
from lifilab.positioning.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.positioning.uncertainty import r95

VERDICTS = np.array(
    [Status.OK, Status.TOO_FEW_LEDS, Status.NO_FIT, Status.AMBIGUOUS, Status.BLOCKED], STATUS_DTYPE
)
_OK, _TOO_FEW, _NO_FIT, _AMBIGUOUS, _BLOCKED = range(5)
# Rows of `frame`, rows of `leds`, and entries of `numbers`: see `LightTable._packed`.
_LOW, _HIGH, _STEP, _AREA_LOW, _AREA_HIGH = range(5)
_ADDITIVE, _SHOT, _PROPORTIONAL, _PER_UNIT, _FLOOR = range(3, 8)
_WOBBLE, _EXPONENT, _COS_VIEW, _MARGIN, _SPACING, _INFLATION = range(6)
# A solution is six unknowns, then these, then a 3 x 3 covariance.
_COST, _CHI2, _MISFIT, _LIT, _AGREEING, _LOW_OUTLIERS, _HIGH_OUTLIERS, _BLUR = range(6, 14)
_DRIFTED, _COVARIANCE = 14, 15
_DOF = 5.0
_SHADOW_COST = 4.0  # Minus the logarithm of a shadow's probability, less the density's constant.
_DRIFT = 0.012  # Of a root. Lamps drift this much, so less is never a reason to refuse.
_DRIFTED_GAIN, _DRIFTED_COST = 0.12, 4.0  # Now and then, all LEDs change together by this much.
_OUTLIER2 = 25.0
_TRIES = 4
_FEW_LEDS = 8

# Nothing here allocates, and doing without numba's runtime and wrappers halves the compile time.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_compiled = njit(no_cpython_wrapper=True, **_OPTIONS)


def search(rss: FloatArray, normals: FloatArray, packed: tuple[Any, ...]) -> Fixes:
    rows, count = rss.shape
    positions, covariances = np.full((rows, 3), np.nan), np.full((rows, 3, 3), np.nan)
    verdicts = np.empty(rows, np.int8)
    scratch = (
        np.empty(count),
        np.empty(packed[-1].shape[2], np.float32),
        np.empty((4, 2 * count + 2)),
        np.empty((3, 9)),
        np.empty((8, 6)),
        np.empty((_TRIES + _FEW_LEDS, _COVARIANCE + 9)),
    )
    # Copies, because numba would compile again for arrays that are read-only or strided.
    rss, normals = np.array(rss, float, order="C"), np.array(normals, float, order="C")
    _locate_rows(rss, normals, *packed, scratch, positions, covariances, verdicts)
    return Fixes(positions, covariances, r95(covariances), VERDICTS[verdicts])


@_compiled
def _interpolate(
    spline: FloatArray, frame: FloatArray, at: FloatArray, basis: FloatArray, out: FloatArray
) -> None:
    """Each channel's value, and its slopes along x, y and z."""
    for axis in range(3):
        step = frame[_STEP, axis]
        place = (at[axis] - frame[_LOW, axis]) / step
        cell = max(min(int(place), spline.shape[axis] - 4), 0)
        t = place - cell
        s = 1 - t
        basis[axis, 0], basis[axis, 1] = s * s * s / 6, (t * t * (3 * t - 6) + 4) / 6
        basis[axis, 2], basis[axis, 3] = (s * s * (3 * s - 6) + 4) / 6, t * t * t / 6
        basis[axis, 4], basis[axis, 5] = -s * s / 2 / step, t * (1.5 * t - 2) / step
        basis[axis, 6], basis[axis, 7] = -s * (1.5 * s - 2) / step, t * t / 2 / step
        basis[axis, 8] = cell
    layers = min(spline.shape[2], 4)
    if layers == 1:
        basis[2, 0], basis[2, 4] = 1.0, 0.0
    x, y, z = int(basis[0, 8]), int(basis[1, 8]), int(basis[2, 8])
    channels = spline.shape[3]
    for c in range(channels):
        out[0, c] = out[1, c] = out[2, c] = out[3, c] = 0.0
    for i in range(4):
        for k in range(layers):
            a, b = basis[0, i] * basis[2, k], basis[0, 4 + i] * basis[2, k]
            up = basis[0, i] * basis[2, 4 + k]
            for c in range(channels):
                value = slope = 0.0
                for j in range(4):
                    value += basis[1, j] * spline[x + i, y + j, z + k, c]
                    slope += basis[1, 4 + j] * spline[x + i, y + j, z + k, c]
                out[0, c] += a * value
                out[1, c] += b * value
                out[2, c] += a * slope
                out[3, c] += up * value


@_compiled
def _invert(matrix: FloatArray) -> None:
    """Gauss-Jordan in place, for a positive definite 6 x 6."""
    for k in range(6):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(6):
            matrix[k, j] *= pivot
        for i in range(6):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(6):
                    matrix[i, j] -= factor * matrix[k, j]


@_compiled
def _score_sites(
    roots: FloatArray,
    normal: FloatArray,
    skipped: int,
    leds: FloatArray,
    sites: FloatArray,
    starts: FloatArray,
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
        most = zero if roots[led] <= leds[_FLOOR, led] else np.float32(1e9)
        for site in range(len(scores)):
            expected = starts[led, 0, site]
            if nz < 1:
                facing = nz + nx * starts[led, 2, site] + ny * starts[led, 3, site]
                expected *= math.sqrt(max(facing, zero))
            error = min(root - expected, most)
            cost = error * error * starts[led, 1, site]
            scores[site] += min(cost, shadow_cap if error < zero else cap + np.float32(0.02) * cost)


@_compiled
def _weigh(
    roots: FloatArray,
    normal: FloatArray,
    skipped: int,
    blur: float,
    light: FloatArray,
    leds: FloatArray,
    numbers: FloatArray,
    solution: FloatArray,
    system: FloatArray,
) -> None:
    """Add every LED to the normal equations (rows 0 to 5, then the gradient), and to the tallies."""
    count, half = len(roots), numbers[_EXPONENT] / 2
    gain = math.exp(solution[3] / 2)
    for led in range(count):
        root = roots[led]
        if led == skipped or math.isnan(root):
            continue
        rise = max(leds[2, led] - solution[2], 1e-3)
        tx, ty = (leds[0, led] - solution[0]) / rise, (leds[1, led] - solution[1]) / rise
        nx, ny = normal[0] + solution[4], normal[1] + solution[5]
        facing = max(normal[2] + nx * tx + ny * ty, 1e-3)
        near = facing - 1
        turned = 1 + half * near * (1 + (half - 1) * near / 2) if abs(near) < 0.03 else facing**half
        scale = gain * turned
        expected = scale * max(light[0, led], 1e-4)
        if root < 0.7 * expected and facing < numbers[_COS_VIEW] * math.sqrt(1 + tx * tx + ty * ty):
            continue
        lever = half * expected / facing
        system[7, 0] = scale * light[1, led] - lever * nx / rise
        system[7, 1] = scale * light[2, led] - lever * ny / rise
        system[7, 2] = scale * light[3, led] + lever * (nx * tx + ny * ty) / rise
        system[7, 3], system[7, 4], system[7, 5] = expected / 2, lever * tx, lever * ty
        error, dark = root - expected, root <= leds[_FLOOR, led]
        if dark and error >= 0:
            solution[_AGREEING] += 1
            continue
        power = expected * expected
        variance = leds[_ADDITIVE, led] / (4 * (power + ADDITIVE_KNEE)) + leds[_SHOT, led]
        variance += leds[_PROPORTIONAL, led] * power + light[0, count + led]
        variance += blur * blur * (system[7, 0] ** 2 + system[7, 1] ** 2 + light[3, led] ** 2)
        z2 = error * error / variance
        heavy = 1 + z2 / _DOF
        spread = 1.0 if dark else variance
        cost = math.log(spread * heavy**6) / 2
        shadow = 1e9
        if error < 0 and z2 > 4:
            shadow = _SHADOW_COST + (0.0 if dark else math.log(expected))
        solution[_COST] += min(cost, shadow)
        misfit = error * error / (variance + _DRIFT**2 * power)
        if shadow < cost or misfit > _OUTLIER2:
            solution[_LOW_OUTLIERS if error < 0 else _HIGH_OUTLIERS] += 1
        else:
            solution[_AGREEING] += 1
            solution[_LIT] += 0 if dark else 1
            solution[_CHI2] += z2
            solution[_MISFIT] += misfit
        weight = 0.0 if shadow < cost else (_DOF + 1) / (_DOF * heavy * variance)
        for i in range(6):
            weighted = weight * system[7, i]
            system[6, i] += weighted * error
            for j in range(6):
                system[i, j] += weighted * system[7, j]


@_compiled
def _add_priors(
    gain_variance: float,
    searching: bool,
    frame: FloatArray,
    numbers: FloatArray,
    solution: FloatArray,
    system: FloatArray,
) -> None:
    margin2 = numbers[_MARGIN] ** 2
    for i in range(3):
        inside = min(max(solution[i], frame[_AREA_LOW, i]), frame[_AREA_HIGH, i])
        outside = solution[i] - inside
        size = frame[_HIGH, i] - frame[_LOW, i]
        system[i, i] += 12 / size**2 if size > 0 else 1e30
        if outside != 0:
            solution[_COST] += 1.5 * math.log1p(outside**2 / margin2)
            system[i, i] += 3 / (margin2 + outside**2)
            system[6, i] -= 3 * outside / (margin2 + outside**2)
    for i in range(3, 6):
        variance = gain_variance if i == 3 else numbers[_WOBBLE]
        heavy = 1 + solution[i] ** 2 / (_DOF * variance)
        weight, cost = (_DOF + 1) / (_DOF * heavy * variance), 3 * math.log(heavy)
        if i == 3 and variance < _DRIFTED_GAIN**2:
            drifted = _DRIFTED_COST + solution[i] ** 2 / (2 * _DRIFTED_GAIN**2)
            drifted += math.log(_DRIFTED_GAIN**2 / variance) / 4
            if searching or drifted < cost:
                weight, cost, solution[_DRIFTED] = 1 / _DRIFTED_GAIN**2, drifted, 1.0
        system[i, i] += weight
        system[6, i] -= weight * solution[i]
        solution[_COST] += cost
        solution[_CHI2] += solution[i] ** 2 * weight
        solution[_MISFIT] += solution[i] ** 2 / (variance + (0.08 if i == 3 else 0.02) ** 2)


@_compiled
def _move(frame: FloatArray, limit: float, solution: FloatArray, system: FloatArray) -> float:
    """Take a Gauss-Newton step of at most `limit` metres. Gives its size in standard deviations²."""
    _invert(system)
    size2 = 0.0
    for i in range(6):
        system[7, i] = 0.0
        for j in range(6):
            system[7, i] += system[i, j] * system[6, j]
        size2 += system[7, i] * system[6, i]
    length = math.sqrt(system[7, 0] ** 2 + system[7, 1] ** 2 + system[7, 2] ** 2)
    share = min(1.0, limit / (length + 1e-12), 0.5 / (abs(system[7, 3]) + 1e-12))
    for i in range(6):
        solution[i] += share * system[7, i]
    for i in range(3):
        solution[i] = min(max(solution[i], frame[_LOW, i]), frame[_HIGH, i])
        for j in range(3):
            solution[_COVARIANCE + 3 * i + j] = system[i, j]
    system[7, 0] = share * length
    return size2


@_compiled
def _judge(
    found: FloatArray, best: int, tried: int, needed: int, frame: FloatArray, numbers: FloatArray
) -> int:
    """The verdict on the best solution, whose covariance is widened by its misfit and its rivals."""
    fix, inflation = found[best], numbers[_INFLATION]
    unknowns = 3 if frame[_HIGH, 2] > frame[_LOW, 2] else 2
    spare = max(fix[_LIT] - unknowns - fix[_DRIFTED], 0.0)
    low, high = fix[_LOW_OUTLIERS], fix[_HIGH_OUTLIERS]
    if fix[_AGREEING] < needed or fix[_LIT] < unknowns:
        return _NO_FIT if high else (_BLOCKED if low else _TOO_FEW)
    if not fix[_MISFIT] < 20 + 4 * spare or 2 * high > spare or low + high > fix[_LIT]:
        return _NO_FIT
    # With LEDs set aside and little left to check against, a chance fit is easy to come by.
    thin = low + high > 0 and fix[_AGREEING] - fix[_DRIFTED] <= unknowns + 1
    if thin and (fix[_DRIFTED] > 0 or fix[_CHI2] > 12):
        return _BLOCKED if low else _NO_FIT
    for i in range(unknowns):
        outside = max(frame[_AREA_LOW, i] - fix[i], fix[i] - frame[_AREA_HIGH, i])
        at_edge = fix[i] <= frame[_LOW, i] or fix[i] >= frame[_HIGH, i]
        if at_edge or (thin and outside > numbers[_MARGIN]):
            return _NO_FIT
    scale = (_DOF + fix[_CHI2]) / (_DOF + spare)
    for k in range(9):
        fix[_COVARIANCE + k] *= scale
    for i in range(unknowns):
        fix[_COVARIANCE + 4 * i] += fix[_BLUR]
    extent2 = fix[_COVARIANCE] + fix[_COVARIANCE + 4] + fix[_COVARIANCE + 8]
    verdict, widest, rival = _OK, 0.0, best
    for other in range(tried):
        gap2 = 0.0
        for i in range(3):
            gap2 += (found[other, i] - fix[i]) ** 2
        share = 1 / (1 + math.exp(min(found[other, _COST] - fix[_COST], 700.0)))
        if share > 0.15 and gap2 > 50 * extent2 * inflation:
            verdict = _AMBIGUOUS
        if share > 0.02 and share * gap2 > widest:
            widest, rival = share * gap2, other
    share = 1 / (1 + math.exp(found[rival, _COST] - fix[_COST]))
    for i in range(3):
        for j in range(3):
            apart = (found[rival, i] - fix[i]) * (found[rival, j] - fix[j])
            fix[_COVARIANCE + 3 * i + j] = inflation * fix[_COVARIANCE + 3 * i + j] + share * apart
    return verdict


@njit(cache=True, nogil=True, **_OPTIONS)
def _locate_rows(
    rss: FloatArray,
    normals: FloatArray,
    spline: FloatArray,
    frame: FloatArray,
    leds: FloatArray,
    numbers: FloatArray,
    sites: FloatArray,
    starts: FloatArray,
    scratch: tuple[Any, ...],
    positions: FloatArray,
    covariances: FloatArray,
    verdicts: IntArray,
) -> None:
    """Fill the last three for each row of `rss`. `normals` has a row for each, or just one."""
    count, spacing = rss.shape[1], numbers[_SPACING]
    roots, scores, light, basis, system, found = scratch
    needed = min(count, 3)
    for row in range(len(rss)):
        normal, read = normals[min(row, len(normals) - 1)], 0
        for led in range(count):
            roots[led] = math.sqrt(rss[row, led] * leds[_PER_UNIT, led])
            if roots[led] <= leds[_FLOOR, led] * (1 + 1e-9):
                roots[led] = leds[_FLOOR, led]
            read += 0 if math.isnan(roots[led]) else 1
        verdicts[row] = _TOO_FEW
        if read < needed:
            continue
        best, tried, lowest = 0, 0, 0.0
        for attempt in range(_TRIES + (count if count <= _FEW_LEDS else 0)):
            # The first tries start from the best sites. If they fit badly, leave out each LED.
            skipped = max(attempt - _TRIES, -1)
            clean = tried and found[best, _LOW_OUTLIERS] + found[best, _HIGH_OUTLIERS] == 0
            if (
                skipped >= 0
                and clean
                and found[best, _CHI2] + 99 * found[best, _DRIFTED] < 6 + count
            ):
                break
            if attempt == 0 or skipped >= 0:
                _score_sites(roots, normal, skipped, leds, sites, starts, scores)
            site = 0
            for other in range(len(scores)):
                if scores[other] < scores[site]:
                    site = other
            if attempt == 0:
                lowest = scores[site]
            elif skipped < 0 and scores[site] > lowest + (5 if clean else 12):
                continue
            solution = found[tried]
            for i in range(6):
                solution[i] = sites[i, site] if i < 3 else 0.0
            blur = spacing / 2
            for step in range(30):
                for i in range(_COST, _COVARIANCE):
                    solution[i] = 0.0
                for i in range(7):
                    for j in range(6):
                        system[i, j] = 0.0
                _interpolate(spline, frame, solution, basis, light)
                left_out = skipped if blur > 0 else -1
                _weigh(roots, normal, left_out, blur, light, leds, numbers, solution, system)
                _add_priors(
                    light[0, 2 * count], blur > 0 and skipped < 0, frame, numbers, solution, system
                )
                solution[_BLUR] = light[0, 2 * count + 1]
                size2 = _move(frame, spacing * 0.8**step, solution, system)
                if blur == 0 and size2 < 0.01:
                    break
                # While steps are long, errors of their size are no sign of an outlier.
                blur = min(blur / 2, system[7, 0] / 2 + spacing * abs(system[7, 3]))
                if blur * blur < 0.02 * (system[0, 0] + system[1, 1]) or step > 8:
                    blur = 0.0
            if solution[_COST] < found[best, _COST]:
                best = tried
            tried += 1
            x, y, z = sites[0, site], sites[1, site], sites[2, site]
            for other in range(len(scores)):
                gap2 = (sites[0, other] - x) ** 2 + (sites[1, other] - y) ** 2
                if gap2 + (sites[2, other] - z) ** 2 < 3.1 * spacing**2:
                    scores[other] = 1e9
        verdicts[row] = _judge(found, best, tried, needed, frame, numbers)
        if verdicts[row] == _OK:
            for i in range(3):
                positions[row, i] = found[best, i]
                for j in range(3):
                    covariances[row, i, j] = found[best, _COVARIANCE + 3 * i + j]
