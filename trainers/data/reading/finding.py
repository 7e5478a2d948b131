"""Which files to read, and what a manifest or a pattern such as `{subject}/{label}.csv` says about them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

import pandas as pd

from ....common.spellings import plain
from ...errors import InputError, UserCodeError, listed
from ...usercode import UserCode
from .. import table as limits
from ..spec import EXCLUDE, PATH, DataSpec
from .biosignals import wfdb_parts
from .exports import export_folders
from .files import (
    ARRAY_SUFFIXES,
    OWN_FUNCTION,
    SIGNAL_SUFFIXES,
    File,
    open_archives,
    single,
    unpacking,
    walk,
)
from .formats import open_sheets
from .header import find_channels, find_roles, role_named
from .journal import EXCLUDED, Journal
from .patterns import WILDCARD, folder_filter, folders_above, matcher
from .sensors import sensor_word
from .sheet import spelled, words
from .sidetables import FILE_NAMES, SideTable
from .strays import Layout, in_other_formats, of_other_people, tables_in, unlisted_files, with_columns_of

_CELLS_AT_ONCE = 2**23


@dataclass(frozen=True)
class Source:
    """A table, an app's export with a file per sensor, or what a user's own function gave."""

    name: str
    files: tuple[File, ...]
    is_export: bool = False
    given: Mapping[str, str] = field(default_factory=dict)  # by the path or the manifest
    named: bool = False  # the user named this very file, so it may not be passed over
    frame: pd.DataFrame | None = None
    sensor_words: Mapping[File, str] = field(default_factory=dict)  # where a file is named like sit_acc_1.csv


Named = TypeVar("Named", File, Source)


def find_sources(
    spec: DataSpec, journal: Journal, loader: UserCode | None = None
) -> tuple[str, Iterable[Source]]:
    """A name for the data, and its sources: a list of files, or frames as a function gives them."""
    if spec._target_:
        return _loaded(loader or UserCode.find(spec._target_, Path.cwd()), spec)
    if spec.manifest is not None:
        name = spec.manifest.name
        sources = _from_manifest(spec.manifest, spec, journal)
    elif spec.path is not None:
        root, pattern = split_pattern(spec.path)
        name = "/".join(filter(None, [root.resolve().name, pattern]))
        sources = _under(root, pattern, spec, journal)
    else:
        raise InputError("data.path is not set. Name a file, a folder or a pattern, or set data.manifest.")
    files = [file for source in sources for file in source.files]
    limits.check_files(name, len(files), sum(file.size for file in files))
    return name, sources


def people_in_paths(spec: DataSpec) -> set[tuple[str, str | None]]:
    """Each person whom the paths or the manifest name, with the campaign that they name."""
    if spec._target_:
        return set()
    with open_archives():
        givens = [source.given for source in find_sources(spec, Journal())[1]]
    return {(given["subject"], given.get("campaign")) for given in givens if "subject" in given}


def _loaded(loader: UserCode, spec: DataSpec) -> tuple[str, Iterator[Source]]:
    if spec.path is None or spec.manifest or spec.exclude:
        raise InputError(
            "data._target_ is given data.path, and chooses its own files. "
            "Set neither data.manifest nor data.exclude."
        )
    if not _exists(spec.path) and not WILDCARD.search(str(spec.path)):
        raise InputError(PATH, f" names {spec.path}, which does not exist.")
    return spec.path.name, _frames(loader, spec.path)


def _frames(loader: UserCode, path: Path) -> Iterator[Source]:
    """A few at a time, since entering the user's code takes milliseconds, and all may not fit in memory."""
    with loader.running():
        given = loader.load()(path)
    numbered = enumerate(given if isinstance(given, list | tuple | Iterator) else [given], 1)
    while True:
        sources = []
        cells = 0
        with loader.running():
            for number, frame in numbered:
                if not isinstance(frame, pd.DataFrame):
                    raise UserCodeError(
                        f"{loader.target} gave a {type(frame).__name__}, but must yield DataFrames."
                    )
                # The copy shares its memory, and stays as it is if the function fills the same frame again.
                sources.append(Source(f"frame {number}", (), named=True, frame=frame.copy(deep=False)))
                cells += frame.size
                if cells > _CELLS_AT_ONCE:
                    break
        if not sources:
            return
        yield from sources


