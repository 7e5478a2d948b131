"""`trueshift export`"""

import argparse
from pathlib import Path

from ...analysis import Study
from ..process import output_to_stderr
from ..shipping import export, register, require_name
from .arguments import add_code, add_json_flag, add_study
from .output import plain, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder for the model")
    parser.add_argument(
        "--stage", help="the ensemble to take it from (default: that of the stage that selected)"
    )
    parser.add_argument(
        "--allow-failed",
        "--force",
        action="store_true",
        help="export although the verdict is fail, or blocked",
    )
    parser.add_argument(
        "--confidence", type=float, metavar="P", help="also give prediction sets at this level"
    )
    parser.add_argument("--data", type=Path, metavar="PATH", help="the training recordings, if they moved")
    parser.add_argument("--onnx", action="store_true", help="also write OUT/model.onnx")
    parser.add_argument("--register", metavar="NAME", help="make it a version in the study's model registry")
    add_code(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    if (name := arguments.register) is not None:
        require_name(name)
    with output_to_stderr():
        model = export(
            arguments.study,
            arguments.out,
            arguments.stage,
            arguments.allow_failed,
            arguments.code,
            arguments.confidence,
            arguments.data,
            arguments.onnx,
        )
        version = None if name is None else register(Study.open(arguments.study), name, arguments.out, model)
    if arguments.json:
        print_json(plain(model) | {"registered": version and f"models:/{name}/{version}"})
    else:
        print(
            f"Exported run {model.run_id} ({model.stage}) to {arguments.out}. The verdict is {model.status}."
        )
        print(f"Model card: {arguments.out / 'MODEL_CARD.md'}")
        if version is not None:
            print(f"Registered as models:/{name}/{version}")
    return 0
