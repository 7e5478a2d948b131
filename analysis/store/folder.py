"""How a study's folder stands to the experiment on a server that it points at."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import StoreError
from . import format as fmt
from .snapshot import Snapshot
from .source import read_pointer


def require_own(folder: Path | None, snapshot: Snapshot) -> None:
    """Two folders can point at one experiment. Neither may be given the other's verdict or models."""
    pointer = folder and read_pointer(folder)
    declarations = snapshot.document_runs(fmt.DECLARATION)
    if (
        folder
        and pointer
        and pointer.id
        and declarations
        and declarations[-1].tags.get(fmt.FOLDER) != pointer.id
    ):
        raise StoreError(
            f'The latest declaration of "{pointer.experiment}" at {pointer.uri} was not made from {folder}, '
            "and may be about other data or another model. `trueshift run` with this folder's config makes "
            f'its own the latest. To follow whoever declared last, take "id" out of {folder / fmt.POINTER}.'
        )


def undelivered(folder: Path | None) -> Iterator[str]:
    if folder and (count := len(list((folder / fmt.OUTBOX).glob("[0-9]*.zip")))):
        yield (
            f"{count} writes wait in the study's {fmt.OUTBOX} folder, and do not count until the server has "
            "them. If no driver is running, the same command sends them."
        )
