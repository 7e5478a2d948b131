"""`trueshift verdict`"""

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from ...analysis import PopulationVerdict, Study, Verdict
from ...analysis.store import describe_configuration, describe_groups
from ...analysis.verdict import binding_measure
from ..console import console
from .arguments import add_json_flag, add_study
from .output import number, plain_table, print_findings, print_json, print_notes

_EXIT = {"pass": 0, "provisional": 3, "fail": 4}
_COLOURS = {"pass": "bold green", "provisional": "bold yellow", "fail": "bold red"}
_WORST_SHOWN = 5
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
    out.print(
        Text.assemble(
            "\nVerdict: ", (verdict.status.upper(), _COLOURS[verdict.status]), ". ", verdict.headline
        ),
        soft_wrap=True,
    )
    if verdict.candidate is not None:
        name = describe_configuration(verdict.candidate, verdict.candidate_values, searched)
        out.print(f"Candidate: {name}", soft_wrap=True)
    print_findings(verdict.findings, "protocol.accept." if verdict.verifiable else "--accept ")
    if verdict.population:
        _print_people(verdict.populations)
    if verdict.stages:
        _print_stages(verdict)
    if upper := verdict.upper_bound:
        overlap = f"overlap {number(upper.overlap, '.0%')}, measured {number(upper.measured_overlap, '.0%')}"
        out.print(
            f"\nA random split gives {upper.precision:.3f} ({overlap}). That is an upper bound, and gets "
            "no verdict.",
            soft_wrap=True,
        )
    told = {one.text for one in verdict.findings if one.blocks or one.accepted}
    parts = (*verdict.populations, *verdict.stages)
    many = sum(part.campaign is not None for part in parts) > _MOST_NOTED
    for part in parts:
        notes = [*part.reasons, *(one.text for one in part.findings if not (many and part.campaign))]
        print_notes(part.title, [note for note in dict.fromkeys(notes) if note not in told])
    print_notes("Not run", [f"{stage}: {reason}" for stage, reason in verdict.not_run.items()])
    notes = [note for note in verdict.notes if note not in told]
    print_notes("Study", [*notes, *["The report and --json have every campaign's notes."] * many])


def _print_people(populations: Sequence[PopulationVerdict]) -> None:
    table = plain_table("held out", "counted", "cleared", "bound", "claim", "status")
    for one in populations:
        shares = (number(one.mean, ".0%"), number(one.bound, ".1%"), f"{one.share:.0%}")
        table.add_row(Text(one.title), str(one.counted), *shares, Text(one.status, _COLOURS[one.status]))
    console().print("", table)
    first = populations[0]
    table = plain_table(f"worst {first.axis}", "cleared", "median", "lowest", "threshold", "missed")
    for person in first.people[:_WORST_SHOWN]:
        figures = map(number, (person.median, min(person.scores, default=None), person.threshold))
        table.add_row(
            Text(person.name),
            f"{sum(person.cleared)} of {len(person.cleared)}",
            *figures,
            Text(", ".join(person.missed_on)),
        )
    console().print("", table)


def _print_stages(verdict: Verdict) -> None:
    """A later campaign stands under the stage whose models it judges, so that no row has to break."""
    table = plain_table(
        "stage", "held out", "n", "median", "q05", "bound", "threshold", "chance", "status", left=2
    )
    order = list(dict.fromkeys(stage.trained_under for stage in verdict.stages))
    for stage in sorted(verdict.stages, key=lambda stage: order.index(stage.trained_under)):
        n = str(stage.n) if stage.n == stage.planned else f"{stage.n}/{stage.planned}"
        figures = map(
            number, (stage.median, stage.q05, stage.q05_lower_bound, stage.threshold, stage.chance or None)
        )
        groups = (
            describe_groups(stage.held_out, 2) if stage.campaign is None else f"campaign {stage.campaign}"
        )
        name = stage.stage if stage.campaign is None else f"  {stage.stage}"
        table.add_row(Text(name), Text(groups), n, *figures, Text(stage.status, _COLOURS[stage.status]))
    table.columns[1].no_wrap, table.columns[1].overflow, table.columns[1].max_width = True, "ellipsis", 30
    console().print("", table)


def show_verdict(study: Study) -> Verdict:
    study = study.frozen()
    verdict, declaration = study.verdict(), study.declaration
    print_verdict(verdict, list(declaration.config.get("search.space", ())) if declaration else [])
    for one in study.why(verdict) if declaration else ():
        print_notes(f"Why {one.title} falls short", list(one.sentences))
    return verdict


def print_summary(study: Study) -> None:
    print_notes("Across the configurations, on this split", list(_across(study)))
    curve = study.learning_curve().to_dict("records")
    print_notes(
        "Would more people help? The median person's score, by the people trained on", list(map(_step, curve))
    )
    show_verdict(study)
    if study.folder is not None:
        console().print(f"\nReport: {study.folder / 'report.html'}", soft_wrap=True)


def _step(row: Mapping[Any, Any]) -> str:
    against = f" ({row['median']:+.3f} [{row['low']:+.3f}, {row['high']:+.3f}] against all, person by person)"
    return f"{row['trained_on']}: {row['score']:.3f}{'' if math.isnan(row['median']) else against}"


def _across(study: Study) -> Iterator[str]:
    if binding_measure(study.declaration) == "segment_f1":
        return  # the random split has none
    if len(set((runs := study.runs)["config_hash"])) < 2:
        return  # there is nothing to compare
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
