"""`trueshift doctor`"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from ...analysis import StoreError
from ...analysis.store import mlflow_client, reaching, without_credentials
from ..cluster import Dispatcher, local_resources, tried_cards
from ..config import ClusterSpec, StudyConfig
from ..errors import ConfigError, RunsLost
from .arguments import add_config, add_json_flag, composed
from .output import print_json


@dataclass(frozen=True)
class Line:
    """One thing that was looked at."""

    subject: str
    text: str
    sound: bool = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    config = composed(arguments)
    lines = []
    for line in _lines(config):
        lines.append(line)
        if not arguments.json:
            print(f"{'ok' if line.sound else 'FAULT':6}{line.subject}: {line.text}", flush=True)
    if arguments.json:
        print_json([asdict(line) for line in lines])
    return 0 if all(line.sound for line in lines) else 1


def _lines(config: StudyConfig) -> Iterator[Line]:
    yield from _machine()
    yield from _engines("cpu", "the CPU")
    yield from _cards(config.cluster)
    yield from _cluster(config.cluster)
    yield _tracking(config.tracking.uri)


def _machine() -> Iterator[Line]:
    from ...trainers.engines import kernel_instructions, why_no_kernel
    from ...trainers.models import describe_environment

    machine = describe_environment("cpu")
    yield Line("versions", ", ".join(f"{name} {version}" for name, version in machine["versions"].items()))
    yield Line(
        "processor", f"{machine['processor']}, {local_resources(ClusterSpec(gpus=0)).cpus} cores to use"
    )
    missing = why_no_kernel()
    yield Line("kernel", missing or f"compiled, and runs with {kernel_instructions()[-1]}", missing is None)


def _engines(device: str, where: str) -> Iterator[Line]:
    from ...trainers.engines import examined_engines
    from ...trainers.models import limited_threads

    with limited_threads(1):
        for check in examined_engines(device):
            timed = f"{check.speed:.1f} times as fast ({check.model}, {check.members} at a time)"
            text = check.doubt or f"it agrees with plain PyTorch, and is {timed}"
            yield Line(f"{check.engine} on {where}", text, check.doubt is None)


def _cards(cluster: ClusterSpec) -> Iterator[Line]:
    import torch

    if cluster.gpus == 0 or not tried_cards():
        build = "" if torch.version.cuda or torch.version.hip else ", and this torch is a build for the CPU"
        yield Line("GPUs", f"none is used on this machine{build}")
        return
    examined = set()
    for card in tried_cards():
        room = f"{card.name}, {card.free >> 20} of {card.total >> 20} MiB free"
        yield Line(f"GPU {card.id}", card.problem or room, card.problem is None)
        if card.problem is None and card.name not in examined:  # one of each kind
            examined.add(card.name)
            torch.cuda.set_device(card.place)
            yield from _engines("cuda", f"GPU {card.id}")


def _cluster(cluster: ClusterSpec) -> Iterator[Line]:
    missing = [name for name in ("sbatch", "srun") if shutil.which(name) is None]
    text = f"{' and '.join(missing)} not found" if missing else "sbatch and srun are found"
    yield Line("Slurm", text, not (missing and cluster.name == "slurm"))
    if cluster.name not in ("local", "ray"):
        yield Line("Ray", f"it is not started here under cluster={cluster.name}")
        return
    try:
        with ExitStack() as stack:
            resources = Dispatcher(cluster, stack).executor.resources
        machines = len(resources.machines)
        yield Line("Ray", f"it offers {resources.cpus} cores and {resources.gpus} GPUs; machines: {machines}")
    except (ConfigError, RunsLost) as error:
        yield Line("Ray", str(error), sound=False)


def _tracking(uri: str | None) -> Line:
    if uri is None:
        return Line("tracking", "each study keeps its store in its own folder")
    try:
        with reaching(uri):
            mlflow_client(uri).search_experiments(max_results=1)
    except StoreError as error:
        return Line("tracking", str(error), sound=False)
    return Line("tracking", f"{without_credentials(uri)} answers, and lets us in")
