"""Examples that are handed over as arrays. They are checked, and taken exactly as they are."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....common.columns import holds_people
from ....common.spellings import names_people, plain
from ...arrays import FloatArray, IntArray, rows_by_key
from ...errors import InputError, listed
from ..spec import DataSpec
from ..table import Table, check_size
from ..variance import share_between
from .overlaps import overlapping_windows
from .targets import with_truth

PERSON = "subject"
_PRIME = 1_000_003
_NO_AXES = ("", "time", "label", "block")
_OCCASIONS = re.compile(
    r"(recording|session|visit|trial|take|run|file|segment|bout|window|day|night|fold)_?(id|no|nr|number|name)?"
)
_FEWEST_OVERLAPS = 10
_FAR_MORE = 3
_STEPS_BACK = 0.25  # half of the steps of a shuffled index do
_GROUP = "group_"  # before an axis, in the file

Names = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class Arrays:
    """Examples of one length, each with its label and its groups."""

    values: FloatArray  # [n, length, channels]; a row of features has the length 1
    channels: tuple[str, ...]
    labels: Names  # [n] classes, or targets as text
    groups: Mapping[str, Names]  # by axis, [n] each. The people are `subject`
    index: pd.Index | None = None  # of the frame that the examples came from. It is not saved

    SUFFIX: ClassVar[str] = ".examples.npz"  # of the file in which a study keeps them

    @classmethod
    def of(cls, examples: Any, labels: Any, groups: Any) -> "Arrays":
        """From the arguments of `cross_validate`. They go together by position."""
        _refuse_other_orders({"X": examples, "y": labels, "groups": groups})
        values = _values(examples)
        channels = _channels(examples, values.shape[2])
        named = _names(labels, "y", len(values))
        axes = {axis: _names(column, "groups", len(values)) for axis, column in _axes(groups).items()}
        check_size("X", values.shape[0] * values.shape[1], len(channels))
        for what, names in (("y has only the value", named), ("groups has only the person", axes[PERSON])):
            if len(set(names)) < 2:
                raise InputError(f'{what} "{names[0]}". A verdict needs two or more.')
        _refuse_parted_people(examples, axes[PERSON])
        index = _index_of(examples, labels)
        arrays = cls(values, channels, named, axes, index)
        if index is not None and index.is_unique and not index.equals(_index_of(groups)):
            arrays._refuse_older_groups(index)
        arrays._refuse_shared_samples()
        return arrays

    @classmethod
    def read(cls, path: Path) -> "Arrays":
        """What `to_bytes` wrote."""
        try:
            with np.load(path, allow_pickle=False) as saved:
                axes = [name for name in saved if name.startswith(_GROUP)]
                groups = {name.removeprefix(_GROUP): saved[name] for name in axes}
                return cls(saved["x"], tuple(saved["channels"].tolist()), saved["label"], groups)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} does not hold the arrays that `evaluate` saved: {error}") from error

    def to_bytes(self) -> bytes:
        """An .npz file without pickles."""
        file = io.BytesIO()
        groups = {_GROUP + axis: names for axis, names in self.groups.items()}
        np.savez(file, allow_pickle=False, x=self.values, channels=self.channels, label=self.labels, **groups)
        return file.getvalue()

    @cached_property
    def digest(self) -> str:
        """Of all its content."""
        names = {axis: column.tolist() for axis, column in self.groups.items()}
        header = [self.values.shape, self.channels, self.labels.tolist(), names]
        digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
        digest.update(self.values.data)
        return digest.hexdigest()[:16]

    @property
    def person_digests(self) -> set[str]:
        """Three for each person: of their examples, and of their name with the order of their labels, and
        with one example.

        Other features or units leave the second as it is, and dropping a few examples mostly the third.
        """
        people, names = pd.factorize(self.groups[PERSON])
        numbers = np.asarray(pd.to_numeric(self.labels, errors="coerce"), dtype=float)
        labels = self.labels if np.isnan(numbers).any() else numbers
        digests = set()
        for name, rows in zip(names, rows_by_key(people), strict=True):
            ranks = np.unique(labels[rows], return_inverse=True)[1]
            digests.add(hashlib.sha256(self.values[rows].data).hexdigest())
            digests.add(hashlib.sha256(str(name).encode() + ranks.tobytes()).hexdigest())
            sums = self.values[rows].sum(axis=(1, 2), dtype=np.float64)
            example = rows[np.argmin(sums.view(np.uint64) % _PRIME)]  # as if at random
            digests.add(hashlib.sha256(str(name).encode() + self.values[example].tobytes()).hexdigest())
        return digests

    @property
    def is_shuffled(self) -> bool:
        """Whether the people are mixed up, the index often steps back, or overlapping windows stand apart."""
        people = self.groups[PERSON]
        if np.mean(people[1:] != people[:-1]) > 0.5:
            return True
        if self.index is not None:
            places = pd.Series(pd.factorize(self.index, sort=True)[0])
            if (places.groupby(people).diff() < 0).mean() > _STEPS_BACK:
                return True
        earlier, later = self._overlaps
        follows = np.unique(later[later == earlier + 1])
        return bool(len(earlier) >= _FEWEST_OVERLAPS and 2 * len(follows) < len(np.unique(later)))

    @cached_property
    def _overlaps(self) -> tuple[IntArray, IntArray]:
        return overlapping_windows(self.values)

    def _refuse_older_groups(self, index: pd.Index) -> None:
        """The examples differ far more between people if groups is taken in the frame's earlier order."""
        people = pd.factorize(self.groups[PERSON])[0]
        means = self.values.mean(axis=1, dtype=np.float64)
        by_chance = people.max() / len(people)
        as_given = max(by_chance, _mean_share(means, people))
        if _mean_share(means, people[index.argsort().argsort()]) > _FAR_MORE * as_given:
            raise InputError(
                "groups fits the examples only in the order of their index. If the frame was shuffled after "
                "groups was taken from it, that makes a random split. Give groups as a column of that frame."
            )

    def _refuse_shared_samples(self) -> None:
        people = self.groups[PERSON]
        earlier, later = self._overlaps
        apart = np.flatnonzero(people[earlier] != people[later])
        if len(apart) >= _FEWEST_OVERLAPS:
            first = earlier[apart[0]]
            second = later[apart[0]]
            raise InputError(
                f"Examples of different people share their samples, such as number {first} ({people[first]}) "
                f"and number {second} ({people[second]}). If X was shuffled, shuffle groups with it."
            )

    @property
    def has_fractions(self) -> bool:
        """Whether its labels are numbers, and not all whole."""
        numbers = np.asarray(pd.to_numeric(np.unique(self.labels), errors="coerce"))
        return bool(not np.isnan(numbers).any() and (numbers != numbers.round()).any())

    def table(self, spec: DataSpec) -> Table:
        """The examples end to end, so that a window at every `length` rows is one of them.

        Unless the groups name recordings, those that agree on every group are one.
        """
        _, length, width = self.values.shape
        groups = {"recording": self.groups[PERSON], **self.groups}
        table = Table(
            source="the arrays",
            channels=self.channels,
            values=self.values.reshape(-1, width),
            time=None,
            label=pd.Categorical(self.labels).repeat(length),
            groups=pd.DataFrame(
                {axis: pd.Categorical(names).repeat(length) for axis, names in groups.items()}
            ),
        )
        return with_truth(table, spec)


