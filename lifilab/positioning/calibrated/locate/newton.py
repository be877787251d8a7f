"""Compiled Gauss-Newton iteration, from a guess to the pose that best explains one reading.

Every reading and every prior is one `TERM` of a weighted least-squares problem. Errors follow
Student's t, by reweighting, and any LED may be shadowed, and then reads anything below what is
expected. docs/calibration-model.md has the equations.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lifilab.positioning.calibrated.constants import SOLVER
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel, subkernel

X, Y, Z, GAIN, TILT_X, TILT_Y, HEADING = range(7)
UNKNOWNS = 7
"""The state: a position in metres, the log of a gain common to all LEDs, and three angles."""

SOLUTION = np.dtype(
    [
        # What is asked: a row, a `Hypothesis` about it, and a first guess at the state.
        ("row", int),
        ("prior_cost", float),  # Minus the log of the hypothesis's prior odds.
        ("gain_variance", float),  # What it adds to the prior of the log gain,
        ("tilt_variance", float),  # to that of each tilt,
        ("led_variance", float),  # and to that of each LED's own log gain.
        ("omitted", int),  # An LED to leave out of the first, long steps, or -1.
        ("state", float, UNKNOWNS),
        # What is found. These start at zero.
        ("covariance", float, (3, 3)),  # Of the position.
        ("position_variance", float),  # Of the displacement that no reading can show.
        ("gain_sd", float),  # How well the readings alone determine the log gain.
        ("cost", float),  # Minus the log of the evidence, by Laplace's approximation.
        ("chi2", float),  # Over the priors and the readings that agree.
        ("tolerant_chi2", float),  # The same, with an allowance for drift.
        ("prior_chi2", float),  # Of the gain and tilts alone.
        ("agreeing", int),
        ("lit", int),  # Those that agree and are above their floor.
        ("too_dark", int),
        ("too_bright", int),
        ("protection", float, 2),  # The longest horizontal error that a single fault could hide.
    ]
)
READING, CENSORED, POSITION_PRIOR, CHANGE_PRIOR = range(4)
TERM = np.dtype(
    [
        ("kind", int),
        ("expected", float),  # For a reading.
        ("slopes", float, UNKNOWNS),
        ("error", float),  # Observed less expected.
        ("variance", float),
        ("weight", float),  # Zero for a reading that is set aside as a shadow.
    ]
)
WORKSPACE = np.dtype(
    [
        ("terms", int),  # How many are filled in.
        ("gain", float),  # The factor on `sqrt_rss` that the state's log gain stands for.
        ("rotation", float, (3, 3)),
        ("turn_axes", float, (3, 3)),  # What TILT_X, TILT_Y and HEADING turn the receiver about.
        ("covariance", float, (UNKNOWNS, UNKNOWNS)),
        ("gradient", float, UNKNOWNS),
        ("step", float, UNKNOWNS),
        ("common_error", float),  # The relative error that one LED has at all detectors,
        ("common_variance", float),  # its variance,
        ("common_slopes", float, UNKNOWNS),  # and how it depends on the state.
    ]
)
DETECTOR = np.dtype(
    [
        ("offset", float, 3),  # These two are in the receiver's frame,
        ("axis", float, 3),
        ("arm", float, 3),  # and these follow the state. The arm is the offset, turned.
        ("position", float, 3),
        ("normal", float, 3),
        ("cell", int, 3),  # The spline's first coefficient along each axis,
        ("basis", float, (3, 4)),  # the weights of it and the next three,
        ("basis_slope", float, (3, 4)),  # and their derivatives.
        ("walls", float, 4),  # The terms of the present LED's `WallLight` here.
    ]
)
LED = np.dtype(
    [
        ("position", float, 3),
        ("additive", float),
        ("shot", float),
        ("proportional", float),
        ("floor", float),
    ]
)
ROOM = np.dtype(
    [
        ("box", float, (2, 3)),  # The low and high corner of the grid,
        ("area", float, (2, 3)),  # and of where the receiver is expected.
        ("shape", int, 3),  # Of the splines.
        ("steps", float, 3),
        ("margin", float),
        ("spacing", float),  # Of the sites that searches start from.
        ("turn_blur", float),  # Radians of blur for each metre, where the facing is free.
        ("tilt_variance", float),
        ("exponent", float),
        ("cos_view", float),
        ("inflation", float),
        *((name, type(value)) for name, value in SOLVER._asdict().items()),
    ]
)
Record = Any
Vector = tuple[float, float, float]


class Frames(NamedTuple):
    """For each row, its strongest `leds` (rows, K), and their readings (rows, K, detectors).

    `observed` is `sqrt_rss` over the detector's gain, or NaN. `variance` is what its SNR states,
    or 0. `tilts` (rows, 2) are those that were stated.
    """

    leds: IntArray
    observed: FloatArray
    variance: FloatArray
    tilts: FloatArray


@kernel
def refine(
    solutions: Any,
    frames: Frames,
    splines: FloatArray,
    sources: FloatArray,
    room: Record,
    leds: Any,
    detectors: Any,
    terms: Any,
    work: Record,
) -> None:
    """Iterate each solution from its first guess. The last four arguments are written to.

    `splines` is (fields, z, x, y) coefficients. The fields are every LED's `sqrt_rss`, then their
    model variances, the variances of the gain and of the position, and the four terms of each LED's
    `WallLight` if there is one. Where LEDs share signals, `sources` (signals, x, y, 3) is the place
    of the brightest. `terms` needs room for a frame's readings and the priors.
    """
    count, first = len(leds), detectors[0]
    gain_field, position_field, wall_fields = 2 * count, 2 * count + 1, 2 * count + 2
    for number in range(len(solutions)):
        solution = solutions[number]
        # Graduated non-convexity: while steps are long, errors of their size are no outliers.
        row, blur = solution.row, room.spacing * room.first_blur
        for iteration in range(room.max_steps):
            _begin(solution, work)
            for detector in range(len(detectors)):
                _place(detectors[detector], solution, room, work)
            for place in range(frames.leds.shape[1]):
                if place == solution.omitted and blur > 0:
                    continue
                column = frames.leds[row, place]
                led, variance = leds[column], _interpolate(splines, count + column, first)[0]
                for i in range(sources.shape[3]):
                    led.position[i] = sources[column, first.cell[X], first.cell[Y], i]
                for detector in range(len(detectors)):
                    at, term = detectors[detector], terms[work.terms]
                    for k in range(4 if len(splines) > wall_fields else 0):
                        at.walls[k] = _interpolate(splines, wall_fields + 4 * column + k, at)[0]
                    level, gradient = _interpolate(splines, column, at)
                    level = max(level, room.least_level)
                    if detector == 0:
                        _begin_led(variance / level**2, solution, work)
                    cosine = _predict(level, gradient, led, at, room, term, work)
                    observed = frames.observed[row, place, detector]
                    dim = observed < room.cut_off_share * term.expected
                    if not (math.isnan(observed) or (dim and cosine < room.cos_view)):
                        noise = frames.variance[row, place, detector]
                        _add_reading(observed, noise, blur, led, solution, room, term, work)
            gain_variance = _interpolate(splines, gain_field, first)[0]
            tilts = frames.tilts[row, 0], frames.tilts[row, 1]
            for unknown in range(UNKNOWNS):
                _add_prior(unknown, gain_variance, tilts, solution, room, terms[work.terms], work)
            determinant = _solve_normal_equations(terms, work)
            longest = room.spacing / (1 + (iteration / room.full_steps) ** 2)
            sigmas2, length = _take_step(solution, longest, room, work)
            if sigmas2 < room.converged_chi2 and blur == 0:
                break
            blur = min(blur, length) / 2
            spread2 = work.covariance[X, X] + work.covariance[Y, Y]
            if blur**2 < room.negligible_blur * spread2 or iteration > room.blurred_steps:
                blur = 0.0
        solution.cost = solution.prior_cost + math.log(determinant) / 2
        solution.position_variance = _interpolate(splines, position_field, first)[0]
        for i in range(3):
            for j in range(3):
                solution.covariance[i, j] = work.covariance[i, j]
        for index in range(work.terms):
            _tally(terms[index], solution, room)
            _protect(terms[index], solution, room, work)


@subkernel
def _begin(solution: Record, work: Record) -> None:
    """Start the terms afresh, and turn the receiver as the state says."""
    work.terms = solution.agreeing = 0
    state, rotation, axes = solution.state, work.rotation, work.turn_axes
    work.gain = math.exp(state[GAIN] / 2)
    sa, sb, sh = math.sin(state[TILT_X]), math.sin(state[TILT_Y]), math.sin(state[HEADING])
    ca, cb, ch = math.cos(state[TILT_X]), math.cos(state[TILT_Y]), math.cos(state[HEADING])
    x, y, up = (ca, 0.0, -sa), (-sa * sb, cb, -ca * sb), (sa * cb, sb, ca * cb)
    for i in range(3):
        rotation[i, 0], rotation[i, 1] = ch * x[i] + sh * y[i], ch * y[i] - sh * x[i]
        rotation[i, 2] = up[i]
        axes[0, i], axes[1, i], axes[2, i] = i == Y, -x[i], up[i]


@subkernel
def _place(detector: Record, solution: Record, room: Record, work: Record) -> None:
    """A detector's pose in the room, and the cubic B-spline's weights there."""
    for i in range(3):
        arm = normal = 0.0
        for j in range(3):
            arm += work.rotation[i, j] * detector.offset[j]
            normal += work.rotation[i, j] * detector.axis[j]
        position = solution.state[i] + arm
        detector.arm[i], detector.position[i], detector.normal[i] = arm, position, normal
        per_step = 1 / room.steps[i]
        place = (position - room.box[0, i]) * per_step
        detector.cell[i] = max(0.0, min(room.shape[i] - 4.0, place))  # In this order NaN is safe.
        t = place - detector.cell[i]
        s = 1 - t
        basis = s * s * s, t * t * (3 * t - 6) + 4, s * s * (3 * s - 6) + 4, t * t * t
        slope = -s * s / 2, t * (1.5 * t - 2), -s * (1.5 * s - 2), t * t / 2
        for k in range(4):
            detector.basis[i, k] = basis[k] * (1 / 6)
            detector.basis_slope[i, k] = slope[k] * per_step
    if room.shape[Z] == 1:
        detector.basis[Z, 0], detector.basis_slope[Z, 0] = 1.0, 0.0


@subkernel
def _interpolate(splines: FloatArray, field: int, at: Record) -> tuple[float, Vector]:
    """A field's value at a detector, and its gradient."""
    basis, basis_slope, cell = at.basis, at.basis_slope, at.cell
    total = slope_x = slope_y = slope_z = 0.0
    x, y = np.uint64(cell[X]), np.uint64(cell[Y])  # Unsigned indices need no wrapping.
    for k in range(4 if splines.shape[1] > 1 else 1):
        layer = splines[np.uint64(field), np.uint64(cell[Z] + k)]
        value = along_x = along_y = 0.0
        for i in range(4):
            line = slope = 0.0
            for j in range(4):
                coefficient = layer[x + np.uint64(i), y + np.uint64(j)]
                line += basis[Y, j] * coefficient
                slope += basis_slope[Y, j] * coefficient
            value += basis[X, i] * line
            along_x += basis_slope[X, i] * line
            along_y += basis[X, i] * slope
        total += basis[Z, k] * value
        slope_x += basis[Z, k] * along_x
        slope_y += basis[Z, k] * along_y
        slope_z += basis_slope[Z, k] * value
    return total, (slope_x, slope_y, slope_z)


