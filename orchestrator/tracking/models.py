"""Logs an exported model in its study's experiment."""

from collections.abc import Mapping
from pathlib import Path

from ...analysis import StoreError, Study
from ...analysis.store import StoredRun, cause_of, mlflow_client, paged, quieten_mlflow
from ...analysis.store import format as fmt
from .database import database_uri
from .place import writing
from .shared_disk import WorkingCopy

_CONTENT = "trueshift.content"


def log_model(study: Study, run: StoredRun, folder: Path, tags: Mapping[str, str]) -> str:
    """Stores the MLflow model in `folder` as made by this run, and gives its id. It stands once for each
    content."""
    quieten_mlflow()
    from mlflow.exceptions import MlflowException

    assert study.folder is not None
    with writing(study.folder, wait_seconds=0) as writer:
        store = writer.store
        uri = database_uri(store.scratch) if isinstance(store, WorkingCopy) else store.uri
        try:
            return _log(uri, study, run, folder, tags)
        except MlflowException as error:
            raise StoreError(cause_of(error)) from error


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
