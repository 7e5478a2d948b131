"""Which files to read, and what their paths or a manifest say about them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import InputError, listed
from .. import table as limits
from ..spec import DataSpec
from .exports import export_folders
from .files import File, single, walk
from .formats import open_sheets
from .journal import Journal
from .names import Header, plain
from .patterns import WILDCARD, folder_filter, folders_above, matcher, partitions, role_named
from .sidetables import read_side_table
from .words import spelled, words

_FILE_COLUMNS = ("file", "path", "filename", "file_path")


@dataclass(frozen=True)
class Source:
    """A table, or an app's export with a file per sensor."""

    name: str
    files: tuple[File, ...]
    is_export: bool = False
    given: Mapping[str, str] = field(default_factory=dict)  # by the path or the manifest
    named: bool = False  # the user named this very file, so it may not be passed over


def find_sources(spec: DataSpec, journal: Journal) -> tuple[str, list[Source]]:
    """A name for the data as a whole, and its sources."""
    if spec.manifest is not None:
        name, sources = spec.manifest.name, _from_manifest(spec.manifest, spec, journal)
    elif spec.path is not None:
        root, pattern = split_pattern(spec.path)
        name = "/".join(filter(None, [root.resolve().name, pattern]))
        sources = _under(root, pattern, spec, journal)
    else:
        raise InputError("data.path is not set. Name a file, a folder or a pattern, or set data.manifest.")
    files = [file for source in sources for file in source.files]
    limits.check_files(name, len(files), sum(file.size for file in files))
    return name, sources


def split_pattern(path: Path) -> tuple[Path, str]:
    """The longest start that exists is taken as it is written, brackets and all."""
    root = next(place for place in (path, *path.parents) if _exists(place))
    return root, "" if root == path else spelled(path.relative_to(root).as_posix())


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a pattern can be longer than a name may be
        return False


def _under(root: Path, pattern: str, spec: DataSpec, journal: Journal) -> list[Source]:
    if root.is_file() and root.suffix.lower() != ".zip":
        if pattern:
            raise InputError(f"data.path names {root / pattern}, but {root.name} is not a folder or a zip.")
        return [Source(single(root).name, (single(root),), named=True)]
    side_tables = {path.resolve() for path in (spec.intervals, spec.manifest) if path is not None}
    side_names = {path.name for path in side_tables}
    found = _limited(root, walk(root, folder_filter(pattern)))
    files = [f for f in found if f.path.name not in side_names or f.path.resolve() not in side_tables]
    match = matcher(pattern)
    exports = export_folders(files)
    sources: dict[tuple[str, ...], Source] = {}
    for file in files:
        folder = next((f for f in folders_above(file.name)[:2] if f in exports and file in exports[f]), None)
        given = match(file.name)
        if given is None:
            if folder is None and file.is_table and "{" in pattern:
                journal.count("files that do not fit the pattern")
                journal.note("passed over, since data.path does not match.", file.name)
        elif folder is not None:
            name = folder or root.resolve().name
            sources[(folder, *given.values())] = Source(
                name, exports[folder], True, partitions(folder) | given
            )
        elif file.is_table or (file.suffix and pattern.lower().endswith(file.suffix)):
            sources[(file.name,)] = Source(file.name, (file,), False, partitions(file.name) | given)
    if not sources:
        raise InputError(_nothing_found(root, pattern, files))
    return list(sources.values())


def _limited(root: Path, files: Iterable[File]) -> Iterator[File]:
    for count, file in enumerate(files, start=1):
        limits.check_files(str(root), count, 0)
        yield file


def _nothing_found(root: Path, pattern: str, files: Sequence[File]) -> str:
    if pattern and not WILDCARD.search(pattern):
        return f"data.path names {root / pattern}, which does not exist."
    held = f"; it has {listed((file.name for file in files), most=5)}" if files else ""
    if pattern:
        return f'data.path: no table under {root} matches "{pattern}"{held}. Correct the pattern.'
    return f"data.path: {root} holds no CSV, TSV, Parquet or xlsx file{held}."


def is_manifest(path: Path) -> bool:
    """Whether this is a small table whose first row names a file or a folder beside it."""
    if (
        not _exists(path)
        or not path.is_file()
        or path.suffix.lower() == ".zip"
        or path.stat().st_size > 10**7
    ):
        return False
    sheets = open_sheets(single(path), DataSpec(), Journal())
    index = _file_column(sheets[0].header) if sheets else None
    if index is None:
        return False
    names = words(sheets[0].read([index])[index])
    return 0 < len(names) == len(names.categories) and _exists(path.parent / str(names[0]).replace("\\", "/"))


def _file_column(header: Header) -> int | None:
    return next((found for name in _FILE_COLUMNS if (found := header.find(name)) is not None), None)


def _from_manifest(manifest: Path, spec: DataSpec, journal: Journal) -> list[Source]:
    header, columns = read_side_table(manifest, "data.manifest", spec, journal)
    index = _file_column(header)
    if index is None:
        raise InputError(f'{manifest.name} needs a column "file"; it has {header.describe()}.')
    values = {header.names[i]: words(column).tolist() for i, column in columns.items()}
    roles = {name: role_named(name) for name in values if role_named(name) not in values}
    roles |= {plain(column): role for role, column in spec.columns.items()}
    paths = values.pop(header.names[index])
    base = spec.path or manifest.parent
    if not base.is_dir() and base.suffix.lower() != ".zip":
        raise InputError(f"With data.manifest, data.path is the folder of its files; {base} is no folder.")
    sources: list[Source] = []
    rows_by_file: dict[object, list[int]] = defaultdict(list)
    for row, written in enumerate(paths):
        given = {roles.get(name, name): spelled(cells[row]) for name, cells in values.items()}
        for source in _listed(base, spelled(written), columns[index].quote(row), spec):
            sources.append(replace(source, given={**source.given, **given}))
            rows = rows_by_file[source.files[0].path.resolve(), source.files[0].members]
            rows.append(columns[index].rows[row])
            if len(rows) > 1:
                raise InputError(f"{manifest.name} lists {source.name} in rows {listed(rows)}. Keep one.")
    if not sources:
        raise InputError(f"{manifest.name} lists no files.")
    return sources


def _listed(base: Path, written: str, cell: str, spec: DataSpec) -> list[Source]:
    name = written.replace("\\", "/").removeprefix("./").rstrip("/")
    root, pattern = split_pattern(base / name)
    try:
        found = _under(root, pattern, spec, Journal()) if name else []
    except InputError:
        if not pattern:
            raise
        found = []
    if not found:
        raise InputError(
            f"{cell} names no table under {base}. Correct the path, or set data.path to its folder."
        )
    if len(found) == 1 and not found[0].is_export:
        return [replace(found[0], name=name, files=(_renamed(found[0].files[0], name),), named=True)]
    if len(found) == 1:
        return [replace(found[0], name=name, named=True)]
    prefix = f"{name}/" if not pattern else name.removesuffix(pattern)
    return [
        replace(
            source,
            name=prefix + source.name,
            files=tuple(replace(f, name=prefix + f.name) for f in source.files),
        )
        for source in found
    ]


def _renamed(file: File, name: str) -> File:
    same = name.rpartition("/")[2].lower() == file.name.rpartition("/")[2].lower()
    return replace(file, name=name if same else f"{name}/{file.name}")
