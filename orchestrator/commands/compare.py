"""`trueshift compare`"""

import argparse

from rich.text import Text

from ...analysis import Comparison, compare
from ...analysis.verdict import plural
from ..console import console
from .arguments import add_json_flag
from .output import number, plain_table, print_json, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a study's folder, or FOLDER:HASH for one of its candidates")
    parser.add_argument("b", metavar="B", help="another, with the same people and classes")
    parser.add_argument(
        "--margin",
        type=float,
        help="how much worse still counts as not worse (0.05; of an error: of its ceiling)",
    )
    parser.add_argument(
        "--comparisons", type=int, default=1, metavar="M", help="how many such comparisons you make in all"
    )
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    found = compare(arguments.a, arguments.b, arguments.margin, arguments.comparisons)
    print_json(found) if arguments.json else _print(found)
    return 0


def _print(found: Comparison) -> None:
    out, names = console(), {"a": f"A ({found.a})", "b": f"B ({found.b})"}
    if found.better:
        bound = max(found.better_bound_a, found.better_bound_b)
        out.print(
            Text(
                f"{names[found.better]} is better, for at least {bound:.0%} of new {plural(found.axis)}.",
                "bold",
            )
        )
    else:
        out.print(Text("Neither is shown to be better. That does not mean that they are equal.", "bold"))
    out.print(
        f"Of {found.people}, {names['a']} wins {found.wins_a} and {names['b']} wins {found.wins_b}. "
        f"The median difference in {found.measure}, A − B, is {found.median_difference:+.3f}."
    )
    for side, shown, bound in (
        ("A", found.a_not_worse, found.not_worse_bound_a),
        ("B", found.b_not_worse, found.not_worse_bound_b),
    ):
        state = "shown" if shown else "not shown"
        out.print(
            f"{side} is not worse by {found.margin:g} or more: {state} (for at least {bound:.0%}; it "
            f"takes {found.share:.0%})."
        )
    table = plain_table(found.axis, "A", "B", "A − B")
    for name, (a, b) in sorted(found.scores.items(), key=lambda item: item[1][0] - item[1][1]):
        table.add_row(Text(name), number(a), number(b), number(a - b, "+.3f"))
    out.print("", table)
    print_notes("Notes", list(found.notes))