def _mean_share(columns: FloatArray, people: IntArray) -> float:
    """Of each column's variance, the share that lies between people, in the mean."""
    return float(np.nanmean(np.append(share_between(pd.DataFrame(columns), people), 0)))


def _index_of(*arguments: Any) -> pd.Index | None:
    """That of the first which is a frame or a series, and whose index holds numbers or times."""
    indexes = (own.index for own in arguments if isinstance(own, pd.Series | pd.DataFrame))
    return next((index for index in indexes if index.dtype.kind in "iuM"), None)


def _refuse_other_orders(arguments: Mapping[str, Any]) -> None:
    """Shuffling a frame but not its groups makes a random split that looks like one by people."""
    indexes = {
        name: own.index for name, own in arguments.items() if isinstance(own, pd.Series | pd.DataFrame)
    }
    for first, second in combinations(indexes, 2):
        one = indexes[first]
        other = indexes[second]
        if len(one) == len(other) and not one.equals(other) and set(one) == set(other):
            raise InputError(
                f"{first} and {second} have the same index in another order, but they go together by "
                "position. Take all three from one frame; or, if their rows do go together, give arrays."
            )


def _refuse_parted_people(examples: Any, people: Names) -> None:
    """A frame's index may show that several of the groups are one person."""
    if not isinstance(examples, pd.DataFrame):
        return
    for level, name in enumerate(plain(str(name)) for name in examples.index.names):
        whose = examples.index.get_level_values(level)
        if not holds_people(name, whose):
            continue
        groups_of_each = np.asarray(pd.Series(people).groupby(whose).nunique())
        if len(groups_of_each) > 1 and groups_of_each.max() > 1:
            raise InputError(
                f"By the index of X, one {name} stands in several groups, and so on both sides of a split. "
                f"Give the {name} as groups. If it names others, such as who helped, drop it from the index."
            )


