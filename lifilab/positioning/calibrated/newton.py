"""One compiled Gauss-Newton step from a guess towards the position that explains a reading.

The unknowns are x, y, z, a gain common to all LEDs, and the receiver's wobble about two axes. Any
LED may be shadowed, and then reads anything below what is expected. `system` holds the normal
equations in rows 0 to 5, their right-hand side in row 6, and scratch in row 7.
"""

import math

from lifilab.positioning.calibrated import packing as at
from lifilab.positioning.calibrated.spreads import ADDITIVE_KNEE
from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel

_SHADOW_COST = 4.0  # Minus the logarithm of a shadow's probability, less the density's constant.
_DRIFT = 0.012  # Of a root. Lamps drift this much, so less is never a reason to refuse.
_DRIFTED_GAIN, _DRIFTED_COST = 0.12, 4.0  # Now and then, all LEDs change together by this much.
# A greater change, as when the detector is covered, is refused. It costs less than a drift, since a
# lost fix is better than a wrong one.
_RESCALED_COST = 2.0
_OUTLIER2 = 25.0


@kernel
def interpolate(
    spline: FloatArray, frame: FloatArray, place_m: FloatArray, basis: FloatArray, out: FloatArray
) -> None:
    """Each channel's value, and its slopes along x, y and z."""
    for axis in range(3):
        step = frame[at.STEP, axis]
        place = (place_m[axis] - frame[at.LOW, axis]) / step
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


@kernel
def weigh(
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
    """Start the normal equations and the tallies afresh, and add every LED but `skipped`."""
    for i in range(at.COST, at.PLACING):
        solution[i] = 0.0
    for i in range(7):
        for j in range(6):
            system[i, j] = 0.0
    count, half = len(roots), numbers[at.EXPONENT] / 2
    gain = math.exp(solution[3] / 2)
    for led in range(count):
        root = roots[led]
        if led == skipped or math.isnan(root):
            continue
        rise = max(leds[2, led] - solution[2], 1e-3)
        tx, ty = (leds[0, led] - solution[0]) / rise, (leds[1, led] - solution[1]) / rise
        nx, ny = normal[0] + solution[4], normal[1] + solution[5]
        facing = max(normal[2] + nx * tx + ny * ty, 1e-3)
        scale = gain * math.exp(half * math.log(facing))
        expected = scale * max(light[0, led], 1e-4)
        if root < 0.7 * expected and facing < numbers[at.COS_VIEW] * math.sqrt(
            1 + tx * tx + ty * ty
        ):
            continue
        lever = half * expected / facing
        system[7, 0] = scale * light[1, led] - lever * nx / rise
        system[7, 1] = scale * light[2, led] - lever * ny / rise
        system[7, 2] = scale * light[3, led] + lever * (nx * tx + ny * ty) / rise
        system[7, 3], system[7, 4], system[7, 5] = expected / 2, lever * tx, lever * ty
        error, dark = root - expected, root <= leds[at.FLOOR, led]
        if dark and error >= 0:
            solution[at.AGREEING] += 1
            continue
        power = expected * expected
        variance = leds[at.ADDITIVE, led] / (4 * (power + ADDITIVE_KNEE)) + leds[at.SHOT, led]
        variance += leds[at.PROPORTIONAL, led] * power + light[0, count + led]
        variance += blur * blur * (system[7, 0] ** 2 + system[7, 1] ** 2 + light[3, led] ** 2)
        z2 = error * error / variance
        heavy = 1 + z2 / at.DOF
        spread, cube = 1.0 if dark else variance, heavy * heavy * heavy
        cost = math.log(spread * cube * cube) / 2  # The power is DOF + 1.
        shadow = 1e9
        if error < 0 and z2 > 4:
            shadow = _SHADOW_COST + (0.0 if dark else math.log(expected))
        solution[at.COST] += min(cost, shadow)
        misfit = error * error / (variance + _DRIFT**2 * power)
        if shadow < cost or misfit > _OUTLIER2:
            solution[at.LOW_OUTLIERS if error < 0 else at.HIGH_OUTLIERS] += 1
        else:
            solution[at.AGREEING] += 1
            solution[at.LIT] += 0 if dark else 1
            solution[at.CHI2] += z2
            solution[at.MISFIT] += misfit
        weight = 0.0 if shadow < cost else (at.DOF + 1) / (at.DOF * heavy * variance)
        for i in range(6):
            weighted = weight * system[7, i]
            system[6, i] += weighted * error
            for j in range(6):
                system[i, j] += weighted * system[7, j]


@kernel
def add_priors(
    gain_variance: float,
    searching: bool,
    rescaled: bool,
    frame: FloatArray,
    numbers: FloatArray,
    solution: FloatArray,
    system: FloatArray,
) -> None:
    """While `searching`, the gain is left loose, lest a common drift be taken for shadows.

    A `rescaled` solution's gain is free.
    """
    margin2 = numbers[at.MARGIN] ** 2
    for i in range(3):
        inside = min(max(solution[i], frame[at.AREA_LOW, i]), frame[at.AREA_HIGH, i])
        outside = solution[i] - inside
        size = frame[at.HIGH, i] - frame[at.LOW, i]
        system[i, i] += 12 / size**2 if size > 0 else 1e30
        if outside != 0:
            solution[at.COST] += 1.5 * math.log1p(outside**2 / margin2)
            system[i, i] += 3 / (margin2 + outside**2)
            system[6, i] -= 3 * outside / (margin2 + outside**2)
    for i in range(3, 6):
        variance = gain_variance if i == 3 else numbers[at.WOBBLE]
        heavy = 1 + solution[i] ** 2 / (at.DOF * variance)
        weight, cost = (at.DOF + 1) / (at.DOF * heavy * variance), 3 * math.log(heavy)
        if i == 3 and rescaled:
            cost = _RESCALED_COST if abs(solution[i]) > at.MOST_DRIFT else _DRIFTED_COST
            cost += solution[i] ** 2 / 2 - math.log(variance) / 4
            weight = solution[at.DRIFTED] = 1.0
        elif i == 3 and variance < _DRIFTED_GAIN**2:
            drifted = _DRIFTED_COST + solution[i] ** 2 / (2 * _DRIFTED_GAIN**2)
            drifted += math.log(_DRIFTED_GAIN**2 / variance) / 4
            if searching or drifted < cost:
                weight, cost, solution[at.DRIFTED] = 1 / _DRIFTED_GAIN**2, drifted, 1.0
        system[i, i] += weight
        system[6, i] -= weight * solution[i]
        solution[at.COST] += cost
        solution[at.CHI2] += solution[i] ** 2 * weight
        solution[at.MISFIT] += solution[i] ** 2 / (variance + (0.08 if i == 3 else 0.02) ** 2)


@kernel
def move(frame: FloatArray, limit: float, solution: FloatArray, system: FloatArray) -> float:
    """Take a Gauss-Newton step of at most `limit` metres. Gives its squared size in sigmas."""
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
        solution[i] = min(max(solution[i], frame[at.LOW, i]), frame[at.HIGH, i])
        for j in range(3):
            solution[at.COVARIANCE + 3 * i + j] = system[i, j]
    system[7, 0] = share * length  # For the caller.
    return size2


@kernel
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
