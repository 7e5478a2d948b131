"""Hydra's `--multirun`. Each job is composed by itself, and together they become one study's grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...trainers import listed
from ..errors import ConfigError
from .config import StudyConfig
from .groups import options
from .layers import SPACE
from .space import Dimension, is_searchable
from .text import alternatives

_MOST_JOBS = 5000
_ABSENT = object()


def sweep(overrides: Sequence[str], folders: Sequence[Path]) -> list[tuple[str, ...]]:
    """Each job's overrides. `folders` hold the groups that `glob(…)` looks in."""
    each = [_choices(text, folders) for text in overrides]
    if math.prod(map(len, each)) > _MOST_JOBS:
        raise ConfigError(f"The sweep has over {_MOST_JOBS:,} jobs. Thin it, or use search=random or tpe.")
    return list(product(*each))


def _choices(override: str, folders: Sequence[Path]) -> list[str]:
    key, equals, text = override.partition("=")
    if not equals:
        return [override]
    if not re.fullmatch(r"(choice|range|glob|interval|sort|shuffle|tag|int|float)\(.*\)", text.strip()):
        return [f"{key}={value}" for value in alternatives(text)]
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    groups: Any = SimpleNamespace(get_group_options=lambda *_, **__: options(key.lstrip("+"), folders))
    try:
        (parsed,) = OverridesParser.create(groups).parse_overrides([f"key={text}"])
        values = list(islice(parsed.sweep_string_iterator(), _MOST_JOBS + 1))
    except HydraException as error:
        raise ConfigError(
            f"{override} is no sweep that can be listed: {str(error).splitlines()[0]}. A range to draw from "
            f"is written search.space.{key}={{low:…,high:…}}."
        ) from error
    if not values:
        raise ConfigError(f"{override} sweeps over nothing.")
    return [f"{key}={value}" for value in values]


def as_one_study(jobs: Sequence[StudyConfig]) -> StudyConfig:
    """Its values are those that all jobs share, and its space has the rest, with the jobs' own spaces."""
    if len(jobs) == 1:
        return jobs[0]
    keys = dict.fromkeys(key for job in jobs for key in job.values if key != SPACE)
    taken = {key: _distinct([job.values.get(key, _ABSENT) for job in jobs]) for key in keys}
    shared = {key: values[0] for key, values in taken.items() if len(values) == 1}
    if len(taken.get("study", ())) > 1:
        raise ConfigError("A sweep is one study, but its jobs differ in study. Add study=FOLDER.")
    if fixed := [key for key in keys if key not in shared and not is_searchable(key)]:
        raise ConfigError(
            f"A sweep is one study, so that its runs are matched, but its jobs differ in {listed(fixed)}. "
            "Keys under features, window, model and train can be swept, and data.rate."
        )
    if jobs[0].search.method != "grid":
        raise ConfigError(
            f"A sweep is a grid, but search.method is {jobs[0].search.method}. Add search=grid."
        )
    space = {key: dimension for job in jobs for key, dimension in job.space.items()}
    for key in (key for key in keys if key not in shared):
        values = [value for value in taken[key] if value is not _ABSENT]
        # What only one kind of model takes, and always alike, tells no two configurations apart.
        if len(values) > 1 or not key.startswith("model.") or key.endswith("._target_"):
            space[key] = Dimension(tuple(_distinct([*values, *space.get(key, Dimension()).values])))
    folders = [folder for job in jobs for folder in job.code.folders]
    whole = StudyConfig.of(shared | {SPACE: dict(sorted(space.items()))}, folders)
    return replace(whole, study=jobs[0].study, jobs=tuple(jobs))


def _distinct(values: Sequence[Any]) -> list[Any]:
    """By their spelling, since to a user's own code `1` is not `1.0`."""
    return list({repr(value): value for value in values}.values())
