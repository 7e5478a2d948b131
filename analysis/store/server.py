"""Reads a study on a tracking server, through MLflow's client with its calls to outside hosts off."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import StoreError
from .format import VERSION_TAG
from .private_mlflow import request_workspace
from .runs import StoredRun
from .source import Pointer, choose_experiment

if TYPE_CHECKING:
    from mlflow import MlflowClient

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
LET_US_IN = "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."


class ServerSource:
    """A `Source` on a tracking server. `experiment` is needed where it holds several studies."""

    def __init__(self, uri: str, experiment: str | None = None) -> None:
        self.place = without_credentials(uri)
        if not uri.startswith(("http://", "https://")):
            raise StoreError(f"{self.place} is neither a study's folder nor an http(s) tracking server.")
        self.uri = uri
        self.client = mlflow_client(uri)
        from mlflow.entities import ViewType

        with self.reaching():
            listed = paged(self.client.search_experiments, view_type=ViewType.ALL)
            experiments = {item.name: item for item in listed}
        versions = {name: item.tags.get(VERSION_TAG) for name, item in experiments.items()}
        deleted = [name for name, item in experiments.items() if item.lifecycle_stage != "active"]
        self.name = choose_experiment(self.place, versions, experiment, deleted)
        self.experiment_id = str(experiments[self.name].experiment_id)

    def revision(self) -> None:
        return None

    def runs(self) -> list[StoredRun]:
        from mlflow.entities import ViewType

        wanted = {"experiment_ids": [self.experiment_id], "order_by": ["attributes.start_time ASC"]}
        with self.reaching():
            runs = list(paged(self.client.search_runs, run_view_type=ViewType.ALL, **wanted))
        return [
            StoredRun(
                run.info.run_id,
                run.info.status,
                run.info.start_time,
                run.data.tags,
                run.data.params,
                {key: value for key, value in run.data.metrics.items() if not math.isnan(value)},
                run.info.lifecycle_stage != "active",
            )
            for run in runs
        ]

    def artifact(self, run_id: str, name: str) -> bytes | None:
        with self.reaching(), tempfile.TemporaryDirectory() as scratch:
            listed = self.client.list_artifacts(run_id, name.rpartition("/")[0] or None)
            if name not in {item.path for item in listed}:
                return None
            return Path(self.client.download_artifacts(run_id, name, scratch)).read_bytes()

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        with self.reaching():
            points = self.client.get_metric_history(run_id, metric)
        return {point.step: point.value for point in sorted(points, key=lambda point: point.timestamp)}

    def reaching(self) -> AbstractContextManager[None]:
        return reaching(self.place)


@contextmanager
def reaching(uri: str, failure: str = "cannot be read") -> Iterator[None]:
    """Turns whatever goes wrong with a request into one message, free of credentials."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except (MlflowException, OSError) as error:
        cause = cause_of(error)
        if http_status(error) in (401, 403):
            cause = f"it does not let us in. {LET_US_IN}"
        elif "Connection refused" in str(error):
            cause = "nothing listens there. Check the address, and that the server runs."
        raise StoreError(f"The tracking server {without_credentials(uri)} {failure}: {cause}") from error


def http_status(error: BaseException) -> int:
    """Of the answer behind a failed request; 500 without one. A gateway's sign-in page counts as 401.

    MLflow reports as 500 whatever it did not write itself.
    """
    from mlflow.exceptions import MlflowException, RestException

    if told := re.search(r"failed with error code (\d+) !=", str(error)):
        return int(told[1])
    if "successful but the response body was not in a valid JSON format" in str(error):
        return 401
    if not isinstance(error, MlflowException):
        return getattr(getattr(error, "response", None), "status_code", 500)
    status = error.get_http_status_code()
    # The statuses of an outage raise before their JSON is read, so this is a gateway's refusal.
    foreign = isinstance(error, RestException) and error.json.get("error_code") != error.error_code
    return 401 if foreign and status == 500 else status


def active_workspace() -> str:
    """The MLflow workspace to which this process's requests go."""
    quieten_mlflow()
    return request_workspace() or "default"


def require_workspace(pointer: Pointer) -> None:
    """Another workspace may have another study of the same name."""
    if pointer.workspace not in (None, active := active_workspace()):
        raise StoreError(
            f'The study "{pointer.experiment}" is in the MLflow workspace "{pointer.workspace}", but '
            f'"{active}" is active. Set MLFLOW_WORKSPACE={pointer.workspace}.'
        )


def paged(search: Callable[..., Any], **arguments: Any) -> Iterator[Any]:
    """The client stops at 1,000 results unless it is asked for each next page."""
    token = None
    while True:
        page = search(**arguments, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return


def quieten_mlflow() -> None:
    """Imports MLflow with its telemetry and its chatter switched off."""
    os.environ.update(QUIET_MLFLOW)
    import mlflow  # noqa: F401  (it sets up its loggers on import)

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)


def mlflow_client(uri: str) -> "MlflowClient":
    """MLflow's client for this tracking URI, kept from contacting other hosts."""
    quieten_mlflow()
    from mlflow import MlflowClient

    if uri.startswith("http"):  # by default it would take four minutes to report a mistyped address
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    return MlflowClient(uri)


def without_credentials(text: str) -> str:
    """The text, with the passwords and tokens of a tracking server blotted out."""
    for name in ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"):
        if len(secret := os.environ.get(name, "")) > 5:  # a shorter one would blot out chance words
            text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def cause_of(error: BaseException) -> str:
    """On one short line, and free of credentials."""
    return " ".join(without_credentials(str(error)).split())[:300]