@subkernel
def _predict(
    level: float,
    gradient: Vector,
    led: Record,
    at: Record,
    room: Record,
    term: Record,
    work: Record,
) -> float:
    """Begin a reading's term with what is expected. Returns the cosine of incidence.

    `level` is what a level detector reads there. A tilted one reads the ratio of the two cosines
    of incidence, to the power of the exponent, times as much.
    """
    source, position, walls, slopes = led.position, at.position, at.walls, term.slopes
    nx, ny, nz, gain = at.normal[X], at.normal[Y], at.normal[Z], work.gain
    per_rise = 1 / max(source[Z] - position[Z], room.min_cosine)
    u, v = (source[X] - position[X]) * per_rise, (source[Y] - position[Y]) * per_rise
    sideways = nx * u + ny * v
    ratio = max(nz + sideways, room.min_cosine)
    scale = gain * math.exp(room.exponent / 2 * math.log(ratio))
    expected = direct = scale * level
    reflected = gain**2 * (walls[0] + walls[1] * nx + walls[2] * ny + walls[3] * nz)
    term.variance = per_wall = 0.0
    if reflected > 0:
        expected = math.sqrt(direct**2 + reflected)
        term.variance = (room.wall_error * reflected / (2 * expected)) ** 2
        per_wall = gain**2 / (2 * expected)
        scale *= direct / expected  # The walls' light changes too slowly to help with the position.
    per_ratio = room.exponent / 2 * scale * level / ratio
    per_x = scale * gradient[X] - per_ratio * nx * per_rise
    per_y = scale * gradient[Y] - per_ratio * ny * per_rise
    per_z = scale * gradient[Z] + per_ratio * sideways * per_rise
    slopes[X], slopes[Y], slopes[Z], slopes[GAIN] = per_x, per_y, per_z, expected / 2
    per_normal = (
        per_ratio * u + per_wall * walls[1],
        per_ratio * v + per_wall * walls[2],
        per_ratio + per_wall * walls[3],
    )
    # A turn swings the normal, and carries the detector round the receiver's centre.
    swing = _cross((nx, ny, nz), per_normal)
    carry = _cross((at.arm[X], at.arm[Y], at.arm[Z]), (per_x, per_y, per_z))
    about_x, about_y, about_z = swing[X] + carry[X], swing[Y] + carry[Y], swing[Z] + carry[Z]
    for angle in range(3):
        axis = work.turn_axes[angle]
        slopes[TILT_X + angle] = axis[X] * about_x + axis[Y] * about_y + axis[Z] * about_z
    term.expected = expected
    return ratio / math.sqrt(1 + u * u + v * v)


@subkernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[Y] * b[Z] - a[Z] * b[Y], a[Z] * b[X] - a[X] * b[Z], a[X] * b[Y] - a[Y] * b[X]


@subkernel
def _begin_led(relative_variance: float, solution: Record, work: Record) -> None:
    """The model's relative error in one LED is common to all detectors, and at first unknown."""
    work.common_error, work.common_variance = 0.0, relative_variance + solution.led_variance / 4
    for i in range(UNKNOWNS):
        work.common_slopes[i] = 0.0


@subkernel
def _add_reading(
    observed: float,
    stated_variance: float,
    blur: float,
    led: Record,
    solution: Record,
    room: Record,
    term: Record,
    work: Record,
) -> None:
    """Complete the term of a reading.

    It is conditioned on the same LED's readings before it, as in a Kalman filter, and that makes
    the terms independent.
    """
    expected, slopes, common_slopes = term.expected, term.slopes, work.common_slopes
    censored, power = observed <= led.floor, expected**2
    term.error = max(observed, led.floor) - expected * (1 + work.common_error)
    if censored and term.error >= 0:
        solution.agreeing += 1
        return
    noise = led.additive / (4 * (power + room.additive_knee)) + led.shot + led.proportional * power
    variance = term.variance + max(noise, stated_variance) + power * work.common_variance
    for i in range(3):
        variance += blur**2 * (slopes[i] ** 2 + (room.turn_blur * slopes[TILT_X + i]) ** 2)
    term.kind, term.variance = CENSORED if censored else READING, variance
    term.weight = _student_weight(term, room.freedom)
    low = term.error < 0 and term.error**2 > room.least_shadow_chi2 * variance
    if low and _shadow_cost(term, room) < _student_cost(term, room.freedom):
        term.weight = 0.0
    work.terms += 1
    kalman_gain = expected * work.common_variance / variance if term.weight else 1 / expected
    work.common_error += kalman_gain * term.error
    work.common_variance *= 1 - kalman_gain * expected
    if term.weight == 0:  # A shadow falls on all detectors, though not quite alike.
        work.common_variance = (room.shadow_sd * work.common_error) ** 2
    for i in range(UNKNOWNS):
        slopes[i] -= expected * common_slopes[i]
        common_slopes[i] += kalman_gain * slopes[i]


