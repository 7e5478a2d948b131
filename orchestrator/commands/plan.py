"""`trueshift plan`"""

import argparse
import sys
from contextlib import redirect_stdout

from .arguments import add_config, composed
from .output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    from ..overview import overview
    from .plan_text import print_overview

    with redirect_stdout(sys.stderr):
        found = overview(composed(arguments))
    print_json(found) if arguments.json else print_overview(found)
    return 0
