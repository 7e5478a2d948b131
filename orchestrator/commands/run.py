"""`trueshift run`"""

import argparse
from collections.abc import Callable
from pathlib import Path

from ...analysis import Study
from ..cluster.slurm import inside_batch_job, requeueing, submit_job
from ..config import StudyConfig
from ..errors import ConfigError, RunsLost
from ..planning import Outline, Plan
from ..process import output_to_stderr
from ..study import run_configured
from ..tracking import existing_study
from ..work import load_table
from .arguments import add_config, add_json_flag, composed, config_words
from .conformal import print_stage_sets
from .output import print_json
from .verdict import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--cfg", choices=["job"], help="print the composed config, and run nothing")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: expand its interpolations")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.resolve and not arguments.cfg:
        raise ConfigError("--resolve has no effect without --cfg job.")
    if arguments.json and arguments.cfg:
        raise ConfigError("--cfg prints YAML. Leave --json out.")
    with output_to_stderr():
        config = composed(arguments)
    if arguments.cfg:
        print(*(job.to_yaml(arguments.resolve) for job in config.jobs or [config]), sep="---\n", end="")
        return 0
    if config.cluster.name != "slurm":
        return closing(lambda: run_configured(config), config.study, arguments.json)
    if not inside_batch_job():
        with output_to_stderr():  # bad input is refused here, not after hours in the queue
            study = existing_study(config.study, config.tracking.uri, config.tracking.experiment)
            Plan.of(Outline.of(config, load_table(config), study), study).check()
        return submit("run", config, arguments)
    with requeueing(config.cluster.slurm):
        return closing(lambda: run_configured(config), config.study, arguments.json)


def submit(command: str, config: StudyConfig, arguments: argparse.Namespace) -> int:
    """Hands the command to Slurm."""
    submission = submit_job(config.cluster.slurm, config.study, [command, *config_words(arguments)])
    if arguments.json:
        print_json(submission)
    elif submission.job is None:
        print(f"Wrote {submission.script}. Submit it with sbatch.")
    else:
        print(f"Submitted Slurm job {submission.job}. Its progress and verdict go to {submission.log}")
    return 0


def closing(work: Callable[[], object], folder: Path, as_json: bool) -> int:
    """Does the work, and ends with the verdict, also where runs were lost."""

    def show() -> None:
        study = Study.open(folder)
        if as_json:
            print_json(study.verdict().to_dict())
        else:
            print_stage_sets(study.stage_sets())
            print_summary(study)

    try:
        with output_to_stderr():  # whatever a library or the user's code prints
            work()
    except RunsLost as error:
        if error.judged:
            show()
        raise
    show()
    return 0
