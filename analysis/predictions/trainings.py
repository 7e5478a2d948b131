"""Refuses a table of predictions whose further columns show a random split, or several trainings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.columns import kind_of_column
from ..errors import AnalysisError

FOLDS = re.compile(
    r"(?!(inner|n|num)_)(\w+_|cv|outer|test|val)?k?fold(_?(id|idx|index|no|nr|num|number))?"
    r"|cv|outer|cv\w*(split|iter)\w*|split_?(id|idx|index|no|num|number)"
)
_FOLD_NAME = re.compile(r"(fold|resample|split)[\W_]*\d", re.IGNORECASE)  # as in Fold1, or preds_fold1.csv
_MAY_BE_TRAININGS = re.compile(
    r"run|rep|repeats?|repetition|replicate|iter(ation)?|trial|epoch|checkpoint|ckpt|seed|init|restart|round"
    r"|exp(eriment)?|version|attempt|training|member|job|model"
)
_MAY_BE_CANDIDATES = re.compile(r"features?|featureset|lr|depth|alpha|threshold|variant|arch\w*|params?")
_WAYS_OF_RECORDING = re.compile(
    r"take|recording|file|session|position|placement|location|side|hand|wrist|foot"
)
_MOST_CANDIDATES = 12
_MOST_FOLDS = 50


def named_folds(answers: pd.DataFrame) -> dict[str, NDArray[Any]]:
    return {"fold": answers["fold"].to_numpy()} if "fold" in answers else {}


@dataclass(frozen=True, eq=False)
class Answers:
    """The rows of a `PredictionTable`, to hold its further columns against."""

    source: str
    axis: str
    people: pd.Series
    answers: pd.DataFrame
    truth: pd.Series  # labels or targets
    of_numbers: bool

    def check(self, further: Mapping[str, NDArray[Any]]) -> None:
        self._check_folds(further)
        self._check_trainings(further)

    def _check_folds(self, further: Mapping[str, NDArray[Any]]) -> None:
        """Each person stands in one fold, by whichever column names folds."""
        named = named_folds(self.answers)
        for name, values in further.items():
            is_named_so = FOLDS.fullmatch(name) or name in ("iteration", "iter", "k")
            if is_named_so or ("inner" not in name and all(map(_FOLD_NAME.search, set(values)))):
                named[name] = values
        for name, values in named.items():
            folds = pd.Series(values).groupby([self.people, self.answers["repeat"]]).nunique()
            for (person, _), count in folds[folds > 1].items():  # pyright: ignore
                raise AnalysisError(
                    f"In {self.source}, {self.axis} {person} stands in {count} folds by the column {name}, "
                    "so the models trained on those whom they answer. Hold out whole people, as "
                    "LeaveOneGroupOut does. If the folds are further trainings, number them in a `repeat` "
                    "column."
                )

    def _check_trainings(self, further: Mapping[str, NDArray[Any]]) -> None:
        """Trainings that are taken for further examples are pooled, and the good ones hide a bad one."""
        for name, values in further.items():
            may_be_trainings = any(map(_MAY_BE_TRAININGS.fullmatch, name.split("_")))
            if may_be_trainings and self._repeats_under(values, self.answers["label"]):
                raise AnalysisError(
                    f"In {self.source}, each {self.axis} has as many examples of each class under every "
                    f"{name}. If those are trainings that answer the same examples, call the column "
                    "`repeat`. If they are other takes, call it `take`."
                )
            if self._may_be_candidates(name, values) and self._repeats_under(values, self.truth):
                raise AnalysisError(
                    f"In {self.source}, each {self.axis} has the same examples under every {name}, but a "
                    "verdict is about one model. Give each a table of its own. If one model answered them "
                    "all, call the column `device` or `take`."
                )
            if name != "take" and self._is_dealt_by(values, may_be_trainings):
                raise AnalysisError(
                    f"In {self.source}, {name} parts the rows evenly and scatters each {self.axis} over the "
                    "parts, as the folds of a random split do. Hold out whole people, as LeaveOneGroupOut "
                    "does. If it numbers their takes, call it `take`."
                )

    def _may_be_candidates(self, name: str, values: NDArray[Any]) -> bool:
        """Only a fixed protocol gives two conditions the same counts, and then everybody has them."""
        words = name.split("_")
        if len(set(values)) > _MOST_CANDIDATES:  # it numbers or measures the rows
            return False
        if kind_of_column(name) == "circumstance" or any(map(_WAYS_OF_RECORDING.fullmatch, words)):
            return False
        counts = pd.crosstab(self.people, self.answers["label"])
        counts_vary = len(counts.drop_duplicates()) > len(counts) / 2
        return counts_vary or any(map(_MAY_BE_CANDIDATES.fullmatch, words))

    def _is_dealt_by(self, values: NDArray[Any], may_be_trainings: bool) -> bool:
        """Whether these values have a k-fold's sizes, which the people's own parts do not explain.

        A split that is stratified by person leaves those parts nearly equal, so that takes a telling name.
        """
        if "fold" in self.answers or not 2 < len(set(values)) <= _MOST_FOLDS:
            return False
        sizes = pd.crosstab(self.answers["repeat"], values).to_numpy()
        parts = pd.crosstab(self.people, values).to_numpy()
        spread = np.ptp(parts, axis=1) * (np.count_nonzero(parts, axis=1) > 1)
        is_scattered = np.mean(spread > 1) > 0.5
        is_stratified = may_be_trainings and parts.all() and spread.any() and not np.ptp(sizes, axis=1).any()
        has_mixed_labels = (self.answers["label"].groupby(values).nunique() > 1).all() or self.of_numbers
        is_even = np.ptp(sizes, axis=1).max() <= 1
        return bool(is_even and (is_scattered or is_stratified) and has_mixed_labels)

    def _repeats_under(self, values: NDArray[Any], truth: Any) -> bool:
        """Whether most people have several of these values, and everyone each truth as often under each."""
        rows = self.answers.assign(person=self.people, value=values, label=truth)
        of_each = rows.groupby(["person", "repeat"])
        tables = [pd.crosstab(own["value"], own["label"]).to_numpy() for _, own in of_each]
        has_several = np.mean([len(counts) > 1 for counts in tables]) > 0.5
        return bool(has_several and all((counts == counts[0]).all() for counts in tables))
