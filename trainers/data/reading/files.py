"""The files under a folder. A zip counts as a folder, and is read in place."""

import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from ...errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls")
_LITTER = re.compile(r"[.].*|~\$.*|__MACOSX|__pycache__|_SUCCESS|_(common_)?metadata|Thumbs\.db|desktop\.ini")
_PROSE = re.compile(r"(readme|licen[cs]e|copying|changelog|requirements)\b.*", re.IGNORECASE)
_ZIP_DEPTH = 3


@dataclass(frozen=True)
class File:
    name: str  # relative to the data's root, with forward slashes
    size: int
    path: Path  # the file itself, or the outermost zip that holds it
    members: tuple[str, ...] = ()  # the way into that zip

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def is_table(self) -> bool:
        return self.suffix in TABLE_SUFFIXES and not _PROSE.fullmatch(self.name.rpartition("/")[2])

    def open(self) -> IO[bytes]:
        stream = _open(self.path, self.members)
        if not self.name.lower().endswith(".gz"):
            return stream
        unpacked = gzip.GzipFile(fileobj=stream)
        unpacked.myfileobj = stream  # pyright: ignore[reportAttributeAccessIssue]  # closed along with it
        return unpacked  # pyright: ignore[reportReturnType]

    def seekable(self) -> Path | IO[bytes]:
        if not self.members and not self.name.lower().endswith(".gz"):
            return self.path
        with self.open() as stream:
            return io.BytesIO(stream.read())


def _open(path: Path, members: tuple[str, ...]) -> IO[bytes]:
    if not members:
        return path.open("rb")
    return _archive(path, members[:-1]).open(members[-1])


@lru_cache(maxsize=_ZIP_DEPTH + 1)
def _archive(path: Path, members: tuple[str, ...]) -> zipfile.ZipFile:
    """Kept open, since opening a zip of n files for each of them would take n² steps."""
    if not members:
        return zipfile.ZipFile(path)
    with _open(path, members) as stream:
        return zipfile.ZipFile(io.BytesIO(stream.read()))


def forget_archives() -> None:
    _archive.cache_clear()


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{name} cannot be unpacked ({error}). Copy it again, or unpack it first.") from None


def single(path: Path) -> File:
    return File(_composed(path.name), path.stat().st_size, path)


def walk(root: Path, may_hold: Callable[[str], bool] = lambda _: True) -> Iterator[File]:
    """Every file under a folder or in a zip. `may_hold` says which folders and zips are worth entering."""
    if root.is_file():
        yield from _members(File("", 0, root))
    else:
        yield from _entries(root, "", may_hold, frozenset([root.resolve()]))


def _entries(
    folder: Path, prefix: str, may_hold: Callable[[str], bool], above: frozenset[Path]
) -> Iterator[File]:
    for path in sorted(folder.iterdir()):
        name = prefix + _composed(path.name)
        if _LITTER.fullmatch(path.name):
            continue
        if path.is_dir():
            is_study = (path / "mlflow.db").exists()
            if may_hold(name) and not is_study and path.resolve() not in above:
                yield from _entries(path, f"{name}/", may_hold, above | {path.resolve()})
        elif path.suffix.lower() == ".zip":
            if may_hold(name):
                yield from _members(File(name, 0, path))
        else:
            yield File(name, path.stat().st_size if path.exists() else 0, path)


def _members(archive: File) -> Iterator[File]:
    with unpacking(archive.name or archive.path.name):
        entries = _archive(archive.path, archive.members).infolist()
    for entry in sorted(entries, key=lambda entry: entry.filename):
        steps = [step for step in re.split(r"[/\\]", _member_name(entry)) if step not in ("", ".")]
        if entry.is_dir() or any(_LITTER.fullmatch(step) for step in steps):
            continue
        name = "/".join(filter(None, [archive.name, *steps]))
        if entry.flag_bits & 1:
            raise InputError(f"{name} in {archive.path.name} has a password. Unpack the zip first.")
        file = File(name, entry.file_size, archive.path, (*archive.members, entry.filename))
        if file.suffix == ".zip" and len(file.members) < _ZIP_DEPTH:
            yield from _members(file)
        else:
            yield file


def _member_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without the flag that says so."""
    try:
        return _composed(
            entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
        )
    except UnicodeError:
        return _composed(entry.filename)


def _composed(name: str) -> str:
    decoded = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", decoded)
