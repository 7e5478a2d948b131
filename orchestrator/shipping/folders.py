"""The folder of an export, which is new, and appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...analysis.writing import clear_leftovers, staged
from ..errors import ConfigError


def require_new(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists and is not an empty folder. Choose a new one.")


@contextmanager
def building(out: Path) -> Iterator[Path]:
    """Gives a free path. The folder that is made there becomes `out` once the block has ended well."""
    out.parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(out.parent)
    with staged(out.resolve()) as folder:
        yield folder
