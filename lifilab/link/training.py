"""Choosing an equaliser's structure and first weights, from the training symbols alone."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from lifilab.link.adaptive_filter import FilterState, Taps, new_state, run_filter
from lifilab.support.arrays import FloatArray, IntArray

REACH = 31
"""The most symbols either side of its own that an equaliser looks at."""

_REACHES = (7, 15, REACH)  # Even the shortest leaves room for the delay to drift.
_FEEDBACK_TAPS = (0, 2, 8, 16, 32)
_VOLTERRA_MEMORIES = (0, 1, 3, 5)  # Symbols whose samples are multiplied together.
_LONGEST_CUBIC_MEMORY = 3
KINDS = {
    "auto": (_FEEDBACK_TAPS, _VOLTERRA_MEMORIES),
    "linear": ((0,), (0,)),
    "dfe": (_FEEDBACK_TAPS[1:], (0,)),
    "volterra": ((0,), _VOLTERRA_MEMORIES[1:]),
}
_SYMBOLS_A_WEIGHT = 4  # Fewer, and the training error says little about the error afterwards.
# Decisions that are wrong more often would teach the weights their own mistakes, so they stay.
_MOST_BER_TO_ADAPT = 0.015
# Volterra terms lower the squared error of any channel, by squashing noise towards the outer
# levels, yet that adds bit errors. So "auto" takes them only where this much is truly nonlinear.
_LEAST_NONLINEAR_SHARE = 0.015
_RIDGE = 1e-6  # Of each feature's power. Oversampled captures leave some directions empty.
_ADAPTATION_RIDGE = 1e-2  # Keeps the weights from wandering along those directions.
_DRIFT = 0.05  # The change in the weights, as a share of them, that outdates the covariance.
_COVARIANCE_MEMORY = 1000  # How many symbols the old covariance then counts for.


@dataclass(frozen=True)
class Structure:
    """An equaliser's size: `reach` symbols either side, Volterra `memory`, and `feedback` taps."""

    reach: int
    memory: int
    feedback: int
    stride: int

    def __str__(self) -> str:
        taps = self.taps
        counts = {"linear": taps.forward, "Volterra": len(taps.products), "feedback": taps.feedback}
        return ", ".join(f"{count} {name}" for name, count in counts.items() if count) + " taps"

    @property
    def size(self) -> int:
        """How many weights there are, the constant's included."""
        return 2 * self.reach * self.stride + len(_product_lags(self.memory)) + self.feedback + 2

    @cached_property
    def taps(self) -> Taps:
        middle = self.reach * self.stride
        terms = [
            [middle + self.stride * lag for lag in lags] + [-1] * (3 - len(lags))
            for lags in _product_lags(self.memory)
        ]
        products = np.array(terms, np.int64).reshape(-1, 3)
        return Taps(2 * middle + 1, products, self.feedback, self.stride)


