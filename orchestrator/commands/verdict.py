"""`trueshift verdict`"""

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len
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
_GAP, _LEAST_HELD_OUT = 3, 20  # characters: between two columns, and for a column that may be cut short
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
    """No row breaks. A later campaign stands under the stage whose models it judges, and the held-out groups
    get the room that is left; the notes below name them too."""
    order = list(dict.fromkeys(stage.trained_under for stage in verdict.stages))
    stages = sorted(verdict.stages, key=lambda stage: order.index(stage.trained_under))
    columns = {
        "stage": [one.stage if one.campaign is None else f"  {one.stage} {one.campaign}" for one in stages],
        "held out": [describe_groups(one.held_out, 2) * (one.campaign is None) for one in stages],
        "n": [str(one.n) if one.n == one.planned else f"{one.n}/{one.planned}" for one in stages],
        "median": [number(one.median) for one in stages],
        "q05": [number(one.q05) for one in stages],
        "bound": [number(one.q05_lower_bound) for one in stages],
        "threshold": [number(one.threshold) for one in stages],
        "chance": [number(one.chance or None) for one in stages],
        "status": [one.status for one in stages],
    }
    widths = {name: max(map(cell_len, [name, *cells])) + _GAP for name, cells in columns.items()}
    for name in ("held out", "chance", "q05"):
        room = console().width + _GAP - sum(widths.values()) + widths[name]
        if room >= min(widths[name], _LEAST_HELD_OUT):
            widths[name] = min(widths[name], room)
            break
        del columns[name], widths[name]
    table = plain_table(*columns, left=1 + ("held out" in columns))
    for column, width in zip(table.columns, widths.values(), strict=True):
        column.no_wrap, column.overflow, column.max_width = True, "ellipsis", width - _GAP
    for *cells, status in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, cells), Text(status, _COLOURS[status]))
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
