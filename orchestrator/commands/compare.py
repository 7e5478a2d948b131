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
    result = compare(arguments.a, arguments.b, arguments.margin, arguments.comparisons)
    if arguments.json:
        print_json(result)
    else:
        _print(result)
    return 0


def _print(result: Comparison) -> None:
    out = console()
    names = {"a": f"A ({result.a})", "b": f"B ({result.b})"}
    if result.better:
        bound = max(result.better_bound_a, result.better_bound_b)
        headline = f"{names[result.better]} is better, for at least {bound:.0%} of new {plural(result.axis)}."
    else:
        headline = "Neither is shown to be better. That does not mean that they are equal."
    out.print(Text(headline, "bold"))
    out.print(
        f"Of {result.people}, {names['a']} wins {result.wins_a} and {names['b']} wins {result.wins_b}. "
        f"The median difference in {result.measure}, A − B, is {result.median_difference:+.3f}."
    )
    for side, shown, bound in (
        ("A", result.a_not_worse, result.not_worse_bound_a),
        ("B", result.b_not_worse, result.not_worse_bound_b),
    ):
        state = "shown" if shown else "not shown"
        out.print(
            f"{side} is not worse by {result.margin:g} or more: {state} (for at least {bound:.0%}; it "
            f"takes {result.share:.0%})."
        )
    table = plain_table(result.axis, "A", "B", "A − B")
    for name, (a, b) in sorted(result.scores.items(), key=lambda item: item[1][0] - item[1][1]):
        table.add_row(Text(name), number(a), number(b), number(a - b, "+.3f"))
    out.print("", table)
    print_notes("Notes", list(result.notes))
