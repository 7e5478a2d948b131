"""`trueshift verdict`"""

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from ...analysis import CROSS_TIME, ClaimVerdict, Study, Verdict, score_text
from ...analysis.store import describe_configuration, note_texts
from ...analysis.verdict import binding_measure, by_kind
from ...trainers import listed
from ..console import console
from .arguments import add_json_flag, add_study
from .output import number, plain_table, print_findings, print_json, print_notes

_EXIT = {"pass": 0, "provisional": 3, "fail": 4}
_COLOURS = {"pass": "bold green", "provisional": "bold yellow", "fail": "bold red"}
_WORST_SHOWN = 5
_CLASSES_SHOWN = 15  # the weakest
_GAP = 3  # characters between two columns
_LEAST_ROOM = 20  # for a column that may be cut short
_MOST_NOTED = 6  # later campaigns whose notes are all printed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    study = Study.open(arguments.study)
    if not arguments.json:
        return _EXIT[show_verdict(study).status]
    verdict = study.verdict()
    print_json(verdict.to_dict())
    return _EXIT[verdict.status]


def print_verdict(verdict: Verdict, searched: list[str]) -> None:
    """The answer first, then what stands in its way, and only then its figures and its limits.

    A newcomer can read down to the worst people with five words: person, rule, training, verdict and finding.
    """
    out = console()
    status = (verdict.status.upper(), _COLOURS[verdict.status])
    out.print(Text.assemble("\nVerdict: ", status, ". ", verdict.headline), soft_wrap=True)
    if verdict.rule:
        out.print(Text(f"Rule: {listed(verdict.rule, 5)}"), soft_wrap=True)
    if verdict.candidate is not None:
        name = describe_configuration(verdict.candidate, verdict.candidate_values, searched)
        out.print(Text(f"Model: {name}"), soft_wrap=True)
    if verdict.worst:
        out.print(Text(f"Worst: {verdict.worst}{_where(verdict)}"), soft_wrap=True)
    if verdict.baselines:
        out.print(Text(verdict.comparison), soft_wrap=True)
    print_findings(verdict.findings, "protocol.accept." if verdict.verifiable else "--accept ")
    if verdict.detailed:
        _print_cells(verdict.detailed)
        _print_classes(verdict.detailed)
    for claims in by_kind(verdict.claims).values():
        _print_claims(claims)
    if verdict.upper_bound:
        out.print(Text(f"\n{verdict.random_split}"), soft_wrap=True)
    _print_limits(verdict)


def _where(verdict: Verdict) -> str:
    """The deciding claim needs a name only among several."""
    return f" ({verdict.deciding.title})" if verdict.deciding and len(verdict.claims) > 1 else ""


def _print_limits(verdict: Verdict) -> None:
    many = sum(claim.campaign is not None for claim in verdict.claims) > _MOST_NOTED
    for claim in verdict.claims:
        notes = verdict.reasons_of(claim)
        if not (many and claim.campaign):
            notes += note_texts(claim.findings)
        print_notes(claim.title, notes)
    print_notes("Not run", [f"{stage}: {reason}" for stage, reason in verdict.not_run.items()])
    notes = note_texts(finding for finding in verdict.findings if finding.stage is None)
    if many:
        notes.append("The report and --json have every campaign's notes.")
    print_notes("Study", notes)


def _print_classes(claim: ClaimVerdict) -> None:
    rows = claim.class_rows()
    if not rows:
        return
    table = plain_table("class", *(column.name for column in rows[0].columns()))
    for row in sorted(rows, key=lambda row: row.mean_recall)[:_CLASSES_SHOWN]:
        table.add_row(Text(row.label), *(column.text for column in row.columns()))
    console().print("", table)
    if len(rows) > _CLASSES_SHOWN:
        console().print(f"The report and --json have the other {len(rows) - _CLASSES_SHOWN} classes.")


def _print_cells(claim: ClaimVerdict) -> None:
    table = plain_table(
        f"worst of {claim.title}", "cleared the rule", "median", "worst", "threshold", "missed"
    )
    for cell in claim.cells[:_WORST_SHOWN]:
        figures = map(score_text, (cell.median, cell.worst, cell.threshold))
        cleared = f"{sum(cell.cleared)} of {len(cell.cleared)}"
        table.add_row(Text(cell.title), cleared, *figures, Text(", ".join(cell.missed_on)))
    console().print("", table)


def _print_claims(claims: Sequence[ClaimVerdict]) -> None:
    """No row breaks. A later campaign stands under the claim whose models it judges. Where room is short, the
    spare columns go; the notes below have them too."""
    order = list(dict.fromkeys(claim.name for claim in claims))
    claims = sorted(claims, key=lambda claim: order.index(claim.name))
    rows = [claim.columns() for claim in claims]
    columns = {
        "stage": [one.title if one.campaign is None else f"  {CROSS_TIME} {one.campaign}" for one in claims]
    }
    columns |= {column.name: [row[place].text for row in rows] for place, column in enumerate(rows[0])}
    columns["status"] = [claim.status for claim in claims]
    widths = {name: max(map(cell_len, [name, *texts])) + _GAP for name, texts in columns.items()}
    for name in (column.name for column in rows[0] if column.spare):
        room = console().width + _GAP - sum(widths.values()) + widths[name]
        if room >= min(widths[name], _LEAST_ROOM):
            widths[name] = min(widths[name], room)
            break
        del columns[name], widths[name]
    table = plain_table(*columns, left=1 + sum(one.words and one.name in columns for one in rows[0]))
    for column, width in zip(table.columns, widths.values(), strict=True):
        column.no_wrap = True
        column.overflow = "ellipsis"
        column.max_width = width - _GAP
    for *texts, status in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, texts), Text(status, _COLOURS[status]))
    console().print("", table)


def show_verdict(study: Study) -> Verdict:
    """Prints the verdict, and why it falls short."""
    study = study.frozen()
    verdict = study.verdict()
    print_verdict(verdict, study.declaration.searched if study.declaration else [])
    for explanation in study.why(verdict):
        print_notes(f"Why {explanation.title} falls short", list(explanation.sentences))
    return verdict


def print_summary(study: Study) -> None:
    show_verdict(study)
    print_notes("Across the configurations, on this split", list(_across(study)))
    curve = study.learning_curve().to_dict("records")
    print_notes(
        "Would more people help? The median person's score, by the people trained on", list(map(_step, curve))
    )
    print_notes("How long must the support be? The median person's score", list(_by_support(study)))
    if study.folder is not None:
        console().print(f"\nReport: {study.folder / 'report.html'}", soft_wrap=True)


def _by_support(study: Study) -> Iterator[str]:
    support = study.declaration and study.declaration.support
    for row in study.support_curve().to_dict("records") if support else ():
        if support and row["size"]:
            alone = score_text(row["support_only"])
            adapted = score_text(row["adapted"])
            yield f"{row['title']}, {support.describe(row['size'])}: {adapted} (alone: {alone})"
        else:
            yield f"{row['title']}, not adapted: {score_text(row['adapted'])}"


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
        name = f"Optimism gap, random (overlap {span}) against {gap['stage']}"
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
            chance = "p < 1e-99" if rank["p"] < 1e-99 else f"p = {number(rank['p'], '.2g')}"
            yield f"{name}: ρ = {rank['rho']:+.2f} ({chance}, {rank['n']} configurations)"
