"""Running a trained LSTM in numpy, so that live work need not load torch."""

from collections.abc import Mapping

import numpy as np

from lifilab.support.arrays import FloatArray


def last_hidden(
    weights: Mapping[str, FloatArray], sequences: FloatArray, prefix: str = "lstm"
) -> FloatArray:
    """The final output (n, hidden) for (n, steps, features), of the `torch.nn.LSTM` `prefix`."""
    outputs = np.ascontiguousarray(np.transpose(sequences, (1, 2, 0)), np.float32)
    layer = 0
    while f"{prefix}.weight_ih_l{layer}" in weights:
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        w_in, w_hidden, b_in, b_hidden = (weights[f"{prefix}.{kind}_l{layer}"] for kind in kinds)
        outputs = _run_layer(w_in @ outputs + (b_in + b_hidden)[:, None], w_hidden)
        layer += 1
    return outputs[-1].T


def _run_layer(driven: FloatArray, w_hidden: FloatArray) -> FloatArray:
    """From the gates' inputs (steps, 4 * hidden, n) to the outputs (steps, hidden, n).

    It works in place, because for one sequence the cost is all in numpy's calls.
    """
    steps, count, size = len(driven), driven.shape[2], w_hidden.shape[1]
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    slope = np.array([0.5, 0.5, 1, 0.5], np.float32).repeat(size)[:, None]
    offset = 1 - slope
    driven *= slope
    w_hidden = w_hidden * slope
    gates = np.empty((4 * size, count), np.float32)
    admit, keep, fresh, show = gates.reshape(4, size, count)
    outputs = np.empty((steps, size, count), np.float32)
    hidden, cell = np.zeros((2, size, count), np.float32)
    for drive, output in zip(driven, outputs, strict=True):
        np.dot(w_hidden, hidden, gates)
        gates += drive
        np.tanh(gates, gates)
        gates *= slope
        gates += offset
        cell *= keep
        fresh *= admit
        cell += fresh
        hidden = np.tanh(cell, output)
        hidden *= show
    return outputs
