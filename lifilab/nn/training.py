"""The one training loop for torch networks."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.optim.adam import adam

from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress, Step, silent

Loss = Callable[[Tensor, Tensor], Tensor]
"""The mean loss of a batch, from the network's output and the targets."""

_REPORT_EVERY = 25
_WARM_UP_SHARE = 0.05
_INFERENCE_BATCH = 2048


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Networks built in this block get the same weights each time; the caller's state is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def train_network(
    network: nn.Module,
    inputs: ArrayLike,
    targets: ArrayLike,
    loss: Loss,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    seed: int = 0,
    progress: Progress = silent,
    task: str = "training",
    after_epoch: Callable[[], object] | None = None,
) -> list[float]:
    """Train with Adam, on a GPU where there is one, and return each epoch's mean loss.

    The learning rate warms up, then falls linearly to zero. The network ends on the CPU, in
    evaluation mode, even when `progress` cancels.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = _tensor(inputs).to(device), _tensor(targets).to(device)
    batches = math.ceil(len(x) / batch_size)
    total = epochs * batches
    shuffler = np.random.default_rng(seed)
    losses = []
    try:
        optimiser = _Adam(network.to(device))
        for epoch in range(epochs):
            network.train()
            summed = torch.zeros((), device=device)
            order = torch.from_numpy(shuffler.permutation(len(x))).to(device)
            for batch, rows in enumerate(order.tensor_split(batches), 1):
                done = epoch * batches + batch
                network.zero_grad()
                value = loss(network(x[rows]), y[rows])
                value.backward()
                optimiser.step(learning_rate * _schedule(done, total))
                summed += value.detach()
                if batch % _REPORT_EVERY == 0 or batch == batches:
                    progress(Step(task, done, total, summed.item() / batch))
            losses.append(summed.item() / batches)
            if after_epoch:
                after_epoch()
    finally:
        network.cpu().eval()
    return losses


def run_network(network: nn.Module, inputs: ArrayLike) -> FloatArray:
    """The network's float32 output, computed in batches of bounded memory."""
    device = next(network.parameters()).device
    if network.training:
        network.eval()
    with torch.inference_mode():
        parts = [network(part.to(device)).cpu() for part in _tensor(inputs).split(_INFERENCE_BATCH)]
        return torch.cat(parts).numpy()


def weights_of(network: nn.Module) -> dict[str, FloatArray]:
    """The network's parameters and buffers, by torch's names for them."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, arrays: Mapping[str, FloatArray]) -> None:
    """Take the network's weights from `arrays`, which may hold other things too."""
    try:
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
    except (KeyError, RuntimeError, TypeError) as error:
        raise InputError("the model's weights are damaged: they do not fit its network") from error
    network.eval()


class _Adam:
    """Adam with its usual settings. `torch.optim.Adam` takes a second to import a compiler."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._moments = cache(_first_moments)  # A lazy layer has no shape until it has run.

    def step(self, learning_rate: float) -> None:
        """A weight that is frozen or unused has no gradient, and stays as it is."""
        rows = [
            (weight, weight.grad, *self._moments(weight))
            for weight in self._network.parameters()
            if weight.grad is not None
        ]
        weights, gradients, means, mean_squares, steps = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            adam(
                weights,
                gradients,
                means,
                mean_squares,
                max_exp_avg_sqs=[],
                state_steps=steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )


def _first_moments(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The running mean and mean square of a weight's gradient, and the count of its steps."""
    return torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device)


def _schedule(done: int, total: int) -> float:
    return min(done / (_WARM_UP_SHARE * total), (total + 1 - done) / total)


def _tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
