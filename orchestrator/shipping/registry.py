"""Makes an exported model a version in the model registry of its study's store."""

from pathlib import Path

from ...analysis import Study
from ..errors import ConfigError
from ..shipped import Description
from ..tracking import register_model


def require_name(name: str) -> None:
    """Refuses a name that a `models:/NAME/VERSION` address could not hold."""
    if not name.strip() or len(name) > 250 or set(name) & set("/:@"):
        raise ConfigError(f'--register is "{name}". Give a name without /, : or @, such as walks.')


def register(study: Study, name: str, folder: Path, model: Description) -> int:
    """Gives the number of the new version, which carries the verdict."""
    tags = {"study": model.study, "stage": model.stage, "weights": model.weights}
    return register_model(study, name, model.run_id, folder, tags)
