"""The MMBP paper's training loop, eqs. 9 to 15, compiled."""

from typing import NamedTuple

import numpy as np

from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel, subkernel

_ROWS_IN_CACHE = 256
_VECTOR_ROWS = 32  # A block is a multiple of this, so that no loop ends in part of a vector.
_INPUT_NORM = 0.6  # Units start out nearly linear, so few points give a smooth map.
_FIRST_WEIGHTS = 0.3  # Their deviation, times the square root of a unit's number of inputs.


class Rule(NamedTuple):
    """The constants of eqs. 14 and 15."""

    momentum: float
    increase: float
    decrease: float


class Descent:
    """One network in training. Thresholds are the last weight of each unit, on an input of -1."""

    def __init__(
        self,
        features: FloatArray,
        targets: FloatArray,
        hidden: int,
        rate: float,
        rule: Rule,
        seed: int,
    ) -> None:
        self._gain = _INPUT_NORM / features.shape[1] ** 0.5
        inputs = np.column_stack([features * self._gain, np.full(len(features), -1)])
        self._inputs, self._targets = _in_blocks(inputs), _in_blocks(targets)
        self._rule, self._rate, self._error = rule, rate, np.inf
        random = np.random.default_rng(seed)
        self._shapes = (hidden, inputs.shape[1]), (targets.shape[1], hidden + 1)
        layers = [
            random.normal(0, _FIRST_WEIGHTS / shape[1] ** 0.5, shape).ravel()
            for shape in self._shapes
        ]
        self._weights = np.concatenate(layers).astype(np.float32)
        self._change = np.zeros_like(self._weights)
        self._best, self._least = self._weights.copy(), np.inf

    def run(self, iterations: int) -> FloatArray:
        """Carry on, and return the total error of eq. 12 before each step."""
        errors = np.empty(iterations)
        self._rate, self._least = _descend(
            self._inputs, self._targets, self._shapes[0][0], self._weights, self._change,
            self._best, errors, self._rate, self._error, self._least, *map(float, self._rule),
        )  # fmt: skip
        self._error = errors[-1]
        return errors

    def layers(self) -> tuple[FloatArray, FloatArray]:
        """The hidden and the output layer that had the least error so far."""
        hidden, output = np.split(self._best.astype(float), [np.prod(self._shapes[0])])
        hidden = hidden.reshape(self._shapes[0])
        hidden[:, :-1] *= self._gain
        return hidden, output.reshape(self._shapes[1])


def _in_blocks(values: FloatArray) -> FloatArray:
    """(blocks, columns, rows), padded with zeros: inner loops then run along whole vectors."""
    size = min(_ROWS_IN_CACHE, -(-len(values) // _VECTOR_ROWS) * _VECTOR_ROWS)
    padded = np.pad(values, ((0, -len(values) % size), (0, 0)))
    return np.ascontiguousarray(
        padded.reshape(-1, size, values.shape[1]).swapaxes(1, 2), np.float32
    )


@kernel
def _descend(
    inputs: FloatArray,
    targets: FloatArray,
    units: int,
    weights: FloatArray,
    change: FloatArray,
    best: FloatArray,
    errors: FloatArray,
    rate: float,
    previous: float,
    least: float,
    momentum: float,
    increase: float,
    decrease: float,
) -> tuple[float, float]:
    """One step for each of `errors`. Returns the rate and the least error that it ends with.

    `weights` holds both layers, end to end, and `change` the last step.
    """
    blocks, _, size = inputs.shape
    hidden = np.empty((units + 1, size), np.float32)
    miss = np.empty((targets.shape[1], size), np.float32)
    delta, gradient = np.empty(size, np.float32), np.empty_like(weights)
    for iteration in range(len(errors)):
        gradient[:] = 0
        error = 0.0
        for block in range(blocks):
            error += _forward(inputs[block], targets[block], weights, hidden, miss)
            _backward(inputs[block], weights, hidden, miss, delta, gradient)
        errors[iteration] = error
        if error < least:
            least = error
            for k in range(len(weights)):
                best[k] = weights[k]
        # Eq. 15. Momentum would carry a rise on for many steps, and shrink the rate to nothing.
        carried = momentum if error <= previous else 0.0
        if previous < np.inf and error != previous:
            rate *= increase if error < previous else decrease
        previous = error
        for k in range(len(weights)):
            change[k] = carried * change[k] - rate * (1 - momentum) * gradient[k]  # Eq. 14.
            weights[k] += change[k]
    return rate, least


@subkernel
def _forward(
    inputs: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    hidden: FloatArray,
    miss: FloatArray,
) -> float:
    """Eqs. 9 to 12. A padding row is all zeros, so it adds no error and no gradient."""
    (columns, size), units, one = inputs.shape, len(hidden) - 1, np.float32(1)
    for j in range(units):
        for p in range(size):
            hidden[j, p] = 0
        for i in range(columns):
            weight = weights[j * columns + i]
            for p in range(size):
                hidden[j, p] += weight * inputs[i, p]
        for p in range(size):
            hidden[j, p] /= np.sqrt(one + hidden[j, p] * hidden[j, p])
    for p in range(size):
        hidden[units, p] = inputs[columns - 1, p]
    error = np.float32(0)
    for k in range(len(miss)):
        for p in range(size):
            miss[k, p] = -targets[k, p]
        for j in range(units + 1):
            weight = weights[units * columns + k * (units + 1) + j]
            for p in range(size):
                miss[k, p] += weight * hidden[j, p]
        for p in range(size):
            error += miss[k, p] * miss[k, p]
    return float(error) / 2


@subkernel
def _backward(
    inputs: FloatArray,
    weights: FloatArray,
    hidden: FloatArray,
    miss: FloatArray,
    delta: FloatArray,
    gradient: FloatArray,
) -> None:
    """Add one block's part of the gradient. `delta` is the error's slope by a hidden unit's sum."""
    (columns, size), units, one = inputs.shape, len(hidden) - 1, np.float32(1)
    for j in range(units + 1):
        for p in range(size):
            delta[p] = 0
        for k in range(len(miss)):
            place = units * columns + k * (units + 1) + j
            weight, total = weights[place], np.float32(0)
            for p in range(size):
                total += miss[k, p] * hidden[j, p]
                delta[p] += weight * miss[k, p]
            gradient[place] += total
        if j == units:
            break
        for p in range(size):
            base = abs(one - hidden[j, p] * hidden[j, p])
            delta[p] *= base * np.sqrt(base)  # The activation's slope is (1 - h²) to the 3/2.
        for i in range(columns):
            total = np.float32(0)
            for p in range(size):
                total += delta[p] * inputs[i, p]
            gradient[j * columns + i] += total
