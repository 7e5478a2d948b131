"""Finds the store that a folder or an address names."""

import re
from os import PathLike
from pathlib import Path
from urllib.parse import unquote

from .format import DATABASE
from .local import LocalSource
from .server import ServerSource, require_workspace
from .source import Source, read_pointer


def open_source(where: str | PathLike[str], experiment: str | None = None) -> tuple[Source, Path | None]:
    """The store in a study's folder or at a tracking URI, and the folder if there is one."""
    text = str(where)
    if text.startswith("sqlite:///"):
        database = Path(unquote(text.removeprefix("sqlite:///")))
        return LocalSource(database, experiment), database.parent
    if re.match(r"[a-z][a-z0-9+]+://", text):
        return ServerSource(text, experiment), None
    folder = Path(text).expanduser()
    if folder.name == DATABASE and folder.is_file():
        folder = folder.parent
    if pointer := read_pointer(folder):
        require_workspace(pointer)
        return ServerSource(pointer.uri, experiment or pointer.experiment), folder
    return LocalSource(folder / DATABASE, experiment), folder
