"""Robust generalised least squares for the clock offset, the frame and the lever arm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation

from lifilab.optics.lambertian import UP
from lifilab.positioning.alignment.lamps import LampModel
from lifilab.positioning.alignment.streams import LEAST_ROWS, Streams
from lifilab.positioning.alignment.whitening import Whitener, fit_whitener
from lifilab.support.arrays import FloatArray, unit

# Where each unknown is in a step. The turn is about the track's centre, which the shift moves.
OFFSET, ORDER, UNKNOWNS = 0, 13, 14
TURN, SHIFT, LEVER, LEAN = (slice(first, first + 3) for first in (1, 4, 7, 10))
_LEAN_PRIOR = 0.2  # Radians between the diode's axis and the body's usual up.
_ORDER_PRIOR = 0.5  # Of the logarithm of the factor on the LEDs' stated orders.
_ROUGH_ROWS = 300
_MOST_ROUNDS = 6
_SETTLED = 0.5  # A step of fewer deviations than this ends the rounds.
_LEAST_SIGNALS = 3  # With no more than these, none can be spared.
_SHADOW = 0.5**0.5  # A shadow takes over half of the RSS,
_SHADOW_DEVIATIONS = 4  # and more than the lamps' other errors could.
_SHADOW_EDGE_S = 0.15  # About how long a passing person takes to cover the diode.
_CAUCHY_SCALE = 2.385  # In deviations: 95% efficient where the noise is Gaussian.
_MEDIAN_TO_DEVIATION = 1.4826
_BLOCKS = 16  # Stretches of the run whose errors are taken as independent.


@dataclass(frozen=True)
class Join:
    """The diode is at `rotation @ (track + body @ lever_m) + centre_m`, `offset_s` later.

    It faces along `rotation @ body @ (up + lean)`. Where the body's rotation is unknown, it leans
    by `lean[0]` into its direction of travel, which would otherwise pass for a clock offset.
    """

    offset_s: float
    rotation: FloatArray
    centre_m: FloatArray
    up: FloatArray
    lever_m: FloatArray
    lean: FloatArray
    log_order: float = 0.0

    def moved(self, step: FloatArray) -> Self:
        """After a step, (UNKNOWNS,)."""
        return replace(
            self,
            offset_s=self.offset_s + step[OFFSET],
            rotation=Rotation.from_rotvec(step[TURN]).as_matrix() @ self.rotation,
            centre_m=self.centre_m + step[SHIFT],
            lever_m=self.lever_m + step[LEVER],
            lean=self.lean + step[LEAN],
            log_order=self.log_order + step[ORDER],
        )

    def step_to(self, other: Self) -> FloatArray:
        """The part of the step from here to there that moves the frame."""
        step = np.zeros(UNKNOWNS)
        step[TURN] = Rotation.from_matrix(other.rotation @ self.rotation.T).as_rotvec()
        step[SHIFT] = other.centre_m - self.centre_m
        return step

    def poses(self, track: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The diode's positions and normals, from rows of `Streams.track`."""
        positions = track[:, :3] @ self.rotation.T + self.centre_m
        if track.shape[1] == 6:
            normals = UP + self.lean[0] * track[:, 3:] @ self.rotation.T
        else:
            bodies = self.rotation @ track[:, 3:].reshape(-1, 3, 3)
            positions, normals = positions + bodies @ self.lever_m, bodies @ (self.up + self.lean)
        return positions, unit(normals)


@dataclass(frozen=True)
class Fit:
    """`unexplained` is the share of the light's variance that is left, over `shared_s`."""

    join: Join
    shared_s: float
    unexplained: float

    @property
    def evidence(self) -> float:
        """In proportion to the log likelihood ratio, against a track that explains nothing."""
        return -self.shared_s * float(np.log(self.unexplained))