@subkernel
def _student_weight(term: Record, freedom: float) -> float:
    """The weight with which least squares has the gradient of Student's t."""
    return (freedom + 1) / (freedom * term.variance + term.error**2)


@subkernel
def _student_cost(term: Record, freedom: float) -> float:
    """Minus the log likelihood, less a constant. A bound has no density to spread by a variance."""
    cost = (freedom + 1) / 2 * math.log(1 + term.error**2 / (freedom * term.variance))
    if term.kind == CENSORED or term.kind == POSITION_PRIOR:
        return cost
    return cost + math.log(term.variance) / 2


@subkernel
def _shadow_cost(term: Record, room: Record) -> float:
    """The same for a shadow, which leaves any share of the light with equal chance."""
    return room.shadow_cost + (math.log(term.expected) if term.kind == READING else 0.0)


@subkernel
def _add_prior(
    unknown: int,
    gain_variance: float,
    tilts: tuple[float, float],
    solution: Record,
    room: Record,
    term: Record,
    work: Record,
) -> None:
    """The term that holds what is known of one unknown before any reading."""
    value = solution.state[unknown]
    for i in range(UNKNOWNS):
        term.slopes[i] = i == unknown
    term.kind, term.error = POSITION_PRIOR, 0.0
    term.variance = room.margin**2 / room.area_freedom
    work.terms += 1
    if unknown == HEADING:
        term.weight = 1 / math.pi**2
    elif unknown <= Z:  # Uniform over the area, with a heavy tail outside.
        term.error = min(max(value, room.area[0, unknown]), room.area[1, unknown]) - value
        size = max(room.box[1, unknown] - room.box[0, unknown], 1e-6)
        term.weight = _student_weight(term, room.area_freedom) if term.error else 12 / size**2
    else:
        term.kind = CHANGE_PRIOR
        if unknown == GAIN:
            term.error, term.variance = -value, gain_variance + solution.gain_variance
        else:
            term.error = tilts[unknown - TILT_X] - value
            term.variance = room.tilt_variance + solution.tilt_variance
        term.weight = _student_weight(term, room.freedom)


