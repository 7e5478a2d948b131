"""Config in, recorded runs out."""

from typing import TYPE_CHECKING, Any

from .errors import ConfigError, RunsLost

if TYPE_CHECKING:
    from .study import run_study

__all__ = ["ConfigError", "RunsLost", "run_study"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `trueshift --help` answers at once."""
    if name == "run_study":
        from .study import run_study

        return run_study
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
