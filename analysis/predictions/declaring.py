"""Gives a table of predictions what a trained study has: a declaration, and a scoring for each run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError, some
from ..measures import ERRORS
from ..store import (
    KNOWN_MEASURES,
    Declaration,
    DeclaredFold,
    DeclaredPerson,
    DeclaredPopulation,
    Ensemble,
    RunRecord,
    ScoredData,
    Scoring,
    TargetRange,
)
from ..store import format as fmt
from ..tables import HELDOUT, ROTATION
from ..verdict import Limits, is_diagnosis, person_rule
from .doubts import doubts
from .folds import independent_folds
from .table import PredictionTable


@dataclass(frozen=True)
class DeclaredTable:
    """A declaration, and its runs. A run is the answers of one repeat on one fold."""

    declaration: Declaration
    runs: Sequence[tuple[RunRecord, Scoring]]


def declare_predictions(table: PredictionTable, limits: Limits, share: float) -> DeclaredTable:
    """The claim that the table can bear: the rule of these limits, for this share of new people."""
    _check_claim(table, limits, share)
    answers = table.answers
    models = answers.groupby(["repeat", "fold"]).ngroup() if "fold" in answers else None
    folds, caveat = independent_folds(table.people, models, share)
    by_label = table.numbers.empty and is_diagnosis(table.counts > 0)
    if by_label and limits.measure != Limits.measure:
        raise AnalysisError(
            f"The measure is {limits.measure}, but nearly each {table.axis} has one class. Leave it out: "
            "each class then gets a bound of its own."
        )
    data = _digest(table.counts.to_dict("split"))
    rows_of = table.people.groupby(table.people).indices
    declared = []
    runs = []
    for names in folds:
        people = [_person(table, name, limits, by_label) for name in names]
        answered = answers.iloc[np.sort(np.concatenate([rows_of[name] for name in names]))]
        repeats = [own.index.to_numpy() for _, own in answered.groupby("repeat")]
        keys = [_digest([table.digest, names, repeat]) for repeat in range(len(repeats))]
        fold = declare_people(table.axis, people, keys)
        fold = replace(fold, trained=table.classes, present=_among(table.classes, people))
        declared.append(fold)
        for repeat, rows in enumerate(repeats):
            runs.append((_record(table, fold, repeat, data), _scoring(table, fold, rows)))
    declaration = Declaration(
        config={"protocol.measure": limits.measure},
        source=table.source,
        data=data,
        imported=True,
        imported_predictions=True,
        stages=(),
        population=DeclaredPopulation(
            axis=table.axis, share=share, by_label=by_label, given_models=bool(caveat), folds=tuple(declared)
        ),
        repeats=0,
        configurations=(table.digest,),
        findings=(*filter(None, [caveat]), *doubts(table)),
        candidate=table.digest,
    )
    return DeclaredTable(declaration, runs)


def declare_people(axis: str, people: Sequence[DeclaredPerson], run_keys: Sequence[str]) -> DeclaredFold:
    """The fold that holds these people out, with the imported runs that scored them."""
    names = tuple(person.name for person in people)
    fold = DeclaredFold(
        name=f"each {axis}",
        split=_digest([axis, names]),
        held_out={axis: names},
        ensemble=Ensemble(run_keys=tuple(run_keys), seeds=(None,) * len(run_keys)),
    )
    if len(people) > 1:
        return replace(fold, people=tuple(people))
    (person,) = people
    return replace(fold, rule=person.rule, labelled=person.labelled)


def _check_claim(table: PredictionTable, limits: Limits, share: float) -> None:
    if not 0 < share <= 0.99:
        raise AnalysisError(f"share is {share}, but must be above 0 and at most 0.99.")
    binding = [name for name, measure in KNOWN_MEASURES.items() if measure.binds and name != "segment_f1"]
    if limits.measure not in binding:
        raise AnalysisError(f'The measure is "{limits.measure}", but must be one of {some(binding, 20)}.')
    if (limits.measure in ERRORS) != (limits.ceiling is not None) or not 0 < (limits.ceiling or 1) < np.inf:
        raise AnalysisError(f"The measures {some(ERRORS, 3)} take a ceiling above 0, and no other one does.")
    if limits.ceiling is not None and (limits.k or limits.floor or limits.recall_floor):
        raise AnalysisError("A ceiling is for numbers, and a floor or k for classes. Give one kind.")
    if not KNOWN_MEASURES[limits.measure].is_metric and table.probabilities.empty:
        raise AnalysisError(f"{limits.measure} needs the columns p(CLASS), which {table.source} lacks.")
    person_rule(limits, table.classes, table.classes, by_label=False)  # refuses a limit out of range


def _person(table: PredictionTable, name: str, limits: Limits, by_label: bool) -> DeclaredPerson:
    labelled = {str(label): int(count) for label, count in table.counts.loc[name].items() if count}
    present = tuple(label for label in table.classes if label in labelled)
    rule = person_rule(limits, present, table.classes, by_label)
    return DeclaredPerson(
        name=name, present=present, unknown=(), recordings=None, labelled=labelled, rule=rule
    )


def _among(classes: Sequence[str], people: Sequence[DeclaredPerson]) -> tuple[str, ...]:
    return tuple(label for label in classes if any(label in person.present for person in people))


def _record(table: PredictionTable, fold: DeclaredFold, repeat: int, data: str) -> RunRecord:
    assert fold.ensemble is not None
    return RunRecord(
        run_key=fold.ensemble.run_keys[repeat],
        config_hash=table.digest,
        stage=fold.name,
        role=ROTATION,
        repeat=repeat,
        data=data,
        split=fold.split,
        declaration=0,
        hyperparameters={},
        classes=table.classes,
        held_out=fold.held_out,
        outcome="ok",
        engine=fmt.IMPORTED,
    )


def _scoring(table: PredictionTable, fold: DeclaredFold, rows: Any) -> Scoring:
    """Unless the table names recordings, the rows that agree on every group are one."""
    groups = table.groups.iloc[rows]
    if "recording" not in groups:
        groups = groups.assign(recording=groups[table.axis])
    classes = pd.Index(table.classes)
    arrays = {
        "truth": classes.get_indexer(table.answers["label"].iloc[rows]).astype(np.int16),
        "predicted": classes.get_indexer(table.answers["predicted"].iloc[rows]).astype(np.int16),
        "recording": groups.groupby(list(groups), sort=False).ngroup().to_numpy(np.int32),
    }
    if not table.probabilities.empty:
        arrays["probabilities"] = table.probabilities.iloc[rows][classes].to_numpy()
    known = None
    if not table.numbers.empty:  # the other people stand for the training side
        arrays |= {str(name): column.to_numpy()[rows] for name, column in table.numbers.items()}
        others = ~table.people.isin(fold.held_out[table.axis]).to_numpy()
        known = TargetRange.of(table.numbers["target"].to_numpy()[others])
    about = ScoredData(
        scored_on=HELDOUT,
        trained=table.classes,
        present=fold.present,
        recordings={str(axis): tuple(names) for axis, names in groups.drop_duplicates().items()},
        overlapping=1,
        targets=known,
        ranked=not table.probabilities.empty,
    )
    return Scoring.count(about, arrays)


def _digest(value: Sequence[Any] | Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
