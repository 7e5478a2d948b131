"""Config in, recorded runs out."""

from typing import TYPE_CHECKING, Any

from .errors import ConfigError, RunsLost

if TYPE_CHECKING:
    from .notebook import evaluate
    from .study import develop, run_study

__all__ = ["ConfigError", "RunsLost", "develop", "evaluate", "run_study"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `trueshift --help` answers at once."""
    if name in ("develop", "run_study"):
        from . import study

        return getattr(study, name)
    if name == "evaluate":
        from .notebook import evaluate

        return evaluate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
