"""`trueshift conformal`"""

import argparse
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from rich.text import Text

from ...analysis import RANDOM, AnalysisError, Study
from ...analysis.conformal import ASSURANCE, ConformalResults, least_examples, tolerated_coverage
from ...analysis.store import REPORT
from ..conformal import CONFORMAL_DEFAULTS, run_conformal_configured
from ..console import console
from ..errors import RunsLost
from ..process import output_to_stderr
from .arguments import add_config, add_json_flag, composed
from .output import number, plain_table, print_json, print_notes

_DECLARED = (
    "confidence", "class_conditional", "iterations", "axis", "users", "left_out", "classes", "simulated",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():
        config = composed(arguments, CONFORMAL_DEFAULTS)
    try:
        with output_to_stderr():  # whatever a library or the user's code prints
            study = run_conformal_configured(config)
    except RunsLost as error:
        if error.judged:
            with suppress(AnalysisError):  # no iteration may be whole
                _show(Study.open(config.study), config.study, arguments.json)
        raise
    _show(study, config.study, arguments.json)
    return 0


def _show(study: Study, folder: Path, as_json: bool) -> None:
    results = study.conformal()
    if not as_json:
        print_results(results, folder / REPORT)
        return
    print_json(
        {name: table for name, table in results.tables().items() if name != "iterations"}
        | {name: getattr(results.declaration, name) for name in _DECLARED}
        | {"examples_needed": results.examples_needed, "notes": results.notes, "report": folder / REPORT}
    )


def print_results(results: ConformalResults, report: Path) -> None:
    out = console()
    declared = results.declaration
    confidence = declared.confidence
    each = " for each class" if declared.class_conditional else ""
    simulated = ", on simulated data" if declared.simulated else ""
    out.print(
        f"\nPrediction sets at {100 * confidence:g}%{each}{simulated}. "
        f"Users: {len(declared.users)}. Classes: {len(declared.classes)}. "
        f"Iterations: {declared.iterations}.\n"
    )
    table = plain_table(
        "strategy", "model", "accuracy", "coverage", "set size", "worst user", "worst class", left=2
    )
    for row in results.results.to_dict("records"):
        table.add_row(
            Text(row["strategy"]),
            Text(row["model"]),
            f"{row['accuracy']:.1%}",
            Text(f"{row['coverage']:.1%}", "red" if round(row["coverage"], 3) < confidence else ""),
            f"{row['set_size']:.2f}",
            *(Text(f"{row[name]}: {row[f'{name}_coverage']:.1%}") for name in ("worst_user", "worst_class")),
        )
    out.print(table)
    needs = (
        f"A new user needs {least_examples(confidence)} labelled examples{each} for sets smaller than all "
        f"classes, and {results.examples_needed} to be {ASSURANCE:.0%} sure of covering "
        f"{100 * tolerated_coverage(confidence):g}%."
    )
    print_notes("Notes", [*results.notes, needs])
    print(f"\nAll 14 measures and the plots: {report}")


def print_stage_sets(stages: pd.DataFrame) -> None:
    """Takes `Study.stage_sets()`, and prints nothing if that is empty."""
    if stages.empty:
        return
    title = f"Prediction sets at {100 * stages['confidence'].iloc[0]:g}%: coverage (set size), calibrated on"
    table = plain_table("stage", "known groups", "the held-out group")
    for row in stages.to_dict("records"):
        name = row["stage"]
        if name == RANDOM:
            name += f" (overlap {number(row['overlap'], '.0%')})"
        if pd.notna(row["campaign"]):
            name += f" {row['campaign']} ({row['trained_under']})"
        table.add_row(Text(name), _coverage(row, "known"), _coverage(row, "heldout"))
    console().print(Text(f"\n{title}", "bold"), table)


def _coverage(row: Mapping[Any, Any], side: str) -> str:
    if pd.isna(row[f"{side}_coverage"]):
        return "–"
    text = f"{row[f'{side}_coverage']:.1%} ({row[f'{side}_set_size']:.2f})"
    return f"{text}, too few to calibrate" if row[f"{side}_too_few"] else text