@dataclass(frozen=True, eq=False)
class Equalizer:
    """A trained filter for `level_count` levels. It reads samples as `train` does."""

    structure: Structure
    level_count: int
    weights: FloatArray
    covariance: FloatArray
    shrinkage: float
    training_symbols: int
    adapts: bool = True

    @cached_property
    def inverse_covariance(self) -> FloatArray:
        inverse = np.linalg.inv(_ridged(self.covariance, _ADAPTATION_RIDGE))
        return (inverse * self.adapts).astype(np.float32)

    def new_state(self) -> FilterState:
        return new_state(self.weights, self.training_symbols)

    def run(self, samples: FloatArray, known: FloatArray, state: FilterState) -> FloatArray:
        """Each symbol's estimate. The filter adapts on the `known` levels, then on its own."""
        stride = self.structure.stride
        estimates = np.empty(len(samples) // stride - 2 * REACH, np.float32)
        run_filter(
            samples[(REACH - self.structure.reach) * stride :],
            known,
            self.structure.taps,
            self.inverse_covariance,
            self.shrinkage,
            self.level_count,
            state,
            estimates,
        )
        return estimates

    def following(self, samples: FloatArray, estimates: FloatArray, state: FilterState) -> Self:
        """This equaliser or, once its weights have drifted, one with a fresher covariance."""
        if np.linalg.norm(state.weights - self.weights) < _DRIFT * np.linalg.norm(self.weights):
            return self
        top = self.level_count - 1
        levels = np.clip(2 * np.rint((estimates + top) / 2) - top, -top, top)
        features = _features(samples * np.float32(state.gain), levels, self.structure)
        total = _COVARIANCE_MEMORY * self.covariance + features.T @ features
        covariance = total / (_COVARIANCE_MEMORY + len(levels))
        return replace(self, weights=state.weights.copy(), covariance=covariance)


def train(
    samples: FloatArray, levels: FloatArray, level_count: int, stride: int, kind: str = "auto"
) -> Equalizer:
    """The equaliser of this kind that should do best on the symbols after `levels`.

    `samples` are float32, `stride` to a symbol, and reach `REACH` symbols past both ends of the
    levels. Every structure is fitted by least squares, and scored by Akaike's final prediction
    error. That assumes that all feedback is right, so the best structure for each feedback length
    is scored again, running on its own decisions.
    """
    feedbacks, memories = KINDS[kind]
    widest = Structure(REACH, max(memories), max(feedbacks), stride)
    fits = _LeastSquares(samples, levels, widest)
    if 0 in memories and len(memories) > 1 and fits.nonlinear_share() < _LEAST_NONLINEAR_SHARE:
        memories = (0,)
    finalists = []
    for feedback in feedbacks:
        structures = [
            Structure(reach, memory, feedback, stride)
            for reach, memory in itertools.product(_REACHES, memories)
        ]
        if small := [s for s in structures if _SYMBOLS_A_WEIGHT * s.size <= len(levels)]:
            finalists.append(fits.equalizer(min(small, key=fits.predicted_error), level_count))
    errors = {
        equalizer: equalizer.run(samples, levels[: widest.feedback], equalizer.new_state()) - levels
        for equalizer in finalists
    }
    best = min(finalists, key=lambda e: np.mean(errors[e] ** 2) * fits.penalty(e.structure))
    if np.mean(np.abs(errors[best]) > 1) > _MOST_BER_TO_ADAPT * np.log2(level_count):
        return replace(best, adapts=False)
    return best


class _LeastSquares:
    """Fits of every structure within `widest`, from one covariance matrix."""

    def __init__(self, samples: FloatArray, levels: FloatArray, widest: Structure) -> None:
        self._features, self._levels = _features(samples, levels, widest).astype(float), levels
        self._covariance = self._features.T @ self._features / len(levels)
        self._cross = levels @ self._features / len(levels)
        self._power, self._count = np.mean(levels**2, dtype=float), len(levels)
        self._widest = widest

    def penalty(self, structure: Structure) -> float:
        return (self._count + structure.size) / (self._count - structure.size)

    def predicted_error(self, structure: Structure) -> float:
        return self._solve(structure)[1] * self.penalty(structure)

    def nonlinear_share(self) -> float:
        """The share of a linear fit's error that products of the levels explain, less chance's."""
        structure = replace(self._widest, reach=_REACHES[0], memory=0)
        weights, error = self._solve(structure)
        fitted = self._features[:, self._columns(structure)] @ weights
        residual = fitted / (1 - error / self._power) - self._levels
        lags = _product_lags(self._widest.memory)
        shifted = {lag: np.roll(self._levels, -lag) for lag in set(itertools.chain(*lags))}
        terms = np.array([math.prod(shifted[lag] for lag in term) for term in lags], float)
        cross = terms @ residual
        explained = cross @ np.linalg.pinv(terms @ terms.T, 1e-9, hermitian=True) @ cross
        return float(explained / (residual @ residual + 1e-30) - len(lags) / self._count)

    def equalizer(self, structure: Structure, level_count: int) -> Equalizer:
        weights, error = self._solve(structure)
        covariance = self._covariance_of(self._columns(structure))
        shrinkage = float(1 - error / self._power)
        return Equalizer(structure, level_count, weights, covariance, shrinkage, self._count)

    def _solve(self, structure: Structure) -> tuple[FloatArray, float]:
        columns = self._columns(structure)
        covariance = _ridged(self._covariance_of(columns), _RIDGE)
        factor = scipy.linalg.cho_factor(covariance, check_finite=False)
        weights = scipy.linalg.cho_solve(factor, self._cross[columns], check_finite=False)
        return weights, float(self._power - weights @ self._cross[columns])

    def _covariance_of(self, columns: IntArray) -> FloatArray:
        return self._covariance.take(columns, 0).take(columns, 1)

    def _columns(self, structure: Structure) -> IntArray:
        middle, reach = REACH * structure.stride, structure.reach * structure.stride
        first_product = 2 * middle + 1
        first_feedback = first_product + len(_product_lags(self._widest.memory))
        return np.r_[
            middle - reach : middle + reach + 1,
            first_product : first_product + len(_product_lags(structure.memory)),
            first_feedback : first_feedback + structure.feedback,
            len(self._cross) - 1,
        ]


def _features(samples: FloatArray, levels: FloatArray, structure: Structure) -> FloatArray:
    """(symbols, features), as `run_filter` forms them one symbol at a time."""
    taps = structure.taps
    windows = sliding_window_view(samples[(REACH - structure.reach) * taps.stride :], taps.forward)
    forward, ones = windows[:: taps.stride][: len(levels)], np.ones((len(levels), 1), np.float32)
    products = np.hstack([forward, ones])[:, taps.products].prod(axis=2)
    past = sliding_window_view(np.pad(levels, (taps.feedback, 0)), taps.feedback + 1)
    return np.hstack([forward, products, past[:, -2::-1], ones])


def _ridged(covariance: FloatArray, ridge: float) -> FloatArray:
    return covariance + ridge * np.diag(covariance.diagonal())


@cache
def _product_lags(memory: int) -> list[tuple[int, ...]]:
    """Second- and third-order terms. Those of a shorter memory come first."""
    terms = [
        lags
        for order, span in ((2, memory), (3, min(memory, _LONGEST_CUBIC_MEMORY)))
        for lags in itertools.combinations_with_replacement(
            range(-(span // 2), span - span // 2), order
        )
    ]
    return sorted(terms, key=lambda lags: max(map(abs, lags)))
