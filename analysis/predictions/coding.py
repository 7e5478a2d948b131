"""Refuses a table of predictions whose columns name the classes differently. A good model would fail."""

import numpy as np
import pandas as pd

from ..errors import AnalysisError

_FEWEST_ROWS = 10
_STANDARD_ERRORS = 5
_ROUNDING = 1e-6


def refuse_other_codes(answers: pd.DataFrame, probabilities: pd.DataFrame, source: str) -> None:
    """Each label has an answer of its own, but not by its name, as where 1 to 6 meet an argmax of 0 to 5."""
    if not probabilities.empty:
        return
    counts = pd.crosstab(answers["label"], answers["predicted"])
    usual = counts.idxmax(axis=1)
    if not usual.is_unique or counts.shape[0] != counts.shape[1]:
        return
    for label, answer in usual.items():
        if answer not in counts.index:
            raise AnalysisError(
                f'In {source}, the label "{label}" is mostly answered as "{answer}", which is never a label. '
                "Use the same names or numbers in both columns."
            )


def refuse_swapped_probabilities(answers: pd.DataFrame, probabilities: pd.DataFrame, source: str) -> None:
    """Under any threshold, a class is likelier where it is the answer."""
    for name, column in probabilities.items():
        chances = column.to_numpy(dtype=float)
        is_answer = np.asarray(answers["predicted"] == name)
        if min(is_answer.sum(), (~is_answer).sum()) < _FEWEST_ROWS:
            continue
        answered = chances[is_answer]
        elsewhere = chances[~is_answer]
        error = np.sqrt(answered.var() / len(answered) + elsewhere.var() / len(elsewhere))
        if elsewhere.mean() - answered.mean() > _STANDARD_ERRORS * error + _ROUNDING:
            raise AnalysisError(
                f'In {source}, p({name}) is lower where "{name}" is predicted than elsewhere. It seems to be '
                "the probability of another class."
            )
