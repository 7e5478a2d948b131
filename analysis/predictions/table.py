"""Finds the columns of a table of predictions, and refuses one that would give a wrong verdict."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.columns import kind_of_column
from ...common.spellings import alike, names_people, plain
from ..errors import AnalysisError, some
from .coding import refuse_other_codes, refuse_swapped_probabilities
from .further import (
    refuse_counts,
    refuse_fewer_people,
    refuse_rivals,
    refuse_several_models,
    refuse_several_quantities,
)
from .sides import refuse_known_people, refuse_made_up_rows, refuse_random_splits, refuse_strangers
from .trainings import FOLDS, Answers, named_folds

SUBJECT = "subject"
TARGET = "target"  # the column of a true number; and the one class of a table that has numbers
PREDICTED = ("predicted", "y_pred", "prediction", "predicted_label", "pred")
_TRUTHS = ("label", "y_true", "true", "true_label", "truth", "actual")
_SEEDS = ("seed", "random_seed", "random_state")
_CONFIDENCE = ("confidence", "conf", "certainty", "max_prob", "max_proba", "max_probability")
_ROLES = {  # each with its names, in order of preference
    "label": (*_TRUTHS, "obs", TARGET),
    "predicted": PREDICTED,
    "repeat": ("repeat", *_SEEDS),
    "fold": ("fold", "outer_fold"),
    "id": ("id",),
}
_PROBABILITY = re.compile(r"\s*p\s*[(\uff08](.*)[)\uff09]\s*", re.DOTALL | re.IGNORECASE)
_CHANCE = re.compile(r"(^|_)(prob(a|s|ability)?|softmax)(\d*$|_)|^(p|score)(_|\d+$)")
_MISSING = re.compile(r"|NA|nan|NaN|NAN|(?i:<na>|#?n/a|#[a-z/0]+[!?])")  # "Nan" and "null" may be names
_MOST_GROUPS = 50  # of a further column, for it to be kept
_FEW_GRADES = 10
_MOST_CLASSES = 1000
_MOST_PEOPLE = 2000


def is_predictions(columns: Iterable[str]) -> bool:
    """Whether a table with these columns holds predictions, and not the scores of runs."""
    names = set(map(_column_name, columns))
    return names.isdisjoint(("precision_macro", "precision_present")) and not names.isdisjoint(
        (*PREDICTED, *_ROLES["label"])
    )


def probability_of(column: str) -> str | None:
    """The class whose probability a column such as `p(walk)` holds."""
    match = _PROBABILITY.fullmatch(column)
    return match[1].strip() if match else None


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """A row for each example and repeat. All cells are text, and the index counts the rows from 0."""

    source: str  # names it
    axis: str  # of the people
    groups: pd.DataFrame  # the people, and further columns with few values
    answers: pd.DataFrame  # `label`, `predicted` and `repeat`; and `fold` and `id` where it has them
    probabilities: pd.DataFrame  # a column for each class, or none
    numbers: pd.DataFrame  # `target` and `estimate`, where numbers are predicted; else nothing
    confidence: NDArray[np.float64]  # in each answer, where a further column has it; else nothing

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        source: str = "the table",
        people: str | None = None,
        of_numbers: bool = False,
    ) -> "PredictionTable":
        """`people` names their column, where its name does not tell. Errors name a row by its index.

        With `of_numbers`, its true and predicted values are numbers and no classes.
        """
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise AnalysisError(f"{source} has no rows. It takes a frame with a row for each prediction.")
        chances = [name for name in frame if probability_of(str(name)) is not None]
        others = frame.drop(columns=chances)
        others = others.rename(columns=_column_name).drop(columns="", errors="ignore")
        if doubled := [
            *others.columns[others.columns.duplicated()],
            *frame.columns[frame.columns.duplicated()],
        ]:
            raise AnalysisError(f'{source} has several columns named "{doubled[0]}". Rename all but one.')
        person = _people_column(list(others), people, source)
        axis = SUBJECT if names_people(person) else person
        roles = _roles(list(others), source)
        if "y_true" in others and "y_pred" in others:
            roles |= {"label": "y_true", "predicted": "y_pred"}
        elif of_numbers:  # beside another truth, `label` is the examples' class
            truths = [name for name in (TARGET, *_TRUTHS) if name in others and name != "label"]
            roles["label"] = next(iter(truths), roles["label"])
            refuse_rivals(others, roles["label"], truths, source, of_numbers)
        else:
            refuse_rivals(others, roles["label"], _TRUTHS, source, of_numbers)
        refuse_rivals(others, roles["predicted"], PREDICTED, source, of_numbers)
        if "id" in roles and _is_of_people(others["id"], others[person], others[roles["label"]]):
            del roles["id"]
        splits = set(_texts(others["split"])) if "split" in others else set()
        if splits and splits != {"0", "1"} and all(text.isdecimal() for text in splits):
            roles.setdefault("fold", "split")
        answers = pd.DataFrame({role: _filled(others[name], source) for role, name in roles.items()})
        if roles.get("repeat") in _SEEDS:
            answers["repeat"] = _numbered_seeds(answers["repeat"], _texts(others[person]))
        answers = _in_one_spelling(answers)
        numbers = _numbers(others[roles["label"]], others[roles["predicted"]], source, of_numbers)
        if of_numbers:
            answers = answers.assign(label=TARGET, predicted=TARGET)
        taken = {person, axis, "predicted", *roles.values()}
        if not of_numbers:
            taken.add("label")
        further = {name: _texts(others[name]) for name in others if name not in taken}
        refuse_strangers(further | named_folds(answers), source)
        refuse_made_up_rows(further, source)
        refuse_several_models(further, answers, source)
        if of_numbers:
            refuse_several_quantities(further, source)
        names = _filled(others[person], source)
        refuse_random_splits(further | named_folds(answers), source)
        refuse_known_people(further, names, source)
        refuse_fewer_people(further, names, person, source)
        refuse_counts(further, answers.assign(person=names), source)
        kept = {name: own for name, own in further.items() if name == "recording" or _is_group(name, own)}
        table = cls(
            source=source,
            axis=axis,
            groups=pd.DataFrame({axis: names, **kept}),
            answers=answers if "repeat" in answers else answers.assign(repeat="0"),
            probabilities=_probabilities(frame[chances], set(answers["label"]), source),
            numbers=numbers,
            confidence=_confidence(further, set(answers["label"])),
        )
        if not of_numbers:
            table._check_classes()
            refuse_other_codes(table.answers, table.probabilities, source)
            refuse_swapped_probabilities(table.answers, table.probabilities, source)
        table._check_people()
        truth = numbers[TARGET] if of_numbers else answers["label"]
        Answers(source, axis, table.people, table.answers, pd.Series(truth), of_numbers).check(further)
        table._check_examples(frame.index)
        return table

    @property
    def people(self) -> pd.Series:
        """Each row's person."""
        return self.groups.loc[:, self.axis]

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """All that are true, predicted or given a probability. Each counts as trained."""
        named = {*self.answers["label"].unique(), *self.answers["predicted"].unique(), *self.probabilities}
        return tuple(sorted(named, key=lambda name: (len(name) if name.isdecimal() else np.inf, name)))

    @cached_property
    def counts(self) -> pd.DataFrame:
        """[people, labels]: the examples of one repeat."""
        first = self.answers["repeat"] == self.answers["repeat"].iloc[0]
        return pd.crosstab(self.people[first], self.answers["label"][first])

    @cached_property
    def digest(self) -> str:
        """Of each person's answers, in whatever order the rows stand."""
        columns = [self.people, self.answers[["label", "predicted", "repeat"]], self.probabilities]
        columns += [self.numbers] if len(self.numbers) else []
        rows = pd.util.hash_pandas_object(pd.concat(columns, axis=1), index=False)  # pyright: ignore
        return hashlib.sha256(np.sort(rows.to_numpy()).tobytes()).hexdigest()[:16]

    def _check_classes(self) -> None:
        labels = set(self.answers["label"].unique())
        predicted = set(self.answers["predicted"].unique())
        if len(labels) < 2:
            raise AnalysisError(f'{self.source} has only the label "{min(labels)}". A verdict needs two.')
        if labels.isdisjoint(predicted) or len(self.classes) > _MOST_CLASSES:
            raise AnalysisError(
                f"In {self.source}, label has {some(sorted(labels), 5)} and predicted has "
                f"{some(sorted(predicted), 5)}. Both must name the same classes, and at most "
                f"{_MOST_CLASSES:,}."
            )
        for spellings in alike(self.classes):
            if not labels.issuperset(spellings):
                raise AnalysisError(
                    f"{self.source} spells one class as {_quoted(spellings)}. Use one of them."
                )
        lacking = [f"p({name})" for name in self.classes if name not in self.probabilities]
        if lacking and not self.probabilities.empty:
            raise AnalysisError(
                f"{self.source} has probabilities, but not {some(lacking, 5)}. Give all or none."
            )

    def _check_people(self) -> None:
        names = self.people.unique()
        if not 1 < len(names) <= _MOST_PEOPLE:
            raise AnalysisError(
                f"{self.source} has {len(names):,} of {self.axis}, but a verdict takes from 2 to "
                f"{_MOST_PEOPLE:,}."
            )
        for spellings in alike(names):
            raise AnalysisError(
                f"{self.source} has the {self.axis} {_quoted(spellings)}. If that is one, use one spelling. "
                "If not, give them names that differ more."
            )

    def _check_examples(self, rows: pd.Index) -> None:
        """Each example must stand once in each repeat."""
        keys = [self.people, self.answers["label"], self.answers["repeat"]]
        counts = self.people.groupby(keys).size().unstack(fill_value=0)
        for (person, label), own in counts.loc[counts.min(axis=1) < counts.max(axis=1)].iterrows():  # pyright: ignore
            raise AnalysisError(
                f'In {self.source}, {self.axis} {person} has {own.max()} examples of "{label}" in repeat '
                f"{own.idxmax()}, but {own.min()} in repeat {own.idxmin()}. Each repeat must answer them all."
            )
        if "id" in self.answers:
            named = self.groups.assign(repeat=self.answers["repeat"], id=self.answers["id"])
            # Ids that begin anew in each recording or take stand for several people, or several labels.
            truth = self.answers["label"] if self.numbers.empty else self.numbers["target"]
            owners = pd.DataFrame({"person": self.people, "truth": truth})
            if (owners.groupby(named["id"]).nunique() == 1).to_numpy().all():
                devices = [name for name in self.groups if kind_of_column(str(name)) == "circumstance"]
                named = named[["repeat", "id", *devices]]
            for row in np.flatnonzero(named.duplicated()):
                raise AnalysisError(
                    f'{self.source}, row {rows[row]} answers the id "{named["id"][row]}" again. '
                    "Remove it, or number the trainings in a `repeat` column. If `id` does not name single "
                    "examples, rename that column."
                )
            # Ids that only number the rows stand once, and those of examples in every repeat.
            times = self.answers["repeat"].groupby([self.people, self.answers["id"]]).nunique()
            if len(set(times)) > 1:
                raise AnalysisError(
                    f"In {self.source}, the repeats answer different ids, as after a random split for each. "
                    "Hold out whole people, and let each repeat answer all their examples."
                )


