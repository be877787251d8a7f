"""The positioning LSTM in torch. Only training needs it."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from lifilab.nn.lstm import LstmRegressor
from lifilab.nn.training import seeded, train_network, weights_of
from lifilab.positioning.methods.lstm.windows import shares
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

_HIDDEN = 32
_BATCH = 256
_LEARNING_RATE = 0.02


def train_blend(
    cues: FloatArray,
    corrections: FloatArray,
    misses: FloatArray,
    epochs: int,
    seed: int,
    progress: Progress,
) -> tuple[dict[str, FloatArray], list[float]]:
    """Weights that blend each window's `corrections` into its `misses`, and each epoch's loss."""
    with seeded(seed):
        network = LstmRegressor(cues.shape[2], _HIDDEN, corrections.shape[1])
    # The last choice leaves the last frame as it is: a safe place to start.
    nn.init.constant_(network.head.bias[-1:], 3)
    # So small a network gains little from threads, which halve its speed on a busy computer.
    with threadpool_limits(1, "openmp"):
        losses = train_network(
            network,
            cues,
            np.concatenate([corrections, misses[:, None]], axis=1),
            _distance_left,
            epochs=epochs,
            batch_size=_BATCH,
            learning_rate=_LEARNING_RATE,
            seed=seed,
            progress=progress,
            task="Training lstm",
        )
    return weights_of(network), losses


def _distance_left(output: Tensor, targets: Tensor) -> Tensor:
    blended = (shares(output)[..., None] * targets[:, :-1]).sum(dim=1)
    return torch.linalg.vector_norm(blended - targets[:, -1], dim=1).mean()