@subkernel
def _solve_normal_equations(terms: Any, work: Record) -> float:
    """Fill in the covariance and the step. Returns the information matrix's determinant."""
    matrix, gradient = work.covariance, work.gradient
    for i in range(UNKNOWNS):
        gradient[i] = 0.0
        for j in range(UNKNOWNS):
            matrix[i, j] = 0.0
    for number in range(work.terms):
        term = terms[number]
        for i in range(UNKNOWNS):
            weighted = term.weight * term.slopes[i]
            if weighted != 0:  # A prior has one slope, and most receivers have no z or heading.
                gradient[i] += weighted * term.error
                for j in range(UNKNOWNS):
                    matrix[i, j] += weighted * term.slopes[j]
    determinant = 1.0
    for k in range(UNKNOWNS):  # Gauss-Jordan inversion in place. It needs no pivoting.
        determinant *= matrix[k, k]
        pivot, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(UNKNOWNS):
            matrix[k, j] *= pivot
        for i in range(UNKNOWNS):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(UNKNOWNS):
                    matrix[i, j] -= factor * matrix[k, j]
    for i in range(UNKNOWNS):
        work.step[i] = 0.0
        for j in range(UNKNOWNS):
            work.step[i] += matrix[i, j] * gradient[j]
    return determinant