class _Problem:
    """The light against the track, over the times that they share at the offset of `start`."""

    def __init__(
        self, streams: Streams, lamps: LampModel | None, start: Join, most_rows: int
    ) -> None:
        time_s = streams.shared_times(start.offset_s)
        self.shared_s, stride = len(time_s) * streams.step_s, -(-len(time_s) // most_rows)
        self.streams, self.lamps, self.start, self.time_s = streams, lamps, start, time_s[::stride]
        self.follows = np.diff(self.time_s, prepend=-np.inf) < 1.5 * stride * streams.step_s
        self.track = streams.track.at(self.time_s)
        self.known = streams.light.known_at(self.time_s + start.offset_s)
        self.whiten = Whitener.plain(len(self.time_s))
        self.light_at: Callable[[float], FloatArray] = lambda s: streams.light.at(self.time_s + s)

    def bridged(self, values: FloatArray) -> FloatArray:
        """With straight lines where the light is unknown. A step there would look like timing."""
        values = values.copy()
        for column, known in zip(values.T, self.known.T, strict=True):
            if known.any() and not known.all():
                column[~known] = np.interp(self.time_s[~known], self.time_s[known], column[known])
        return values

    def white(self, values: FloatArray) -> FloatArray:
        """Whitened, and zero where the light is unknown."""
        return self.known * self.whiten(self.bridged(values))

    def errors(self, join: Join) -> FloatArray:
        """(rows, signals): the light less the lamps', each scaled by its best gain."""
        light, model = self.light_at(join.offset_s), np.ones(self.known.shape)
        if self.lamps:
            # Unbounded, a narrow beam from far above would stand in for walls that cut light off.
            model *= self.lamps.light(*join.poses(self.track), np.exp(np.tanh(join.log_order)))
        white = self.white(model)
        gains = (self.white(light) * white).sum(axis=0) / ((white**2).sum(axis=0) + 1e-300)
        return light - gains.clip(0) * model

    def set_shadows_aside(self) -> None:
        """Take as unknown the light that is far under the lamps', and its edges."""
        light = self.light_at(self.start.offset_s)
        shares = light / (light - self.errors(self.start)).clip(1e-300)
        usual = np.ma.median(np.ma.array(shares, mask=~self.known), axis=0).filled(0)
        spread = _MEDIAN_TO_DEVIATION * np.median(np.abs(shares - usual), axis=0)
        dark = shares < np.minimum(_SHADOW * usual, usual - _SHADOW_DEVIATIONS * spread)
        dark &= np.roll(dark, 1, axis=0) | np.roll(dark, -1, axis=0)  # The loss sees to lone rows.
        edge_rows = int(_SHADOW_EDGE_S / self.streams.step_s)
        self.known = self.known & ~maximum_filter1d(dark, 1 + 2 * edge_rows, axis=0)

    def learn_errors(self) -> FloatArray:
        """Fit the whitening at the start, and return the light that the lamps and the map give."""
        errors = self.errors(self.start)
        self.whiten, mapped = fit_whitener(self.bridged(errors), self.track[:, :3], self.follows)
        return self.light_at(self.start.offset_s) - errors + mapped

    def linearise(self, fitted: FloatArray) -> None:
        """Let a change of offset move the light along the `fitted` light's slope.

        Either slope alone would count its own noise as information on the offset. Their noises
        are independent, so the one serves as an instrumental variable for the other.
        """
        light = self.light_at(self.start.offset_s)
        slope, measured = (np.gradient(v, self.time_s, axis=0) for v in (fitted, light))
        white = self.white(slope)
        slope *= max((white * self.white(measured)).sum() / ((white**2).sum() + 1e-300), 1e-6)
        self.light_at = lambda offset_s: light + (offset_s - self.start.offset_s) * slope

    def solve(self, free: FloatArray) -> tuple[Join, OptimizeResult]:
        """The best join. `free` is (UNKNOWNS, directions)."""
        sizes = np.ma.array(np.abs(self.white(self.errors(self.start))), mask=~self.known)
        # Each signal has its own noise, but one that never varies must not take over.
        own = _MEDIAN_TO_DEVIATION * np.ma.median(sizes, axis=0).filled(0)
        deviations = np.hypot(own, np.sqrt((sizes**2).mean()) / 2) + 1e-300

        def residuals(values: FloatArray) -> FloatArray:
            join = self.start.moved(free @ values)
            errors = self.white(self.errors(join)) / deviations
            return np.append(errors, [*join.lean / _LEAN_PRIOR, join.log_order / _ORDER_PRIOR])

        found = least_squares(
            residuals, np.zeros(free.shape[1]), loss="cauchy", f_scale=_CAUCHY_SCALE,
            x_scale=0.3, ftol=1e-4, max_nfev=20,
        )  # fmt: skip
        return self.start.moved(free @ found.x), found

    def covariance(self, found: OptimizeResult) -> FloatArray:
        """Least squares' own, plus two jackknives: without each stretch of time, and each signal.

        These allow for the correlation that whitening leaves, and for an LED that is not as stated.
        """
        count, (rows, signals) = found.jac.shape[1], self.known.shape
        information = found.jac.T @ found.jac + 1e-9 * np.eye(count)
        slopes = found.jac[: rows * signals].reshape(rows, signals, count)
        errors = found.fun[: rows * signals].reshape(rows, signals)
        errors = errors / np.sqrt(1 + (errors / _CAUCHY_SCALE) ** 2)
        parts: list[Any] = np.array_split(np.arange(rows), _BLOCKS)
        parts += [np.s_[:, signal] for signal in range(signals) if signals > _LEAST_SIGNALS]
        covariance = np.linalg.inv(information)
        for part in parts:
            own = slopes[part].reshape(-1, count)
            change = np.linalg.solve(information - own.T @ own, own.T @ errors[part].ravel())
            covariance += np.outer(change, change) / 2  # The mean of the two jackknives.
        return covariance

    def result(self, join: Join) -> Fit:
        light = self.streams.light.at(self.time_s + join.offset_s)
        mean = (self.known * light).sum(axis=0) / self.known.sum(axis=0).clip(1)
        # From absolute errors, so that a few shadows count for little.
        total = np.abs(self.known * self.whiten.innovations(self.bridged(light) - mean)).sum()
        share = (np.abs(self.white(self.errors(join))).sum() / (total + 1e-300)) ** 2
        return Fit(join, self.shared_s, float(np.clip(share, 1e-12, 1)))


def rough_fit(streams: Streams, lamps: LampModel | None, start: Join, free: FloatArray) -> Fit:
    """A quick fit on a few rows, to compare starts. The lamps alone explain the light, if known."""
    problem = _Problem(streams, lamps, start, _ROUGH_ROWS)
    if lamps is None:
        problem.learn_errors()
    return problem.result(problem.solve(free)[0] if free.size else start)


def full_fit(
    streams: Streams, lamps: LampModel | None, join: Join, free: FloatArray
) -> tuple[Join, FloatArray]:
    """The best join and its covariance. Learns the errors and solves under them, in turn."""
    for round_ in range(_MOST_ROUNDS):
        problem = _Problem(streams, lamps, join, len(streams.track.time_s))
        if len(problem.time_s) < LEAST_ROWS:
            return join, np.full((UNKNOWNS, UNKNOWNS), np.inf)
        if lamps:
            problem.set_shadows_aside()
        problem.linearise(problem.learn_errors())
        join, found = problem.solve(free)
        covariance = problem.covariance(found)
        if round_ and (found.x**2 < _SETTLED**2 * np.diag(covariance)).all():
            break
    # A last step that was still large adds to the uncertainty.
    return join, free @ (covariance + np.outer(found.x, found.x)) @ free.T
