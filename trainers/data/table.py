"""What every reader hands over, and its limits: far above real use, they turn a mistake into a message."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import BoolArray, FloatArray, IntArray
from ..errors import InputError
from .pieces import Listed, Ranges, pieces, rows_by_group, used_codes
from .remembering import Traced
from .spec import CHANNELS, PATH

ROLES = ("recording", "device", "subject", "campaign", "site")
WALK = "walk"  # the column that ties together what several sensors recorded at once
TARGET = "target"  # where a number is predicted: the one class of all the rows that have it
MAX_FILES = 500_000
MAX_BYTES = 100 * 10**9  # of all files, with zips unpacked
MAX_SAMPLES = 250_000_000
MAX_VALUES = 2_500_000_000  # samples × channels: 10 GB as float32
MAX_CHANNELS = 10_000
MOST_FINER = 20  # resampling may make so many times as many samples,
FEW_VALUES = 30_000_000  # or so many values in all
MAX_CLASSES = 5_000  # every scoring stores a confusion matrix


class Flaw(Enum):
    """What only the reader can see, and blocks a pass."""

    UNREAD = auto()  # files that seem to be recordings, but gave no samples
    UNLABELLED = auto()  # recordings without a label, of people who have some
    CUT_SHORT = auto()  # recordings that lost most of their time, or of a class, to a sensor without samples
    UNGROUPED = auto()  # people, campaigns, recordings or classes that lost most rows to an empty group cell
    UNITS = auto()  # channels whose unit goes with the class
    UNORDERED = auto()  # unread columns such as `date`, in whose order rows without a time do not stand


@dataclass(frozen=True)
class Events:
    """Moments that are each one example, such as heartbeats or stimuli."""

    rows: IntArray  # [E] the table's row that is nearest, which tells the recording
    recorded: BoolArray  # [E] false where it falls in a gap, or outside its recording
    time: FloatArray  # [E] seconds on the recording's clock; NaN without one
    label: pd.Categorical  # [E] missing where unlabelled
    targets: FloatArray | None = field(default=None, kw_only=True)  # [E] as a table's

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: BoolArray | IntArray) -> Self:
        columns = {name: column for name, column in vars(self).items() if np.ndim(column)}
        return replace(self, **{name: column[chosen] for name, column in columns.items()})

    def among(self, rows: IntArray | Ranges) -> Self:
        """Those that fall at one of these rows, each with its row's place among them, and in that order."""
        marked, mark = np.unique(self.rows, return_inverse=True)
        index = pd.Index(marked)
        place_of = np.full(len(marked), -1)
        for piece in pieces(len(rows)):
            marks = index.get_indexer(pd.Index(rows[piece]))
            place_of[marks[marks >= 0]] = piece.start + np.flatnonzero(marks >= 0)
        places = place_of[mark]
        order = np.lexsort((self.time, places))
        order = order[places[order] >= 0]
        return replace(self[order], rows=places[order])


@dataclass(frozen=True)
class Cuts(Events):
    """Windows that were already cut when they were read. Each is an event at its first row."""

    name: pd.Categorical  # [E] the recording that it was, before overlapping ones were joined
    length: int


@dataclass(frozen=True, eq=False)
class Table(Traced):
    """N rows in the order of their files. Nothing is sorted or dropped yet."""

    source: str  # names the data in messages, such as "walks.parquet"
    channels: tuple[str, ...]
    values: FloatArray  # [N, channels], float32; NaN where missing
    time: FloatArray | None  # [N] seconds, float64, from the epoch where there are dates; NaN where missing
    label: pd.Categorical  # [N] text, after the label map; missing where unlabelled
    groups: pd.DataFrame  # [N] categorical text, none missing: `recording`, and each role or axis found
    counts: Mapping[str, int] = field(default_factory=dict)  # what the reader skipped or mended, for `plan`
    notes: tuple[str, ...] = ()  # what the reader assumed, for `plan`
    flaws: Mapping[Flaw, tuple[str, ...]] = field(default_factory=dict)  # the names of what has each
    other_labels: tuple[str, ...] = ()  # those that "*" stood for in data.label_map
    simulated: bool = False
    others: Mapping[str, pd.Categorical] = field(default_factory=dict)  # [N] further columns with few values
    events: Events | None = None  # with `data.events`; then a row has the nearest one's label
    ids: NDArray[np.object_] | None = None  # [N] with `data.examples`; then there are no channels
    cuts: Cuts | None = None
    targets: FloatArray | None = None  # [N] float64, with `data.columns.target`; NaN where missing
    ungrouped: IntArray | None = None  # where the rows stood that were dropped for an empty group

    def having(self, flaw: Flaw) -> tuple[str, ...]:
        """The names of the files, groups or channels that have this flaw."""
        return self.flaws.get(flaw, ())

    def recordings(self) -> Listed:
        """The rows of each recording: of all that agree on every group."""
        return Listed(rows_by_group(*(self.group(str(axis)).codes for axis in self.groups)))

    def names(self, axis: str) -> list[str]:
        """The groups that occur on this axis."""
        column = self.group(axis)
        return column.categories[used_codes(column.codes)].tolist()

    def group(self, axis: str) -> pd.Categorical:
        """[N]: a column of `groups`, not copied."""
        column = self.groups[axis].array
        return column if isinstance(column, pd.Categorical) else pd.Categorical(column)


class OverLimit(InputError):
    """The data are too large. Reading stops at once."""


def check_files(source: str, files: int, size: int) -> None:
    remedy = "Point ", PATH, " at the recordings only."
    _check(source, files, MAX_FILES, "files", *remedy)
    _check(source, size, MAX_BYTES, "bytes", *remedy)


def check_size(source: str, samples: int, channels: int) -> None:
    _check(source, channels, MAX_CHANNELS, "channels", "Name fewer in ", CHANNELS, ".")
    _check(source, samples, MAX_SAMPLES, "samples", "Use fewer recordings, or save them at a lower rate.")
    remedy = "Use fewer recordings, or name fewer channels in ", CHANNELS, "."
    _check(source, samples * channels, MAX_VALUES, "values (samples × channels)", *remedy)


def too_fine(made: float, samples: int, channels: int) -> bool:
    """Whether resampling makes many samples out of few, as a mistyped rate would."""
    return made > max(MOST_FINER * samples, FEW_VALUES / channels)


def check_classes(source: str, classes: int) -> None:
    remedy = "Check that data.columns.label names the classes, or merge some with data.label_map."
    _check(source, classes, MAX_CLASSES, "classes", remedy)


def _check(source: str, count: int, limit: int, what: str, *remedy: str) -> None:
    if count > limit:
        raise OverLimit(f"{source} has at least {count:,} {what}; the limit is {limit:,}. ", *remedy)


@dataclass(frozen=True)
class Concern:
    """What a check saw. Its code decides whether it blocks a pass: see `analysis.store.findings`."""

    code: str
    text: str
    case: str | None = None  # a short name for what it is about, the same in every fold and at every run
