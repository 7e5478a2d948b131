"""Finds the source and config files of a command: those that it names, and all that these name in turn."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .errors import InputError
from .sources import beside, elsewhere, imports_of, installed

_SOURCE = (".py", ".r", ".jl", ".m", ".sh", ".lua", ".js")
_YAML = (".yaml", ".yml")
_CONFIG = (*_YAML, ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet")
_DATA = re.compile(
    r"\.(parquet|feather|arrow|h5|hdf5|nc|mat|np[yz]|[ct]sv|rds|rdata|safetensors|onnx|db|sqlite3?|duckdb|edf"
    r"|bin|dat|libsvm|jld2)",
    re.IGNORECASE,
)
_NAME = re.compile(r"[\w./-]{1,200}")
_AFTER_VARIABLE = re.compile(r"""(?:\$\w+|[)}"'`])/([\w.-][\w./-]{0,200})""")
_SAYS_CONFIG = re.compile(r"conf|param|setting", re.IGNORECASE)  # other JSON is as likely a result
_HYDRA_FOLDER = re.compile(r"""(?:config_path\s*=\s*["']|(?:--config-(?:path|dir)|-c[pd])[=\s])([^"'\s]+)""")
_HYDRA_NAME = re.compile(r"""(?:config_name\s*=\s*["']|(?:--config-name|-cn)[=\s])([^"'\s]+)""")
_PYTHON_PATH = re.compile(r"PYTHONPATH=((?:\$\(.*?\)|\S)+)")
_TARGET = re.compile(r"""_target_["']?\s*[:=]\s*["']?([\w.]+)""")


def files_of(words: Sequence[str], folder: Path, depends_on: Sequence[str]) -> list[str]:
    """Their paths from `folder`, the script first. `depends_on` are patterns of further files."""
    named = [*_named_by_words(words, folder)]
    texts = [*words, *(path.read_text("utf-8", "replace") for path in named if path.suffix != ".json")]
    homes = list(dict.fromkeys([folder, *(path.parent for path in named), *_on_python_path(texts, folder)]))
    waiting = [*named, *_of_hydra(" ".join(words), homes, homes), *_matching(depends_on, folder)]
    files: dict[Path, None] = {}
    while waiting:
        path = Path(os.path.normpath(waiting.pop(0)))
        if path not in files:
            files[path] = None
            if is_text(path):
                waiting += _named_in(path, homes)
    return [os.path.relpath(path, folder) if path.is_relative_to(folder) else str(path) for path in files]


def is_text(path: Path) -> bool:
    """Whether its name is that of a source or a config."""
    suffix = path.suffix.lower()
    return suffix in (*_SOURCE, *_CONFIG) or (suffix == ".json" and bool(_SAYS_CONFIG.search(path.name)))


def is_data(path: Path) -> bool:
    """Whether its name is that of a table or of arrays."""
    return bool(_DATA.fullmatch(path.suffix))


def files_named(text: str, places: Sequence[Path], is_wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """The user's files that a source names, from one of these folders.

    A name of data, or the rest of a path such as `$HERE/a.sh`, may also lead from any folder that it names.
    """
    code = re.sub(r"(?m)^\s*#.*$", "", text)
    names = [Path(name) for name in dict.fromkeys(_NAME.findall(code))]
    rests = [Path(rest) for rest in dict.fromkeys(_AFTER_VARIABLE.findall(code))]
    paths = [place / name for name in names if is_wanted(name) for place in places]
    if wanted := list(filter(is_wanted, [*rests, *filter(is_data, names)])):
        folders = [path for name in (*names, *rests) for place in places if (path := place / name).is_dir()]
        paths += [folder / rest for rest in wanted for folder in (*places, *folders)]
    return (Path(os.path.normpath(path)) for path in paths if path.is_file() and not installed(str(path)))


def _named_by_words(words: Sequence[str], folder: Path) -> Iterator[Path]:
    if "/" in words[0] and (folder / words[0]).resolve().is_relative_to(folder.resolve()):
        program = folder / words[0]
        if program.is_file() and not program.is_symlink():  # as a virtual environment's Python is
            yield program
    for before, word in zip(["", *words], words, strict=False):
        path = folder / word.rpartition("=")[2]
        if before == "-m":
            yield from _modules(f"{word}.__main__", [folder])
        elif (is_text(path) or path.suffix == ".json") and os.path.isfile(path):  # noqa: PTH113 (any length)
            yield path


def _on_python_path(texts: Sequence[str], folder: Path) -> Iterator[Path]:
    """The folders of a `PYTHONPATH=`. One such as `$ROOT/src` is taken to lie in the command's folder."""
    for value in _PYTHON_PATH.findall("\n".join(texts)):
        for entry in re.sub(r"""\$\(.*?\)|\$\{.*?\}|\$\w+|["']""", "", value).split(":"):
            if (path := folder / entry.lstrip("/")).is_dir():
                yield Path(os.path.normpath(path))


def _named_in(path: Path, homes: Sequence[Path]) -> Iterator[Path]:
    """`homes` are the folders from which the command imports."""
    text = path.read_text("utf-8-sig", "replace")
    places = [path.parent, *homes]
    suffix = path.suffix.lower()
    if suffix == ".py":
        for home in (home for home in places if path.is_relative_to(home)):
            yield from _modules(".".join(path.relative_to(home).with_suffix("").parts), [home])
        for module in imports_of(path.name, text):
            yield from (home / file for home in homes for file in beside(module, home))
        yield from _of_hydra(text, [path.parent], homes)
    if suffix == ".sh":
        for module in re.findall(r"\s-m\s+([\w.]+)", text):
            yield from _modules(f"{module}.__main__", homes)
    for target in _TARGET.findall(text):
        yield from _modules(target, homes)
    yield from files_named(text, places, is_text)
    if suffix in _YAML and (defaults := re.search(r"(?m)^defaults:.*\n(?:[\s#-].*\n?)*", text)):
        for name in _NAME.findall(defaults[0]):
            yield from _yaml_of(path.parent, name.strip("/."))


def _modules(name: str, homes: Sequence[Path]) -> Iterator[Path]:
    """The files that importing this would run, and all of the user's that they import."""
    for home in homes:
        sources = beside(name, home)
        yield from (home / file for file in sources)
        yield from (Path(file) for file, _ in elsewhere(name, sources, None).values())


def _of_hydra(text: str, places: Sequence[Path], homes: Sequence[Path]) -> Iterator[Path]:
    """A folder of configs counts whole. One that also holds the script has the study and its logs too."""
    for place in places:
        for folder in (Path(os.path.normpath(place / name)) for name in _HYDRA_FOLDER.findall(text) or ["."]):
            if not any(home.is_relative_to(folder) for home in (place, *homes)):
                yield from _yaml_of(folder.parent, folder.name)
            for name in _HYDRA_NAME.findall(text):
                yield from _yaml_of(folder, name)


def _yaml_of(folder: Path, name: str) -> list[Path]:
    """The config of this name, or all of that group."""
    if not name:
        return []
    files = [
        *(folder / f"{name}{suffix}" for suffix in ("", *_YAML)),
        *sorted((folder / name).rglob("*.y*ml")),
    ]
    return [file for file in files if file.suffix in _YAML and file.is_file()]


def _matching(patterns: Sequence[str], folder: Path) -> Iterator[Path]:
    for pattern in patterns:
        paths = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
        if not files:
            raise InputError(f'model.depends_on has "{pattern}", but {folder} has no such file.')
        yield from sorted(file for file in files if "__pycache__" not in file.parts)
