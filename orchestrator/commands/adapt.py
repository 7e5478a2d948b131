"""`trueshift adapt`"""

import argparse
import shlex
from pathlib import Path

from ..process import output_to_stderr
from ..shipping import adapt
from .arguments import add_json_flag, add_model
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("-o", "--out", type=Path, required=True, help="a new folder for the adapted model")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():
        about = adapt(arguments.model, arguments.data, arguments.out, arguments.overrides, arguments.code)
    if arguments.json:
        print_json({"model": arguments.out.absolute(), "status": about.status, "support": about.support})
    else:
        print(f"Adapted. Next: trueshift predict {shlex.quote(str(arguments.out))} DATA")
    return 0
