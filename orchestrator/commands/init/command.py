"""`trueshift init DATA`: a commented study config for these recordings."""

import argparse
import dataclasses
import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd

from ....analysis.writing import write_output
from ....trainers import InputError, listed, nearest
from ....trainers.data import ROLES, DataSpec, names_a_table
from ....trainers.data.reading import is_manifest, split_pattern
from ...config import ProtocolSpec, compose, escaped
from ...errors import ConfigError
from ...planning import Outline, Plan
from .suggestion import Suggestion, suggest

_POPULATION = 17  # the fewest groups with which a verdict over them can pass
_ROTATION = 4  # the fewest that tell what to expect for the next one
_NO_LABEL = (
    "These recordings have no labels yet. Name their column in data.columns.label, or a number to predict "
    "in data.columns.target; put {label} in data.path, "
    "or give a table of start, end and label in data.intervals, or events in data.events."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
    parser.add_argument("data", metavar="DATA", help="a file, a folder, a zip, a pattern or a manifest")
    parser.add_argument("settings", nargs="*", metavar="data.KEY=VALUE", help="what init should not guess")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("study.yaml"), metavar="FILE", help="default: study.yaml"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def main(arguments: argparse.Namespace) -> int:
    """Writes the config, prints what was guessed, and gives the exit code."""
    output: Path = arguments.output
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(f"-o names {output}. Give a file that ends in .yaml.")
    if output.exists() and not arguments.force:
        raise ConfigError(f"{output} exists. Name another file with -o, or replace it with --force.")

    suggestion = suggest(_spec(_absolute(arguments.data), arguments.settings))
    if not (len(suggestion.table.label.categories) or suggestion.to_do):
        suggestion.to_do.append(_NO_LABEL)
    if suggestion.table.targets is not None and not suggestion.to_do:
        suggestion.to_do.append(_ask_for_ceiling(suggestion))
    output.parent.mkdir(parents=True, exist_ok=True)
    _write(suggestion, output)
    if not suggestion.to_do:
        try:
            Plan.of(Outline.of(compose(output), suggestion.table), None).check()
        except (InputError, ConfigError) as error:
            suggestion.to_do.append(f"`trueshift plan` refuses this config: {error}")
            _write(suggestion, output)
    print(*_summary(suggestion, output), sep="\n")
    return 0


def _ask_for_ceiling(suggestion: Suggestion) -> str:
    targets = pd.Series(suggestion.table.targets)
    return (
        f"Set protocol.ceiling: how large may a person's mean absolute error be, in the units of "
        f"{suggestion.spec.target}? Always answering the median, {targets.median():.4g}, is off by "
        f"{(targets - targets.median()).abs().mean():.3g}."
    )


def _write(suggestion: Suggestion, output: Path) -> None:
    text = "\n".join(_config(suggestion, output.absolute())) + "\n"
    write_output(output, text.encode())


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def _spec(data: Path, settings: Sequence[str]) -> DataSpec:
    values: dict[str, Any] = {}
    types = get_type_hints(DataSpec)
    known = [
        name for name in types if name not in ("columns", "constants", "rename", "label_map", "group_map")
    ]
    for setting in settings:
        key, sign, text = setting.partition("=")
        name, _, role = key.removeprefix("data.").partition(".")
        if sign and key.startswith(("protocol.", "model", "train.", "window.")):
            raise ConfigError(f"init takes only keys of data. Set {key} in the file, or give it to `run`.")
        if not sign or not key.startswith("data."):
            raise ConfigError(
                f'"{setting}" is not data.KEY=VALUE. Put quotes around a DATA that has a * in it.'
            )
        if name in ("columns", "constants", "rename") and role:
            values.setdefault(name, {})[role] = text.strip("\"'")
        elif key == "data.cache":  # a folder or a truth value, and not any folder
            values[name] = compose(None, [setting]).data.cache
        elif name in known and not role:
            values[name] = _parsed(key, text, types[name])
        else:
            like = nearest(
                key.removeprefix("data."), [*known, "columns.ROLE", "constants.ROLE", "rename.PATTERN"]
            )
            raise ConfigError(
                f"init does not take {key}; the nearest is data.{like}. Set other keys in the file."
            )
    listing = "_target_" not in values and is_manifest(data)
    values.setdefault("manifest" if listing else "path", data)
    return DataSpec(**values)


def _parsed(key: str, text: str, kind: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    if Path in get_args(kind) and (str not in get_args(kind) or names_a_table(text)):
        return _absolute(text)
    if get_origin(kind) is tuple:
        return tuple(name.strip(" \"'") for name in re.sub(r"^\[(.*)\]$", r"\1", text).split(","))
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        raise ConfigError(f'{key} is "{text}". {error.errors()[0]["msg"]}.') from None


def _summary(suggestion: Suggestion, output: Path) -> Iterator[str]:
    yield _contents(suggestion)
    yield f"channels: {listed(suggestion.table.channels)}"
    for reason, names in suggestion.left_out.items():
        yield f"left out ({reason}): {listed(names)}"
    for key, doubt in suggestion.guesses.items():
        name, _, role = key.partition(".")
        value = suggestion.spec.columns[role] if role else getattr(suggestion.spec, name)
        yield f"check data.{key}, guessed as {_value(value, Path.cwd())}: {doubt}"
    if suggestion.timing.question:
        yield f"check window.length, guessed as {suggestion.timing.length}: {suggestion.timing.question}"
    for warning in suggestion.warnings:
        yield f"warning: {warning}"
    for task in suggestion.to_do:
        yield f"to do: {task}"
    yield f"Wrote {output}. Next: trueshift plan {shlex.quote(str(output))}"


def _contents(suggestion: Suggestion) -> str:
    table = suggestion.table
    groups = ", ".join(f"{role}s: {table.groups[role].nunique():,}" for role in table.groups.columns)
    truth = f"classes: {len(table.label.categories)}"
    if suggestion.spec.target:
        truth = f"target: {suggestion.spec.target}"
    events = "" if table.events is None else f", events: {len(table.events):,}"
    return f"Read {table.source}. Samples: {len(table.values):,}{events}, {truth}, {groups}."


def _config(suggestion: Suggestion, output: Path) -> Iterator[str]:
    yield from _comment(_contents(suggestion))
    yield from _comment("`trueshift plan FILE` shows what this study would do; `trueshift run FILE` does it.")
    for warning in suggestion.warnings:
        yield from _comment(f"Warning: {warning}")
    for task in suggestion.to_do:
        yield from _comment(f"TO DO. {task}")
    yield ""
    yield "# The folder of the runs and the report. Paths are relative to this file."
    yield f"study: {_quoted(escaped(f'studies/{_study_name(suggestion, output)}'))}"
    for section in (_data(suggestion, output.parent), _model(suggestion), _protocol(suggestion)):
        yield ""
        yield from section


def _study_name(suggestion: Suggestion, output: Path) -> str:
    """Two configs in one folder never share a study."""
    path = suggestion.spec.manifest or suggestion.spec.path
    return output.stem if output.stem != "study" or path is None else split_pattern(path)[0].resolve().stem


def _data(suggestion: Suggestion, folder: Path) -> Iterator[str]:
    spec = suggestion.spec
    defaults = DataSpec()
    yield "data:"
    for key in (field.name for field in dataclasses.fields(spec)):
        for doubt in (doubt for name, doubt in suggestion.guesses.items() if name.partition(".")[0] == key):
            yield from _comment(f"CHECK, this is a guess. {doubt}", "  ")
        if key == "channels":
            for reason, names in suggestion.left_out.items():
                yield from _comment(f"Left out ({reason}): {listed(names, most=30)}.", "  ")
        if getattr(spec, key) != getattr(defaults, key):
            line = f"  {key}: {_value(getattr(spec, key), folder)}"
            yield from [line] if key != "channels" else _wrapped(line)
    if not spec.columns:
        roles = {role: column for role, column in suggestion.survey.roles.items() if column}
        if roles and not suggestion.survey.is_export:
            yield "  # These columns were found by name; set others here."
            yield f"  # columns: {_value(roles, folder)}"
    if not len(suggestion.table.label.categories):
        yield '  # intervals: "intervals.csv"'
    timing = suggestion.timing
    if timing.rate:
        yield f"  rate: {timing.rate:g}  # resample to this many Hz, since the spacing varies"
    elif timing.hertz:
        yield f"  # rate: {timing.hertz / 2:g}  # resample from about {timing.hertz:g} Hz"


def _model(suggestion: Suggestion) -> Iterator[str]:
    length = suggestion.timing.length
    hertz = suggestion.timing.hertz
    yield "features: {name: raw}"
    if suggestion.timing.question:
        yield from _comment(f"CHECK, this is a guess. {suggestion.timing.question}")
    if length == 1:
        yield "window: {length: 1, step: 1}  # each row is one example"
        yield "model: {name: forest}  # or mlp, naive_bayes, svm, knn"
        space = "{model.name: [forest, knn]}"
    else:
        span = f": {length / hertz:.2g} s" if hertz else ""
        if suggestion.timing.before is not None:
            yield f"window: {{length: {length}, before: {suggestion.timing.before}}}  # in samples{span}"
        elif not suggestion.timing.as_cut:
            yield f"window: {{length: {length}, step: {length // 2}}}  # in samples{span}"
        else:
            yield f"window: {{length: {length}, step: {length}}}  # in samples, as they were cut{span}"
        if suggestion.timing.before is None and suggestion.is_one_label_each:
            yield "# Each recording has one label. For one answer each, add `pool: recording` to the window."
        yield "# Or gru, cnn, mlp; or, without hidden and layers, naive_bayes, forest, svm, knn."
        yield "model: {name: lstm, hidden: 32, layers: 1}"
        yield "train: {lr: 0.01, batch_size: 128, max_epochs: 100, patience: 10}"
        space = "{model.hidden: [16, 32], train.lr: [0.003, 0.01]}"
    yield ""
    yield "# Without a search, the configuration above is the candidate."
    yield "# search:"
    yield "#   method: grid  # or random, tpe"
    yield f"#   space: {space}"


def _protocol(suggestion: Suggestion) -> Iterator[str]:
    groups = suggestion.groups
    yield "protocol:"
    if groups:
        yield "  # A stage for each axis holds out that axis and those before it."
        yield f"  axes: [{', '.join(groups)}]"
        for axis, names in groups.items():
            yield from _comment(f"The {axis}s: {listed(names)}.", "  ")
        yield "  # A fifth of each axis is held out, unless you choose:"
        yield f"  # holdout: {_value({axis: names[-1:] for axis, names in groups.items()}, Path())}"
        yield from _population(groups)
    else:
        yield "  # There are not two devices or subjects, so recordings, or blocks of them, are held out."
    if suggestion.survey.text:
        yield from _comment(f"Any column can be an axis: {listed(suggestion.survey.text)}.", "  ")
    if "campaign" in suggestion.table.groups:
        yield "  # The first campaign trains; the frozen models are scored on the later ones."
    if suggestion.spec.target:
        yield "  measure: mae  # or rmse, bias"
        yield "  # ceiling: 5  # the largest that will do"
    else:
        yield "  # The threshold is a floor on macro precision, or k times chance:"
        yield "  # floor: 0.8"
    yield "  repeats: 59  # the fewest that can bound the 5% quantile with 95% confidence"


def _population(groups: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """People go before devices, and a verdict before a rotation."""
    axis = _last_with(groups, _POPULATION) or _last_with(groups, _ROTATION)
    if axis is None:
        return
    count = len(groups[axis])
    each = ProtocolSpec().rotate_repeats
    cost = f"That takes {count} × {each} = {count * each:,} trainings."
    if count < _POPULATION:
        yield from _comment(
            f"Each {axis} is also held out in turn, which tells what to expect for the next {axis}. {cost} "
            f"A verdict over new {axis}s would take {_POPULATION} of them.",
            "  ",
        )
        yield f"  rotate: [{axis}]"
        return
    yield from _comment(
        f"Each {axis} is held out in turn, so the verdict holds for new {axis}s like these, and not only "
        f"for the few of one split. {cost} Remove the line to judge one split.",
        "  ",
    )
    yield f"  population: {axis}"
    yield "  # Each further model that you run needs more evidence. To try ideas freely with"
    yield "  # `trueshift develop`, set some aside before the first run:"
    yield "  # develop_on: 0.25"


def _last_with(groups: Mapping[str, Sequence[str]], fewest: int) -> str | None:
    return next((axis for axis in reversed(list(groups)) if len(groups[axis]) >= fewest), None)


def _comment(text: str, indent: str = "") -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, 108, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _wrapped(line: str) -> Iterator[str]:
    current, *items = re.split(r'(?<=",) (?=")', line)
    for item in items:
        if len(current) + len(item) > 106:
            yield current
            current = " " * 12
        current += f" {item}"
    yield current


def _value(value: Any, folder: Path) -> str:
    if isinstance(value, Path):
        return _quoted(escaped(_relative(value, folder)))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)}: {_value(item, folder)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(_value(item, folder) for item in value) + "]"
    return _quoted(escaped(value)) if isinstance(value, str) else json.dumps(value)


def _key(key: str) -> str:
    return key if key in ("time", "label", "target", "sensor", *ROLES) else _quoted(key)


def _quoted(text: str) -> str:
    """YAML would read 007 as a number and `no` as false."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in written)


def _relative(path: Path, folder: Path) -> str:
    """Through real folders, since `..` leads elsewhere from behind a link."""
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()