def _without_excluded(files: Sequence[Named], spec: DataSpec, journal: Journal) -> list[Named]:
    """Applies `data.exclude`. A glob without a folder fits in any folder."""
    for glob in spec.exclude:
        anchored = glob if "/" in glob.rstrip("/") else f"**/{glob}"
        match = matcher(spelled(anchored).removeprefix("./").rstrip("/"))
        kept = [file for file in files if match(file.name) is None]
        journal.count(EXCLUDED, len(files) - len(kept))
        if len(kept) == len(files):
            journal.note(f'No file fits "{glob}".', key=EXCLUDE)
        files = kept
    return list(files)


def split_pattern(path: Path) -> tuple[Path, str]:
    """The longest start of a path that exists, brackets and all, and the rest of it as a pattern."""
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
            raise InputError(PATH, f" names {root / pattern}, but {root.name} is not a folder or a zip.")
        return [Source(single(root).name, (single(root),), named=True)]
    reached, not_entered = _walked(root, pattern)
    files = _without_side_tables(reached, spec)
    match = matcher(pattern)
    files = _without_excluded(_without_wfdb_parts(files, match), spec, journal)
    exports = export_folders(files, spec.channels)
    sources: dict[tuple[str, ...], Source] = {}
    others: list[Source] = []
    for file in files:
        folder = next((f for f in folders_above(file.name)[:2] if f in exports and file in exports[f]), None)
        given = match(file.name)
        if given is None:
            if folder is None and file.is_table and "{" in pattern:
                journal.count("files that do not fit the pattern")
                journal.note("passed over, since it does not fit the pattern.", file.name, PATH)
        elif folder is not None:
            name = folder or root.resolve().name
            sources[(folder, *given.values())] = Source(
                name, exports[folder], True, _partitions(folder) | given
            )
        elif (
            file.is_table
            or file.suffix in SIGNAL_SUFFIXES
            or (file.suffix and pattern.lower().endswith(file.suffix))
        ):
            sources[(file.name,)] = Source(file.name, (file,), False, _partitions(file.name) | given)
        else:
            others.append(Source(file.name, (file,), False, _partitions(file.name) | given))
    recordings = [*sources.values(), *_of_likeliest_kind(others, bool(sources), journal)]
    if not recordings:
        raise InputError(PATH, _nothing_found(root, pattern, files))
    read = [file for source in recordings for file in source.files]
    if "{" in pattern or not pattern:
        for file in _without_excluded(list(in_other_formats(reached, read)), spec, Journal()):
            journal.flag(limits.Flaw.UNREAD, [file.name])
            journal.note("it is named like a recording, but has another format.", file.name)
    if "{" in pattern:
        aside = (file for folder in not_entered for file in tables_in(root, folder, pattern))
        aside = _without_excluded(_without_side_tables(aside, spec), spec, Journal())
        layout = Layout(pattern, read)
        strays = [file for file in (*files, *aside) if file.is_table and layout.just_misses(file)]
        for name in with_columns_of(read, strays, spec):
            journal.flag(limits.Flaw.UNREAD, [name])
            journal.note("it has the columns of a recording, but is not read.", name, PATH)
    return _with_sensors_together(recordings, spec)


def _walked(root: Path, pattern: str) -> tuple[list[File], list[str]]:
    """The files that the pattern can reach, and the folders and zips that it does not enter."""
    may_hold = folder_filter(pattern)
    not_entered = []

    def enters(folder: str) -> bool:
        if may_hold(folder):
            return True
        not_entered.append(folder)
        return False

    files = []
    for file in walk(root, enters):
        files.append(file)
        limits.check_files(str(root), len(files), 0)
    return files, not_entered


