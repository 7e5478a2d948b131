"""The measures that a rule can name: how each follows from scorings, and which way is better."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from ..measures import ERRORS, RANKING, error_measures
from ..stats import Requirement
from .scoring import Scoring, added, ranking

MAJORITY = "majority_right"  # 1 where the commonest answer is the one class of the scored data, else 0
FALSE_ALARMS = "false_alarms_per_hour"


@dataclass(frozen=True)
class Measure:
    """`of` takes one scoring, or several to pool, and a class or None. It is None where undefined."""

    name: str
    of: Callable[[Sequence[Scoring], Any], float | None]
    lower_is_better: bool = False
    takes_class: Literal["always", "may", "never"] = "never"
    is_share: bool = True  # it lies between 0 and 1
    is_metric: bool = False  # every run that has it stores it as a metric, so that no file need be read
    binds: bool = False  # `protocol.measure` may name it
    required: bool = True  # `protocol.require` may name it


def figure_for(wanted: Requirement, scorings: Sequence[Scoring]) -> float | None:
    """What the requirement is held against, over these scorings together. None where they cannot give it."""
    if wanted.group:
        scorings = [scoring.only(*wanted.group) for scoring in scorings]
    return KNOWN_MEASURES[wanted.measure].of(scorings, wanted.label)


def _of_matrix(name: str, scorings: Sequence[Scoring], _: None) -> float | None:
    return added(scorings).window_measures().get(name)


def _segment_f1(scorings: Sequence[Scoring], _: None) -> float | None:
    (scoring,) = scorings
    return scoring.measures().get("segment_f1")


def _majority(scorings: Sequence[Scoring], _: None) -> float:
    scoring = added(scorings)
    answers = scoring.counts.sum(axis=0)
    right = np.isin(scoring.about.trained, scoring.about.present)
    return float(answers[right].sum() > answers[~right].max(initial=0))


def _of_class(name: str, scorings: Sequence[Scoring], label: str) -> float | None:
    hits, misses, false = np.sum([scoring.outcomes(label) for scoring in scorings], axis=0)
    if not (hits + misses or any(label in scoring.about.present for scoring in scorings)):
        return None
    part, whole = {
        "precision": (hits, hits + false),
        "recall": (hits, hits + misses),
        "f1": (2 * hits, 2 * hits + misses + false),
    }[name]
    return float(part / max(1, whole))


def _specificity(scorings: Sequence[Scoring], label: str) -> float | None:
    *_, false, rejected = np.sum([scoring.against_the_rest(label) for scoring in scorings], axis=0)
    return float(rejected / (rejected + false)) if rejected + false else None


def _false_alarms(scorings: Sequence[Scoring], label: str) -> float | None:
    timed = [scoring for scoring in scorings if scoring.hours]
    if not timed:
        return None
    return sum(scoring.false_alarms(label) for scoring in timed) / sum(scoring.hours for scoring in timed)


def _of_ranking(name: str, scorings: Sequence[Scoring], label: str | None) -> float | None:
    return ranking(scorings, name, label)


def _of_errors(name: str, scorings: Sequence[Scoring], _: None) -> float | None:
    errors, answered = (np.concatenate(part) for part in zip(*map(Scoring.errors, scorings), strict=True))
    return error_measures(errors, answered)[name] if len(errors) else None


def _all_measures() -> Iterator[Measure]:
    for name in ("precision", "recall", "f1"):
        yield Measure(name, partial(_of_class, name), takes_class="always")
    yield Measure("specificity", _specificity, takes_class="always")
    yield Measure(FALSE_ALARMS, _false_alarms, lower_is_better=True, takes_class="always", is_share=False)
    for name in ("precision_present", "precision_macro", "recall_macro", "f1_macro", "accuracy"):
        yield Measure(name, partial(_of_matrix, name), is_metric=True, binds=True)
    for name in RANKING:
        yield Measure(name, partial(_of_ranking, name), takes_class="may", binds=True)
    for name in ("oops", "unknown_share"):
        of = partial(_of_matrix, name)
        yield Measure(name, of, lower_is_better=True, is_metric=True, required=name == "oops")
    for name in ERRORS:
        of = partial(_of_errors, name)
        yield Measure(name, of, lower_is_better=True, is_share=False, is_metric=True, binds=True)
    yield Measure("segment_f1", _segment_f1, is_metric=True, binds=True, required=False)
    yield Measure(MAJORITY, _majority, required=False)


KNOWN_MEASURES = {measure.name: measure for measure in _all_measures()}