@subkernel
def _take_step(
    solution: Record, longest_m: float, room: Record, work: Record
) -> tuple[float, float]:
    """Returns the full step's squared size in standard deviations, and a length for the blur."""
    step, sigmas2, largest_change = work.step, 0.0, 0.0
    for i in range(UNKNOWNS):
        sigmas2 += step[i] * work.gradient[i]
        largest_change = max(largest_change, abs(step[i]) * (i > Z))
    length_m = math.sqrt(step[X] ** 2 + step[Y] ** 2 + step[Z] ** 2)
    share = 1 / max(1.0, max(length_m / longest_m, largest_change / room.max_change))
    for i in range(UNKNOWNS):
        solution.state[i] += share * step[i]
    for i in range(3):
        solution.state[i] = min(max(solution.state[i], room.box[0, i]), room.box[1, i])
    return sigmas2, share * (length_m + 2 * room.spacing * largest_change)


@subkernel
def _tally(term: Record, solution: Record, room: Record) -> None:
    """Add a term to the solution's cost, and count it as agreeing or as an outlier."""
    if term.kind == POSITION_PRIOR:
        solution.cost += _student_cost(term, room.area_freedom) if term.error else 0.0
        return
    shadowed, chi2 = term.weight == 0, term.error**2 / term.variance
    solution.cost += _shadow_cost(term, room) if shadowed else _student_cost(term, room.freedom)
    tolerant_chi2 = term.error**2 / (term.variance + (room.tolerated_drift * term.expected) ** 2)
    if term.kind == CHANGE_PRIOR:
        solution.chi2 += term.weight * term.error**2
        solution.prior_chi2 += chi2
    elif not shadowed and tolerant_chi2 <= room.outlier_chi2:
        solution.agreeing += 1
        solution.lit += term.kind == READING
        solution.chi2 += chi2
        solution.tolerant_chi2 += tolerant_chi2
    elif term.error < 0:
        solution.too_dark += 1
    else:
        solution.too_bright += 1


@subkernel
def _protect(term: Record, solution: Record, room: Record, work: Record) -> None:
    """Raise the solution's protection level to cover a fault in this term, if one is plausible.

    This is solution separation, as in satellite navigation. A fault adds a variance to its term.
    That is a change of rank one, so its odds, and the position and covariance that it leads to,
    all follow from the solution without it.
    """
    if term.weight == 0 or term.slopes[GAIN] == 0:  # Only the readings and the gain's prior.
        return
    prior_sd, prior_odds = room.shadow_sd * term.expected, room.shadow_odds
    if term.kind == CHANGE_PRIOR:
        prior_sd, prior_odds = room.gain_change_sd, room.gain_change_odds
    covariance, slopes, residual = work.covariance, term.slopes, term.error
    leverage = move_x = move_y = 0.0  # The moves are the fix's, for a unit error in this term.
    for i in range(UNKNOWNS):
        weighted = term.weight * slopes[i]
        residual -= slopes[i] * work.step[i]
        move_x += weighted * covariance[X, i]
        move_y += weighted * covariance[Y, i]
        for j in range(UNKNOWNS):
            leverage += weighted * covariance[i, j] * slopes[j]
    fault_variance = 1 / (term.weight * max(1 - leverage, 0.0) + 1 / prior_sd**2)
    fault, move = fault_variance * term.weight * residual, math.sqrt(move_x**2 + move_y**2)
    if term.kind == CHANGE_PRIOR:
        solution.gain_sd = math.sqrt(fault_variance)
    odds = prior_odds * math.sqrt(fault_variance) / prior_sd
    probability = 1 / (1 + math.exp(-(fault**2) / (2 * fault_variance)) / odds)
    if probability > room.integrity_risk and move > 0:
        u, v = move_x / move, move_y / move
        along = u * u * covariance[X, X] + 2 * u * v * covariance[X, Y] + v * v * covariance[Y, Y]
        variance = room.inflation * (along + solution.position_variance + move**2 * fault_variance)
        sigmas2 = 2 * math.log(probability / room.integrity_risk)
        level = move * abs(fault) + math.sqrt(sigmas2 * variance)
        if level**2 > solution.protection[X] ** 2 + solution.protection[Y] ** 2:
            solution.protection[X], solution.protection[Y] = level * u, level * v
