"""`trueshift report`: writes the page. It only reads the store, so it also works while a study runs."""

import argparse
from pathlib import Path

from ...analysis import Study
from ..study import write_report, write_tables
from .arguments import add_json_flag, add_study
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument(
        "--beside", metavar="OTHER", help="a second study, such as another site, to set beside it"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the page here, not to STUDY/report.html"
    )
    parser.add_argument(
        "--csv", type=Path, metavar="FOLDER", help="also write every table as CSV into this folder"
    )
    parser.add_argument(
        "--windows", action="store_true", help="also draw raw windows that the model got wrong"
    )
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    study = Study.open(arguments.study).frozen()
    beside = Study.open(arguments.beside).frozen() if arguments.beside else None
    path = write_report(study, arguments.out, beside, arguments.windows)
    tables = write_tables(study, arguments.csv, beside) if arguments.csv else []
    if arguments.json:
        print_json({"report": path, "tables": tables})
    else:
        print(*(path, *tables), sep="\n")
    return 0
