"""`trueshift predict`"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ...analysis import write_csv
from ..errors import ConfigError
from ..shipped import Model
from .arguments import add_code, add_json_flag
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder written by `trueshift export`")
    parser.add_argument("data", metavar="DATA", help="recordings, with or without labels")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="data.* keys, where these files differ"
    )
    parser.add_argument(
        "-o", "--out", type=Path, metavar="FILE", help="a new CSV or Parquet file (default: standard output)"
    )
    add_code(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:

    if arguments.out is not None and arguments.out.exists():
        raise ConfigError(f"{arguments.out} exists, and is not overwritten. Choose a new name.")
    if arguments.out is not None and not arguments.out.parent.is_dir():
        raise ConfigError(f"The folder {arguments.out.parent} does not exist. Create it, or choose another.")
    suffix = "" if arguments.out is None else arguments.out.suffix.lower()
    if suffix in (".xlsx", ".xls", ".json", ".tsv"):
        raise ConfigError(f"--out is {arguments.out}, but predictions are written as .csv or .parquet.")
    with redirect_stdout(sys.stderr):
        model = Model(arguments.model, arguments.code)
        answer = model.predict(arguments.data, overrides=arguments.overrides)
    for note in answer.attrs["notes"]:
        print(f"note: {note}", file=sys.stderr)
    for what, count in answer.attrs["counts"].items():
        print(f"note: {what}: {count:,}", file=sys.stderr)
    if suffix == ".parquet":
        answer.to_parquet(arguments.out)
    elif arguments.out is not None or not arguments.json:
        spelt = (
            {"set": [json.dumps(names, ensure_ascii=False) for names in answer["set"]]}
            if "set" in answer
            else {}
        )
        write_csv(answer.assign(**spelt), arguments.out or sys.stdout)
    if arguments.json:
        print_json({"classes": model.description.classes, "predictions": answer})
    return 0
