"""Makes an exported model a version in the model registry of its study's store."""

import secrets
from contextlib import nullcontext
from pathlib import Path

from ...analysis import Study
from ...analysis.store import ServerSource, mlflow_client, reaching
from ..errors import ConfigError
from ..shipped import Description
from ..tracking import database_uri, writing


def require_name(name: str) -> None:
    """Refuses a name that a `models:/NAME/VERSION` address could not hold."""
    if not name.strip() or len(name) > 250 or set(name) & set("/:@"):
        raise ConfigError(f'--register is "{name}". Give a name without /, : or @, such as walks.')


def register(study: Study, name: str, folder: Path, model: Description) -> int:
    """Copies the model to the artifacts of its run, and gives the number of the new version."""
    verdict = study.verdict()
    server = study.source if isinstance(study.source, ServerSource) else None
    local = None if server else study.folder
    uri = server.uri if server else database_uri(local or Path())
    tags = {"verdict": verdict.status, "study": model.study, "stage": model.stage, "weights": model.weights}
    tags |= {"candidate": verdict.candidate or "", "blocked": str(verdict.blocked).lower()}
    place = f"models/{secrets.token_hex(6)}"
    failure = f"did not register the model, which is whole in {folder}"
    with writing(local) if local else nullcontext(), reaching(uri, failure):
        from mlflow.exceptions import MlflowException

        client = mlflow_client(uri)
        client.log_artifacts(model.run_id, str(folder), place)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"runs:/{model.run_id}/{place}"  # by the run, so that it holds when the study moves
        # Indented, it is a code block to the UI's Markdown, so the users' names stay text.
        said = "    " + " ".join(f"Verdict: {verdict.status}. {verdict.headline}".splitlines())
        return int(client.create_model_version(name, source, model.run_id, tags, description=said).version)
