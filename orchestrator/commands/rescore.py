"""`trueshift rescore`"""

import argparse
from pathlib import Path

from ..study import rescore
from .arguments import add_code, add_json_flag, add_study
from .run import closing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("data", metavar="DATA", help="the later recordings: a file, a folder or a pattern")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="data.* keys, where these files differ"
    )
    parser.add_argument(
        "--campaign", metavar="NAME", help="its name (default: its column, else the file's name)"
    )
    parser.add_argument("--replace", action="store_true", help="they correct a campaign of the same name")
    add_code(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    def work() -> None:
        rescore(
            arguments.study,
            arguments.data,
            arguments.campaign,
            arguments.overrides,
            arguments.code,
            arguments.replace,
        )

    return closing(work, Path(arguments.study), arguments.json)
