"""The files under a folder, and their text. A zip counts as a folder, and is read in place."""

import codecs
import gzip
import io
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

import chardet

from ...errors import InputError
from ..spec import ENCODING
from .journal import Journal

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls")
ARRAY_SUFFIXES = (".mat", ".h5", ".hdf5", ".hdf", ".npy", ".npz", ".ts")
SIGNAL_SUFFIXES = (".hea", ".edf", ".bdf")
OWN_FUNCTION = "Read it with a function of your own, in data._target_."
_NO_TABLE = re.compile(
    r"[.](md|rst|py|ipynb|m|r|sh|ya?ml|toml|ini|cfg|json|xml|html?|svg|names|zip|pdf|tex|bib)"
)
_LITTER = re.compile(r"[.].*|~\$.*|__MACOSX|__pycache__|_SUCCESS|_(common_)?metadata|Thumbs\.db|desktop\.ini")
_PROSE = re.compile(r"(readme|licen[cs]e|copying|changelog|requirements)\b.*", re.IGNORECASE)
_ZIP_DEPTH = 3
# A few names cannot tell cp1250 or cp1254 from cp1252, so a guess would spell one person in two ways.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp932", "cp949", "cp950", "gb18030"),
)


@dataclass(frozen=True)
class File:
    name: str  # relative to the data's root, with forward slashes
    size: int
    path: Path  # the file itself, or the outermost zip that holds it
    members: tuple[str, ...] = ()  # the way into that zip

    @cached_property
    def suffix(self) -> str:
        stem, dot, ending = self.name.lower().removesuffix(".gz").rpartition("/")[2].rpartition(".")
        return dot + ending if stem and ending else ""

    @cached_property
    def is_table(self) -> bool:
        return self.suffix in TABLE_SUFFIXES and not _PROSE.fullmatch(self.name.rpartition("/")[2])

    def beside(self, name: str) -> "File | None":
        """The file of this name in the same folder, if there is one."""
        full_name = str(PurePosixPath(self.name).with_name(name))
        if not self.members:
            path = self.path.with_name(name)
            return File(full_name, path.stat().st_size, path) if path.is_file() else None
        member = str(PurePosixPath(self.members[-1]).with_name(name))
        try:
            size = _archive(self.path, self.members[:-1]).getinfo(member).file_size
        except KeyError:
            return None
        return File(full_name, size, self.path, (*self.members[:-1], member))

    def rank(self) -> int | None:
        """0 for a table, 1 for arrays, 2 for text that may be a table, and None for all else."""
        if self.is_table or self.suffix in ARRAY_SUFFIXES:
            return int(not self.is_table)
        if (
            _PROSE.fullmatch(self.name.rpartition("/")[2])
            or _NO_TABLE.fullmatch(self.suffix)
            or not self.size
        ):
            return None
        with unpacking(self.name), self.open() as stream:
            start = stream.read(1024)
        is_text = start.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\0-\x08]", start)
        return 2 if is_text else None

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


def is_binary(start: bytes) -> bool:
    """Whether a file that begins so is surely no text. Zeros do not tell: UTF-16 has them too."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    return len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]", start)) > len(start) / 50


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


@contextmanager
def open_archives() -> Iterator[None]:
    """Zips stay open until the end of this."""
    try:
        yield
    finally:
        _archive.cache_clear()


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{name} cannot be unpacked ({error}). Copy it again, or unpack it first.") from None


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """For calls into a format's library, which a damaged file can make raise anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error)[:200] or type(error).__name__
        raise InputError(f"{name} cannot be read as {kind} ({cause}). Copy or save it again.") from None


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
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if _LITTER.fullmatch(entry.name):
            continue
        name = prefix + _composed(entry.name)
        path = folder / entry.name
        if entry.is_symlink() and not path.exists():
            yield File(name, 0, path)
        elif entry.is_dir():
            is_study = (path / "mlflow.db").exists()
            if not is_study and may_hold(name) and path.resolve() not in above:
                yield from _entries(path, f"{name}/", may_hold, above | {path.resolve()})
        elif entry.name.lower().endswith(".zip"):
            if may_hold(name):
                yield from _members(File(name, 0, path))
        else:
            yield File(name, entry.stat().st_size, path)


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


def find_encoding(file: File, declared: str | None, journal: Journal) -> str:
    """`declared` is for the files that are not Unicode, so that a folder may hold both kinds."""
    detected = chardet.detect(_sample(file), include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if detected and detected.startswith("utf"):
        return detected
    if detected and not declared:
        journal.note(f"is not Unicode, and was read as {detected}.", file.name, ENCODING)
    return declared or detected or "utf-8"


def _sample(file: File) -> bytes:
    """The first words with an accent, after a few without. Shown a table's digits and codes too, or one
    short word alone, chardet takes José for Greek."""
    block = next((block for block in _blocks(file) if not block.isascii() or 0 in block), b"")
    if not block:
        return block
    if 0 in block or block.startswith(codecs.BOM_UTF8):  # Unicode, which must not be cut up
        return block[: 1 << 16]
    words = dict.fromkeys(re.findall(rb"[A-Za-z\x80-\xff][@-\xff]*", block))
    return b" ".join([b"time label subject", *(word for word in words if not word.isascii())])


@contextmanager
def open_text(file: File, encoding: str) -> Iterator[TextIO]:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(ENCODING, f' is "{encoding}", which is unknown. Try "cp1252".') from None
    try:
        with io.TextIOWrapper(file.open(), encoding, newline="") as stream:
            yield stream
    except UnicodeError:
        message = f"{file.name} is not {encoding} text. Save it as UTF-8, or set "
        raise InputError(message, ENCODING, ".") from None


def read_text(path: Path, encoding: str | None, journal: Journal) -> str:
    """A whole text file, with `\\n` ending its lines. One that is not Unicode has `encoding`, if given."""
    with open_text(single(path), find_encoding(single(path), encoding, journal)) as stream:
        return re.sub(r"\r\n?", "\n", stream.read())


def count_lines(file: File) -> int:
    """Of a UTF-8 file."""
    lines = 0
    last = b"\n"
    for block in _blocks(file):
        lines += block.count(b"\n") or block.count(b"\r")
        last = block[-1:]
    return lines + (last not in b"\r\n")


def _blocks(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        while block := stream.read(1 << 16) + stream.readline(1 << 12):
            yield block
