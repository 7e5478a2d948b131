"""A user's command: its words, the values that go into them, and the files that it is made of."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from .command_files import files_of, is_text
from .errors import InputError, UserCodeError, listed

OF_A_RUN = ("split", "output", "seed")  # the placeholders that are no `model` keys
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|\{([A-Za-z_]\w*)\}")  # `{{x}}` is the text `{x}`
_OF_A_SHELL = ("&&", "||", "|", ";", "&", ">", ">>", "<", "2>", "2>&1")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


@dataclass(frozen=True)
class Command:
    """What `model.command` names. It runs in `folder`, which every machine must have."""

    text: str
    folder: Path
    files: Mapping[str, str] = field(default_factory=dict)  # the hash of each, by its path from the folder
    depends_on: tuple[str, ...] = ()  # the patterns of those that nothing else names
    keeps: Path | None = None  # where a run's output is moved to. Without it, the output is deleted

    @classmethod
    def find(cls, text: str, folder: Path, depends_on: Sequence[str] = ()) -> "Command":
        """The command with its files as they are now. `depends_on` are patterns of further files."""
        names = files_of(_words(text), folder, depends_on)
        return cls(text, folder, {name: file_hash(folder / name) for name in names}, tuple(depends_on))

    @property
    def digest(self) -> str:
        """A hash of its files' names and contents, wherever they lie."""
        content = sorted([Path(name).name, known] for name, known in self.files.items())
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    @property
    def name(self) -> str:
        """The name of its module or script, or else of its program."""
        words = _words(self.text)
        if words[1:2] == ["-m"] and words[2:] and not any(word.endswith(".py") for word in words):
            return words[2].rpartition(".")[2]
        return Path(next(iter(self.files), words[0])).stem

    @property
    def texts(self) -> list[str]:
        """Its own text, and that of its source and config files."""
        paths = (self.folder / name for name in self.files)
        return [self.text, *(path.read_text("utf-8", "replace") for path in paths if is_text(path))]

    def require_values(self, params: Mapping[str, Any]) -> None:
        """Refuses a placeholder without a value, and a value without a placeholder."""
        wanted = _placeholders(self.text)
        if lacking := [f"{{{name}}}" for name in ("split", "output") if name not in wanted]:
            raise InputError(
                f"model.command has no {listed(lacking)}. A run reads its examples from the file {{split}}, "
                "and writes predictions.csv into the folder {output}."
            )
        if name := min(params.keys() & OF_A_RUN, default=None):
            raise InputError(f"model.{name} is set, but each run is given its own {{{name}}}. Remove it.")
        if name := min(wanted - {*params, *OF_A_RUN}, default=None):
            raise InputError(
                f"model.command has {{{name}}}, but model.{name} is neither set nor searched. For the text "
                f"itself, write {{{{{name}}}}}."
            )
        if name := min(params.keys() - wanted, default=None):
            raise InputError(f"model.{name} has no effect, since model.command has no {{{name}}}.")

    def arguments(self, values: Mapping[str, Any]) -> list[str]:
        """Its words, filled in. The text is split first, so a value stays within its word."""

        def filled(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            value = values[match[2]]
            return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

        return [_PLACEHOLDER.sub(filled, word) for word in _words(self.text)]

    def require_unchanged(self) -> None:
        """Refuses files other than those that were hashed, so that no ensemble mixes two versions."""
        for name, known in self.files.items():
            path = self.folder / name
            if not path.is_file():
                raise UserCodeError(
                    f"{path} is not there. Every machine needs the command's files and data, in one place."
                )
            if file_hash(path) != known:
                raise UserCodeError(
                    f"{path} has changed since the study began. If you edited it, run the study again, which "
                    "starts new runs. If the command writes it, let it write into {output} instead."
                )


def _words(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"model.command cannot be split into words: {error}.") from None
    if not words:
        raise InputError("model.command is empty.")
    if operators := [word for word in words if word in _OF_A_SHELL]:
        raise InputError(f'model.command has "{operators[0]}", but no shell reads it. Put that in a script.')
    for program, flag, script in zip(words, words[1:], words[2:], strict=False):
        if Path(program).name in _SHELLS and re.fullmatch(r"-\w*c", flag) and _placeholders(script):
            raise InputError(
                f"model.command would pass values through {program} {flag}, which could read them as code. "
                'Give them as arguments after it, and write "$1" and so on.'
            )
    return words


def _placeholders(text: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(text) if match[2]}


def file_hash(path: Path) -> str:
    """The SHA-256 of its content."""
    state = path.stat()
    return _hash_in_state(path, (state.st_ino, state.st_size, state.st_ctime_ns))


@lru_cache(4096)  # a file may be large, and each run looks at it twice
def _hash_in_state(path: Path, state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
