"""The baseline of people.py: a plain leave-one-person-out script, which records and guards nothing.

    python benchmarks/plain_people.py PHONES.parquet lstm|augmented|cnn|forest

It shares no code with trueshift. PyTorch is tuned: denormals are flushed, Adam is fused, and there is no
DataLoader. The forest's statistics are computed once.
"""

import math
import sys
from typing import Any

import numpy as np
import pandas as pd

CHANNELS = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
LENGTH = 25
CLASSES = 5


def read(path: str) -> tuple[Any, Any, Any]:
    """Windows of a second at 25 Hz, each with its commonest label and its person."""
    frame = pd.read_parquet(path)
    frame["code"] = pd.factorize(frame["label"])[0]
    windows, labels, people = [], [], []
    for _, rows in frame.groupby("recording", observed=True):
        seconds = (rows["timestamp"] - rows["timestamp"].iloc[0]).dt.total_seconds().to_numpy()
        grid = np.arange(int(seconds[-1]) * LENGTH) / LENGTH
        values = np.column_stack([np.interp(grid, seconds, rows[name]) for name in CHANNELS])
        codes = rows["code"].to_numpy()[np.searchsorted(seconds, grid)].reshape(-1, LENGTH)
        windows.append(values.reshape(-1, LENGTH, len(CHANNELS)))
        labels += [np.bincount(row).argmax() for row in codes]
        people += [rows["subject"].iloc[0]] * len(codes)
    return np.concatenate(windows).astype(np.float32), np.array(labels), np.array(people)


def forests(windows: Any, labels: Any, people: Any) -> list[float]:
    """The statistics are those of trueshift's forest, so that both fit the same trees."""
    from sklearn.ensemble import RandomForestClassifier

    mean = windows.mean(axis=1)
    columns = [mean, windows.std(axis=1), *np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], axis=1)]
    columns += [np.abs(np.diff(windows, axis=1)).mean(1), np.diff(windows > mean[:, None], axis=1).mean(1)]
    for axes in (windows[..., :3], windows[..., 3:]):
        standard = (axes - axes.mean(1, keepdims=True)) / (axes.std(1, keepdims=True) + 1e-9)
        size = np.linalg.norm(axes, axis=2)
        columns.append((standard * np.roll(standard, -1, axis=2)).mean(1))
        columns += [size.mean(1), size.std(1), np.trapezoid(size), np.diff(size).mean(1)]
    inputs = np.column_stack(columns)
    scores = []
    for person in np.unique(people).repeat(2):
        own = people == person
        forest = RandomForestClassifier(100).fit(inputs[~own], labels[~own])
        scores.append(float(forest.score(inputs[own], labels[own])))
    return scores


def networks(windows: Any, labels: Any, people: Any, kind: str) -> list[float]:
    import torch
    from small_cnn import SmallCnn
    from torch import nn
    from torch.nn.functional import cross_entropy, normalize

    class Lstm(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.cell = nn.LSTM(len(CHANNELS), 32, batch_first=True)
            self.head = nn.Linear(32, CLASSES)

        def forward(self, batch: Any) -> Any:
            return self.head(self.cell(batch)[0][:, -1])

    def augmented(batch: Any, deviation: Any) -> Any:
        axis = normalize(torch.randn(len(batch), 1, 3), dim=2)
        angle = torch.rand(len(batch), 1, 1) * math.pi
        vectors = batch.reshape(len(batch), -1, 3)
        along = axis * (vectors * axis).sum(2, keepdim=True)
        across = torch.linalg.cross(axis.expand_as(vectors), vectors)
        turned = along + (vectors - along) * angle.cos() + across * angle.sin()
        return turned.view_as(batch) + torch.randn_like(batch) * 0.05 * deviation

    torch.set_flush_denormal(True)
    x, y = torch.from_numpy(windows), torch.from_numpy(labels)
    scores = []
    for person in np.unique(people).repeat(5):
        own = torch.from_numpy(people == person)
        others = (~own).nonzero()[:, 0]
        others = others[torch.randperm(len(others))]
        stopping, train = others.tensor_split([len(others) * 15 // 100])
        centre, scale = x[train].mean((0, 1)), x[train].std((0, 1))
        scaled = (x - centre) / scale
        network = SmallCnn(len(CHANNELS), CLASSES) if kind == "cnn" else Lstm()
        optimiser = torch.optim.Adam(network.parameters(), 0.003, fused=True)
        lowest, best = math.inf, {}
        for _ in range(20):
            network.train()
            for rows in train[torch.randperm(len(train))].split(128):
                batch = (augmented(x[rows], scale) - centre) / scale if kind == "augmented" else scaled[rows]
                optimiser.zero_grad()
                cross_entropy(network(batch), y[rows]).backward()
                optimiser.step()
            network.eval()
            with torch.no_grad():
                loss = cross_entropy(network(scaled[stopping]), y[stopping]).item()
            if loss < lowest:
                lowest, best = loss, {name: value.clone() for name, value in network.state_dict().items()}
        network.load_state_dict(best)
        with torch.no_grad():
            scores.append((network(scaled[own]).argmax(1) == y[own]).float().mean().item())
    return scores


if __name__ == "__main__":
    data = read(sys.argv[1])
    found = forests(*data) if sys.argv[2] == "forest" else networks(*data, sys.argv[2])
    print(f"median accuracy {np.median(found):.3f} over {len(found)} trainings on {len(data[0])} windows")
