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

    return MlflowClient(uri)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
