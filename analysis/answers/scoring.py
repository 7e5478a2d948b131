"""Whether claims hold; each system's faithfulness and coverage; the winner and the Pareto frontier."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..stats import Interval, bootstrap_interval, ratio_interval
from .answer import Answer, Claim, class_key, listed_values, quantity, spelled_number
from .estimators import COARSE_ACTIVITIES
from .extraction import extract_claims
from .lexicon import KINDS
from .mentions import Vocabulary, classes_by_fact, vocabulary_of

Extractor = Callable[[str, Vocabulary], Iterable[Claim]]

# 1: more is better
AXES = {"faithfulness": 1, "coverage": 1, "calibration_error": -1, "latency": -1, "cost": -1}
FEWEST_UNITS = 5  # a bootstrap over fewer is too narrow to name a winner


@dataclass(frozen=True)
class Rules:
    """How claims are checked: the share by which a number may be off, and which classes imply which."""

    tolerance: float = 0.10
    tolerances: Mapping[str, float] = field(default_factory=dict)  # by the claim's name
    taxonomy: Mapping[str, str] = field(default_factory=dict)  # class -> its parent

    def __post_init__(self) -> None:
        for tolerance in (self.tolerance, *self.tolerances.values()):
            if not 0 <= tolerance < math.inf:
                raise AnalysisError(f"the tolerance is {tolerance}. Give a share of 0 or more, such as 0.1.")
        for name in self._parents:
            _lineage(name, self._parents)

    @cached_property
    def _parents(self) -> dict[str, str]:
        links = ((class_key(child), class_key(parent)) for child, parent in self.taxonomy.items())
        return KINDS | {child: parent for child, parent in links if child != parent}

    def check(self, claim: Claim, answer: Answer) -> bool | None:
        """None where the facts can neither confirm nor refute the claim."""
        fact = answer.facts.get(claim.name)
        if fact is None or claim.value is None:
            return None
        true = quantity(fact)
        if true is None:
            parents = {**COARSE_ACTIVITIES, **self._parents} if answer.estimated else self._parents
            holds = _same_class(claim.value, listed_values(fact), parents)
        else:
            holds = self._close(claim, true)
        return None if holds is None else holds != claim.negated

    def _close(self, claim: Claim, true: float) -> bool | None:
        claimed = spelled_number(claim.value)
        if claimed is None:
            return None
        tolerance = (
            self.tolerances.get(claim.name, self.tolerance) if claim.tolerance is None else claim.tolerance
        )
        # 1.1 against 1 is exactly a tenth off, though floating point makes it a little more.
        return abs(claimed - true) / max(abs(true), 1e-6) <= tolerance + 1e-12


def _same_class(claimed: Any, true: list[Any], parents: Mapping[str, str]) -> bool | None:
    """A broader claim than the fact is true. A narrower one may be, so it cannot be checked."""
    name, facts = class_key(claimed), [class_key(fact) for fact in true]
    if any(name in _lineage(fact, parents) for fact in facts):
        return True
    if (number := quantity(claimed)) is not None and number in map(spelled_number, true):
        return None  # the number 1.1 does not say whether it was the code "1.1" or "1.10"
    return None if set(facts) & set(_lineage(name, parents)) else False


def _lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    line = [name]
    while (parent := parents.get(line[-1], line[-1])) != line[-1]:
        if parent in line:
            raise AnalysisError(
                f"the taxonomy has the circle {' → '.join([*line, parent])}. Remove one link."
            )
        line.append(parent)
    return line


@dataclass(frozen=True)
class SystemScore:
    """Means over answers. What is not estimable is None."""

    system: str
    split: str
    answers: int
    checked_answers: int  # those with a claim that could be checked
    faithfulness: float | None  # over the checked answers
    coverage: float
    strict_faithfulness: float  # over all answers, one with nothing to check counting 0
    calibration_error: float | None
    latency: float | None
    cost: float | None
    intervals: dict[str, Interval]
    resampled: str  # "subjects" or "answers"
    units: int  # how many of them had something to check
    on_frontier: bool = False


@dataclass(frozen=True)
class AnswerScores:
    """What `score_answers` gives: each system's scores, their comparison, and every claim's outcome."""

    systems: tuple[SystemScore, ...]  # the most faithful first
    winner: str | None
    reason: str  # for the winner, or for there being none
    frontier: tuple[str, ...]
    frontier_axes: tuple[str, ...]  # those that every system has
    notes: tuple[str, ...]
    claims: pd.DataFrame = field(repr=False)  # system, id, name, claimed, negated, true, outcome


def score_answers(
    answers: Sequence[Answer], rules: Rules | None = None, extractor: Extractor = extract_claims
) -> AnswerScores:
    """Checks each answer's claims against its facts, and compares the systems.

    `extractor` finds the claims of answers that have only a text.
    """
    rules = rules or Rules()
    by_system = answers_by_system(answers)
    classes = classes_by_fact(answers)
    systems, rows = [], []
    for given in by_system.values():
        outcomes = []
        for answer in given:
            claims = _claims(answer, classes, rules, extractor)
            outcomes.append([rules.check(claim, answer) for claim in claims])
            rows += [_row(answer, *checked) for checked in zip(claims, outcomes[-1], strict=True)]
        systems.append(_system_score(given, outcomes))
    systems.sort(key=lambda system: 1 if system.faithfulness is None else -system.faithfulness)
    axes, frontier = _frontier(systems)
    winner, reason = _winner(systems, [{answer.id for answer in given} for given in by_system.values()])
    table = pd.DataFrame(
        rows, columns=pd.Index(["system", "id", "name", "claimed", "negated", "true", "outcome"])
    )
    marked = tuple(replace(system, on_frontier=system.system in frontier) for system in systems)
    return AnswerScores(marked, winner, reason, frontier, axes, _notes(by_system, table), table)


def answers_by_system(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """In one order, whatever the file's, so that the seeded intervals do not depend on it."""
    if not answers:
        raise AnalysisError("there are no answers. Give one JSON object per line.")
    grouped: dict[str, list[Answer]] = {}
    for answer in sorted(answers, key=lambda answer: (answer.system, answer.id)):
        given = grouped.setdefault(answer.system, [])
        if given and given[-1].id == answer.id:
            raise AnalysisError(
                f'system "{answer.system}" answers the id "{answer.id}" twice. Give each question its own id.'
            )
        given.append(answer)
    return grouped


