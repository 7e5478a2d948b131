"""Takes runs made elsewhere into a study. All is checked before the first write."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ...analysis import CROSS_TIME, RANDOM, Finding, Study
from ...analysis.stats import Rule, decision_rule
from ...analysis.store import Declaration, DeclaredFold, Ensemble, RunRecord, StoredRun, imported_tags
from ...analysis.store import format as fmt
from ..config import TrackingSpec, check_accepted
from ..errors import ConfigError
from ..study import publish_report
from ..tracking import Writer, existing_study, writing
from .choices import Choices, Imported, latest_import
from .doubts import doubts
from .people import over_people, stage_of_people
from .table import ImportedRun

_FIRST_STAGES = (RANDOM, "cross_device", "cross_subject")


def import_runs(
    runs: list[ImportedRun],
    folder: Path,
    source: str,
    choices: Choices,
    progress: Callable[[list[ImportedRun]], Iterable[ImportedRun]],
    tracking: TrackingSpec,
) -> Imported:
    """Stores those of the runs that the study in `folder` lacks, declares them all, and writes the report.

    `source` names their table.
    """
    check_accepted(choices.accept, "--accept")
    if choices.measure or choices.recall_floor:
        raise ConfigError("--measure and --recall-floor have no effect on a table of scores.")
    place = (folder, tracking.uri, tracking.experiment)
    _plan(existing_study(*place), runs, source, choices)  # a refusal comes before there is a folder
    with writing(*place) as writer:
        declaration, new = _plan(writer.study, runs, source, choices)
        number = writer.add_document(fmt.DECLARATION, declaration, "import", f"Imported from {source}.")
        writer.board.begin(declaration, len(new))
        for run in progress(new):
            _store(writer, run, number)
        return Imported(writer.study, len(runs), len(new), publish_report(writer))


def _plan(
    study: Study | None, runs: list[ImportedRun], source: str, choices: Choices
) -> tuple[Declaration, list[ImportedRun]]:
    """It covers the stored runs too, so that a table without its bad rows gains nothing."""
    snapshot = study and study.snapshot()
    earlier = latest_import(study, of_predictions=False)
    stored = {key: _from_store(run) for key, run in snapshot.trainings.items()} if snapshot else {}
    for run in runs:
        if stored.get(run.run_key, run) != run:
            raise ConfigError(
                f"{run.place} is stored already, with other figures, and a stored run is never changed. "
                "Number further runs in a `repeat` column, or import a corrected table into a new study."
            )
    new = [run for run in runs if run.run_key not in stored]
    if earlier:
        source = earlier.source if source in earlier.source.split(", ") else f"{earlier.source}, {source}"
    return _declare([*stored.values(), *new], source, choices.after(earlier)), new


def _declare(everything: list[ImportedRun], source: str, choices: Choices) -> Declaration:
    runs = [run for run in everything if run.outcome != "pruned"]
    names = sorted(dict.fromkeys(run.stage for run in runs), key=_stage_order)
    if not (structural := [name for name in names if name != RANDOM]):
        raise ConfigError(
            f"{source} has no scored run of a structural stage, such as cross_subject. "
            "A random split alone gets no verdict."
        )
    configurations: dict[str, list[ImportedRun]] = defaultdict(list)
    for run in runs:
        configurations[run.config_hash].append(run)
    select_on = next((name for name in reversed(structural) if name != CROSS_TIME), CROSS_TIME)
    candidate = _candidate(configurations, select_on, choices.candidate)
    candidates_runs = configurations[candidate]
    of_people = stage_of_people(everything)
    if of_people is None and (choices.share or choices.earlier_attempts):
        raise ConfigError(f"--share and --earlier-attempts have no effect: {source} has no column of people.")
    repeats = [run for run in candidates_runs if run.role == "repeat" and run.stage != of_people]
    members = {name: [run for run in repeats if run.stage == name] for name in structural}
    stages = [
        DeclaredFold(name=name, split=fmt.IMPORTED)
        if name in (RANDOM, of_people)
        else _stage(name, members[name], candidates_runs, everything, choices)
        for name in names
    ]
    declaration = Declaration(
        source=source,
        data=fmt.IMPORTED,
        imported=True,
        stages=tuple(stages),
        select_on=select_on,
        repeats=max(map(len, members.values())),
        configurations=tuple(configurations),
        findings=tuple(_notes(configurations, candidate)),
        candidate=candidate,
        candidate_values=dict(sorted(candidates_runs[0].values.items())),
    )
    if of_people is not None:
        scored = [run for run in everything if run.stage == of_people]
        rule_of = partial(_rule, of_people, choices=choices)
        declaration = over_people(declaration, scored, choices.claimed_share, rule_of)
    return choices.written_into(declaration)


def _stage_order(name: str) -> int:
    """Other axes come after the usual ones, and time comes last."""
    if name in _FIRST_STAGES:
        return _FIRST_STAGES.index(name)
    return len(_FIRST_STAGES) + 1 if name == CROSS_TIME else len(_FIRST_STAGES)


def _candidate(configurations: dict[str, list[ImportedRun]], stage: str, wanted: Sequence[str]) -> str:
    """The one that is named; else the one with the most repeats, and among those the best in the stage."""

    def merit(name: str) -> tuple[int, float]:
        runs = [run for run in configurations[name] if run.stage != RANDOM]
        scores = [run.figures["precision_present"] for run in runs if run.stage == stage]
        return sum(run.role == "repeat" for run in runs), statistics.median(scores or [-1])

    fitting = [name for name, runs in configurations.items() if all(_fits(runs[0], term) for term in wanted)]
    if wanted and len(fitting) != 1:
        examples = "; ".join(
            f"{name} ({' '.join(f'{key}={value}' for key, value in configurations[name][0].values.items())})"
            for name in sorted(fitting or configurations, key=merit, reverse=True)[:4]
        )
        raise ConfigError(
            f"--candidate {' '.join(wanted)} fits {len(fitting)} configurations, not one. Give a hash, "
            f"or the flag once for each key=value. Among them: {examples}."
        )
    return max(fitting, key=merit)


def _fits(run: ImportedRun, term: str) -> bool:
    key, equals, text = term.partition("=")
    if not equals:
        return run.config_hash.startswith(term)
    return key in run.values and run.values[key] in (text, fmt.decode_value(text))


def _stage(
    name: str,
    members: list[ImportedRun],
    candidates_runs: list[ImportedRun],
    runs: list[ImportedRun],
    choices: Choices,
) -> DeclaredFold:
    everyone = [run for run in runs if run.stage == name and run.outcome != "pruned"]
    judged = members or [run for run in candidates_runs if run.stage == name] or everyone[:1]
    notes = []
    if len(counts := sorted({run.classes for run in everyone})) > 1:
        notes.append(f"This stage's runs differ in their classes: from {counts[0]} to {counts[-1]}.")
    keys = tuple(run.run_key for run in members)
    return DeclaredFold(
        name=name,
        split=fmt.IMPORTED,
        rule=_rule(name, judged, choices),
        findings=(*doubts(members, runs), *(Finding("note", note) for note in notes)),
        ensemble=Ensemble(run_keys=keys, seeds=(None,) * len(keys)) if keys else None,
    )


def _rule(stage: str, judged: list[ImportedRun], choices: Choices) -> Rule:
    first = judged[0]
    if odd := [
        run for run in judged if (run.classes, run.trained_classes) != (first.classes, first.trained_classes)
    ]:
        raise ConfigError(
            f"{odd[0].place} and {first.place} are the candidate in {stage}, but differ in their number of "
            "classes. An ensemble is scored on one data set."
        )
    for guard in ("recall_macro", "oops"):  # a guard that some lack would be dropped for all
        if 0 < len(lacking := [run for run in judged if guard not in run.figures]) < len(judged):
            raise ConfigError(
                f"{lacking[0].place} has no {guard}, though other repeats of it have. Fill it in."
            )
    all_present = (first.trained_classes or first.classes) == first.classes
    if all_present and any(run.figures.get("oops") for run in judged):
        raise ConfigError(
            f"The candidate's oops is above 0 in {stage}, so trained classes were absent, and its ceiling "
            "follows from their number. Add the column trained_classes, above classes."
        )
    return decision_rule(first.classes, trained=first.trained_classes, k=choices.k, floor=choices.floor)


def _notes(configurations: dict[str, list[ImportedRun]], candidate: str) -> Iterator[Finding]:
    repeated = [name for name, runs in configurations.items() if any(run.role == "repeat" for run in runs)]
    if others := len([name for name in repeated if name != candidate]):
        yield Finding(
            "note", f"Other configurations with repeats, which are not judged: {others}. --candidate chooses."
        )
    firsts = [runs[0] for runs in configurations.values()]
    if len(firsts) > 2 and all(len(runs) == 1 for runs in configurations.values()):
        keys = sorted({key for run in firsts for key in run.values})
        worst = max(keys, key=lambda key: len({str(run.values.get(key)) for run in firsts}))
        yield Finding(
            "note",
            f'No two runs share a configuration. If "{worst}" is no hyperparameter, import into a new study '
            "with --ignore.",
        )


def _store(writer: Writer, run: ImportedRun, declaration: int) -> None:
    record = RunRecord(
        run_key=run.run_key,
        config_hash=run.config_hash,
        stage=run.stage,
        role=run.role,
        repeat=run.repeat,
        data=fmt.IMPORTED,
        split=fmt.IMPORTED,
        declaration=declaration,
        hyperparameters=run.values,
        overlap=run.figures.get("overlap"),
        measured_overlap=run.figures.get("measured_overlap"),
        outcome=run.outcome,
        engine=fmt.IMPORTED,
    )
    tags = imported_tags(run.remarks, run.classes, run.trained_classes, run.person, run.fold)
    writer.finish(record, run.figures, {}, {}, tags=tags, wait=False)


def _from_store(run: StoredRun) -> ImportedRun:
    return ImportedRun(
        stage=run.stage,
        role=run.role,
        repeat=run.repeat,
        outcome=run.outcome,
        classes=run.summary()["classes"],
        figures=run.figures,
        values=run.hyperparameters,
        trained_classes=run.trained_classes,
        person=run.person,
        fold=run.fold,
        remarks=run.remarks,
        run_key=run.run_key,
        place=f"the stored run {run.run_id}",
    )
