"""Some windows of a data set, which stay private, and the figures of them that a store keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..stats import GroupShift, KnownSignals
from .declaration import Groups
from .format import from_json, pack_arrays, to_json, unpack_arrays


@dataclass(frozen=True, kw_only=True)
class SampledData:
    """What the windows were drawn from."""

    channels: tuple[str, ...]
    sensors: tuple[str, ...]  # of each channel
    used: tuple[int, ...]  # the channels that reach the model
    classes: tuple[str, ...]
    recordings: Groups  # by column: the groups of each recording
    rates: tuple[float, ...]  # Hz of each recording, but no more than it is resampled to; 0 if unknown
    others: Mapping[str, tuple[str, ...]]  # each further column's values, in the order of `changes`


@dataclass(frozen=True)
class Signals:
    """Windows as recorded and resampled, before any features. Samples are counted as a scoring's are."""

    about: SampledData
    windows: NDArray[np.float32]  # [n, length, channels]
    labels: NDArray[Any]  # [n] into `about.classes`
    recording: NDArray[Any]  # [n] a row of `about.recordings`
    sample: NDArray[Any]  # [n] each window's first
    changes: NDArray[Any]  # [3, changes]: a further column, the sample where it changes, and its new value

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each window."""
        return pd.DataFrame(dict(self.about.recordings)).iloc[self.recording].reset_index(drop=True)

    @property
    def rates(self) -> NDArray[np.float64]:
        """Of each window."""
        return np.array(self.about.rates)[self.recording]

    @property
    def used(self) -> NDArray[np.float32]:
        """The windows, with only the channels that reach the model."""
        return self.windows[:, :, list(self.about.used)]

    def known(self, rows: NDArray[np.bool_] | None = None, by_class: bool = False) -> KnownSignals:
        """These windows, or all, as the ones that others are set against."""
        about = self.about
        if rows is None:
            rows = np.ones(len(self.labels), dtype=bool)
        channels, sensors = ([names[n] for n in about.used] for names in (about.channels, about.sensors))
        return KnownSignals.of(
            self.used[rows],
            self.labels[rows],
            self.groups.loc[rows],
            channels,
            sensors,
            self.rates[rows],
            by_class,
        )

    def others_at(self, samples: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """What the further columns of the recordings hold at these samples."""
        columns = {}
        for number, (name, values) in enumerate(self.about.others.items()):
            _, since, codes = self.changes[:, self.changes[0] == number]
            latest = since.searchsorted(samples, "right") - 1
            columns[name] = np.array([*values, None], dtype=object)[codes[latest]]
        return columns

    def to_bytes(self) -> bytes:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return pack_arrays(arrays | {"about": np.frombuffer(to_json(self.about), dtype=np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Signals":
        arrays = unpack_arrays(data, "sample of signals", *(field.name for field in fields(cls)))
        return cls(from_json(SampledData, arrays.pop("about").tobytes()), **arrays)


@dataclass(frozen=True)
class Comparison:
    """How scored signals differ from the training ones."""

    shifts: tuple[GroupShift, ...] = ()
    channels: tuple[str, ...] = ()  # those that are worth showing
    # Of each side, class and channel: the 5% quantile, the median and the 95% quantile.
    quantiles: tuple[tuple[str, str, str, float, float, float], ...] = ()
    obstacle: str | None = None  # why they could not be compared


def pack_known(known: KnownSignals) -> bytes:
    """The file that a store and an export keep for `drift`."""
    return pack_arrays({field.name: getattr(known, field.name) for field in fields(known)})


def unpack_known(data: bytes) -> KnownSignals:
    """What `pack_known` was given."""
    names = [field.name for field in fields(KnownSignals)]
    arrays = unpack_arrays(data, "description of signals", *names)
    return KnownSignals(*(arrays[name] for name in names))
