"""`trueshift drift`"""

import argparse

from rich.text import Text

from ...analysis.stats import describe_shifts
from ..console import console
from ..process import output_to_stderr
from ..shipped import Model
from .arguments import add_json_flag, add_model
from .output import plain_table, print_json, print_notes

_SHOWN = 12  # groups


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():
        drift = Model(arguments.model, arguments.code).drift(arguments.data, arguments.overrides)
    if arguments.json:
        print_json(drift)
        return 3 if drift.unlike else 0
    table = plain_table("group", "windows", "distance", "")
    for group in drift.groups[:_SHOWN]:
        name = group.name or ("the rest" if len(drift.groups) > 1 else "all")
        table.add_row(
            Text(name), f"{group.windows:,}", f"{group.distance:.2f}", "unlike" if group.unlike else "within"
        )
    unlike = sum(group.unlike for group in drift.groups)
    headline = (
        f"UNLIKE what the model was judged on, in {unlike} of {len(drift.groups)} groups. The verdict "
        "does not cover those."
        if unlike
        else "WITHIN what the model was judged on. That is no guarantee: a model can fail on signals that "
        "look the same."
    )
    console().print(Text(headline), soft_wrap=True)
    console().print("", table)
    if len(drift.groups) > _SHOWN:
        console().print(f"These are {_SHOWN} of {len(drift.groups)} groups. --json gives them all.")
    console().print("\nA distance of 1 is as far as the judged people and devices lay from each other.")
    if any(group.unlike and group.distance <= 1 for group in drift.groups):
        console().print("A group that lies closer is still unlike if a cause is found for it.")
    print_notes("Causes", describe_shifts(drift.groups))
    print_notes("Notes", list(drift.notes))
    return 3 if unlike else 0
