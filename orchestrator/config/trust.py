"""What a stored study or export may run. It may be a stranger's, so nothing that it says grants trust.

Trust comes from the user alone: from `--code`, from the working directory, and from a list of what their
own configs have run on this machine.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...analysis.store import format as fmt
from ...trainers import CarriedFile, Command, Configuration, UserCode, concealed, content_hash, variables_in
from ..errors import ConfigError
from .training import ARGUMENT_SECTIONS, OwnCode, section_of

_TORCH_MODULES = ("torch.nn", "torch.optim", "torch.optim.lr_scheduler")  # `import torch` has run them all
_STORED_MARKS = ("data/model/model.json", fmt.DATABASE, fmt.POINTER)  # in an export's or a study's folder


def remember_code(code: UserCode) -> None:
    """Notes that the user's own config has named this code, and where it lies."""
    _remember(_code_key(code.target, code.digest), str(code.folder))


def remember_content(hashes: Iterable[str]) -> None:
    """Notes files that the user's own code has opened, or estimators that it has made."""
    for known in hashes:
        _remember(known, "")


def remember_cache(folder: Path) -> None:
    """Notes that the user's own config has named this folder in `data.cache`."""
    _remember(_cache_key(str(folder)), "")


def is_own_cache(stored: object) -> bool:
    """Whether a stored `data.cache` is followed. A stranger's folder could hold harmful pickles."""
    return isinstance(stored, bool) or bool(_places(_cache_key(str(stored))))


def recordable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Hyperparameters without their secrets. It notes that these very ones may be given them again."""
    stored = concealed(values)
    for name in ARGUMENT_SECTIONS:
        if variables_in(section_of(name, values)):
            _remember(_section_key(section_of(name, stored)), "")
    return stored


def vouched_for(configuration: Configuration, weights: Iterable[bytes | None]) -> Configuration:
    """The configuration, with its code `vouched` for if all these weights were made on this machine."""
    code = configuration.model.code
    if code is None or code.vouched or not all(_places(content_hash(data)) for data in weights if data):
        return configuration
    return configuration.with_codes(vouched=True)


@dataclass(frozen=True)
class StoredCode(OwnCode):
    """Finds the code that a study or an export names, without `--code`. It imports nothing to do so.

    Its one folder is the working directory.
    """

    named: tuple[str, ...] = ()  # the targets that the user gave in an override

    def find(self, target: str, digest: str | None = None) -> UserCode:
        if target in self.named:
            return super().find(target, digest)
        return replace(super().find(target, digest), vouched=False)

    def _search(self, target: str, digest: str | None) -> UserCode:
        if target in self.named:
            return super()._search(target, digest)
        if digest and (folders := _places(_code_key(target, digest))):
            return OwnCode((*map(Path, folders), *self.folders)).find(target, digest)
        (here,) = self.folders
        if digest and (_is_library_class(target, here) or _stands_in(here, target)):
            return super()._search(target, digest)
        raise _not_trusted(f"the code {target}")

    def command(self, text: str, depends_on: Sequence[str], digest: str | None) -> Command:
        """It may name any program, so no list and no folder vouches for it."""
        raise ConfigError(
            f"This would run the stored command {text!r}. If you trust it, give --code the folder that it "
            "runs in."
        )

    def secret(self, name: str, section: Mapping[str, Any]) -> str:
        """With other arguments beside it, even the user's own code could send a secret astray."""
        if not _places(_section_key(section)):
            raise _not_trusted(f"the environment variable {name}")
        return super().secret(name, section)

    def file(self, record: Mapping[str, Any], shipped: Path | None) -> CarriedFile:
        """A file can be code too: a module, or a pickle that the user's model loads."""
        file = CarriedFile(**record)
        if _places(file.hash):
            return super().file(record, shipped)
        (here,) = self.folders
        path = here / file.name
        if file.module or not path.is_file() or is_stored(path.resolve().parent):
            raise _not_trusted(f"the file {file.name}")
        return super().file({**record, "path": str(path)}, None)


def _not_trusted(what: str) -> ConfigError:
    return ConfigError(
        f"The model needs {what}, which no config of yours has used on this machine. To let it run, give "
        "--code the folder that holds its source, or `--code .` if that is installed."
    )


def _stands_in(folder: Path, target: str) -> bool:
    """Whether the target is defined in a file directly in this folder, which is no part of anything stored.

    A subfolder may be what a stranger's archive unpacked.
    """
    module, _, _ = target.rpartition(".")
    if "." in module or not (folder / f"{module}.py").is_file() or (folder / module / "__init__.py").exists():
        return False
    return not is_stored(folder) and UserCode.find(target, folder).defines(target)


def is_stored(folder: Path) -> bool:
    """Whether it is the folder of a study or an export, or lies in one."""
    return any((above / mark).exists() for above in (folder, *folder.parents) for mark in _STORED_MARKS)


def _is_library_class(target: str, folder: Path) -> bool:
    """Whether it is a classifier or regressor of scikit-learn's, or one of PyTorch's parts of a training."""
    module, _, name = target.rpartition(".")
    root = module.partition(".")[0]
    if (folder / root).exists() or (folder / f"{root}.py").exists():
        return False
    if root != "sklearn":
        return module in _TORCH_MODULES
    from sklearn.utils import all_estimators

    estimator = dict(all_estimators(["classifier", "regressor"])).get(name)
    return estimator is not None and f"{estimator.__module__}.".startswith(f"{module}.")


def _code_key(target: str, digest: str) -> str:
    return hashlib.sha256(f"{target} {digest}".encode()).hexdigest()


def _cache_key(folder: str) -> str:
    return content_hash(f"cache {folder}".encode(errors="surrogateescape"))


def _section_key(section: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(section, sort_keys=True).encode()).hexdigest()


def _list_for(key: str) -> Path:
    """The list is cut into 256 files by the first byte of a key, so that a look-up stays quick."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "trueshift", "trusted", hashlib.sha256(key.encode()).hexdigest()[:2])


def _places(key: str) -> list[str]:
    """Where that which has this key was found, the latest first. Empty if it is not known."""
    try:
        lines = _list_for(key).read_text("utf-8", "surrogateescape").splitlines()
    except (OSError, RuntimeError):
        return []
    entries = (line.partition(" ") for line in reversed(lines))
    return [place for known, _, place in entries if known == key]


def _remember(key: str, place: str) -> None:
    """Without a home that can be written to, nothing is remembered, and `--code` has to say it."""
    if place in _places(key):
        return
    with suppress(OSError, RuntimeError):
        path = _list_for(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="surrogateescape") as file:
            file.write(f"{key} {place}\n")
