"""Applies changes on a tracking server, such that one whose answer was lost can be sent again."""

import errno
import json
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import tenacity

from ...analysis.store import cause_of, http_status, paged, private_mlflow
from ...analysis.store import format as fmt
from ..console import say
from ..errors import ConfigError, RunsLost
from .change import Change, write_files

if TYPE_CHECKING:
    from mlflow import MlflowClient

_BATCH = 100  # MLflow takes no more parameters or tags in one call, nor more than 1,000 things in all
_METRICS_BATCH = 1000 - 2 * _BATCH


def ticket(start_time: int, identity: str) -> str:
    """Stands for a run until the server has given it an id, and is enough to find the run there."""
    return f"{start_time}:{identity}"


def is_ticket(run: str) -> bool:
    return ":" in run


class Delivery:
    def __init__(self, client: "MlflowClient", experiment_id: str) -> None:
        self.client, self.experiment_id = client, experiment_id
        self.ids: dict[str, str] = {}  # by ticket
        self.doubted: set[str] = set()  # tickets whose creation may have arrived unanswered

    def send(self, change: Change) -> None:
        """A run that was tidied away in the UI while the driver had it in hand is restored."""
        from mlflow.exceptions import MlflowException

        run_id = self._resolve(change)
        if run_id is None:
            return  # somebody deleted the run before this driver started
        try:
            self._write(run_id, change)
        except MlflowException as error:
            if is_passing(error) or self.client.get_run(run_id).info.lifecycle_stage == "active":
                raise
            self.client.restore_run(run_id)
            self._write(run_id, change)

    def _write(self, run_id: str, change: Change) -> None:
        self._upload(run_id, dict(change.files))
        self._log(run_id, change)
        self._describe(run_id, change)
        if change.status == "RUNNING" and change.name is None:
            self.client.update_run(run_id, status="RUNNING")
        elif change.status not in (None, "RUNNING"):
            self.client.set_terminated(run_id, change.status, change.time)
        self._upload(run_id, dict.fromkeys(change.drops, b""))  # the client cannot delete an artifact

    def tidy(self) -> None:
        """Deletes the empty twin of a creation that arrived late, and marks what is RUNNING as KILLED."""
        for run in self.doubted & self.ids.keys():
            for twin in set(self._find(run)) - {self.ids[run]}:
                self.client.delete_run(twin)
        for run in self._search("attributes.status = 'RUNNING'"):
            if fmt.KIND in run.data.tags:
                self.client.set_terminated(run.info.run_id, "KILLED")

    def _resolve(self, change: Change) -> str | None:
        run = change.run
        if not is_ticket(run):
            return run
        if run not in self.ids and run in self.doubted and (found := self._find(run)):
            self.ids[run] = found[0]
        if run not in self.ids and change.name is not None:
            first_try = run not in self.doubted
            self.doubted.add(run)
            tags = {key: value for key, value in change.tags.items() if not key.startswith(fmt.SCORING_TAG)}
            made = self.client.create_run(self.experiment_id, int(run.partition(":")[0]), tags, change.name)
            self.ids[run] = made.info.run_id
            if first_try:
                self.doubted.discard(run)
        return self.ids.get(run)

    def _find(self, run: str) -> list[str]:
        start_time, _, identity = run.partition(":")
        return [
            found.info.run_id
            for found in self._search(f"attributes.start_time = {int(start_time)}")
            if identity in (found.data.tags.get("run_key"), found.data.tags.get(fmt.KIND))
        ]

    def _search(self, condition: str) -> list[Any]:
        experiments = [self.experiment_id]
        return list(paged(self.client.search_runs, experiment_ids=experiments, filter_string=condition))

    def _upload(self, run_id: str, files: dict[str, bytes]) -> None:
        if files:
            with tempfile.TemporaryDirectory(prefix="trueshift-") as scratch:
                write_files(Path(scratch), files, durable=False)
                self.client.log_artifacts(run_id, scratch)

    def _describe(self, run_id: str, change: Change) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        for key, value in change.experiment_tags.items():
            self.client.set_experiment_tag(self.experiment_id, key, value)
        if inputs := [
            DatasetInput(
                Dataset(name, digest, "local", json.dumps({"uri": source}), profile=profile),
                [InputTag("mlflow.data.context", context)],
            )
            for name, digest, context, source, profile in change.datasets
        ]:
            self.client.log_inputs(run_id, inputs)

    def _log(self, run_id: str, change: Change) -> None:
        """The tags go last, since a scoring counts from the moment that its tag is there."""
        from mlflow.entities import Metric, Param, RunTag

        metrics = (Metric(name, value, change.time, step) for name, value, step in change.points)
        params = (Param(*item) for item in change.params.items())
        tags = (RunTag(*item) for item in change.tags.items())
        while True:
            some_metrics = list(islice(metrics, _METRICS_BATCH))
            some_params = list(islice(params, _BATCH))
            some_tags = [] if len(some_metrics) == _METRICS_BATCH else list(islice(tags, _BATCH))
            if not (some_metrics or some_params or some_tags):
                return
            self.client.log_batch(run_id, some_metrics, some_params, some_tags, synchronous=True)


