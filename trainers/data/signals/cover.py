"""A set of samples, held as intervals, so that its size follows the windows and not the samples."""

from dataclasses import dataclass

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..pieces import Ranges


@dataclass(frozen=True, eq=False)
class Cover(Ranges):
    """Ranges that ascend, and of which no two touch."""

    @classmethod
    def of(cls, starts: IntArray, sizes: IntArray | int) -> "Cover":
        """The samples in these intervals, which may overlap and stand in any order."""
        order = np.argsort(starts, kind="stable")
        ends = np.maximum.accumulate((starts + sizes)[order]).astype(np.int64)
        starts = starts[order].astype(np.int64)
        begins = starts > np.append(-1, ends[:-1])[: len(starts)]
        is_last = np.append(begins[1:], True)[: len(starts)]
        return cls(starts[begins], ends[is_last] - starts[begins])

    def __or__(self, other: Ranges) -> "Cover":
        return Cover.of(np.append(self.starts, other.starts), np.append(self.sizes, other.sizes))

    def count(self, starts: IntArray, sizes: IntArray | int) -> IntArray:
        """How many samples of each of these intervals it holds."""
        return self._below(starts + sizes) - self._below(starts)

    def share(self, starts: IntArray, length: int) -> FloatArray:
        """[windows]: the share of each window's samples that it holds."""
        return self.count(starts, length) / length

    def mask(self, size: int) -> BoolArray:
        """[size]: whether it holds each sample."""
        edges = np.concatenate(
            [[0], np.column_stack([self.starts, self.starts + self.sizes]).ravel(), [size]]
        )
        return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))

    def _below(self, samples: IntArray) -> IntArray:
        begun = np.searchsorted(self.starts, samples, side="right")
        last_end = np.append(0, self.starts + self.sizes)[begun]
        return self.before[begun] - np.maximum(last_end - samples, 0)
