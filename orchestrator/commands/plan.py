"""`trueshift plan`"""

import argparse
from collections.abc import Iterator

from rich.text import Text

from ...analysis import share_text
from ...analysis.store import describe_groups, note_texts
from ...trainers import listed
from ..console import console
from ..planning import NO_WARNING, Overview, PlannedPopulation, overview
from ..process import output_to_stderr
from .arguments import add_config, add_json_flag, composed
from .output import number, plain_table, print_findings, print_indented, print_json, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():
        plan = overview(composed(arguments))
    if arguments.json:
        print_json(plan)
    else:
        print_overview(plan)
    return 0


def print_overview(plan: Overview) -> None:
    _print_data(plan)
    _print_stages(plan)
    _print_remarks(plan)
    if plan.pass_chances:
        _print_pass_chances(plan)
    _print_to_do(plan)


def _print_data(plan: Overview) -> None:
    out = console()
    out.print(Text(f"Read {plan.source}", "bold"))
    samples = f"{plan.samples:,} samples"
    if plan.later_campaigns:
        samples += f", of which {plan.training_samples:,} are of the training campaigns,"
    out.print(f"  {samples} in {plan.training_sequences:,} sequences")
    lists = {
        "channels": plan.channels,
        "classes": plan.classes,
        **plan.groups,
        "later campaigns": plan.later_campaigns,
    }
    for name, values in lists.items():
        if values:
            print_indented(f"{name} ({len(values)}): {listed(values)}")
    if plan.target:
        print_indented(f"target: {plan.target}")
    for what, count in plan.counts.items():
        out.print(f"  {what}: {count:,}")


def _print_stages(plan: Overview) -> None:
    out = console()
    out.print(Text(f"\nStages, with {plan.examples}\n", "bold"))
    rule_columns = ("ceiling",) if plan.target else ("classes", "threshold")
    table = plain_table("stage", "held out", "train", "stop", "scored", "overlap", *rule_columns, left=2)
    for split in plan.splits:
        windows = (f"{split.windows[side]:,}" for side in ("train", "stopping", "heldout"))
        overlap = (
            f"{split.overlap:.0%}, measured {split.measured_overlap:.0%}"
            if split.threshold is None
            else "none"
        )
        groups = Text(describe_groups(split.held_out, 4) or "a random fifth")
        classes = () if plan.target else (str(split.classes),)
        table.add_row(Text(split.stage), groups, *windows, overlap, *classes, number(split.threshold))
    out.print(table)
    if plan.population and (replaced := plan.population.replaces):
        out.print(
            f"\n{replaced} only screens. The verdict holds out each {plan.population.axis} in turn instead."
        )
    chosen_on = describe_groups(plan.selection) or "its held-out data (it has no groups to spare)"
    if plan.configurations != 1:
        out.print(f"\nThe candidate is selected in {plan.select_on}, on {chosen_on}.")


def _print_remarks(plan: Overview) -> None:
    print_notes("Not run", [f"{stage}: {reason}" for stage, reason in plan.not_run.items()])
    print_findings(plan.findings)
    told = tuple(finding.text for finding in plan.findings)
    noted = note_texts(finding for finding in plan.findings if finding.code not in NO_WARNING)
    print_notes("Warnings", [*noted, *(warning for warning in plan.warnings if not warning.endswith(told))])
    history = dict.fromkeys(finding.text for finding in plan.findings if finding.code == "history")
    print_notes("History", list(history))
    print_notes("Notes", list(plan.notes))

    if plan.population:
        print_notes(f"A verdict over each {plan.population.axis}", list(_of_people(plan.population)))


def _print_pass_chances(plan: Overview) -> None:
    out = console()
    out.print(Text("\nThe chance of a pass, by the share of trainings that miss the threshold\n", "bold"))
    shares = next(iter(plan.pass_chances.values()))
    table = plain_table("repeats", *(f"{share:.1%}" for share in shares))
    for n, chances in plan.pass_chances.items():
        table.add_row(str(n), *(f"{chance:.0%}" for chance in chances.values()))
    out.print(table)


def _print_to_do(plan: Overview) -> None:
    out = console()
    out.print(Text(f"\nTo do in {plan.study}", "bold"), soft_wrap=True)
    out.print(f"  {plan.runs:,} runs: {plan.screening_runs:,} to screen and {plan.repeat_runs:,} repeats")
    out.print(f"  {plan.stored_runs:,} runs are stored already")
    print_indented(f"cost: {plan.cost}")


def _of_people(people: PlannedPopulation) -> Iterator[str]:
    counted = f"{people.counted} are counted"
    if people.by_label:
        counted += f" ({listed(f'{count} {label}' for label, count in people.by_label.items())})"
    folds = "each with a fold of their own" if people.folds == people.counted else f"in {people.folds} folds"
    yield f"{counted}, {folds}: {people.runs:,} trainings."
    needed = f"{people.needed} of each class" if people.by_label else people.needed
    yield (
        f"Showing that it works for {share_text(people.share)} of new ones takes at least {needed} who all "
        f"clear the rule; {people.recommended} forgive one who does not."
    )
    if people.at_best < people.share:
        gives = "a score for the next one, but none" if people.gives_next_person else "no score"
        yield (
            f"These can show it for {share_text(people.at_best)} at best. They give {gives} that "
            f"{share_text(people.share)} of new ones reach."
        )
    if people.attempt > 1:
        yield f"This is attempt {people.attempt}."
    if people.developed_on:
        yield f"{listed(people.developed_on, 20)} are set aside for development, and are not counted."
    if choosers := [name for name in people.not_counted if name not in people.developed_on]:
        yield f"{listed(choosers)} choose the candidate, and are not counted."
