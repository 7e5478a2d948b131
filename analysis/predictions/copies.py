"""Rows of a table of predictions that stand several times, for one person or for others."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from ...common.spellings import plain
from ..store import Finding
from .table import PredictionTable

_FEWEST_ANSWERS = 4  # that differ, for their counts to share a factor by no chance
_FEWEST_MATRICES = 10  # that differ, for nearly all to have a factor by no chance
_FEWEST_ERRORS = 3  # for two people's answers to begin alike by no chance
_SATURATED = 1e-4  # probabilities nearer to 0 or 1 fall together
_SPARSE = 100  # of the finest steps lie around a probability that no other meets by chance
_FEWEST_REPEATED = 10
_MANY, _FEW = 0.25, 0.05  # of a class's distinct probabilities are repeated


def copied_rows(table: PredictionTable) -> Iterator[Finding]:
    """One finding at most."""
    return islice((*_multiplied_rows(table), *_handed_on(table), *_of_others(table)), 1)


def oversampled_classes(table: PredictionTable) -> Iterator[Finding]:
    """A class whose rows repeat their probabilities, where another's do not. That flatters its precision."""
    if table.probabilities.empty:
        return
    rows = table.answers[["repeat", "label"]].assign(person=table.people, p=table.probabilities.max(axis=1))
    rows = rows.loc[rows["p"] < 1 - _SATURATED]
    finest = np.diff(np.unique(rows["p"].round(12))).min(initial=1)
    distinct = rows.value_counts().sort_index().reset_index(name="times")
    gaps = distinct.groupby(["repeat", "label", "person"])["p"].diff()
    is_repeated = (distinct["times"] > 1) & (gaps > _SPARSE * finest)
    by_class = is_repeated.groupby(distinct["label"]).agg(["mean", "sum"])
    if by_class["mean"].min() >= _FEW:
        return
    for label in by_class.index[(by_class["mean"] > _MANY) & (by_class["sum"] >= _FEWEST_REPEATED)]:
        yield Finding(
            "oversampled",
            f"Many rows of {label} repeat the same probability, as after oversampling. That flatters the "
            "scores. Give each real example once, and balance only the training side.",
            case=str(label),
        )


def _multiplied_rows(table: PredictionTable) -> Iterator[Finding]:
    """As after a merge with a table that has several rows for each person. Copies pass for more evidence."""
    answers = pd.concat([table.probabilities, table.numbers], axis=1)
    is_multiplied = _are_classes_multiplied(table) if answers.empty else _are_multiplied(table, answers)
    if is_multiplied:
        yield Finding(
            "copied_rows",
            "For most people, every answer stands several times, as after a merge. Give each example once.",
        )


def _are_multiplied(table: PredictionTable, answers: pd.DataFrame) -> bool:
    """Whether, for most people, the counts of their distinct answers share a factor."""
    rows = pd.concat([table.people, table.answers["repeat"], answers], axis=1, ignore_index=True)
    of_each = rows.value_counts().groupby(level=[0, 1])
    share_a_factor = (of_each.agg(np.gcd.reduce) > 1) & (of_each.size() >= _FEWEST_ANSWERS)
    return bool(np.asarray(share_a_factor).mean() > 0.5)


def _are_classes_multiplied(table: PredictionTable) -> bool:
    """The few counts of a confusion matrix often share a factor, so it takes nearly all who err.

    People with the same counts are one piece of evidence.
    """
    rows = table.answers[["repeat", "label", "predicted"]].assign(person=table.people)
    cells = rows.value_counts().sort_index()
    matrices = {tuple(own) for _, own in cells.groupby(level=["person", "repeat"]) if _has_an_error(own)}
    share_a_factor = [np.gcd.reduce(counts) > 1 for counts in matrices]
    return len(matrices) >= _FEWEST_MATRICES and bool(np.mean(share_a_factor) > 0.8)


def _has_an_error(cells: pd.Series) -> bool:
    return bool((cells.index.get_level_values("label") != cells.index.get_level_values("predicted")).any())


def _handed_on(table: PredictionTable) -> Iterator[Finding]:
    """A list that a loop never empties gives each person the answers of all before, which hide their own."""
    cells = pd.concat([table.answers[["label", "predicted"]], table.numbers], axis=1)
    codes = cells.groupby(list(cells)).ngroup().to_numpy()
    is_wrong = np.asarray(table.answers["label"] != table.answers["predicted"]) | (not table.numbers.empty)
    first = np.flatnonzero(table.answers["repeat"] == table.answers["repeat"].iloc[0])
    by_person = pd.Series(first).groupby(table.people.to_numpy()[first])
    rows = sorted((own.to_numpy() for _, own in by_person), key=len)
    handed_on = [
        len(shorter) < len(longer) and np.array_equal(codes[shorter], codes[longer[: len(shorter)]])
        for shorter, longer in pairwise(rows)
        if is_wrong[shorter].sum() >= _FEWEST_ERRORS
    ]
    if 2 * sum(handed_on) > max(len(handed_on), 2):
        yield Finding(
            "copied_rows",
            "Most people's rows begin with all those of another, as when a loop keeps adding to one list. "
            "Give each person only their own.",
        )


def _of_others(table: PredictionTable) -> Iterator[Finding]:
    """A recording's name may say whose it is. A bare number or letter may be that of a trial."""
    if "recording" not in table.groups:
        return
    names = {plain(name) for name in table.people.unique() if len(name) > 1 and not name.isdecimal()}
    pairs = sorted(set(zip(table.people, table.groups["recording"], strict=True)))
    named = [(person, own, names.intersection(plain(own).split("_"))) for person, own in pairs]
    foreign = [(person, own) for person, own, whose in named if whose and plain(person) not in whose]
    if 2 * len(foreign) > len(pairs):
        person, recording = foreign[0]
        yield Finding(
            "copied_rows",
            f"Most recordings bear another person's name, as {recording} does under {person}. Let each fold "
            "answer the examples of those whom it held out.",
        )
