"""Logs an exported model in its study's experiment and in its registry, and keeps its verdict there true."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ...analysis import StoreError, Study
from ...analysis.store import (
    ServerSource,
    StoredRun,
    cause_of,
    mlflow_client,
    private_mlflow,
    quieten_mlflow,
    reaching,
)
from ...analysis.store import format as fmt
from ..console import say
from ..errors import ConfigError
from .database import bring_up_to_date
from .lease import locked
from .model_tags import (
    STALE,
    ShownVerdict,
    client_uri,
    identity_tags,
    may_have_models,
    show_verdict,
    whole_models,
)
from .place import writing

_CONTENT = "trueshift.content"
_VERSIONS = "mlflow.modelVersions"


def log_model(study: Study, run: StoredRun, folder: Path) -> str:
    """Stores the MLflow model in `folder` as made by this run, unless it is there already. Gives its id."""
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
    verdict, verdict_tags = _at_export(study)
    tags = {**tags, **verdict_tags}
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
        description = verdict.description(verdict.status)
        version = int(client.create_model_version(name, source, run_id, tags, None, description).version)
        if logged := _logged(client, study, _content(folder)):
            _link(client, logged, name, version)
        return version


def tell_models(folder: Path) -> None:
    """Puts the verdict of the study in this folder on the logged and registered models that it is about.

    Those of another candidate, other data or another support keep the last verdict on them.
    """
    if not may_have_models(folder):
        return
    try:
        study = Study.open(folder)
        declaration = study.declaration
        if declaration is None or declaration.candidate is None:
            return
        source = study.source
        with nullcontext(source.uri) if isinstance(source, ServerSource) else _writable(study) as uri:
            show_verdict(uri, study, declaration, lambda: ShownVerdict.of(study.verdict()))
    except (ConfigError, StoreError) as error:
        say(f"{STALE} {error}")


@contextmanager
def _writable(study: Study) -> Iterator[str]:
    """Holds the study's lock, if it has a folder, and gives the address for MLflow's client."""
    if study.folder is None:
        assert isinstance(study.source, ServerSource)
        yield study.source.uri
        return
    if not isinstance(study.source, ServerSource):
        with locked(study.folder):  # the client would refuse an older store, or change it without a backup
            bring_up_to_date(study.folder)
    with writing(study.folder, wait_seconds=0) as writer, client_uri(writer.store) as uri:
        yield uri


def _at_export(study: Study) -> tuple[ShownVerdict, dict[str, str]]:
    """The study's verdict, and the tags of a model that is exported under it."""
    verdict = ShownVerdict.of(study.verdict())
    declaration = study.declaration
    assert declaration is not None  # or there would be no verdict
    return verdict, identity_tags(declaration) | verdict.tags(verdict.status)


def _log(uri: str, study: Study, run: StoredRun, folder: Path) -> str:
    from mlflow.entities import LoggedModelOutput

    client = mlflow_client(uri)
    content = _content(folder)
    if logged := _logged(client, study, content):
        return logged.model_id
    verdict, tags = _at_export(study)
    tags[_CONTENT] = content
    name = f"{verdict.status} at export"  # the list of models shows no tags, and a name cannot change
    model = client.create_logged_model(study.source.experiment_id, name, run.run_id, tags, run.params)
    client.log_model_artifacts(model.model_id, str(folder))
    client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, verdict.model_status)
    return model.model_id


def _content(folder: Path) -> str:
    """MLflow's own files hold the time, so they differ at every export."""
    files = sorted(path for path in (folder / "data").rglob("*") if path.is_file())
    return fmt.file_hash(" ".join(fmt.file_hash(path.read_bytes()) for path in files).encode())


def _logged(client: Any, study: Study, content: str) -> Any:
    models = whole_models(client, study)
    return next((model for model in models if model.tags.get(_CONTENT) == content), None)


def _link(client: Any, logged: Any, name: str, version: int) -> None:
    """By the tag that `mlflow.register_model` writes, and from which the UI names a model's versions."""
    versions = json.loads(logged.tags.get(_VERSIONS, "[]"))
    versions.append({"name": name, "version": version})
    client.set_logged_model_tags(logged.model_id, {_VERSIONS: json.dumps(versions)})
