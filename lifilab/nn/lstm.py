"""The torch LSTM that every recurrent model here is built on. `recurrent` runs it in numpy."""

from torch import Tensor, nn


class LastOutput(nn.LSTM):
    """From sequences (n, steps, features) to the top layer's last output, (n, hidden)."""

    def __init__(self, features: int, hidden: int, layers: int = 1) -> None:
        super().__init__(features, hidden, layers, batch_first=True)

    def forward(self, sequences: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(sequences)[0][:, -1]


class LstmRegressor(nn.Module):
    """`LastOutput`, then a linear head: from (n, steps, features) to (n, outputs)."""

    def __init__(self, features: int, hidden: int, outputs: int, layers: int = 1) -> None:
        super().__init__()
        self.lstm = LastOutput(features, hidden, layers)
        self.head = nn.Linear(hidden, outputs)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.head(self.lstm(sequences))