def _of_likeliest_kind(others: Sequence[Source], has_tables: bool, journal: Journal) -> list[Source]:
    """Beside tables, other files are more often their twins or their documents than more recordings."""
    ranks = [source.files[0].rank() for source in others]
    best = 0 if has_tables else min(filter(None, ranks), default=0)
    kept = {}  # by name, as a zip may hold one file twice
    for source, rank in zip(others, ranks, strict=True):
        if rank == best:
            kept[source.name] = source
        elif rank:
            journal.count("files of another kind passed over")
            journal.note(
                "passed over. To read such files, end the pattern in their suffix.", source.name, PATH
            )
    return list(kept.values())


def _without_side_tables(files: Iterable[File], spec: DataSpec) -> list[File]:
    paths = {
        path.resolve() for path in (spec.intervals, spec.manifest, spec.events) if isinstance(path, Path)
    }
    names = {path.name for path in paths}  # compared first, since resolving every file is slow
    return [file for file in files if file.path.name not in names or file.path.resolve() not in paths]


def _without_wfdb_parts(files: Sequence[File], match: Callable[[str], object]) -> list[File]:
    """A WFDB record is read through its header, so its other files are no recordings of their own."""
    parts = set()
    for header in files:
        if header.suffix == ".hea" and match(header.name) is not None:
            with unpacking(header.name):
                parts |= {str(PurePosixPath(header.name).with_name(name)) for name in wfdb_parts(header)}
    return [file for file in files if file.name not in parts]


def _with_sensors_together(sources: list[Source], spec: DataSpec) -> list[Source]:
    """Files whose names differ only in a sensor, as sit_acc_1.csv and sit_gyro_1.csv do, are one export."""
    takes: dict[tuple[str, ...], Source] = {}
    rest = []
    for source in sources:
        folder, slash, name = source.name.rpartition("/")
        word = sensor_word(name)
        if word is None or source.is_export or not source.files[0].is_table:
            rest.append(source)
            continue
        take_name = f"{folder}{slash}{name[: word.start()]}*{name[word.end() :]}"
        given = {role: value for role, value in source.given.items() if role != "sensor"}
        key = (take_name, *given.values())
        words = {**(takes[key].sensor_words if key in takes else {}), source.files[0]: plain(word[0])}
        takes[key] = Source(take_name, tuple(words), True, given, sensor_words=words)
    fullest = max(takes.values(), key=lambda take: len(take.files), default=None)
    if fullest is None or len(fullest.files) < 2 or not _needs_aligning(fullest, spec):
        return sources
    return [*rest, *takes.values()]


def _needs_aligning(take: Source, spec: DataSpec) -> bool:
    """Not without times, and not where one file has all the channels and the others none."""
    headers = []
    for file in take.files:
        with unpacking(file.name):
            headers += [sheet.header.renamed(spec.rename) for sheet in open_sheets(file, spec, Journal())]
    if "sensor" in spec.columns or not all(find_roles(h, ["time"], spec, Journal()) for h in headers):
        return False
    matches = [find_channels(header, spec.channels, ()) for header in headers]
    return [unmatched for channels, unmatched in matches if channels] != [[]]


def _nothing_found(root: Path, pattern: str, files: Sequence[File]) -> str:
    """What follows the key in the message."""
    if pattern and not WILDCARD.search(pattern):
        return f" names {root / pattern}, which does not exist."
    held = f"; it has {listed((file.name for file in files), most=5)}" if files else ""
    if pattern:
        return f': no table under {root} matches "{pattern}"{held}. Correct the pattern.'
    return f": {root} holds no CSV or other file of a format that is read{held}. {OWN_FUNCTION}"


