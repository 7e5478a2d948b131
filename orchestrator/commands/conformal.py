"""`trueshift conformal`"""

import argparse
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import RunsLost
from .arguments import add_config, composed
from .output import add_json_flag, print_json

if TYPE_CHECKING:
    from ...analysis import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    from ...analysis import AnalysisError, Study
    from ..conformal.running import DEFAULTS, conduct_conformal

    config = composed(arguments, DEFAULTS)
    try:
        with redirect_stdout(sys.stderr):  # whatever a library or the user's code prints
            study = conduct_conformal(config)
    except RunsLost as error:
        if error.judged:
            with suppress(AnalysisError):  # no iteration may be whole
                _show(Study.open(config.study), config.study, arguments.json)
        raise
    _show(study, config.study, arguments.json)
    return 0


def _show(study: "Study", folder: Path, as_json: bool) -> None:
    from ...analysis.store.format import REPORT
    from .conformal_text import print_results

    found = study.conformal()
    if not as_json:
        print_results(found, folder / REPORT)
        return
    declared = (
        "confidence",
        "class_conditional",
        "iterations",
        "axis",
        "users",
        "left_out",
        "classes",
        "simulated",
    )
    print_json(
        {name: table for name, table in found.tables().items() if name != "iterations"}
        | {name: getattr(found.declaration, name) for name in declared}
        | {"examples_needed": found.examples_needed, "notes": found.notes, "report": folder / REPORT}
    )