T = TypeVar("T")


@dataclass
class Retries:
    """Repeats a request for up to `seconds` while the tracking server is away."""

    folder: Path  # the study's
    uri: str
    seconds: float
    over: bool = False  # then it waits no more

    def __call__(self, request: Callable[[], T]) -> T:
        waiting = f"Results wait in {self.folder / fmt.OUTBOX}"

        def announce(state: Any) -> None:
            if state.attempt_number == 1:
                say(
                    "note: the tracking server is away or failing "
                    f"({cause_of(state.outcome.exception())}). {waiting}."
                )

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Exception) and not self.over and is_passing(error)
            ),
            stop=tenacity.stop_after_delay(self.seconds),
            wait=tenacity.wait_exponential(0.25, max=3),
            before_sleep=announce,
        )
        try:
            answer = retrying(request)
        except tenacity.RetryError as error:
            raise RunsLost(
                f"The tracking server {self.uri} has been away or failing for over {self.seconds:g} s "
                f"({cause_of(error.last_attempt.exception() or error)}). {waiting}; the same command "
                "sends them."
            ) from None
        if retrying.statistics["attempt_number"] > 1:
            say("note: the tracking server is back.")
        return answer


def is_passing(error: BaseException) -> bool:
    """Whether the server is away or overloaded, as opposed to refusing the request."""
    from mlflow.exceptions import MlflowException

    if not isinstance(error, MlflowException | OSError):
        return error.__cause__ is not None and is_passing(error.__cause__)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return False
    return (status := http_status(error)) >= 500 or status in (408, 429)


def require_served(uri: str, location: str, try_it: bool) -> None:
    """Refuses an experiment whose artifacts would not reach the server. `try_it`: by a round trip."""
    problem = None
    if urlsplit(location).scheme in ("", "file") or Path(location).drive:
        problem = f"they would stay in {location} on this machine"
    elif try_it:
        name = f"trueshift-check-{secrets.token_hex(8)}"
        try:
            store = private_mlflow.artifact_repository(location, uri)
            with tempfile.TemporaryDirectory() as there, tempfile.TemporaryDirectory() as back:
                Path(there, name).write_text(name)
                store.log_artifacts(there)
                if Path(store.download_artifacts(name, back)).read_bytes() != name.encode():
                    problem = "a file came back changed"
            with suppress(Exception):  # not every user may delete
                store.delete_artifacts(name)
        except Exception as error:  # each store's library has its own
            problem = cause_of(error)
    if problem:
        raise ConfigError(
            f"The tracking server {uri} would not keep the study's weights and predictions ({problem}). "
            "Start it with --serve-artifacts, or with a --default-artifact-root such as a bucket that this "
            "machine may write to."
        )
