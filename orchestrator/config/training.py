"""From config values, or from a run's record, to the configuration that a trainer takes."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ...trainers import (
    FAMILIES,
    GEOMAGNETIC,
    PARTS,
    CarriedFile,
    Command,
    Configuration,
    FeatureSpec,
    InputError,
    ModelSpec,
    Part,
    SequenceRules,
    TrainSpec,
    UserCode,
    WindowSpec,
    content_hash,
    is_target,
    listed,
    revealed,
)
from ...trainers.data.signals import settings_of
from ..errors import ConfigError
from .schema import KEYS, PART_KEYS, as_list, build
from .variables import VARIABLES, require_variables

FILES = "_files_"  # in an export's source folder: what the code opens, each file under its hash
ARGUMENT_SECTIONS = ("features", "model", "train")  # which may hold arguments of the user's code
_NOT_ARGUMENTS = ("name", "_target_", "_source_", "_makes_", FILES, VARIABLES)
_TORCH_BASES = {"loss": "Module", "augment": "Module", "optimiser": "Optimizer", "schedule": "LRScheduler"}
_MAY_NAME_CODE = ("model.name", *PART_KEYS)


@dataclass(frozen=True)
class OwnCode:
    """Finds the user's files. Each is read once, so that editing it during a study changes nothing."""

    folders: tuple[Path, ...]
    found: dict[tuple[str, str | None], UserCode] = field(default_factory=dict)
    files: tuple[CarriedFile, ...] = ()  # which the code that is found is to open
    commands: dict[tuple[str, ...], Command] = field(default_factory=dict)
    variables: dict[str, set[str]] = field(default_factory=dict)  # by the text that reads them

    def find(self, target: str, digest: str | None = None) -> UserCode:
        """With a `digest`, only the very source that a run was trained with will do."""
        if (target, digest) not in self.found:
            self.found[target, digest] = self._search(target, digest)
        return replace(self.found[target, digest], files=self.files)

    def _search(self, target: str, digest: str | None) -> UserCode:
        versions = []
        errors = []
        for folder in self.folders:
            try:
                versions.append(UserCode.find(target, folder, digest))
            except InputError as error:
                errors.append(error)
        versions.sort(key=lambda code: not code.sources)  # a file beside the config wins over a package
        if digest is None and not versions:
            raise errors[0]
        for code in versions:
            if digest in (None, code.digest):
                return code
        state = "has changed since the run was trained" if versions else f"is not in {listed(self.folders)}"
        packages = (digest or "").split("+")[1:]
        also = f" It also needs {listed(packages)}, as it was, on the import path." if packages else ""
        raise ConfigError(
            f"The source of {target} {state}. Give --code the folder that holds it as it was.{also}"
        )

    def command(self, text: str, depends_on: Sequence[str], digest: str | None) -> Command:
        """It runs in the first folder. With a `digest`, only the very files that a run had will do."""
        folder = self.folders[0].absolute()
        if (key := (text, *depends_on)) not in self.commands:
            self.commands[key] = Command.find(text, folder, depends_on)
        if digest not in (None, self.commands[key].digest):
            raise ConfigError(
                f"The command's files in {folder} ({listed(self.commands[key].files)}) are not those that "
                "the run was trained with. Give --code the folder that holds them as they were."
            )
        return self.commands[key]

    def secret(self, name: str, section: Mapping[str, Any]) -> str:
        """The environment variable that one of the arguments in this section of a record came from."""
        if not os.environ.get(name):
            raise ConfigError(
                f"The model takes the environment variable {name}, whose value is never stored. Set it."
            )
        return os.environ[name]

    def file(self, record: Mapping[str, Any], shipped: Path | None) -> CarriedFile:
        """The very file that a run's code opened. An export's own copy will do, unless it is code."""
        file = CarriedFile(**record)
        stores = [*self.folders, *([shipped] if shipped and not file.module else [])]
        places = [
            *(folder / FILES / file.hash for folder in stores),
            *(folder / file.name for folder in self.folders),
        ]
        there = [path for path in (*places, Path(file.path)) if path.is_file()]
        for path in there:
            if content_hash(content := path.read_bytes()) == file.hash:
                return replace(file, content=content)
        raise ConfigError(
            f"The model's code opens {file.name}, which "
            f"{'has changed since the run was trained' if there else f'is no longer at {file.path}'}. "
            "Give --code the folder that holds it as it was."
        )