def _claims(
    answer: Answer, classes: dict[str, set[str]], rules: Rules, extractor: Extractor
) -> tuple[Claim, ...]:
    if answer.claims is not None:
        return answer.claims
    return tuple(extractor(answer.text or "", vocabulary_of(answer, classes, rules.taxonomy)))


def _row(answer: Answer, claim: Claim, holds: bool | None) -> tuple[Any, ...]:
    outcome = {True: "passed", False: "failed", None: "unchecked"}[holds]
    true = answer.facts.get(claim.name)
    return answer.system, answer.id, claim.name, claim.value, claim.negated, true, outcome


def _system_score(answers: list[Answer], outcomes: list[list[bool | None]]) -> SystemScore:
    passed, failed = (np.array([row.count(kind) for row in outcomes]) for kind in (True, False))
    checked = passed + failed > 0
    strict = passed / np.maximum(passed + failed, 1)
    values = {
        "faithfulness": np.where(checked, strict, np.nan),
        "coverage": (passed + failed) / np.array([max(len(row), 1) for row in outcomes]),
        "strict_faithfulness": strict,
        "latency": np.array([answer.latency for answer in answers], dtype=float),
        "cost": np.array([answer.cost for answer in answers], dtype=float),
    }
    # An answer without a subject is a unit of its own.
    unit = pd.factorize(pd.Series([answer.subject or index for index, answer in enumerate(answers)]))[0]
    results = {name: mean_over_units(column, unit) for name, column in values.items()}
    confidence = np.array([answer.confidence for answer in answers], dtype=float)
    results["calibration_error"] = _calibration_error(confidence, values["faithfulness"], unit)
    means: dict[str, Any] = {name: mean for name, (mean, _) in results.items()}
    return SystemScore(
        system=answers[0].system,
        split="; ".join(sorted({answer.split or "not stated" for answer in answers})),
        answers=len(answers),
        checked_answers=int(checked.sum()),
        **means,
        intervals={name: interval for name, (_, interval) in results.items()},
        resampled="subjects" if any(answer.subject for answer in answers) else "answers",
        units=len(set(unit[checked])),
    )


