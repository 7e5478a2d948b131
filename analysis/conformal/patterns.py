"""Which classes stand together in prediction sets, and which are confused in single answers."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass
class Patterns:
    """Counts over test windows. As in the paper, the columns of each matrix sum to 1, or to 0 if empty."""

    classes: tuple[str, ...]
    _sets: Counter[bytes] = field(default_factory=Counter, repr=False)
    _answers: Counter[int] = field(default_factory=Counter, repr=False)

    def add(self, sets: NDArray[np.bool_], truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        self._sets.update(map(bytes, np.packbits(sets, axis=1)))
        self._answers.update(
            (predicted.astype(np.int64) * len(self.classes) + truth)[predicted >= 0].tolist()
        )

    def pairs(self) -> pd.DataFrame:
        """How many sets hold each two classes."""
        members, counts = self._members()
        return self._frame(_without_diagonal(members.T @ (members * counts[:, None])), "with", "class")

    def co_occurrence(self) -> pd.DataFrame:
        return self._frame(_by_column(self.pairs().to_numpy()), "with", "class")

    def confusion(self, zero_diagonal: bool = False) -> pd.DataFrame:
        """Rows are predicted classes, and columns true ones."""
        counts = np.zeros((len(self.classes),) * 2)
        counts.flat[list(self._answers)] = list(self._answers.values())
        return self._frame(
            _by_column(_without_diagonal(counts) if zero_diagonal else counts), "predicted", "true"
        )

    def multisets(self) -> pd.DataFrame:
        """A row for each set that occurred, the commonest first."""
        members, counts = self._members()
        sets = [tuple(self.classes[code] for code in np.flatnonzero(row)) for row in members]
        return pd.DataFrame({"set": sets, "windows": counts, "share": counts / counts.sum()})

    def _members(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        found = self._sets.most_common()
        packed = np.frombuffer(b"".join(bits for bits, _ in found), np.uint8).reshape(len(found), -1)
        members = np.unpackbits(packed, axis=1, count=len(self.classes)).astype(np.int64)
        return members, np.array([count for _, count in found])

    def _frame(self, values: NDArray[Any], rows: str, columns: str) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(self.classes, name=rows), pd.Index(self.classes, name=columns))


def _without_diagonal(counts: NDArray[Any]) -> NDArray[Any]:
    return counts - np.diag(np.diag(counts))


def _by_column(counts: NDArray[Any]) -> NDArray[np.float64]:
    return counts / np.maximum(counts.sum(axis=0), 1)
