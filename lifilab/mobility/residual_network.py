"""The network of the GM-LSTM predictor. Only training needs this module, and so torch."""

from torch import Tensor, nn

from lifilab.nn.training import seeded, train_network, weights_of
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

_LAYERS = 2
_BATCH = 256
_LEARNING_RATE = 8e-3
_ROBUST_FROM = 0.1  # In units of the targets' RMS.


class ResidualNetwork(nn.Module):
    def __init__(self, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, hidden, _LAYERS, batch_first=True)
        self.output = nn.Linear(hidden, outputs)
        # Training starts from no correction at all.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.output(self.lstm(sequences)[0][:, -1])


def train_residual(
    inputs: FloatArray,
    targets: FloatArray,
    *,
    hidden: int,
    epochs: int,
    robust: bool,
    seed: int,
    progress: Progress,
    task: str,
) -> dict[str, FloatArray]:
    """The weights of a network that maps (n, steps, features) to (n, outputs)."""
    with seeded(seed):
        network = ResidualNetwork(inputs.shape[-1], hidden, targets.shape[-1])
    train_network(
        network,
        inputs,
        targets,
        nn.SmoothL1Loss(beta=_ROBUST_FROM) if robust else nn.MSELoss(),
        epochs=epochs,
        batch_size=_BATCH,
        learning_rate=_LEARNING_RATE,
        seed=seed,
        progress=progress,
        task=task,
    )
    return weights_of(network)
