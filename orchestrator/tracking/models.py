"""Logs an exported model in its study's experiment and in its registry, and keeps its verdict there true."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from ...analysis import StoreError, Study, Verdict
from ...analysis.store import (
    ServerSource,
    StoredRun,
    cause_of,
    http_status,
    mlflow_client,
    paged,
    private_mlflow,
    quieten_mlflow,
    reaching,
)
from ...analysis.store import format as fmt
from ..console import say
from ..errors import ConfigError
from .database import bring_up_to_date, database_uri
from .lease import locked
from .place import writing
from .shared_disk import WorkingCopy

_CONTENT = "trueshift.content"
_VERSIONS = "mlflow.modelVersions"
_AT_EXPORT = "verdict_at_export"


def log_model(study: Study, run: StoredRun, folder: Path) -> str:
    """Stores the MLflow model in `folder` as made by this run, and gives its id. It stands once for each
    content."""
    quieten_mlflow()
    from mlflow.exceptions import MlflowException

    with _writable(study) as uri:
        try:
            return _log(uri, study, run, folder)
        except MlflowException as error:
            raise StoreError(cause_of(error)) from error


def register_model(study: Study, name: str, run_id: str, folder: Path, tags: Mapping[str, str]) -> int:
    """Copies the model to the artifacts of its run, and gives the number of the new version of `name`."""
    quieten_mlflow()
    from mlflow.exceptions import MlflowException

    place = f"models/{secrets.token_hex(6)}"
    failure = f"did not register the model, which is whole in {folder}"
    verdict = study.verdict()
    tags = {**tags, **_identity(study), **_told(verdict, verdict.status)}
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
        description = _description(verdict, verdict.status)
        version = int(client.create_model_version(name, source, run_id, tags, None, description).version)
        if logged := _logged(client, study, _content(folder)):
            _link(client, logged, name, version)
        return version


def tell_models(folder: Path) -> None:
    """Puts the verdict of the study in this folder on the logged and registered models that it is about.

    Those of another candidate, other data or another support keep the last verdict on them.
    """
    on_server = (folder / fmt.POINTER).exists()
    if not (on_server or _has_exports(folder)):
        return
    try:
        study = Study.open(folder)
        if study.declaration is None or study.declaration.candidate is None:
            return
        if isinstance(study.source, ServerSource):
            _tell(study.source.uri, study, study.declaration.candidate)
        else:
            with _writable(study) as uri:
                _tell(uri, study, study.declaration.candidate)
    except (ConfigError, StoreError) as error:
        say(f"note: any exported model in MLflow still shows its earlier verdict. {error}")


def _tell(uri: str, study: Study, candidate: str) -> None:
    with reaching(uri, "did not take the latest"):
        client = mlflow_client(uri)
        logged = _whole_models(client, study)
        models = [model for model in logged if _is_judged(study, model.source_run_id, model.tags)]
        registered = _versions(client, candidate)
        versions = [version for version in registered if _is_judged(study, version.run_id, version.tags)]
        if not (models or versions):
            return
        verdict = study.verdict()
        for version in versions:
            at_export = version.tags.get(_AT_EXPORT, version.tags["verdict"])
            for key, value in _told(verdict, at_export).items():
                client.set_model_version_tag(version.name, version.version, key, value)
            client.update_model_version(version.name, version.version, _description(verdict, at_export))
        for model in models:
            at_export = model.tags.get(_AT_EXPORT, model.tags["verdict"])
            client.set_logged_model_tags(model.model_id, _told(verdict, at_export))
            client.finalize_logged_model(model.model_id, _status(verdict))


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


def _log(uri: str, study: Study, run: StoredRun, folder: Path) -> str:
    from mlflow.entities import LoggedModelOutput

    client = mlflow_client(uri)
    content = _content(folder)
    if logged := _logged(client, study, content):
        return logged.model_id
    verdict = study.verdict()
    tags = {**_identity(study), **_told(verdict, verdict.status), _CONTENT: content}
    name = f"{verdict.status} at export"  # the list of models shows no tags, and a name cannot change
    model = client.create_logged_model(study.source.experiment_id, name, run.run_id, tags, run.params)
    client.log_model_artifacts(model.model_id, str(folder))
    client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, _status(verdict))
    return model.model_id


def _content(folder: Path) -> str:
    """MLflow's own files hold the time, so they differ at every export."""
    files = sorted(path for path in (folder / "data").rglob("*") if path.is_file())
    return fmt.file_hash(" ".join(fmt.file_hash(path.read_bytes()) for path in files).encode())


def _logged(client: Any, study: Study, content: str) -> Any:
    models = _whole_models(client, study)
    return next((model for model in models if model.tags.get(_CONTENT) == content), None)


def _whole_models(client: Any, study: Study) -> list[Any]:
    models = paged(client.search_logged_models, experiment_ids=[study.source.experiment_id])
    return [model for model in models if str(model.status) != "PENDING"]


def _status(verdict: Verdict) -> Literal["READY", "FAILED"]:
    """It is all that the list of models can show of a later verdict. MLflow loads either."""
    return "FAILED" if verdict.status == "fail" else "READY"


def _link(client: Any, logged: Any, name: str, version: int) -> None:
    """By the tag that `mlflow.register_model` writes, and from which the UI names a model's versions."""
    versions = json.loads(logged.tags.get(_VERSIONS, "[]"))
    versions.append({"name": name, "version": version})
    client.set_logged_model_tags(logged.model_id, {_VERSIONS: json.dumps(versions)})


def _versions(client: Any, candidate: str) -> list[Any]:
    from mlflow.exceptions import MlflowException

    wanted = f"tags.candidate LIKE '%{candidate[:8]}%'"
    try:
        return list(paged(client.search_model_versions, filter_string=wanted))
    except MlflowException as error:
        if http_status(error) in (404, 501) or "unsupported" in str(error).lower():  # it has no registry
            return []
        raise


def _has_exports(folder: Path) -> bool:
    """A look into a local store is far quicker than importing MLflow."""
    artifacts = folder / fmt.ARTIFACTS
    return (artifacts / "models").exists() or any(artifacts.glob("*/artifacts/models"))


def _identity(study: Study) -> dict[str, str]:
    declaration = study.declaration
    assert declaration is not None
    tags = {"candidate": declaration.candidate_name}
    if declaration.support:
        tags["support"] = declaration.support.describe()
    return tags


def _is_judged(study: Study, run_id: str | None, tags: Mapping[str, str]) -> bool:
    """Whether the study's latest verdict is about the model that this run made."""
    declaration = study.declaration
    assert declaration is not None
    run = next((run for run in study.snapshot().trainings.values() if run.run_id == run_id), None)
    if run is None or "verdict" not in tags or tags.get("support") != _identity(study).get("support"):
        return False
    return (run.config_hash, run.data) == (declaration.candidate, declaration.data)


def _told(verdict: Verdict, at_export: str) -> dict[str, str]:
    """The earlier one is written first, so that an interruption cannot lose it."""
    return {_AT_EXPORT: at_export, "verdict": verdict.status, "blocked": str(verdict.blocked).lower()}


def _description(verdict: Verdict, at_export: str) -> str:
    said = f"Verdict: {verdict.status}. {verdict.headline}"
    if at_export != verdict.status:
        said += f" At export the verdict was {at_export}, as its model card still says."
    return fmt.as_text([said])
