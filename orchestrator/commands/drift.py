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
        found = Model(arguments.model, arguments.code).drift(arguments.data, arguments.overrides)
    if arguments.json:
        print_json(found)
        return 3 if found.unlike else 0
    table = plain_table("group", "windows", "distance", "")
    for one in found.groups[:_SHOWN]:
        name = one.name or ("the rest" if len(found.groups) > 1 else "all")
        table.add_row(
            Text(name), f"{one.windows:,}", f"{one.distance:.2f}", "unlike" if one.unlike else "within"
        )
    unlike = sum(one.unlike for one in found.groups)
    headline = (
        f"UNLIKE what the model was judged on, in {unlike} of {len(found.groups)} groups. The verdict "
        "does not cover those."
        if unlike
        else "WITHIN what the model was judged on. That is no guarantee: a model can fail on signals that "
        "look the same."
    )
    console().print(Text(headline), soft_wrap=True)
    console().print("", table)
    if len(found.groups) > _SHOWN:
        console().print(f"These are {_SHOWN} of {len(found.groups)} groups. --json gives them all.")
    console().print("\nA distance of 1 is as far as the judged people and devices lay from each other.")
    if any(one.unlike and one.distance <= 1 for one in found.groups):
        console().print("A group that lies closer is still unlike if a cause is found for it.")
    print_notes("Causes", describe_shifts(found.groups))
    print_notes("Notes", list(found.notes))
    return 3 if unlike else 0
