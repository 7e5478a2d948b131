"""The verdict as MLflow shows it on a study's logged models and registered versions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...analysis import StoreError, Study, Verdict
from ...analysis.store import Declaration, http_status, mlflow_client, paged, reaching
from ...analysis.store import format as fmt
from ..console import say
from .change import Store
from .database import database_uri, outdated
from .shared_disk import WorkingCopy

STALE = "note: any exported model in MLflow still shows its earlier verdict."
_AT_EXPORT = "verdict_at_export"


class ShownVerdict(NamedTuple):
    """As much of a verdict as a model in MLflow carries."""

    status: str
    blocked: bool
    headline: str

    @classmethod
    def of(cls, verdict: Verdict) -> "ShownVerdict":
        return cls(verdict.status, verdict.blocked, verdict.headline)

    def tags(self, at_export: str) -> dict[str, str]:
        """The status at export is written first, so that an interruption cannot lose it."""
        return {_AT_EXPORT: at_export, "verdict": self.status, "blocked": str(self.blocked).lower()}

    def description(self, at_export: str) -> str:
        text = f"Verdict: {self.status}. {self.headline}"
        if at_export != self.status:
            text += f" At export the verdict was {at_export}, as its model card still says."
        return fmt.as_text([text])

    @property
    def model_status(self) -> Literal["READY", "FAILED"]:
        """It is all that the list of models can show of a later verdict. MLflow loads either."""
        return "FAILED" if self.status == "fail" else "READY"


_UNJUDGED = ShownVerdict("provisional", False, "The study has a new declaration, which is not judged yet.")


def withdraw_passes(store: Store, declaration: Declaration) -> None:
    """Takes the pass off the models that this declaration is about. Call it before that is stored.

    A driver that is killed never gets to show the new verdict, and the old one must not stand in for it.
    """
    study = store.study
    if not (study.folder and _model_runs(study, declaration) and may_have_models(study.folder)):
        return
    try:
        if not (study.folder / fmt.POINTER).exists() and outdated(study.folder):
            raise StoreError("The store is of an older MLflow, and is upgraded once this command ends.")
        with client_uri(store) as uri:
            show_verdict(uri, study, declaration, lambda: _UNJUDGED, instead_of="pass")
    except StoreError as error:
        say(f"{STALE} {error}")


def show_verdict(
    uri: str,
    study: Study,
    declaration: Declaration,
    verdict: Callable[[], ShownVerdict],
    instead_of: str | None = None,
) -> None:
    """Puts the verdict on the models that the declaration is about. It is asked for only if there are any.

    With `instead_of`, only the models that show this status change.
    """
    run_ids = _model_runs(study, declaration)
    support = identity_tags(declaration).get("support")

    def is_concerned(run_id: str | None, tags: Mapping[str, str]) -> bool:
        is_judged = run_id in run_ids and "verdict" in tags and tags.get("support") == support
        return is_judged and instead_of in (None, tags["verdict"])

    with reaching(uri, "did not take the latest"):
        client = mlflow_client(uri)
        logged = whole_models(client, study)
        models = [model for model in logged if is_concerned(model.source_run_id, model.tags)]
        registered = _versions(client, declaration.candidate or "")
        versions = [version for version in registered if is_concerned(version.run_id, version.tags)]
        if not (models or versions):
            return
        shown = verdict()
        for version in versions:
            at_export = version.tags.get(_AT_EXPORT, version.tags["verdict"])
            for key, value in shown.tags(at_export).items():
                client.set_model_version_tag(version.name, version.version, key, value)
            client.update_model_version(version.name, version.version, shown.description(at_export))
        for model in models:
            at_export = model.tags.get(_AT_EXPORT, model.tags["verdict"])
            client.set_logged_model_tags(model.model_id, shown.tags(at_export))
            client.finalize_logged_model(model.model_id, shown.model_status)


@contextmanager
def client_uri(store: Store) -> Iterator[str]:
    """Where MLflow's client may write. On a shared disk that is the private copy, which is then published."""
    if not isinstance(store, WorkingCopy):
        yield store.uri
        return
    with store.turn:
        yield database_uri(store.scratch)
        store.publish(always=True)


def may_have_models(folder: Path) -> bool:
    """A look into a local store is far quicker than importing MLflow. A server has to be asked."""
    artifacts = folder / fmt.ARTIFACTS
    if (folder / fmt.POINTER).exists() or (artifacts / "models").exists():
        return True
    return any(artifacts.glob("*/artifacts/models"))


def identity_tags(declaration: Declaration) -> dict[str, str]:
    """They say which verdict a model carries."""
    tags = {"candidate": declaration.candidate_name}
    if declaration.support:
        tags["support"] = declaration.support.describe()
    return tags


def whole_models(client: Any, study: Study) -> list[Any]:
    """The study's logged models, but for those whose upload has not ended."""
    models = paged(client.search_logged_models, experiment_ids=[study.source.experiment_id])
    return [model for model in models if str(model.status) != "PENDING"]


def _model_runs(study: Study, declaration: Declaration) -> set[str]:
    """The ids of the trainings of the declaration's candidate on its data."""
    trainings = study.snapshot().trainings.values()
    judged = (declaration.candidate, declaration.data)
    return {run.run_id for run in trainings if (run.config_hash, run.data) == judged}


def _versions(client: Any, candidate: str) -> list[Any]:
    from mlflow.exceptions import MlflowException

    wanted = f"tags.candidate LIKE '%{candidate[:8]}%'"
    try:
        return list(paged(client.search_model_versions, filter_string=wanted))
    except MlflowException as error:
        if http_status(error) in (404, 501) or "unsupported" in str(error).lower():  # it has no registry
            return []
        raise