def _column_name(header: object) -> str:
    """`isTrain` and `Is train` are both `is_train`."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(header)))


def _is_of_people(ids: Any, people: Any, truths: Any) -> bool:
    """Whether a column `id` names people. An example has one truth, and a person may have several."""
    if ids.name == people.name:
        return True
    return ids.groupby(people).nunique().max() == 1 and truths.groupby(people).nunique().max() > 1


def _people_column(columns: list[str], named: str | None, source: str) -> str:
    if named is None:
        found = [name for name in columns if names_people(name)]
    else:
        found = [name for name in columns if name == _column_name(named)]
    if SUBJECT in found:
        return SUBJECT
    if len(found) != 1:
        raise AnalysisError(
            f"{source} has the columns {some(columns, 20)}. Exactly one must name the people. Call it "
            "subject, or give its name as --people, which in Python is people=."
        )
    return found[0]


def _roles(columns: list[str], source: str) -> dict[str, str]:
    """The column of each role that has one."""
    roles = {role: name for role, names in _ROLES.items() for name in reversed(names) if name in columns}
    for name in filter(FOLDS.fullmatch, columns):
        roles.setdefault("fold", name)
    for role in ("label", "predicted"):
        if role not in roles:
            raise AnalysisError(f'{source} has no column "{role}". Its columns: {some(columns, 20)}.')
    return roles


def _numbered_seeds(seeds: Any, people: NDArray[Any]) -> Any:
    """Where each fold had seeds of its own, their places among those. Otherwise the seeds themselves."""
    of_each = set(seeds.groupby(people).agg(frozenset))
    if len(of_each) == 1 or sum(map(len, of_each)) > len(set(seeds)):
        return seeds
    return seeds.map({seed: str(place) for own in of_each for place, seed in enumerate(sorted(own))})


def _in_one_spelling(answers: pd.DataFrame) -> pd.DataFrame:
    """A comparison such as `p > 0.5` answers True where the label is 1."""
    labels = set(answers["label"])
    predicted = set(answers["predicted"])
    for spelling in ({"false": "0", "true": "1"}, {"0": "False", "1": "True"}):
        if labels <= set(spelling.values()) and {text.lower() for text in predicted} <= set(spelling):
            return answers.assign(predicted=[spelling[text.lower()] for text in answers["predicted"]])
    return answers


def _texts(column: Any) -> NDArray[Any]:
    """Empty where a cell is missing."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists
        return np.full(len(column), "", dtype=object)
    return np.array([*map(_text, distinct), ""], dtype=object)[codes]


