"""`trueshift predict`"""

import argparse
import json
import sys
from pathlib import Path

import pandas as pd

from ...analysis import write_csv
from ...analysis.writing import write_output
from ..errors import ConfigError
from ..process import output_to_stderr
from ..shipped import ANY_UNITS, RECORDS, Model
from .arguments import add_json_flag, add_model
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o", "--out", type=Path, metavar="FILE", help="a new CSV or Parquet file (default: standard output)"
    )
    parser.add_argument("--any-units", action="store_true", help="answer although the units seem to differ")
    parser.add_argument(
        "--records", action="store_true", help="activity records, by the decoder that was judged"
    )
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.out is not None and arguments.out.exists():
        raise ConfigError(f"{arguments.out} exists, and is not overwritten. Choose a new name.")
    if arguments.out is not None and not arguments.out.parent.is_dir():
        raise ConfigError(f"The folder {arguments.out.parent} does not exist. Create it, or choose another.")
    suffix = "" if arguments.out is None else arguments.out.suffix.lower()
    if suffix in (".xlsx", ".xls", ".json", ".tsv"):
        raise ConfigError(f"--out is {arguments.out}, but predictions are written as .csv or .parquet.")
    with output_to_stderr():
        model = Model(arguments.model, arguments.code)
        params = {ANY_UNITS: arguments.any_units, RECORDS: arguments.records}
        answer = model.predict(arguments.data, params, arguments.overrides)
    for note in answer.attrs["notes"]:
        print(f"note: {note}", file=sys.stderr)
    for what, count in answer.attrs["counts"].items():
        print(f"note: {what}: {count:,}", file=sys.stderr)
    if arguments.out and suffix == ".parquet":
        write_output(arguments.out, answer.to_parquet())
    elif arguments.out is not None or not arguments.json:
        write_csv(_sets_as_text(answer), arguments.out or sys.stdout)
    if arguments.json:
        print_json(
            {"classes": model.description.classes, RECORDS if arguments.records else "predictions": answer}
        )
    return 0


def _sets_as_text(answer: pd.DataFrame) -> pd.DataFrame:
    if "set" not in answer:
        return answer
    return answer.assign(set=[json.dumps(names, ensure_ascii=False) for names in answer["set"]])
