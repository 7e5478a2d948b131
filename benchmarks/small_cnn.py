"""A network as a user might bring it, for the benchmark of stacked networks."""

from torch import Tensor, nn


class SmallCnn(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv1d(channels, 16, 5), nn.BatchNorm1d(16), nn.ReLU()),
            *(nn.Conv1d(16, 32, 5), nn.BatchNorm1d(32), nn.ReLU()),
        )
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(32, classes))

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.layers(windows.transpose(1, 2)).mean(dim=2))
