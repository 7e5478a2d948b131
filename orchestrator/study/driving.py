"""What a driver holds while it works: the study's writer, and the cluster."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby

from ...analysis import StoreError, Study
from ..cluster import Dispatcher, Training, bundled, local_resources
from ..config import StudyConfig
from ..errors import RunsLost
from ..tracking import Writer, existing_study, tell_models, writing
from ..work import PlannedRun


def stored_study(config: StudyConfig) -> Study | None:
    """The study of this config, if it exists. Nothing is made."""
    tracking = config.tracking
    return existing_study(config.study, tracking.uri, tracking.experiment, tracking.wait_seconds)


@contextmanager
def driving(config: StudyConfig) -> Iterator[tuple[Writer, Dispatcher]]:
    """Gives the study's writer and the cluster. However the work ends, exported models learn the verdict."""
    writer = None
    try:
        with _holding(config) as (writer, dispatcher):
            yield writer, dispatcher
    except (StoreError, OSError):  # the store would not take that either
        raise
    except BaseException:
        if writer is not None:  # what was declared may have taken a pass back
            tell_models(config.study)
        raise
    tell_models(config.study)
    if dispatcher.lost:
        cause = next(iter(dispatcher.lost.values()))
        raise RunsLost(
            f"{len(dispatcher.lost)} runs were lost ({cause}). The same command tries again.", judged=True
        )


@contextmanager
def _holding(config: StudyConfig) -> Iterator[tuple[Writer, Dispatcher]]:
    """A cluster that cannot be had is refused before the study is made."""
    tracking = config.tracking
    with ExitStack() as store, ExitStack() as cluster:  # the cluster ends first
        dispatcher = Dispatcher(config.cluster, cluster)
        if config.cluster.name == "local":
            local_resources(config.cluster)  # Ray itself is started only once there is work
        else:
            dispatcher.start()
        opening = writing(
            config.study, tracking.uri, tracking.experiment, tracking.wait_seconds, tracking.windows
        )
        try:
            writer = store.enter_context(opening)
            yield writer, dispatcher
            writer.board.end(whole=not dispatcher.lost)
        except BaseException as stop:  # a kill may follow within seconds, so now the store comes first
            store.__exit__(type(stop), stop, stop.__traceback__)
            raise


def train_missing(title: str, runs: Iterable[PlannedRun], writer: Writer, dispatcher: Dispatcher) -> None:
    """Trains those of the runs that the store lacks, and that no claim judges.

    Runs with one repeat index go together, so that an interrupted study has whole rounds to show.
    """
    stored = writer.study.snapshot().trainings
    missing = [run for run in runs if run.record.run_key not in stored]
    writer.board.begin(writer.study.declaration, len(missing))
    for _, one_round in groupby(missing, key=lambda run: run.record.repeat):
        for bundle, alone in bundled(list(one_round), dispatcher.executor.resources, singly=True):
            dispatcher.add(Training(bundle, writer), alone)
    dispatcher.run(title, [])
