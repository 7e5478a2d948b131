"""Refuses a table of predictions by what its further columns show about the rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from ...common.columns import holds_people
from ...common.spellings import plain
from ..errors import AnalysisError, some

_SIDES = re.compile(r"(data_?)?(side|split|set|subset|partition|phase|stage)|dataset|fold")
_SPLITS = re.compile(r"(data_?)?(split|subset|partition)")
_LOADERS = re.compile(r"(data_?)?loader(_?(idx|index|id|no|number))?")
_MOST_SIDES = 3
_HOLDER = r"(x|y|set|data|ds|df|dl|loader|gen(erator)?|split|fold|rows|idx|eval|pred(iction)?s|[0-9])"
_SIDE = rf"({_HOLDER}_?)*({{}})(_?{_HOLDER})*"  # as a variable is named, such as `train_loader`
_TRAINED_ON = re.compile(_SIDE.format(r"train(ing)?|(trn?|fit)(?!_?[0-9])|stopping|support|in_?sample"))
_TESTED_ON = re.compile(_SIDE.format(r"test(ing)?|te(?!_?[0-9])|tst|eval|held_?out|hold_?out|out_of_sample"))
_TUNED_ON = re.compile(
    _SIDE.format(
        r"val|valid(ation)?|dev(elopment)?(?!_?[0-9])|calib(ration)?|(fine_?)?tun(e|ing)|adapt(ation)?"
    )
)
_IS_TRAINING = re.compile(r"(is_|in_)?train(ing|ed)?(_?set|_on)?|(is_)?(in_sample|seen)")
_IS_TEST = re.compile(
    r"(is_|in_)?(test|val|valid|validation)(_?set)?|(is_|in_)?(held_?out|hold_?out|out_of_sample|oof|unseen)(_?set)?"
)
_COUNTS = ("count", "counts", "n", "size", "freq", "frequency", "0")  # pandas names a Series 0
_YES = ("true", "1", "yes")
_NO = ("false", "0", "no")
_MODELS = re.compile(
    r"(model|config|configuration|method|algorithm|classifier|candidate|checkpoint|ckpt)(_?(name|hash|id|path))?"
)


def refuse_strangers(columns: Mapping[str, NDArray[Any]], source: str) -> None:
    """Rows that are no answers on held-out people."""
    for name, texts in columns.items():
        values = sorted(set(texts))
        trained = [value for value in values if _TRAINED_ON.fullmatch(plain(value))]
        names_sides = _SIDES.fullmatch(name) or any(_TESTED_ON.fullmatch(plain(value)) for value in values)
        only_numbers = len(values) > 1 and len({re.sub(r"\d+", "", value) for value in values}) == 1
        is_yes_or_no = {value.casefold() for value in values} <= {*_YES, *_NO, ""}
        if is_yes_or_no and (_IS_TRAINING.fullmatch(name) or _IS_TEST.fullmatch(name)):
            wrong = _NO if _IS_TEST.fullmatch(name) else _YES
            trained = [value for value in values if value.casefold() in wrong]
        elif not names_sides:
            trained = []
        elif only_numbers:  # folds may be called `val_1` or `training_1`, but not `fold1_train`
            trained = [value for value in trained if not value[-1].isdecimal()]
        elif len(values) > 1:  # alone, "validation" is a common name for the held-out side
            trained += [value for value in values if _TUNED_ON.fullmatch(plain(value))]
        if name == "fold" and "-1" in values:  # as PredefinedSplit marks the rows that always train
            trained.append("-1")
        if _SPLITS.fullmatch(name) and values == ["0", "1"]:
            raise AnalysisError(
                f"{source} has the {name} 0 and 1. If one marks the rows that trained, remove those. If they "
                "are two folds, call the column `fold`."
            )
        if _LOADERS.fullmatch(name) and 1 < len(values) <= _MOST_SIDES:
            raise AnalysisError(
                f"{source} has the {name} {some(values, 5)}. Keep only the rows of the loader that was held "
                "out. If all were, remove the column."
            )
        if trained:
            raise AnalysisError(
                f'{source} has rows whose {name} is "{trained[0]}". Keep only those that no model trained '
                "on, stopped on or was chosen by. If the column means something else, rename it."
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