def is_manifest(path: Path) -> bool:
    """Whether this is a small table whose first row names a file or a folder beside it."""
    if not (_exists(path) and path.is_file()) or path.suffix.lower() == ".zip" or path.stat().st_size > 1e7:
        return False
    file = single(path)
    if file.suffix in (*ARRAY_SUFFIXES, *SIGNAL_SUFFIXES):
        return False
    sheets = open_sheets(file, DataSpec(), Journal())
    index = sheets[0].header.first(*FILE_NAMES) if sheets else None
    if index is None:
        return False
    names = words(sheets[0].read([index])[index])
    return 0 < len(names) == len(names.categories) and _exists(path.parent / str(names[0]).replace("\\", "/"))


def _from_manifest(manifest: Path, spec: DataSpec, journal: Journal) -> list[Source]:
    table = SideTable.read(manifest, "data.manifest", spec, journal)
    (paths,) = table.require("file")
    others = zip(table.header.names, table.columns, strict=True)
    values = {name: column.texts() for name, column in others if column is not paths}
    roles = {name: role_named(name) for name in values if role_named(name) not in values}
    roles |= {plain(column): role for role, column in spec.columns.items()}
    base = spec.path or manifest.parent
    if not base.is_dir() and base.suffix.lower() != ".zip":
        raise InputError(f"With data.manifest, data.path is the folder of its files; {base} is no folder.")
    excluding_none = replace(spec, exclude=())
    sources: list[Source] = []
    rows_by_file: dict[object, list[int]] = defaultdict(list)
    for row, written in enumerate(paths.texts()):
        given = {roles.get(name, name): cells[row] for name, cells in values.items()}
        for source in _listed(base, written, paths.quote(row), excluding_none):
            sources.append(replace(source, given={**source.given, **given}))
            rows = rows_by_file[source.files[0].path.resolve(), source.files[0].members]
            rows.append(paths.rows[row])
            if len(rows) > 1:
                raise InputError(f"{manifest.name} lists {source.name} in rows {listed(rows)}. Keep one.")
    if not sources:
        raise InputError(f"{manifest.name} lists no files.")
    beside = unlisted_files([source.files[0].path for source in sources], base)
    unlisted = [Source(name, ()) for name in beside if base / name != manifest]
    kept = _without_excluded([*sources, *unlisted], spec, journal)
    if unread := [source.name for source in kept if not source.files]:
        journal.note(f"{manifest.name} does not list {listed(unread, 3)}, so that is not read.")
        people = {source.name: source.given.get("subject", "") for source in sources}
        journal.flag(limits.Flaw.UNREAD, of_other_people(unread, people))
    return [source for source in kept if source.files]


def _listed(base: Path, written: str, cell: str, spec: DataSpec) -> list[Source]:
    name = written.replace("\\", "/").removeprefix("./").rstrip("/")
    root, pattern = split_pattern(base / name)
    try:
        sources = _under(root, pattern, spec, Journal()) if name else []
    except InputError:
        if not pattern:
            raise
        sources = []
    if not sources:
        raise InputError(
            f"{cell} names no table under {base}. Correct the path, or set data.path to its folder."
        )
    if len(sources) == 1:
        (source,) = sources
        files = source.files if source.is_export else (_renamed(source.files[0], name),)
        return [replace(source, name=name, files=files, named=True)]
    prefix = f"{name}/" if not pattern else name.removesuffix(pattern)
    return [
        replace(
            source,
            name=prefix + source.name,
            files=tuple(replace(file, name=prefix + file.name) for file in source.files),
        )
        for source in sources
    ]


def _renamed(file: File, name: str) -> File:
    same = name.rpartition("/")[2].lower() == file.name.rpartition("/")[2].lower()
    return replace(file, name=name if same else f"{name}/{file.name}")


def _partitions(name: str) -> dict[str, str]:
    """Folders such as `subject=s1`, as Spark and pandas write them."""
    pairs = (step.partition("=") for step in name.split("/")[:-1])
    return {plain(key): unquote(value) for key, sign, value in pairs if sign and key}
