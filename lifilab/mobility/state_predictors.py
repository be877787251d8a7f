"""The interface of the state predictors, and those that need no network."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.model import Model
from lifilab.core.orientation import wrap
from lifilab.errors import InputError
from lifilab.mobility.states import (
    ANGLES,
    AZIMUTH,
    HEADING,
    POSITION,
    SPEED,
    SPEED_RANGE_M_PER_S,
    STEP_S,
    TILT,
    Area,
    difference,
    unit_vector,
)
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import STATE_PREDICTOR
from lifilab.support.state import State


class StatePredictor(Model):
    """From pasts (n, history, 6) to the states (n, horizons, 6) 1, 2, ... steps later.

    Predictions stay inside `area_m`, where one is given. All that is learned is in `arrays_`.
    """

    kind = STATE_PREDICTOR

    def __init__(self, area_m: Area | None = None, seed: int = 0) -> None:
        self.area_m, self.seed = area_m, seed

    def fit(self, past: ArrayLike, future: ArrayLike, progress: Progress = silent) -> Self:
        """Learn from pasts, which may be noisy estimates, and the true states that followed."""
        past, future = _checked(past), _checked(future)
        if not len(past) == len(future) > 0:
            raise InputError(f"there are {len(past)} pasts for {len(future)} futures")
        steps = np.array([past.shape[1], future.shape[1]])
        self.arrays_ = {"steps": steps, **self._fit(past, future, progress)}
        return self

    @property
    def history(self) -> int:
        """How many past states it reads."""
        return int(self.arrays_["steps"][0])

    @property
    def horizons(self) -> int:
        """How many future states it gives."""
        return int(self.arrays_["steps"][1])

    def predict(self, past: ArrayLike) -> FloatArray:
        """The states (users, horizons, 6) that follow the pasts (users, history or more, 6)."""
        self.require_fitted()
        past = _checked(past)
        if past.shape[1] < self.history:
            raise InputError(f"{self.method} needs {self.history} past states of each user")
        future = self._predict(past[:, -self.history :])
        if self.area_m is not None:
            future[..., POSITION] = np.clip(future[..., POSITION], *self.area_m)
        future[..., SPEED] = np.maximum(future[..., SPEED], 0)
        future[..., ANGLES] = wrap(future[..., ANGLES])
        return future

    def require_fitted(self) -> None:
        if not hasattr(self, "arrays_"):
            raise InputError(f"the {self.method} predictor has not been fitted")

    def _get_state(self) -> State:
        return self.arrays_

    def _set_state(self, state: State) -> None:
        self.arrays_ = state

    def _fit(
        self, past: FloatArray, future: FloatArray, progress: Progress
    ) -> dict[str, FloatArray]:
        return {}

    def _predict(self, past: FloatArray) -> FloatArray:
        raise NotImplementedError


class ConstantVelocity(StatePredictor):
    """Keeps the speed, the heading and the orientation."""

    method = "constant-velocity"

    def _predict(self, past: FloatArray) -> FloatArray:
        return _travel(past[:, -1], held(past, self.horizons))


class RandomWaypoint(StatePredictor):
    """Memoryless: heads for a random waypoint at a random speed. It keeps the orientation."""

    method = "rwp"

    def _predict(self, past: FloatArray) -> FloatArray:
        if self.area_m is None:
            raise InputError("the rwp predictor needs area_m, to draw its waypoints from")
        # The states join the seed, so that a second call does not draw the same waypoints.
        rng = np.random.default_rng([self.seed, *np.frombuffer(past[:1].tobytes(), np.uint32)])
        leg = rng.uniform(*self.area_m, (len(past), 2)) - past[:, -1, POSITION]
        speed = rng.uniform(*SPEED_RANGE_M_PER_S, (len(past), 1))
        gone_m = speed * STEP_S * np.arange(1, self.horizons + 1)
        length_m = np.linalg.norm(leg, axis=1, keepdims=True)
        future = held(past, self.horizons)
        future[..., POSITION] += np.minimum(gone_m / length_m, 1)[..., None] * leg[:, None]
        future[..., SPEED] = speed * (gone_m < length_m)
        future[..., HEADING] = np.arctan2(leg[:, 1:], leg[:, :1])
        return future


class GaussMarkov(StatePredictor):
    """Speed, tilt and the azimuth from the heading relax to their means; the heading persists.

    How far each relaxes is fitted for each horizon by least squares.
    """

    method = "gm"

    def _fit(
        self, past: FloatArray, future: FloatArray, progress: Progress
    ) -> dict[str, FloatArray]:
        return fit_gauss_markov(past[:, -1], future)

    def _predict(self, past: FloatArray) -> FloatArray:
        return gauss_markov_future(self.arrays_, past[:, -1])


def held(past: FloatArray, horizons: int) -> FloatArray:
    """The future of users who freeze."""
    return past[:, -1:].repeat(horizons, axis=1)


def fit_gauss_markov(now: FloatArray, future: FloatArray) -> dict[str, FloatArray]:
    """The `means` of speed, tilt and azimuth from the heading, and each horizon's `memory`."""
    grip = np.angle(np.exp(1j * (now[:, AZIMUTH] - now[:, HEADING])).mean())
    means = np.array([now[:, SPEED].mean(), now[:, TILT].mean(), grip])
    gap = _to_means(means, now)[:, None]
    change = difference(future, now[:, None])
    relaxed = (gap * change).sum(axis=0) / np.maximum((gap * gap).sum(axis=0), 1e-12)
    return {"means": means, "memory": 1 - np.clip(relaxed, 0, 1)}


def gauss_markov_future(arrays: dict[str, FloatArray], now: FloatArray) -> FloatArray:
    """(n, horizons, 6) from the states `now`, (n, 6), and `fit_gauss_markov`'s arrays."""
    gap = _to_means(arrays["means"], now)[:, None]
    return _travel(now, now[:, None] + (1 - arrays["memory"]) * gap)


def _to_means(means: FloatArray, now: FloatArray) -> FloatArray:
    """The change that would take each state to its mean."""
    gap = np.zeros_like(now)
    gap[:, SPEED] = means[0] - now[:, SPEED]
    gap[:, TILT] = means[1] - now[:, TILT]
    gap[:, AZIMUTH] = wrap(now[:, HEADING] + means[2] - now[:, AZIMUTH])
    return gap


def _travel(now: FloatArray, future: FloatArray) -> FloatArray:
    """Fill in the future's positions, from its speeds along the present heading."""
    speed = future[..., SPEED]
    gone_m = STEP_S * (speed.cumsum(axis=1) + (now[:, None, SPEED] - speed) / 2)
    future[..., POSITION] += gone_m[..., None] * unit_vector(now[:, None, HEADING])
    return future


def _checked(states: ArrayLike) -> FloatArray:
    array = np.asarray(states, float)
    if array.ndim != 3 or array.shape[2] != 6 or not array.shape[1]:
        raise InputError(f"states must have the shape (users, steps, 6), not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError("the states hold NaN or infinity")
    return array
