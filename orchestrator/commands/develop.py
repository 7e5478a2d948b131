"""`trueshift develop`"""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext

from rich.text import Text

from ...analysis import Idea, share_text
from ...analysis.store import describe_groups
from ..cluster.slurm import inside_batch_job, requeueing
from ..console import console
from ..process import output_to_stderr
from ..study import develop_planned, plan_development
from .arguments import add_config, add_json_flag, composed
from .output import number, plain_table, print_json, print_notes
from .run import submit

_SIDE_BY_SIDE = 8  # ideas in one table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():  # whatever a library or the user's code prints
        config = composed(arguments)
        plan = plan_development(config)
    on_slurm = config.cluster.name == "slurm"
    if on_slurm and not inside_batch_job():
        return submit("develop", config, arguments)
    with output_to_stderr(), requeueing(config.cluster.slurm) if on_slurm else nullcontext():
        ideas = develop_planned(plan).ideas()
    if arguments.json:
        print_json({"developed_on": plan.people, "ideas": ideas})
        return 0
    out = console()
    out.print(Text(f"Tried on {describe_groups(plan.people, 20)}, and on nobody else\n", "bold"))
    _print_ideas(ideas)
    ((axis, people),) = plan.people.items()
    for first in range(0, len(ideas), _SIDE_BY_SIDE):
        _print_side_by_side(ideas[first : first + _SIDE_BY_SIDE], axis, people)
    unfinished = [f"{idea.id} lacks {idea.missing} trainings." for idea in ideas if idea.missing]
    print_notes("Unfinished", unfinished)
    print_notes("Would block a pass", list(dict.fromkeys(doubt for idea in ideas for doubt in idea.doubts)))
    out.print(
        "\nThe best of many ideas leans high. `trueshift run` with its settings judges it on the others."
    )
    return 0


def _print_ideas(ideas: Sequence[Idea]) -> None:
    measures = " or ".join(dict.fromkeys(idea.measure for idea in ideas))
    table = plain_table("idea", "settings", f"median {measures}", "worst", "cleared", left=2)
    for idea in ideas:
        table.add_row(
            idea.id, Text(idea.title), number(idea.median), number(idea.worst), share_text(idea.cleared)
        )
    console().print(table)


def _print_side_by_side(ideas: Sequence[Idea], axis: str, people: Sequence[str]) -> None:
    table = plain_table(axis, *(idea.id for idea in ideas))
    table.padding = (0, 0, 0, 0)
    for person in people:
        table.add_row(Text(person), *(number(idea.scores.get(person)) for idea in ideas))
    table.add_section()
    for label in dict.fromkeys(label for idea in ideas for label in idea.recalls):
        table.add_row(Text(f"recall of {label}"), *(number(idea.recalls.get(label)) for idea in ideas))
    console().print("", table)