def _text(value: object) -> str:
    """A whole number has no decimals, so that 3.0 is 3."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())


def _filled(column: Any, source: str) -> NDArray[Any]:
    texts = _texts(column)
    missing = [text for text in set(texts) if _MISSING.fullmatch(text)]
    if (empty := np.isin(texts, missing)).any():
        raise AnalysisError(
            f"{source}, row {column.index[empty.argmax()]} has no {column.name}; {empty.sum():,} rows in "
            "all. Fill it in: leaving out what a model could not answer would flatter it."
        )
    return texts


def _numbers(true: Any, predicted: Any, source: str, wanted: bool) -> pd.DataFrame:
    """Both columns as numbers, if those are `wanted`. If not, predictions that are fractions are refused."""
    numbers = pd.DataFrame(
        {
            name: np.asarray(
                pd.to_numeric(column if wanted else _with_points(column), errors="coerce"), float
            )
            for name, column in ((TARGET, true), ("estimate", predicted))
        }
    )
    if not wanted:
        fractions = numbers["estimate"].loc[numbers["estimate"] % 1 > 0]
        if fractions.nunique() > _MOST_GROUPS or len(set(fractions) - set(numbers[TARGET])):
            raise AnalysisError(
                f"{source} has predictions such as {fractions.iloc[0]:g}, which are numbers and no classes. "
                "Give the largest error that will do, as --ceiling, which in Python is ceiling=."
            )
        return pd.DataFrame()
    for row, place in np.argwhere(~np.isfinite(numbers.to_numpy())):
        column = (true, predicted)[place]
        raise AnalysisError(
            f'{source}, row {column.index[row]}: {column.name} is "{column.iloc[row]}", and no number.'
        )
    # A count or a grade may be right every time, but no model hits so many fractions.
    fractions = numbers[TARGET].loc[numbers[TARGET] % 1 > 0]
    copies = (numbers[TARGET], *(numbers[TARGET].round(decimals) for decimals in range(7)))
    rounding = np.minimum(1e-7 * numbers[TARGET].abs(), 1e-4 * np.std(numbers[TARGET]))  # of 32 bits
    is_copy = any(np.all(np.abs(numbers["estimate"] - copy) <= rounding) for copy in copies)
    if fractions.nunique() > _MOST_GROUPS and len(set(numbers["estimate"])) > _FEW_GRADES and is_copy:
        raise AnalysisError(
            f"In {source}, {predicted.name} is a copy of {true.name}. Give the model's answers."
        )
    return numbers


def _with_points(column: Any) -> Any:
    return column.astype(str).str.replace(",", ".")


def _is_group(name: str, texts: NDArray[Any]) -> bool:
    return name not in ("start", "end") and len(set(texts)) <= _MOST_GROUPS and any(texts)


def _confidence(further: Mapping[str, Any], labels: set[str]) -> NDArray[np.float64]:
    """From a column of it, or from probabilities that are not named `p(CLASS)`. Else empty."""

    def numbers(name: str) -> NDArray[np.float64]:
        return np.asarray(pd.to_numeric(further[name], errors="coerce"), dtype=float)

    if named := [name for name in _CONFIDENCE if name in further]:
        return numbers(named[0])
    classes = set(map(_column_name, labels))
    chances = [numbers(name) for name in further if name in classes or _CHANCE.search(name)]
    if len(chances) == 1 and len(labels) == 2:
        chances.append(1 - chances[0])
    if len(chances) > 1 and np.allclose(np.sum(chances, axis=0), 1, atol=0.02):
        return np.max(chances, axis=0)
    return np.empty(0)


def _probabilities(columns: Any, labels: set[str], source: str) -> pd.DataFrame:
    """By class. A header may have changed the case of a class's name."""
    by_lower_case = {label.casefold(): label for label in labels}
    chances = {}
    for name, column in columns.items():
        numbers = np.asarray(pd.to_numeric(column, errors="coerce"), dtype=np.float64)
        if (wrong := ~((numbers >= 0) & (numbers <= 1))).any():
            row = wrong.argmax()
            raise AnalysisError(
                f"{source}, row {column.index[row]}: {name} is {column.iloc[row]}, but must be from 0 to 1."
            )
        label = _text(probability_of(name))
        chances[label if label in labels else by_lower_case.get(label.casefold(), label)] = numbers
    if len(labels) == 2 and len(lacking := labels - set(chances)) == len(chances) == 1:
        chances[lacking.pop()] = 1 - next(iter(chances.values()))
    return pd.DataFrame(chances, index=pd.RangeIndex(len(columns))).sort_index(axis=1)


def _quoted(names: Iterable[str]) -> str:
    return " and ".join(f'"{name}"' for name in names)
