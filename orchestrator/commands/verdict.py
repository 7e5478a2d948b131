"""`trueshift verdict`"""

import argparse
import math
from collections.abc import Iterator

from rich.text import Text

from ...analysis import Study, Verdict
from ...analysis.store import describe_groups
from ...analysis.verdict import binding_measure
from ..console import console
from .arguments import add_json_flag, add_study
from .output import number, plain_table, print_json, print_notes

_EXIT = {"pass": 0, "provisional": 3, "fail": 4}
_COLOURS = {"pass": "bold green", "provisional": "bold yellow", "fail": "bold red"}
_MOST_NOTED = 6  # later campaigns whose notes are all printed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:

    study = Study.open(arguments.study)
    if not arguments.json:
        return _EXIT[show_verdict(study).status]
    verdict = study.verdict()
    print_json(verdict)
    return _EXIT[verdict.status]


def print_verdict(verdict: Verdict, searched: list[str]) -> None:
    out = console()
    out.print(Text.assemble("\nVerdict: ", (verdict.status.upper(), _COLOURS[verdict.status])))
    if verdict.candidate is not None:
        shown = [key for key in dict.fromkeys(["model.name", *searched]) if key in verdict.candidate_values]
        out.print(
            f"Candidate {verdict.candidate}: "
            + ", ".join(f"{key}={verdict.candidate_values[key]}" for key in shown)
        )
    table = plain_table(
        "stage", "held out", "n", "median", "q05", "bound", "threshold", "chance", "status", left=2
    )
    if (upper := verdict.upper_bound) is not None:
        overlap = f"overlap {number(upper.overlap, '.0%')}, measured {number(upper.measured_overlap, '.0%')}"
        table.add_row(
            "random", overlap, "1", number(upper.precision), "", "", "", "", Text("upper bound", "dim")
        )
    for stage in verdict.stages:
        n = str(stage.n) if stage.n == stage.planned else f"{stage.n}/{stage.planned}"
        figures = map(
            number, (stage.median, stage.q05, stage.q05_lower_bound, stage.threshold, stage.chance or None)
        )
        groups = Text(describe_groups(stage.held_out, 3))
        table.add_row(Text(stage.title), groups, n, *figures, Text(stage.status, _COLOURS[stage.status]))
    out.print()
    out.print(table)
    many = sum(stage.campaign is not None for stage in verdict.stages) > _MOST_NOTED
    for stage in verdict.stages:
        print_notes(stage.title, list(stage.reasons if many and stage.campaign else stage.notes))
    print_notes("Not run", [f"{stage}: {reason}" for stage, reason in verdict.not_run.items()])
    print_notes("Study", [*verdict.notes, *["The report and --json have every campaign's notes."] * many])


def show_verdict(study: Study) -> Verdict:
    verdict, declaration = study.verdict(), study.declaration
    print_verdict(verdict, list(declaration.config.get("search.space", ())) if declaration else [])
    return verdict


def print_summary(study: Study) -> None:
    print_notes("Across the configurations, on this split", list(_across(study)))
    show_verdict(study)
    if study.folder is not None:
        console().print(f"\nReport: {study.folder / 'report.html'}", soft_wrap=True)


def _across(study: Study) -> Iterator[str]:
    if binding_measure(study.declaration) == "segment_f1":
        return  # the random split has none
    runs = study.runs
    overlaps = runs.loc[(runs["stage"] == "random") & (runs["role"] == "screening"), "overlap"].dropna()
    span = " to ".join(dict.fromkeys(f"{value:.0%}" for value in (overlaps.min(), overlaps.max())))
    for gap in study.optimism_gaps().to_dict("records"):
        name = f"Optimism gap, random (overlap {span}) − {gap['stage']}"
        if math.isnan(gap["median"]):
            yield f"{name}: {gap['reason']}"
        else:
            yield (
                f"{name}: {gap['median']:+.3f} [{number(gap['low'], '+.3f')}, "
                f"{number(gap['high'], '+.3f')}], {gap['pairs']} pairs"
            )
    for rank in study.rank_transfer().query("subset == 'all'").to_dict("records"):
        name = f"Rank correlation, {rank['stage_a']} with {rank['stage_b']}"
        if math.isnan(rank["rho"]):
            yield f"{name}: {rank['reason']}"
        else:
            yield (
                f"{name}: ρ = {rank['rho']:+.2f} (p = {number(rank['p'], '.2g')}, {rank['n']} configurations)"
            )