def mean_over_units(values: np.ndarray, unit: np.ndarray) -> tuple[float | None, Interval]:
    """The mean of the values that are not NaN, and its interval from resampling whole units."""
    known = ~np.isnan(values)
    if not known.any():
        return None, None
    unit = np.unique(unit[known], return_inverse=True)[1]
    return float(values[known].mean()), ratio_interval(np.bincount(unit, values[known]), np.bincount(unit))


def _calibration_error(
    confidence: np.ndarray, truth: np.ndarray, unit: np.ndarray
) -> tuple[float | None, Interval]:
    """The expected calibration error over ten bins of equal width."""
    known = ~np.isnan(confidence - truth)
    if not known.any():
        return None, None
    unit = np.unique(unit[known], return_inverse=True)[1]
    sizes = np.bincount(unit)
    gaps = np.zeros((10, len(sizes)))
    np.add.at(gaps, (np.minimum(confidence[known] * 10, 9).astype(int), unit), (confidence - truth)[known])

    def error(rows: np.ndarray) -> np.ndarray:
        return sum(abs(gap[rows].sum(axis=1)) for gap in gaps) / sizes[rows].sum(axis=1)

    return float(error(np.arange(len(sizes))[None])[0]), bootstrap_interval(len(sizes), error)


def _frontier(systems: list[SystemScore]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    scored = [system for system in systems if system.faithfulness is not None]
    axes = tuple(axis for axis in AXES if scored and all(getattr(s, axis) is not None for s in scored))
    points = np.array([[AXES[axis] * getattr(system, axis) for axis in axes] for system in scored]).round(12)
    beaten = [((points >= point).all(axis=1) & (points > point).any(axis=1)).any() for point in points]
    return axes, tuple(system.system for system, out in zip(scored, beaten, strict=True) if not out)


def _winner(systems: list[SystemScore], questions: list[set[str]]) -> tuple[str | None, str]:
    best, *others = systems
    if not others:
        return None, "there is only one system"
    if len({system.split for system in systems}) > 1:
        return None, "the systems were scored under different split policies"
    if any(ids != questions[0] for ids in questions) and not _disjoint(questions):
        return None, "the systems did not all answer the same ids"
    for system in systems:
        if system.units < FEWEST_UNITS:
            enough = f"{FEWEST_UNITS} {system.resampled}"
            return None, f'"{system.system}" has checked claims for fewer than {enough}'
    for measure in ("faithfulness", "strict_faithfulness"):
        for other in others:
            ours, theirs = best.intervals[measure], other.intervals[measure]
            if not (ours and theirs and ours[0] > theirs[1] + 1e-12):
                interval = f'the {measure.replace("_", " ")} interval of "{best.system}"'
                return None, f'{interval} is not wholly above that of "{other.system}"'
    return best.system, "its intervals of faithfulness and strict faithfulness lie above all others"


def _disjoint(questions: list[set[str]]) -> bool:
    return sum(map(len, questions)) == len(set().union(*questions))


def _notes(by_system: dict[str, list[Answer]], claims: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if unchecked := Counter(claims.loc[claims["outcome"] == "unchecked", "name"]):
        names = ", ".join(f"{name} ×{count}" for name, count in unchecked.most_common(6))
        notes.append(f"Claims that the facts could not check, the most frequent first: {names}.")
    failed = claims.loc[claims["outcome"] == "failed", ["name", "true"]].to_numpy()
    if codes := {name for name, true in failed if isinstance(true, str) and spelled_number(true) is not None}:
        notes.append(
            f"Facts written as text are classes, and must match exactly: {', '.join(sorted(codes))}. "
            "Write a quantity without quotes to give it a tolerance."
        )
    if len(by_system) > 1 and _disjoint([{answer.id for answer in given} for given in by_system.values()]):
        notes.append("The systems share no id, so it is not known that they answered the same questions.")
    for system, given in by_system.items():
        for name in ("subject", "confidence", "latency", "cost"):
            if 0 < (stated := sum(getattr(answer, name) is not None for answer in given)) < len(given):
                notes.append(f'Only {stated} of the {len(given)} answers of "{system}" give a {name}.')
    if any(answer.estimated for given in by_system.values() for answer in given):
        notes.append("Some facts are estimates from the signal, and their errors count against the systems.")
    return tuple(notes)
