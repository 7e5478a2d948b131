"""All that trueshift uses of MLflow beyond its documented interface, each with the reason.

`tests/orchestrator/test_private_names.py` fails when one of these changes. Call `quieten_mlflow` first.
"""

import os
from pathlib import Path
from typing import Any


def artifact_repository(location: str, tracking_uri: str) -> Any:
    """What reads and writes the artifacts at this location.

    The client writes only into a run. It also remembers each run's folder, and so mixes up the copies of a
    study.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, tracking_uri=tracking_uri)


def request_workspace() -> str | None:
    """The workspace that was chosen in this process. MLflow has a public setter, and no getter."""
    from mlflow.utils.workspace_context import get_request_workspace

    return get_request_workspace()


def web_application(uri: str, artifact_root: Path) -> Any:
    """The UI as an ASGI application. `mlflow ui` starts its own server, which no token can guard."""
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = str(artifact_root)
    from mlflow.server.fastapi_app import app
    from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(uri, uri, str(artifact_root))
    return app


def schema_revisions() -> list[str]:
    """The revisions of the database that the installed MLflow knows, its own first. No call lists them."""
    import mlflow
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    return [script.revision for script in scripts.walk_revisions()]


def upgrade_schema(uri: str) -> None:
    """`mlflow db upgrade`, without the seconds that a new process needs to import MLflow."""
    import mlflow.db

    mlflow.db.commands.main(["upgrade", uri], standalone_mode=False)


def leave_input_to_model(signature: Any) -> None:
    """Marks a `ModelSignature`, so that MLflow passes every input on unchecked.

    No schema of its own lets both an array and a frame through, and one of columns would silently drop those
    that it does not list.
    """
    signature._is_signature_from_type_hint = True
