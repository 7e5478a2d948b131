"""The networks. Each maps normalised windows [batch, length, channels] to logits [batch, classes]."""

from torch import Tensor, nn


class Recurrent(nn.Module):
    """Dropout acts on the output of every layer, the last included."""

    def __init__(
        self,
        cell: type[nn.LSTM | nn.GRU],
        channels: int,
        classes: int,
        hidden: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.cell = cell(channels, hidden, layers, batch_first=True, dropout=dropout if layers > 1 else 0.0)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.dropout(self.cell(windows)[0][:, -1]))


class Convolutional(nn.Module):
    """Convolutions that halve the length, then the mean over time."""

    def __init__(
        self, channels: int, classes: int, hidden: int, layers: int, dropout: float, kernel: int
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in [channels] + [hidden] * (layers - 1):
            self.body.append(nn.Conv1d(width, hidden, kernel, padding=kernel // 2))
            self.body.extend(nn.Sequential(nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True), nn.Dropout(dropout)))
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.body(windows.transpose(1, 2)).mean(dim=2))


class Perceptron(nn.Module):
    """Fully connected layers on the flattened window; with a length of 1, on a row of features."""

    def __init__(self, inputs: int, classes: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Flatten())
        for width in [inputs] + [hidden] * (layers - 1):
            self.body.extend(nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout)))
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.body(windows))
