"""What a driver holds while it works: the study's writer, and the cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..cluster import Dispatcher, local_resources
from ..config import StudyConfig
from ..errors import RunsLost
from ..tracking import Writer, writing


@contextmanager
def driving(config: StudyConfig) -> Iterator[tuple[Writer, Dispatcher]]:
    """A cluster that cannot be had is refused before the study is made."""
    tracking = config.tracking
    with ExitStack() as store, ExitStack() as cluster:  # the cluster ends first
        dispatcher = Dispatcher(config.cluster, cluster)
        _ = local_resources(config.cluster) if config.cluster.name == "local" else dispatcher.executor
        opening = writing(config.study, tracking.uri, tracking.experiment, tracking.wait_seconds)
        try:
            yield (writer := store.enter_context(opening)), dispatcher
            writer.board.end(whole=not dispatcher.lost)
        except BaseException as stop:  # a kill may follow within seconds, so now the store comes first
            store.__exit__(type(stop), stop, stop.__traceback__)
            raise
    if dispatcher.lost:
        cause = next(iter(dispatcher.lost.values()))
        raise RunsLost(
            f"{len(dispatcher.lost)} runs were lost ({cause}). The same command tries again.", judged=True
        )
