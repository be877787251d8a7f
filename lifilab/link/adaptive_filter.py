"""The filter inside every equaliser, and how it adapts on its own decisions.

The output is a weighted sum of features: samples, products of samples (Volterra terms), past
decisions, and a constant. Once a block, the weights take an LMS-Newton step, which is the
gradient times the inverse of the features' covariance, so they converge as RLS does
at the cost of LMS. The input's gain and the output's offset have faster loops of their own.

Each step size tunes itself (Benveniste, Metivier and Priouret's rule): it grows while new
gradients agree with the recent ones, as they do when the channel drifts, and shrinks otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel, subkernel

BLOCK = 64
_TUNING_RATE = 0.08  # The change in a step's logarithm for one standard deviation of agreement.
_LEAST_STEP = 2e-5
# Past these, a few wrong decisions in a row could pull a loop away.
_MOST_WEIGHT_STEP, _MOST_GAIN_STEP, _MOST_OFFSET_STEP = 2e-3, 0.02, 0.1
_FIRST_LOOP_STEP = 2e-3
_MOST_ERROR_REMOVED = 0.1
_MOST_GAIN_CHANGE = 4.0  # Keeps a filter that has lost the signal finite.
_LOOP = np.dtype([(name, "f8") for name in ("value", "step", "trend", "agreement", "spread")])
_GAIN, _OFFSET = 0, 1


class Taps(NamedTuple):
    """Which features a filter has, in this order. The constant comes last.

    `products` is (terms, 3): the places among the `forward` samples whose product is a term. The
    constant's place, -1, makes a second-order one. `stride` is the samples in a symbol.
    """

    forward: int
    products: IntArray
    feedback: int
    stride: int


class FilterState(NamedTuple):
    """All that `run_filter` changes, so that a capture can be filtered in parts."""

    weights: FloatArray
    features: FloatArray
    weight_step: FloatArray
    loops: np.ndarray
    gradient: FloatArray
    newton: FloatArray
    gradient_trend: FloatArray
    newton_trend: FloatArray

    @property
    def gain(self) -> float:
        return float(self.loops[_GAIN]["value"])


def new_state(weights: FloatArray, training_symbols: int) -> FilterState:
    """The state after training, which remembers about as many symbols as it was trained on."""
    features, *gradients = np.zeros((5, len(weights)), np.float32)
    features[-1] = 1
    loops = np.zeros(2, _LOOP)
    loops["step"], loops["value"][_GAIN] = _FIRST_LOOP_STEP, 1
    step = np.array([min(1 / training_symbols, _MOST_WEIGHT_STEP)])
    return FilterState(weights.astype(np.float32), features, step, loops, *gradients)


@kernel
def run_filter(
    samples: FloatArray,
    known: FloatArray,
    taps: Taps,
    inverse_covariance: FloatArray,
    shrinkage: float,
    level_count: int,
    state: FilterState,
    estimates: FloatArray,
) -> None:
    """Fill `estimates`, one for each symbol, and adapt `state`.

    Levels are odd integers. The first symbols are `known`, and the rest are decided. Least
    squares shrinks its output by `shrinkage`, which is undone in the estimates.
    """
    weights, features, gradient = state.weights, state.features, state.gradient
    gain, offset = state.loops[_GAIN], state.loops[_OFFSET]
    forward = features[: taps.forward]
    first_feedback = taps.forward + len(taps.products)
    products = features[taps.forward : first_feedback]
    feedback = features[first_feedback:-1]
    later_weights, later_features = weights[taps.forward :], features[taps.forward :]
    level_power = (level_count**2 - 1) / 3
    top = level_count - 1.0
    for start in range(0, len(estimates), BLOCK):
        gradient[:] = 0
        error_energy = 0.0
        for symbol in range(start, min(start + BLOCK, len(estimates))):
            window = samples[symbol * taps.stride :]
            scale, from_samples = np.float32(gain.value), np.float32(0)
            for tap in range(len(forward)):
                forward[tap] = scale * window[tap]
                from_samples += weights[tap] * forward[tap]
            for term in range(len(products)):
                a, b, c = taps.products[term, 0], taps.products[term, 1], taps.products[term, 2]
                products[term] = features[a] * features[b] * features[c]
            output = from_samples + offset.value + _dot(later_weights, later_features)

            estimates[symbol] = output / shrinkage
            nearest = min(max(2 * np.rint((estimates[symbol] + top) / 2) - top, -top), top)
            level = known[symbol] if symbol < len(known) else nearest
            # A glitch in the capture must not throw the loops further than a wrong decision can.
            error = np.float32(min(max(level - output, -2.0), 2.0))

            error_energy += float(error * error)
            for feature in range(len(features)):
                gradient[feature] += error * features[feature]
            _follow(offset, np.float64(error))
            _follow(gain, error * from_samples / level_power)
            gain.value = min(max(gain.value, 1 / _MOST_GAIN_CHANGE), _MOST_GAIN_CHANGE)
            for tap in range(len(feedback)):
                feedback[tap], level = level, feedback[tap]
        _tune_loop(offset, _MOST_OFFSET_STEP)
        _tune_loop(gain, _MOST_GAIN_STEP)
        if start >= len(known):
            _step_weights(state, inverse_covariance, error_energy)


@subkernel
def _dot(left: FloatArray, right: FloatArray) -> float:
    total = np.float32(0)
    for place in range(len(left)):
        total += left[place] * right[place]
    return np.float64(total)


@subkernel
def _follow(loop: np.record, gradient: float) -> None:
    loop.value += loop.step * gradient
    loop.agreement += gradient * loop.trend
    loop.spread += (gradient * loop.trend) ** 2
    loop.trend += gradient - loop.step * loop.trend


@subkernel
def _tune_loop(loop: np.record, most: float) -> None:
    loop.step = _tuned(loop.step, loop.agreement, loop.spread, most)
    loop.agreement = loop.spread = 0


@subkernel
def _tuned(step: float, agreement: float, variance: float, most: float) -> float:
    deviations = agreement / math.sqrt(variance) if variance > 0 else 0.0
    return min(max(step * math.exp(_TUNING_RATE * deviations), _LEAST_STEP), most)


@subkernel
def _step_weights(state: FilterState, inverse_covariance: FloatArray, error_energy: float) -> None:
    gradient, newton = state.gradient, state.newton
    agreement = _dot(gradient, state.newton_trend)
    variance = error_energy * _dot(state.gradient_trend, state.newton_trend)
    step = state.weight_step[0] = _tuned(
        state.weight_step[0], agreement, variance, _MOST_WEIGHT_STEP
    )
    for feature in range(len(gradient)):
        newton[feature] = _dot(inverse_covariance[feature], gradient)
    # The covariance may be out of date. Never aim to remove more of the error than there is.
    taken = min(step, _MOST_ERROR_REMOVED * error_energy / (_dot(gradient, newton) + 1e-30))
    kept = 1 - BLOCK * step
    for feature in range(len(gradient)):
        state.weights[feature] += taken * newton[feature]
        state.newton_trend[feature] = kept * state.newton_trend[feature] + newton[feature]
        state.gradient_trend[feature] = kept * state.gradient_trend[feature] + gradient[feature]
