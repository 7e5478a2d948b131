"""A table of scores with a row for each person gives a verdict over people."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...analysis import MEASURES, Finding
from ...analysis.predictions import (
    SUBJECT,
    declare_people,
    independent_folds,
    missing_folds,
    sessions_as_people,
)
from ...analysis.stats import Rule
from ...analysis.store import Declaration, DeclaredPerson, DeclaredPopulation
from ...common.spellings import alike, names_people
from ...trainers import listed
from ...trainers.data import naturally
from ..errors import ConfigError
from .table import ImportedRun

_SUMMARY = re.compile(r"mean|median|average|avg|all|overall|total|std|sd|min|max", re.IGNORECASE)
_SEVERAL = re.compile(r"[,;+|&]|\d +\w?\d")  # `s1,s2`, or `[3 7]`


def stage_of_people(runs: Sequence[ImportedRun]) -> str | None:
    """The stage whose rows are of several people, if there is one. It must be one that holds them out."""
    people: defaultdict[str, set[str]] = defaultdict(set)
    for run in runs:
        if run.person is not None:
            people[run.stage].add(run.person)
    stages = [stage for stage, names in people.items() if len(names) > 1]
    for stage in stages:
        if stage != stages[0] or not names_people(stage.removeprefix("cross_")):
            raise ConfigError(
                f"The rows of {stage} are of several people, but only those of one stage may be, such as "
                "cross_subject. Give each training one row. If the column names no scored people, --ignore "
                "it."
            )
        if spellings := next(iter(alike(people[stage])), None):
            raise ConfigError(f"{listed(spellings)} seem to be one person. Use one spelling.")
    for run in runs:
        if run.stage in stages and _SUMMARY.fullmatch(run.person or "all"):
            raise ConfigError(
                f"{run.place} names no person, as the other rows do. Remove a row that sums up."
            )
        if run.stage in stages and _SEVERAL.search(run.person or ""):
            raise ConfigError(
                f'{run.place}: "{run.person}" seems to name several people, whose joint score hides the '
                "worst. Give each person a row, under a plain name."
            )
    return next(iter(stages), None)


def over_people(
    declaration: Declaration,
    runs: Sequence[ImportedRun],
    share: float,
    rule_of: Callable[[list[ImportedRun]], Rule],
) -> Declaration:
    """The declaration with a claim over people, in place of the stage of which these are all the runs."""
    scored = [run for run in runs if run.config_hash == declaration.candidate and run.outcome != "pruned"]
    members = [run for run in scored if run.role == "repeat"] or scored
    by_person: defaultdict[str, list[ImportedRun]] = defaultdict(list)
    for run in members:
        by_person[run.person or ""].append(run)
    if len(by_person) < 2:
        raise ConfigError(
            f"The candidate has the scores of {len(by_person)} people in {runs[0].stage}. If some of the "
            f"columns {listed(declaration.candidate_values)} describe people, and are no hyperparameters, "
            "--ignore them."
        )
    _refuse_scores_of_folds(members)
    folds = []
    for name in naturally(by_person):
        rule = rule_of(by_person[name])
        person = DeclaredPerson(name=name, present=(), unknown=(), recordings=None, labelled={}, rule=rule)
        folds.append(declare_people(SUBJECT, [person], [run.run_key for run in by_person[name]]))
    caveat = _shared_models(members, share)
    findings = [
        *declaration.findings,
        *_gaps(by_person, runs),
        *missing_folds([run.fold or "" for run in members], [run.person or "" for run in members]),
        *sessions_as_people(by_person),
        *filter(None, [caveat]),
    ]
    replaced = {"held_out": {SUBJECT: tuple(naturally(by_person))}, "rule": folds[0].rule}
    return replace(
        declaration,
        stages=tuple(
            replace(stage, **replaced) if stage.name == runs[0].stage else stage
            for stage in declaration.stages
        ),
        population=DeclaredPopulation(
            axis=SUBJECT, share=share, given_models=bool(caveat), folds=tuple(folds)
        ),
        findings=tuple(findings),
        earlier_attempts=len({run.config_hash for run in runs}) - 1,  # these people have judged them all
    )


def _refuse_scores_of_folds(members: Sequence[ImportedRun]) -> None:
    """A fold's score, copied to each of its people, hides those whom the model fails."""
    scores: defaultdict[object, list[tuple[float | None, ...]]] = defaultdict(list)
    for run in members:
        if run.fold and (run.figures.get("precision_present") or run.figures.get("precision_macro")) != 1:
            scores[run.repeat, run.fold].append(tuple(map(run.figures.get, MEASURES)))
    shared = [own for own in scores.values() if len(own) > 1]
    is_copied = all(len(set(own)) == 1 for own in shared) and len({own[0] for own in shared}) > 1
    if is_copied and 2 * sum(map(len, shared)) > len(members):
        raise ConfigError(
            "All the people of each fold have one score, which seems to be the fold's. Give each their own."
        )


def _shared_models(members: Sequence[ImportedRun], share: float) -> Finding | None:
    """The scores of people who share a fold cannot be counted as one fold's, so any sharing is too much."""
    models = [(run.repeat, run.fold) for run in members] if all(run.fold for run in members) else None
    folds, caveat = independent_folds([run.person or "" for run in members], models, share)
    if caveat is None and any(len(fold) > 1 for fold in folds):
        text = "Some people share a fold. For a claim about a fresh training, import their predictions."
        return Finding("given_models", text)
    return caveat


def _gaps(by_person: Mapping[str, Sequence[ImportedRun]], runs: Sequence[ImportedRun]) -> Iterator[Finding]:
    most = max(map(len, by_person.values()))
    short = naturally(run.person or "" for run in runs if len(by_person.get(run.person or "", ())) < most)
    if short:
        yield Finding(
            "incomplete_import",
            f"The candidate has fewer scores of {listed(short)} than of the others. Add those runs. If a "
            "column describes people, and is no hyperparameter, import into a new study with --ignore.",
        )
    candidate = next(iter(by_person.values()))[0].config_hash
    if pruned := sum(run.outcome == "pruned" and run.config_hash == candidate for run in runs):
        yield Finding("incomplete_import", f"{pruned} runs were pruned, so the others are no fair sample.")
