"""`trueshift plan`"""

import argparse
import sys
from contextlib import redirect_stdout

from rich.text import Text

from ...analysis.store import describe_groups
from ...trainers import listed
from ..console import console
from ..planning import Overview, overview
from .arguments import add_config, add_json_flag, composed
from .output import number, plain_table, print_findings, print_indented, print_json, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with redirect_stdout(sys.stderr):
        found = overview(composed(arguments))
    print_json(found) if arguments.json else print_overview(found)
    return 0


def print_overview(plan: Overview) -> None:
    out = console()
    out.print(Text(f"Read {plan.source}", "bold"))
    out.print(
        f"  {plan.samples:,} samples"
        + f", of which {plan.training_samples:,} are of the training campaigns," * bool(plan.later_campaigns)
        + f" in {plan.training_sequences:,} sequences"
    )
    lists = {
        "channels": plan.channels,
        "classes": plan.classes,
        **plan.groups,
        "later campaigns": plan.later_campaigns,
    }
    for name, values in lists.items():
        if values:
            print_indented(f"{name} ({len(values)}): {listed(values)}")
    for what, count in plan.counts.items():
        out.print(f"  {what}: {count:,}")

    cut = f"windows of {plan.window_length} samples, one every {plan.window_step}"
    out.print(Text(f"\nStages, with {cut if plan.window_length > 1 else 'a window for each row'}\n", "bold"))
    table = plain_table(
        "stage", "held out", "train", "stop", "scored", "overlap", "classes", "threshold", left=2
    )
    for split in plan.splits:
        windows = (f"{split.windows[side]:,}" for side in ("train", "stopping", "heldout"))
        overlap = (
            f"{split.overlap:.0%}, measured {split.measured_overlap:.0%}"
            if split.threshold is None
            else "none"
        )
        groups = Text(describe_groups(split.held_out, 4) or "a random fifth")
        table.add_row(
            Text(split.stage), groups, *windows, overlap, str(split.classes), number(split.threshold)
        )
    out.print(table)
    if plan.population and (replaced := plan.population.replaces):
        out.print(
            f"\n{replaced} only screens. The verdict holds out each {plan.population.axis} in turn instead."
        )
    chosen_on = describe_groups(plan.selection) or "its held-out data (it has no groups to spare)"
    if plan.configurations != 1:
        out.print(f"\nThe candidate is selected in {plan.select_on}, on {chosen_on}.")
    print_notes("Not run", [f"{stage}: {reason}" for stage, reason in plan.not_run.items()])
    print_findings(plan.findings)
    told = tuple(one.text for one in plan.findings if one.blocks or one.accepted)
    print_notes("Warnings", [warning for warning in plan.warnings if not warning.endswith(told)])
    print_notes("History", [one.text for one in plan.findings if one.code == "history"])
    print_notes("Notes", list(plan.notes))

    if people := plan.population:
        each = " of each class" * bool(people.by_label)
        classes = f" ({listed(f'{n} {label}' for label, n in people.by_label.items())})" * bool(each)
        lines = [
            f"{people.counted} are counted{classes}, "
            f"each with a fold of their own: {people.runs:,} trainings.",
            f"Showing that it works for {people.share:.0%} of new ones takes at least "
            f"{people.needed}{each} who all clear the rule; "
            f"{people.recommended} forgive one who does "
            f"not.{f' This is attempt {people.attempt}.' * (people.attempt > 1)}",
            *[f"{listed(people.not_counted)} choose the candidate, and are not counted."]
            * bool(people.not_counted),
        ]
        print_notes(f"A verdict over each {people.axis}", lines)
    if plan.pass_chances:
        out.print(
            Text("\nThe chance of a pass, by the share of trainings that fall below the threshold\n", "bold")
        )
        shares = next(iter(plan.pass_chances.values()))
        table = plain_table("repeats", *(f"{share:.1%}" for share in shares))
        for n, chances in plan.pass_chances.items():
            table.add_row(str(n), *(f"{chance:.0%}" for chance in chances.values()))
        out.print(table)

    out.print(Text(f"\nTo do in {plan.study}", "bold"), soft_wrap=True)
    out.print(f"  {plan.runs:,} runs: {plan.screening_runs:,} to screen and {plan.repeat_runs:,} repeats")
    out.print(f"  {plan.stored_runs:,} runs are stored already")
    print_indented(f"cost: {plan.cost}")
