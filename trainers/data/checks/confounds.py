"""Columns that go with the class, as where all patients come from one site.

docs/methods/leaks.md has the method.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....common.columns import are_names, kind_of_column, spell_classes
from ....common.spellings import names_people
from ...arrays import BoolArray, IntArray
from ...errors import listed
from ..remembering import remembered
from ..signals import BLOCK, Samples
from ..splits import Fold, mostly_one_class
from ..table import WALK, Concern
from .cues import is_bookkeeping
from .layout import once, owners_of, recording_of

_ROWS = 200_000  # are looked at, beside the first of each recording
_SKILL = 0.6  # 0 is chance, and 1 finds every label
_SINGLED_OUT = 0.9  # precision and recall for one class
_LUCK = 0.005


@dataclass(frozen=True)
class _Confound:
    """A column that tells the class, and which of its values each recording has."""

    concern: Concern
    recording: IntArray
    value: IntArray

    def spans(self, side: BoolArray, other: BoolArray) -> bool:
        return bool(np.isin(self.value[side[self.recording]], self.value[other[self.recording]]).any())


class _Told(NamedTuple):
    """What shows that a column tells the class."""

    seen: str
    is_sure: bool  # luck is ruled out
    tells_most: bool  # of the labels, and not only some classes from the rest


def confounded_columns(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """Columns that tell the class, and have values on the scored side that a model has trained on."""
    for confound in _confounds(samples):
        if confound.spans(fold.scored, fold.training):
            yield confound.concern


@once
@remembered()
def _confounds(samples: Samples) -> list[_Confound]:
    rows = np.union1d(np.arange(0, len(samples), len(samples) // _ROWS + 1), samples.bounds[:-1])
    rows = rows[samples.labels[rows] >= 0]
    recording = recording_of(samples.bounds, rows)
    label = samples.labels[rows]
    owner = owners_of(samples, recording, label)
    if owner is None:
        return []
    found = []
    for name, column in _columns(samples, rows, recording):
        value = column.codes.astype(np.int64) + 1  # to be missing is a value too
        told = _told(samples, _cells(owner, value, label), ["", *map(str, column.categories)])
        concern = told and _concern(samples, name, column, told)
        if concern:
            pairs = np.unique(recording * (value.max() + 1) + value)
            found.append(_Confound(concern, *np.divmod(pairs, value.max() + 1)))
    return found


def _columns(samples: Samples, rows: IntArray, recording: IntArray) -> Iterator[tuple[str, pd.Categorical]]:
    """The groups and the further columns, at these rows. People are a matter for `unused_people`."""
    for name in samples.recordings.columns.drop(["recording", BLOCK], errors="ignore"):
        if not names_people(name):
            yield name, pd.Categorical(samples.recordings[name]).take(recording)
    for name, column in samples.others.items():
        if not names_people(name) and name not in (*samples.recordings, WALK):
            yield name, column.take(samples.rows[rows])


def _cells(owner: IntArray, value: IntArray, label: IntArray) -> pd.DataFrame:
    """A row for each owner, value and class that meet. An owner weighs as much in a class as any other,
    and each class weighs 1."""
    rows = pd.DataFrame({"owner": owner, "value": value, "label": label})
    cells = rows.value_counts(sort=False).reset_index(name="rows")
    cells = cells.loc[_owners(cells, "label") > 1]
    share = cells["rows"] / cells.groupby(["owner", "label"])["rows"].transform("sum")
    return cells.assign(weight=share / _owners(cells, "label"))


def _owners(cells: pd.DataFrame, column: str) -> IntArray:
    """For each cell: how many owners have its entry in this column."""
    return np.asarray(cells.groupby(column)["owner"].transform("nunique"))


def _told(samples: Samples, cells: pd.DataFrame, values: list[str]) -> _Told | None:
    """None if the column tells nothing. Only values that several owners have tell about a new one."""
    from scipy.special import bdtrc

    classes = len(np.unique(cells["label"]))
    shared = cells.loc[_owners(cells, "value") > 1]
    if shared["value"].nunique() < 2:
        return None
    answered = _answered(shared)
    right = answered.loc[answered["answer"] == answered["label"]]
    recall = np.bincount(right["label"], right["weight"], len(samples.classes))
    given = np.bincount(answered["answer"], answered["weight"], len(samples.classes))
    precision = recall / np.maximum(given, 1e-9)
    accuracy = float(recall.sum()) / classes
    trials = len(cells.drop_duplicates(["owner", "label"]))
    is_sure = bool(bdtrc(round(accuracy * trials) - 1, trials, 1 / classes) < _LUCK)
    tells_most = accuracy >= _SKILL + (1 - _SKILL) / classes
    singled_out = np.flatnonzero(np.minimum(recall, precision) >= _SINGLED_OUT)
    if shared["weight"].sum() >= _SINGLED_OUT * classes and _falls_apart(shared):
        seen = _classes_of_each(samples, shared, values)
    elif is_sure and tells_most:
        seen = f"it alone gets {accuracy:.0%} of the labels right, against {1 / classes:.0%} by chance"
    elif len(singled_out) and classes > 2:
        seen = f'it alone finds the class "{samples.classes[singled_out[0]]}"'
    else:
        return None
    return _Told(seen, is_sure, tells_most)


def _classes_of_each(samples: Samples, cells: pd.DataFrame, values: list[str]) -> str:
    """In words, for the first few values that differ in their classes."""
    first_with: dict[str, str] = {}
    for value in np.unique(cells["value"]):
        codes = np.unique(cells.loc[cells["value"] == value, "label"])
        classes = listed((samples.classes[code] for code in codes), most=3)
        first_with.setdefault(classes, values[value] or "a blank")
        if len(first_with) == 3:
            break
    return "; ".join(f"{value} has only {classes}" for classes, value in first_with.items())


def _answered(cells: pd.DataFrame) -> pd.DataFrame:
    """With an `answer` for each: the class that weighs most at its value, among other owners."""
    fold = pd.factorize(cells["owner"])[0] % 10
    parts = []
    for number in np.unique(fold):
        weights = cells.loc[fold != number].groupby(["value", "label"], as_index=False)["weight"].sum()
        best = weights.sort_values("weight", kind="stable").drop_duplicates("value", keep="last")
        answers = best.loc[:, ["value", "label"]].rename(columns={"label": "answer"})
        parts.append(cells.loc[fold == number].merge(answers, on="value"))
    return pd.concat(parts)


def _falls_apart(cells: pd.DataFrame) -> bool:
    """Whether the values fall into sets that have no class in common."""
    reached = cells["label"] == cells["label"].iloc[0]
    while True:
        by_value = cells["value"].isin(cells.loc[reached, "value"])
        further = cells["label"].isin(cells.loc[by_value, "label"])
        if further.equals(reached):
            return not np.all(reached)
        reached = further


def _concern(samples: Samples, name: str, column: pd.Categorical, told: _Told) -> Concern | None:
    """The data cannot tell a cause from another name for the class, so the column's name must."""
    code = "device_by_class" if name == "device" else "group_by_class"
    kind = kind_of_column(name)
    if name in samples.recordings or kind == "circumstance":
        blocks = True
    elif kind == "occasion":
        # People often record a few of their activities on another day.
        blocks = told.tells_most or _one_class_each(samples)
    elif kind == "outcome" or is_bookkeeping(name) or spell_classes(column.categories, samples.classes):
        return None
    elif told.is_sure:
        blocks = _one_class_each(samples) and are_names(column.categories) and (column.codes >= 0).all()
    else:
        return None
    if not blocks:
        return Concern(
            "coupling",
            f"The column {name} goes with the class: {told.seen}. That is fine if it describes the class, "
            "but not if it says how the recordings were made.",
            name,
        )
    return Concern(
        code,
        f"The column {name} goes with the class: {told.seen}. The held-out side has the same values, so a "
        f"model can score by recognising the {name}. Record every class with each {name}.",
        name,
    )


def _one_class_each(samples: Samples) -> bool:
    """Whether most people have one class. All else that belongs to a person can then stand in for it."""
    return len(samples.groups("subject")) > 1 and mostly_one_class(samples, "subject")
