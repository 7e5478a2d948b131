"""The files that a command named or was seen to read in a control, and whether they are still the same."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...command import Command, file_hash
from ...command_files import files_named, is_data, is_text
from ...files import content_hash

_OF_TOOLS = re.compile(r"\.(git|hg|svn|dvc|venv|pixi|netrc|.*(credential|token|secret).*)")
_LINE = re.compile(r"^([0-9a-f]{64}) (.+)$", re.MULTILINE)


def named_inputs(command: Command, arguments: Sequence[str]) -> dict[Path, str]:
    """The hashes of the files that it names, to be taken before it runs."""
    return {path: file_hash(path) for path in _named(command, arguments)}


def describe_inputs(folder: Path, own: Path, began: int, named: Mapping[Path, str]) -> str:
    """A line with the hash and the name of each that the run, whose folder is `own`, left as it was.
    Its `named_inputs` and the data that it read count too if it saved them again unchanged.

    Names lead from the command's folder. A folder that it listed stands as the pattern of the files that it
    read there, such as `features/*.npy` or `exports/*/features.npy`.
    """
    seen = {*map(Path, _noted(own / "paths")), *named}
    for link in set(map(Path, _noted(own / "links"))):
        seen |= set(_by_way_of(link, seen, folder, own))
    saved = {Path(name): known for known, name in (note.split(" ", 1) for note in _noted(own / "saved"))}
    before = {path: known for path, known in saved.items() if is_data(path)} | dict(named)
    outside = (path for path in seen if not path.is_relative_to(own) and not _is_of_a_tool(path, folder))

    def is_as_it_was(file: Path) -> bool:
        return file.stat().st_mtime_ns <= began or (file in before and before[file] == file_hash(file))

    files = sorted(path for path in outside if path.is_file() and is_as_it_was(path))
    patterns = sorted({_pattern(file, seen) for file in files if not seen.isdisjoint(file.parents)})
    steady = [one for one in patterns if all(map(is_as_it_was, _matches(one)))]
    return "".join(f"{_hash(path)} {os.path.relpath(path, folder)}\n" for path in (*steady, *files))


def read_inputs(text: str) -> dict[str, str]:
    """The hashes by name."""
    return {name: known for known, name in _LINE.findall(text)}


def changed_inputs(hashes: Mapping[str, str], folder: Path) -> list[str]:
    """The names of those that now hold something else."""
    return [name for name, known in hashes.items() if _hash(folder / name) not in (None, known)]


def missing_inputs(hashes: Mapping[str, str], folder: Path) -> list[str]:
    """The names of the files that are gone. A folder elsewhere that is gone too may be a worker's own."""
    gone = (name for name in hashes if "*" not in name and not (folder / name).is_file())
    return [name for name in gone if Path(name).parts[0] != os.pardir or (folder / name).parent.is_dir()]


def _noted(notes: Path) -> list[str]:
    """By `opening.py`, if the command runs a Python."""
    paths = notes.read_bytes().split(b"\0")[:-1] if notes.exists() else []
    return [os.fsdecode(path) for path in paths]


def _by_way_of(link: Path, paths: set[Path], folder: Path, own: Path) -> Iterator[Path]:
    """Those that it leads to, by their names through it, which change their content if it is moved."""
    target = Path(os.path.realpath(link))
    if not folder.resolve().is_relative_to(target):
        for path in paths:
            if path.is_relative_to(target) and not path.is_relative_to(own.resolve()):
                yield link / path.relative_to(target)


def _named(command: Command, arguments: Sequence[str]) -> Iterator[Path]:
    """The files that its text names, since compiled code and other languages open them unseen.

    Python is seen to open all but data, so there a name may only be mentioned.
    """
    paths = [command.folder / name for name in command.files]
    homes = list({command.folder, *(path.parent for path in paths)})
    yield from files_named("\n".join(arguments), homes, is_data)
    for path in filter(is_text, paths):
        is_wanted = is_data if path.suffix == ".py" else lambda _: True
        yield from files_named(path.read_text("utf-8", "replace"), homes, is_wanted)


def _is_of_a_tool(path: Path, folder: Path) -> bool:
    """Libraries hide their caches and credentials. A project's hidden files, such as `.env`, count."""
    parts = Path(os.path.relpath(path, folder)).parts
    hidden = [part for part in parts if part.startswith(".") and part != ".."]
    if not hidden or path.name.startswith(".env"):
        return False
    is_in_project = path.is_relative_to(folder) and folder != Path.home()
    return not is_in_project or any(map(_OF_TOOLS.fullmatch, hidden))


def _pattern(file: Path, listed: set[Path]) -> Path:
    """With a star for each part of its path that may have been picked from a listing."""
    pattern = Path(file.anchor)
    for folder in reversed(file.parents[:-1]):
        pattern /= "*" if folder.parent in listed else folder.name
    return pattern / (f"*{file.suffix}" if file.parent in listed else file.name)


def _hash(path: Path) -> str | None:
    stars = [place for place, part in enumerate(path.parts) if part.startswith("*")]
    if stars:
        names = sorted(os.fsencode(Path(*file.parts[stars[0] :])) for file in _matches(path))
        return content_hash(b"/".join(names)) if names else None
    return file_hash(path) if path.is_file() else None


def _matches(pattern: Path) -> list[Path]:
    paths = [Path()]
    for part in pattern.parts:
        if part.startswith("*"):
            paths = [entry for folder in paths for entry in folder.glob("[!.]*")]
        else:
            paths = [folder / part for folder in paths]
    return [path for path in paths if path.suffix == pattern.suffix and path.is_file()]