def _values(examples: Any) -> FloatArray:
    shapes = "[n, length, channels] or [n, features]"
    try:
        if np.iscomplexobj(examples):
            raise TypeError("it holds complex numbers")
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(np.asarray(examples), dtype=np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"X must be a dense array of real numbers, {shapes}: {error}") from error
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(f"X has the shape {values.shape}, but must be {shapes}.")
    if values.ndim == 2:
        values = values[:, None]
    broken = np.flatnonzero(~np.isfinite(values).all(axis=(1, 2)))
    if len(broken):
        raise InputError(
            f"{len(broken)} examples of X have a value that is missing, or infinite as a float32; the first "
            f"is number {broken[0]}. No example is dropped, so fill them in, as with a constant."
        )
    return values


def _channels(examples: Any, width: int) -> tuple[str, ...]:
    """A frame's columns, if they can be told apart. Otherwise as an array `x` in a file would be read."""
    names = [plain(str(name)) for name in getattr(examples, "columns", ())]
    if len(set(names) - {""}) == width:
        return tuple(names)
    return tuple(f"x_{number + 1}" for number in range(width))


def _axes(groups: Any) -> dict[str, Any]:
    if isinstance(groups, pd.Series) and _OCCASIONS.fullmatch(plain(str(groups.name))):
        raise InputError(
            f"groups is the column {groups.name}, of which a person may have several. Give the people. If "
            'each has only one, give groups.rename("subject").'
        )
    if not isinstance(groups, pd.DataFrame | Mapping):
        return {PERSON: groups}
    columns = {plain(str(name)): column for name, column in groups.items()}
    if len(columns) < len(groups.keys()) or set(columns) & set(_NO_AXES):
        raise InputError(
            f"groups has the columns {listed(map(str, groups))}. Each needs a name of its own, which is not "
            "time, label or block."
        )
    people = [name for name in columns if names_people(name)]
    if len(people) != 1:
        raise InputError(
            f"groups has the columns {listed(columns)}. Exactly one must name the people, as subject, "
            "patient or participant does. For machines or sites, call their column subject."
        )
    return {PERSON if name in people else name: column for name, column in columns.items()}


def _names(given: Any, what: str, count: int) -> Names:
    cells = np.asarray(given, dtype=object)
    if cells.shape not in ((count,), (count, 1)):
        raise InputError(f"{what} has the shape {cells.shape}, but needs one value for each of X's {count}.")
    codes, distinct = pd.factorize(cells.ravel())
    texts = np.array([*map(_as_name, distinct), ""])[codes]
    if (empty := np.flatnonzero(texts == "")).size:
        raise InputError(
            f"{what} has no value for {len(empty)} examples; the first is number {empty[0]}. Fill them in."
        )
    return texts


def _as_name(value: object) -> str:
    """A whole number has no decimals, so that 3.0 is 3."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
