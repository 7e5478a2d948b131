"""Logs an exported model in its study's experiment, and in its registry."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ...analysis import StoreError, Study
from ...analysis.store import (
    ServerSource,
    StoredRun,
    cause_of,
    mlflow_client,
    paged,
    private_mlflow,
    quieten_mlflow,
    reaching,
)
from ...analysis.store import format as fmt
from .database import bring_up_to_date, database_uri
from .lease import locked
from .place import writing
from .shared_disk import WorkingCopy

_CONTENT = "trueshift.content"


def log_model(study: Study, run: StoredRun, folder: Path, tags: Mapping[str, str]) -> str:
    """Stores the MLflow model in `folder` as made by this run, and gives its id. It stands once for each
    content."""
    quieten_mlflow()
    from mlflow.exceptions import MlflowException

    with _writable(study) as uri:
        try:
            return _log(uri, study, run, folder, tags)
        except MlflowException as error:
            raise StoreError(cause_of(error)) from error


def register_model(
    study: Study, name: str, run_id: str, folder: Path, tags: dict[str, str], description: str
) -> int:
    """Copies the model to the artifacts of its run, and gives the number of the new version of `name`."""
    quieten_mlflow()
    from mlflow.exceptions import MlflowException

    place, failure = (
        f"models/{secrets.token_hex(6)}",
        f"did not register the model, which is whole in {folder}",
    )
    with _writable(study) as uri, reaching(uri, failure):
        client = mlflow_client(uri)
        home = private_mlflow.artifact_repository(client.get_run(run_id).info.artifact_uri or "", uri)
        home.log_artifacts(str(folder), place)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"runs:/{run_id}/{place}"  # by the run, so that it holds when the study moves
        return int(client.create_model_version(name, source, run_id, tags, description=description).version)


@contextmanager
def _writable(study: Study) -> Iterator[str]:
    """Where MLflow's client may write. On a shared disk that is the private copy of the store."""
    if study.folder is None:
        assert isinstance(study.source, ServerSource)
        yield study.source.uri
        return
    if not isinstance(study.source, ServerSource):
        with locked(study.folder):  # the client would refuse an older store, or change it without a backup
            bring_up_to_date(study.folder)
    with writing(study.folder, wait_seconds=0) as writer:
        store = writer.store
        yield database_uri(store.scratch) if isinstance(store, WorkingCopy) else store.uri


def _log(uri: str, study: Study, run: StoredRun, folder: Path, tags: Mapping[str, str]) -> str:
    from mlflow.entities import LoggedModelOutput

    client, experiment = mlflow_client(uri), study.source.experiment_id
    # MLflow's own files hold the time, so they differ at every export.
    files = sorted(path for path in (folder / "data").rglob("*") if path.is_file())
    content = fmt.file_hash(" ".join(fmt.file_hash(path.read_bytes()) for path in files).encode())
    for model in paged(client.search_logged_models, experiment_ids=[experiment]):
        if model.tags.get(_CONTENT) == content and str(model.status) == "READY":
            return model.model_id
    model = client.create_logged_model(
        experiment, "model", run.run_id, {**tags, _CONTENT: content}, run.params
    )
    client.log_model_artifacts(model.model_id, str(folder))
    client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, "READY")
    return model.model_id
