"""`trueshift run`"""

import argparse
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import RunsLost
from .arguments import add_config, composed
from .output import add_json_flag, print_json

if TYPE_CHECKING:
    from ..config.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    from ..cluster.allocation import requeueing
    from ..cluster.batch import inside_batch_job
    from ..phases import conduct

    config = composed(arguments)
    if config.cluster.name != "slurm":
        return closing(lambda: conduct(config), config.study, arguments.json)
    if not inside_batch_job():
        return _submit(config, arguments)
    with requeueing(config.cluster.slurm):
        return closing(lambda: conduct(config), config.study, arguments.json)


def _submit(config: "Config", arguments: argparse.Namespace) -> int:
    """Bad input is refused here, not after hours in the queue."""
    from ..cluster.batch import submit
    from ..loading import load_table
    from ..material import Material
    from ..plan import Plan
    from ..tracking.place import existing_study

    with redirect_stdout(sys.stderr):
        study = existing_study(config.study, config.tracking.uri, config.tracking.experiment)
        Plan.of(config, Material.of(config, load_table(config)), study).check()
    submission = submit(config.cluster.slurm, config.study, arguments.settings)
    if arguments.json:
        print_json(submission)
    elif submission.job is None:
        print(f"Wrote {submission.script}. Submit it with sbatch.")
    else:
        print(f"Submitted Slurm job {submission.job}. Its progress and verdict go to {submission.log}")
    return 0


def closing(work: Callable[[], object], folder: Path, as_json: bool) -> int:
    """Does the work, and ends with the verdict, also where runs were lost."""
    from ...analysis import Study
    from .conformal_text import print_stage_sets
    from .verdict_text import print_summary

    def show() -> None:
        study = Study.open(folder)
        if as_json:
            print_json(study.verdict())
        else:
            print_stage_sets(study.stage_sets())
            print_summary(study)

    try:
        with redirect_stdout(sys.stderr):  # whatever a library or the user's code prints
            work()
    except RunsLost as error:
        if error.judged:
            show()
        raise
    show()
    return 0