def make_configuration(
    values: Mapping[str, Any], code: OwnCode, shipped: Path | None = None, *, only_answers: bool = False
) -> Configuration:
    """`values` are a config's, or a record's hyperparameters. `shipped` is an export's source folder.

    An export that `only_answers` is held to its stored answers, and so needs no files of secrets.
    """
    for name in ARGUMENT_SECTIONS:
        section = section_of(name, values)
        arguments = revealed(section, partial(code.secret, section=section))
        values = {**values, **{f"{name}.{key}": value for key, value in arguments.items()}}
    if shipped is None:  # an export needs them only to adapt
        require_variables(values.get(f"model.{VARIABLES}", ""))
    if is_command(values):
        return _of_command(values, code)
    opened = values.get(f"model.{FILES}", ())
    if shipped is not None and only_answers:
        opened = [record for record in opened if not _is_left_out(CarriedFile(**record), shipped)]
    code = replace(code, files=tuple(code.file(record, shipped) for record in opened))
    parts = {f"train.{key}": _parts(key, values, code) for key in PARTS}
    return Configuration(
        build(SequenceRules, "data", values),
        _features(section_of("features", values), code),
        _window(values),
        replace(_model(section_of("model", values), code), variables=values.get(f"model.{VARIABLES}", "")),
        build(TrainSpec, "train", {**values, **parts}),
        target_in(values),
    )


def _is_left_out(file: CarriedFile, shipped: Path) -> bool:
    return file.may_hold_secrets and not (shipped / FILES / file.hash).is_file()


def target_in(values: Mapping[str, Any]) -> str | None:
    """The column of the number to predict, as a record or a config names it."""
    return values.get("data.columns.target") or values.get("data.columns", {}).get("target") or None


def is_command(values: Mapping[str, Any]) -> bool:
    """Whether these are the values of a command. Beside a `_target_`, the key is a mere argument."""
    return bool(values.get("model.command")) and not values.get("model._target_")


def _of_command(values: Mapping[str, Any], code: OwnCode) -> Configuration:
    keys = section_of("model", values)
    patterns = [str(pattern) for pattern in _listed(keys.pop("depends_on", None))]
    command = code.command(keys.pop("command"), patterns, keys.get("_source_"))
    model = ModelSpec(keys.get("name") or command.name, _arguments(keys), command=command)
    model = replace(model, variables=keys.get(VARIABLES, ""))
    return Configuration(window=WindowSpec(length=1), model=model, target=target_in(values))


def _window(values: Mapping[str, Any]) -> WindowSpec:
    if values.get("data.events") is not None and values.get("window.before") is None:
        values = {**values, "window.before": 0}
    if values.get("protocol.measure") == "segment_f1":  # activity records need a window every few samples
        values = {**values, "window.given": False}
    return build(WindowSpec, "window", values)


def _parts(key: str, values: Mapping[str, Any], code: OwnCode) -> Part | tuple[Part, ...]:
    """`train.loss.gamma` is laid over `train.loss`, and `train.augment.jitter.sigma` over that entry."""
    where = f"train.{key}"
    given = values.get(where)
    more = section_of(where, values)
    if key != "augment":
        return _part(key, _entry(where, given or next(iter(PARTS[key]))) | more, code)
    entries = [_entry(where, item) for item in _listed(given)]
    for name, value in more.items():
        owner, _, argument = name.partition(".")
        if not (named := [item for item in entries if argument and _name(item) == owner]):
            raise ConfigError(
                f"{where}.{name} must name one of its entries and an argument, as {where}.jitter.sigma does."
            )
        named[0][argument] = value
    return tuple(_part(key, entry, code) for entry in entries)


def _listed(given: Any) -> list[Any]:
    return [] if given in (None, "", "none") else as_list(given)


