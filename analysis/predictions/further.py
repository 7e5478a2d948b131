"""Refuses a table of predictions by what its further columns show about the rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from ...common.columns import holds_people
from ...common.spellings import plain
from ..errors import AnalysisError, some

_COUNTS = ("count", "counts", "n", "size", "freq", "frequency", "0")  # pandas names a Series 0
_QUANTITIES = re.compile(
    r"(output|variable|quantity|measure|parameter|outcome|analyte)(_?name)?|target_?name"
)
_PRESSURES = {"sbp", "dbp", "map", "sys", "dia", "systolic", "diastolic"}
_MODELS = re.compile(
    r"(model|config|configuration|method|algorithm|classifier|candidate|checkpoint|ckpt)(_?(name|hash|id|path))?"
)


def refuse_several_models(columns: Mapping[str, NDArray[Any]], answers: pd.DataFrame, source: str) -> None:
    """A column may name each training's checkpoint, but no choice among candidates."""
    trainings = answers.filter(["fold", "repeat"])
    for name, texts in columns.items():
        values = sorted(set(texts))
        if len(values) < 2 or not _MODELS.fullmatch(name):
            continue
        pairs = len(trainings.assign(model=texts).drop_duplicates())
        if "fold" not in trainings or not pairs == len(values) == len(trainings.drop_duplicates()):
            raise AnalysisError(
                f"{source} has the {name} {some(values, 5)}, but a verdict is about one. Give each a table "
                "of its own. If they are trainings of one, call the column `fold` or `repeat`. If they "
                "are devices, call it `device`."
            )


def refuse_several_quantities(columns: Mapping[str, NDArray[Any]], source: str) -> None:
    """In a long table, the errors of one would hide those of another, and a constant would miss them all."""
    for name, texts in columns.items():
        values = set(texts)
        if len(values) < 2 or not all(value[:1].isalpha() for value in values):
            continue
        if _QUANTITIES.fullmatch(name) or all(plain(value) in _PRESSURES for value in values):
            raise AnalysisError(
                f"{source} has the {name} {some(sorted(values), 5)}, but a verdict is about one quantity. "
                "Give each a table of its own. If they are one, rename the column."
            )


def refuse_fewer_people(
    columns: Mapping[str, NDArray[Any]], people: NDArray[Any], person: str, source: str
) -> None:
    """Another column of people may show that several of these are one, as with their sessions."""
    for name, texts in columns.items():
        if holds_people(name, texts):
            pairs = pd.DataFrame({"person": people, "other": texts}).drop_duplicates().query("other != ''")
            if len(set(pairs["person"])) == len(pairs) and 1 < len(set(pairs["other"])) < len(pairs):
                raise AnalysisError(
                    f"{source} has {len(pairs)} of {person}, but {name} shows them to be "
                    f"{pairs['other'].nunique()} people. Give --people {name}, which in Python is people=. "
                    "If that column names others, such as who helped, remove it."
                )


def refuse_rivals(
    table: pd.DataFrame, chosen: str, names: Sequence[str], source: str, of_numbers: bool
) -> None:
    """Another column may hold the same classes under other names, such as their numbers, but nothing else."""
    for name in names:
        if name == chosen or name not in table:
            continue
        pairs = pd.DataFrame(table[[chosen, name]]).astype(str).drop_duplicates()
        if of_numbers:
            is_same = pairs[chosen].equals(pairs[name])
        else:
            is_same = pairs[chosen].is_unique and pairs[name].is_unique
        if not is_same:
            raise AnalysisError(
                f"{source} has the columns {chosen} and {name}, which differ. Keep only the one to judge."
            )


def refuse_counts(columns: Mapping[str, NDArray[Any]], answers: pd.DataFrame, source: str) -> None:
    """The cells of a confusion matrix would each count as one example."""
    cells = answers.drop(columns="id", errors="ignore")
    is_matrix = not cells.duplicated().any() and cells.drop(columns="predicted").duplicated().any()
    for name in _COUNTS:
        if is_matrix and name in columns and all(text.isdecimal() for text in columns[name]):
            raise AnalysisError(
                f"In {source}, the column {name} seems to count examples. Give a row for each of them."
            )
