"""CORAL and GroupDRO: the built-in LSTM, trained to do alike on each group of its training windows."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError, listed
from ..models import Recurrent
from ..recipe import Batch, Recipe, Run, WindowSet


class _OverGroups(Recipe):
    def __init__(self, channels: int, classes: int, device: str, group: str, **shape: Any) -> None:
        self.network = Recurrent(nn.LSTM, channels, classes, **shape)
        self.device = device
        self.group = group
        self.network.to(device)

    @abstractmethod
    def objective(self, batch: Batch, groups: Tensor, run: Run) -> Tensor:
        """The loss of a batch, whose windows belong to these groups."""

    def fit(self, train: WindowSet, stopping: WindowSet, run: Run) -> None:
        names, codes = np.unique(train.groups.get(self.group, []), return_inverse=True)
        if len(names) < 2:
            several = [axis for axis, groups in train.groups.items() if len(set(groups)) > 1]
            raise InputError(
                f'model.group is "{self.group}", but the training windows must come from two or more of '
                f"them. They do for {listed(several)}."
            )
        groups = torch.tensor(codes, device=self.device)
        # In the network, so that a checkpoint holds it.
        self.network.register_buffer("blame", torch.zeros(len(names), device=self.device))
        run.fit(self.network, lambda batch: self.objective(batch, groups[batch.rows], run))
        del self.network.blame

    def predict_proba(self, windows: WindowSet) -> Tensor:
        with torch.no_grad():
            return self.network.eval()(torch.tensor(windows.array(), device=self.device)).softmax(dim=1)

    def predict(self, windows: WindowSet) -> Tensor:
        with torch.no_grad():
            return self.network.eval()(torch.tensor(windows.array(), device=self.device))

    def state_dict(self) -> Mapping[str, Tensor]:
        return self.network.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(state)


class Coral(_OverGroups):
    """Deep CORAL (Sun and Saenko, 2016): groups are to agree in the mean and covariance of the last state."""

    def __init__(self, *given: Any, penalty: float, **shape: Any) -> None:
        super().__init__(*given, **shape)
        self.penalty = penalty

    def objective(self, batch: Batch, groups: Tensor, run: Run) -> Tensor:
        states = self.network.cell(batch.windows)[0][:, -1].float()
        loss = run.loss(self.network.head(self.network.dropout(states)), batch.labels)
        return loss + self.penalty * disagreement(states, groups)


def disagreement(states: Tensor, groups: Tensor) -> Tensor:
    """The mean squared difference between two groups' means, and that between their covariances."""
    by_group = [rows for group in groups.unique() if len(rows := states[groups == group]) > 1]
    if len(by_group) < 2:
        return states.new_zeros(())
    means = torch.stack([rows.mean(dim=0) for rows in by_group])
    covariances = torch.stack([rows.T.cov() for rows in by_group])
    return 2 * (means.var(dim=0).mean() + covariances.var(dim=0).mean())  # over all pairs, at once


class GroupDRO(_OverGroups):
    """Sagawa et al. (2020): each group's weight grows with its losses so far, at the rate `eta`."""

    def __init__(self, *given: Any, eta: float, **shape: Any) -> None:
        super().__init__(*given, **shape)
        self.eta = eta

    def objective(self, batch: Batch, groups: Tensor, run: Run) -> Tensor:
        logits = self.network(batch.windows)
        present = groups.unique()
        blame = self.network.get_buffer("blame")
        losses = torch.stack(
            [run.loss(logits[groups == group], batch.labels[groups == group]) for group in present]
        )
        blame[present] += self.eta * losses.detach()
        return (blame[present].softmax(dim=0) * losses).sum()
