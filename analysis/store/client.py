"""MLflow's client, with its calls to outside hosts switched off before it is imported."""

import logging
import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def quieten_mlflow() -> None:
    os.environ.update(QUIET_MLFLOW)
    import mlflow  # noqa: F401  (it sets up its loggers on import)

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)


def mlflow_client(uri: str) -> "MlflowClient":
    quieten_mlflow()
    from mlflow import MlflowClient

    if uri.startswith("http"):  # by default it would take four minutes to report a mistyped address
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    return MlflowClient(uri)


def without_credentials(text: str) -> str:
    for name in ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"):
        if len(secret := os.environ.get(name, "")) > 5:  # a shorter one would blot out chance words
            text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def cause_of(error: BaseException) -> str:
    """On one short line, and free of credentials."""
    return " ".join(without_credentials(str(error)).split())[:300]
