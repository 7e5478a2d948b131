"""Prediction sets, for people."""

from pathlib import Path

import pandas as pd
from rich.text import Text

from ...analysis.conformal import ConformalResults, least_examples
from ...analysis.conformal.examples import ASSURANCE, tolerated_coverage
from .output import console
from .verdict_text import number, plain_table, print_notes


def print_results(found: ConformalResults, report: Path) -> None:
    declared, out = found.declaration, console()
    confidence, each = declared.confidence, " for each class" * declared.class_conditional
    out.print(
        f"\nPrediction sets at {100 * confidence:g}%{each}{', on simulated data' * declared.simulated}. "
        f"Users: {len(declared.users)}. Classes: {len(declared.classes)}. "
        f"Iterations: {declared.iterations}.\n"
    )
    table = plain_table(
        "strategy", "model", "accuracy", "coverage", "set size", "worst user", "worst class", left=2
    )
    for row in found.results.to_dict("records"):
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
        f"classes, and {found.examples_needed} to be {ASSURANCE:.0%} sure of covering "
        f"{100 * tolerated_coverage(confidence):g}%."
    )
    print_notes("Notes", [*found.notes, needs])
    print(f"\nAll 14 measures and the plots: {report}")


def print_stage_sets(stages: pd.DataFrame) -> None:
    """Takes `Study.stage_sets()`, and prints nothing if that is empty."""
    if stages.empty:
        return
    title = f"Prediction sets at {100 * stages['confidence'].iloc[0]:g}%: coverage (set size), calibrated on"
    table = plain_table("stage", "known groups", "the held-out group")
    for row in stages.to_dict("records"):
        name = row["stage"] + f" (overlap {number(row['overlap'], '.0%')})" * (row["stage"] == "random")
        if pd.notna(row["campaign"]):
            name += f" {row['campaign']} ({row['trained_under']})"
        cells = [
            f"{row[f'{side}_coverage']:.1%} ({row[f'{side}_set_size']:.2f})"
            + ", too few to calibrate" * bool(row[f"{side}_too_few"])
            if pd.notna(row[f"{side}_coverage"])
            else "–"
            for side in ("known", "heldout")
        ]
        table.add_row(Text(name), *cells)
    console().print(Text(f"\n{title}", "bold"), table)