def _entry(where: str, given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        return {"_target_" if is_target(given) else "name": given}
    if not isinstance(given, Mapping) or not {"name", "_target_"} & set(given):
        hint = f" To try several, use search.space.{where}." if isinstance(given, list) else ""
        raise ConfigError(
            f"{where} has {given}, but needs a name, or a mapping with a name or a _target_.{hint}"
        )
    return dict(given)


def _name(entry: Mapping[str, Any]) -> str:
    return str(entry.get("_target_") or entry["name"]).rpartition(".")[2]


def _part(key: str, entry: Mapping[str, Any], code: OwnCode) -> Part:
    arguments = _arguments(entry)
    if not (target := entry.get("_target_")):
        return Part(str(entry.get("name")), arguments)
    source = code.find(str(target), entry.get("_source_"))
    base = _TORCH_BASES.get(key)
    # Else a stranger's study could name any installed function, with its arguments.
    if not source.sources and not (base and source.derives_from("torch", base)):
        also = f", or be a PyTorch {base}" if base else ""
        raise ConfigError(f"train.{key} is {target}, but must be in a file beside the config{also}.")
    _refuse_lost_name(f"train.{key}", entry, source, next(iter(PARTS[key]), ""))
    return Part(_name(entry), arguments, source)


def as_searched(key: str, choices: Sequence[Any], record: Mapping[str, Any]) -> Any:
    """The value of a searched part or `model.name` that a run's hyperparameters may have come from.

    A record fills in and leaves out, so it need not spell a choice as the config does.
    """
    if key == "model.name":
        return next(
            (name for name in (record.get(key), record.get("model._target_")) if name in choices), None
        )
    _, part, *path = key.split(".")
    where = f"train.{part}"
    known = PARTS[part]
    default = None if part == "augment" else next(iter(known))

    def filled_in(given: Any) -> list[dict[str, Any]]:
        entries = (_entry(where, item) for item in _listed(given or default))
        return [{**known.get(entry.get("name", ""), {}), **entry} for entry in entries]

    stored = filled_in(record.get(where))
    if path:  # one argument is searched
        owners = (entry for entry in stored if len(path) == 1 or _name(entry) == path[0])
        return next(owners, {}).get(path[-1])

    def shared_arguments(choice: Any) -> int:
        pairs = zip(filled_in(choice), stored, strict=True)
        return sum(kept.get(name) == value for entry, kept in pairs for name, value in entry.items())

    alike = [choice for choice in choices if list(map(_name, filled_in(choice))) == list(map(_name, stored))]
    return max(alike, key=shared_arguments, default=None)


def targets_in(tree: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every `_target_` in a config's values or choices, with the key under which it stands."""
    if isinstance(tree, Mapping):
        for name, value in tree.items():
            if name == "values":
                yield from targets_in(value, key)
            elif name != "when":
                yield from targets_in(value, str(name) if key in ("", "search.space") else f"{key}.{name}")
    elif isinstance(tree, list | tuple):
        for item in tree:
            yield from targets_in(item, key)
    elif tree and (key.endswith("._target_") or (key in _MAY_NAME_CODE and is_target(tree))):
        yield key, tree


def section_of(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values under `name`, by the rest of their keys."""
    return {
        key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")
    }


def _arguments(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in _NOT_ARGUMENTS}


def _own(section: str, keys: Mapping[str, Any], code: OwnCode) -> tuple[str, dict[str, Any], UserCode]:
    source = code.find(keys["_target_"], keys.get("_source_"))
    _refuse_lost_name(section, keys, source, _name(keys))
    return keys.get("name") or _name(keys), _arguments(keys), source


def _refuse_lost_name(section: str, keys: Mapping[str, Any], source: UserCode, default: str) -> None:
    """The code would keep the default of its own argument `name`, and be judged under the given one."""
    if "_source_" in keys or keys.get("name") in (None, "", default):
        return
    maker = source.load()
    if callable(maker) and "name" in inspect.signature(maker).parameters:
        raise ConfigError(
            f"{section}.name is only a label, and does not reach the argument name of {source.target}. "
            "Call that argument something else, such as kind."
        )


def _model(keys: Mapping[str, Any], code: OwnCode) -> ModelSpec:
    name = keys.get("name", "")
    if "_source_" not in keys and is_target(name):  # as a `_target_`, it is the same model with the same hash
        keys = {**keys, "name": None, "_target_": name}
    if "_source_" in keys or (keys.get("_target_") and name not in FAMILIES):
        return ModelSpec(*_own("model", keys, code), keys.get("_makes_"))
    return ModelSpec(name, {key: keys[key] for key in FAMILIES.get(name, ()) if key in keys})


def _features(keys: Mapping[str, Any], code: OwnCode) -> FeatureSpec:
    name = keys.get("name")
    sets = keys.get("sets", {})
    if "_source_" in keys:  # a record of the user's own function, whatever that is called
        return _own_features(keys, code)
    if name in sets or ("channels" in keys and not keys.get("_target_")):
        return FeatureSpec(str(name), {"channels": list(sets.get(name) or keys.get("channels", ()))})
    if name in GEOMAGNETIC:
        return FeatureSpec(name, {key: keys[key] for key in settings_of(name) if keys.get(key) is not None})
    if name == "raw":
        return FeatureSpec()
    if not keys.get("_target_"):
        known = listed(["raw", *sets, *GEOMAGNETIC], 30)
        raise ConfigError(
            f'features.name is "{name}", but must be one of {known}, or have a features._target_.'
        )
    return _own_features(keys, code)


def _own_features(keys: Mapping[str, Any], code: OwnCode) -> FeatureSpec:
    """Keys that the built-in sets have too, such as `angles`, go to a function that names them."""
    name, arguments, source = _own("features", keys, code)
    if not source.sources:  # else a stranger's study could name any installed function, with its arguments
        raise ConfigError(f"features._target_ is {source.target}, but must be in a file beside the config.")
    shared = {key: arguments.pop(key) for key in list(arguments) if f"features.{key}" in KEYS}
    for key, value in shared.items():
        if value and key in inspect.signature(source.load()).parameters:
            arguments[key] = to_jsonable_python(value)  # lists, as a record gives them back
    return FeatureSpec(name, arguments, source)
