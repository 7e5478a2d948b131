"""Reads a table of predictions, and stores it as a study: a run for each fold and repeat."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis import HELDOUT, Study
from ...analysis.predictions import (
    DeclaredTable,
    PredictionTable,
    declare_predictions,
    is_predictions,
    probability_of,
)
from ...analysis.store import format as fmt
from ...trainers import InputError
from ...trainers.data.reading import SideTable, words
from ..config import TrackingSpec, check_accepted
from ..errors import ConfigError
from ..study import publish_report
from ..tracking import existing_study, writing
from .choices import Choices, Imported, latest_import


def read_predictions(
    sheets: Sequence[SideTable],
    people: str | None = None,
    ignore: Collection[str] = (),
    of_numbers: bool = False,
) -> PredictionTable:
    """From the one sheet of a file. `people` names their column, and `ignore` those to leave out."""
    sheet, *others = sheets
    if others:
        raise InputError(f"{sheet.name} and {others[0].name} both hold predictions. Choose one with --sheet.")
    ignored = {name: sheet.header.find(name) for name in ignore}
    if lacking := [name for name, place in ignored.items() if place is None]:
        raise InputError(f"{sheet.name} has no column {lacking[0]}. Its columns: {sheet.header.describe()}.")
    columns = []
    for place, (name, column) in enumerate(zip(sheet.header.written, sheet.columns, strict=True)):
        if place in ignored.values():
            continue
        if probability_of(name) is not None:
            cells = sheet.numbers(column, percent=True)
        elif of_numbers and is_predictions([name]):
            cells = sheet.numbers(column)
        else:
            cells = words(column)
        columns.append(pd.Series(cells, name=name))
    frame = pd.concat(columns, axis=1).set_axis(pd.Index(sheet.columns[0].rows))
    return PredictionTable.of(frame, sheet.name, people, of_numbers)


def predicts_numbers(folder: Path, choices: Choices, tracking: TrackingSpec) -> bool:
    """Whether a table of predictions holds numbers: this import gives a ceiling, or an earlier one did."""
    study = existing_study(folder, tracking.uri, tracking.experiment)
    return choices.after(latest_import(study, of_predictions=True)).ceiling is not None


def import_predictions(
    table: PredictionTable,
    folder: Path,
    choices: Choices,
    progress: Callable[[list[Any]], Iterable[Any]],
    tracking: TrackingSpec,
) -> Imported:
    """Declares the table as the study's candidate, stores the runs that it lacks, and writes the report."""
    check_accepted(choices.accept, "--accept")
    if choices.candidate:
        raise ConfigError("--candidate has no effect on predictions: each table is one candidate.")
    place = (folder, tracking.uri, tracking.experiment)
    _declare(existing_study(*place), table, choices)  # a refusal comes before there is a folder
    with writing(*place) as writer:
        declared = _declare(writer.study, table, choices)
        stored = writer.study.snapshot().trainings
        new = [(record, scoring) for record, scoring in declared.runs if record.run_key not in stored]
        about = fmt.as_text([f"Imported from {table.source}."])
        number = writer.add_document(fmt.DECLARATION, declared.declaration, "import", about)
        writer.board.begin(declared.declaration, len(new))
        for record, scoring in progress(new):
            writer.finish(replace(record, declaration=number), {}, {HELDOUT: scoring}, {}, wait=False)
        return Imported(writer.study, len(declared.runs), len(new), publish_report(writer))


def _declare(study: Study | None, table: PredictionTable, choices: Choices) -> DeclaredTable:
    choices = choices.after(latest_import(study, of_predictions=True))
    declared = declare_predictions(table, choices.limits, choices.claimed_share)
    return replace(declared, declaration=choices.written_into(declared.declaration))
