"""`evaluate`: keeps the arrays and the model's source in the study's folder, and runs an ordinary study."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin, RegressorMixin

from ...analysis import Study
from ...analysis.stats import people_needed
from ...analysis.store import format as fmt
from ...trainers import FAMILIES, Recipe, listed
from ...trainers.data.reading import PERSON, Arrays
from ...trainers.fixed_seeds import BOOSTED
from ...trainers.randomness import own_randomness
from ..config import OwnCode, ProtocolSpec, StudyConfig, compose, split_override
from ..console import say
from ..errors import ConfigError
from ..study import run_configured
from ..tracking import existing_study, write_files
from .modules import own_modules, refuse_changed_constants
from .writing import Script

_MODULE = "evaluated"  # the file that holds the model's source
_FRAMED = "framed"  # the function in it that `model._framed_` calls
_DECIDED = ("study", "example", "data", "window", "features._target_", "model._target_", "model.name")
_LIKE_SKLEARN = ("sklearn", "imblearn", *BOOSTED)
_READS_TYPES = re.compile("|".join(["dtype", "get_dummies", r"\.cat\.", "HistGradientBoosting", *BOOSTED]))
_FOLDERS: dict[str, Path] = {}  # the temporary study of each person, by their digests
_NO_AXES = (PERSON, "recording", "campaign")


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    groups: Any,
    study: str | PathLike[str] | None = None,
    overrides: Sequence[str] = (),
) -> Study:
    """Judges a model on examples that are already cut, by holding out people. It gives the `Study`.

    `model` is a scikit-learn estimator; a class or function that makes a PyTorch module, a Lightning module
    or a `Recipe`; or a built-in model's name. `X` is [n, length, channels] or [n, features], and `y` has each
    example's class, or a number to predict if `protocol.ceiling` is set. `groups` has each one's person, or
    is a frame with a column for each axis.

    `study` is the folder that keeps the runs and a copy of the arrays; without it, one lasts as long as this
    process. Each override is `key=value`. What the study has trained already is not trained again.

        study = evaluate(LogisticRegression(), X, y, people, overrides=["protocol.floor=0.8"])
        study.verdict().status
    """
    if isinstance(overrides, str | Mapping):
        raise ConfigError('overrides must be a list, such as ["protocol.floor=0.8"].')
    arrays = Arrays.of(X, y, groups)
    folder = _temporary_folder(arrays) if study is None else Path(study)
    folder = folder.expanduser().absolute()
    is_regression = _is_regression(model, arrays, overrides)
    settings, sources = _of_model(model, arrays, X, None if is_regression else _label_type(y))
    data = folder / fmt.PRIVATE / f"{arrays.digest}{Arrays.SUFFIX}"
    code = f"code/{hashlib.sha256(json.dumps(sources, sort_keys=True).encode()).hexdigest()[:16]}"

    if is_regression:
        settings["data.columns.target"] = "y"
    config = compose({**settings, **_of_data(arrays), "study": folder, "data.path": data}, overrides)
    _refuse_decided(config, overrides)
    if config.protocol.support and "recording" not in arrays.groups and arrays.is_shuffled:
        raise ConfigError(
            "protocol.support takes each person's first examples, but these seem shuffled. Sort them by "
            "person and time. Only then reset a frame's index."
        )
    existing_study(folder, config.tracking.uri, config.tracking.experiment)
    write_files(folder, {f"{code}/{name}": text.encode() for name, text in sources.items()})
    if not data.exists():
        write_files(data.parent, {data.name: arrays.to_bytes()}, private=True)
    if config.protocol.population is None:
        say(
            f"note: a verdict over people takes {people_needed(ProtocolSpec.share)} of them. This one is "
            "about a few who are held out."
        )
    return run_configured(replace(config, code=OwnCode((folder / code, *config.code.folders))))


def _temporary_folder(arrays: Arrays) -> Path:
    """That of an earlier call with some of these people, so that its attempts are counted."""
    people = arrays.person_digests
    known = (_FOLDERS[person] for person in sorted(people) if person in _FOLDERS)
    folder = next(known, Path(_scratch().name, arrays.digest, "study"))
    _FOLDERS.update(dict.fromkeys(people, folder))
    return folder


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return TemporaryDirectory(prefix="trueshift-", ignore_cleanup_errors=True)


def _is_regression(model: Any, arrays: Arrays, overrides: Sequence[str]) -> bool:
    """Whole numbers may be classes or a target. Then the model or the ceiling tells."""
    if arrays.has_fractions and isinstance(model, ClassifierMixin):
        raise ConfigError(f"y holds fractions, but {type(model).__name__} needs classes. Give a regressor.")
    has_ceiling = any(split_override(text)[0] == "protocol.ceiling" for text in overrides)
    return has_ceiling or arrays.has_fractions or isinstance(model, RegressorMixin)


def _of_data(arrays: Arrays) -> dict[str, Any]:
    """Each example is one window. Enough people are each held out in turn, once."""
    length = arrays.values.shape[1]
    settings: dict[str, Any] = {
        "data.channels": list(arrays.channels),
        "window.length": length,
        "window.step": length,
        "protocol.axes": [*(axis for axis in arrays.groups if axis not in _NO_AXES), PERSON],
        "protocol.rotate_repeats": 1,
    }
    if length > 1:  # for `predict`, on files with arrays like these
        settings["data.array_axes"] = ["window", "time", "channel"]
    if len(set(arrays.groups[PERSON])) >= people_needed(ProtocolSpec.share):
        settings["protocol.population"] = PERSON
    return settings


def _label_type(y: Any) -> str:
    """The type in which an estimator gets the classes back. Whole floats come as the equal integers."""
    kind = pd.api.types.infer_dtype(np.asarray(y, dtype=object).ravel())
    if kind == "boolean":
        return "bool"
    return "int" if kind in ("integer", "floating", "mixed-integer-float") else "str"


def _of_model(
    model: Any, arrays: Arrays, X: Any, label_type: str | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Its settings, and the files of its source by name."""
    if isinstance(model, str) and model in FAMILIES:
        return {"model": model}, {}
    script = Script(reserved=[_FRAMED])
    settings = {}
    if _is_estimator(model):
        made = f"{script.expression(model, 'model')}.set_params(**changes)"
        name = script.add("make", lambda name: f"def {name}(**changes):\n    return {made}")
        settings["model.name"] = type(model).__name__
    elif not callable(model):
        raise ConfigError(
            f"model is {model!r:.60}, but must be an estimator, a class or function that makes a module or a "
            f"Recipe, or one of {listed(FAMILIES, 20)}."
        )
    elif not (name := script.expression(model, "model")).isidentifier():
        name = script.add("make", lambda own: f"{own} = {name}")
    settings["model._target_"] = f"{_MODULE}.{name}"
    if (estimator := _estimator_of(model, arrays)) is not None:
        if isinstance(X, pd.DataFrame):
            settings["model._framed_"] = True
            script.append(_framing(script, X))
        if label_type:
            settings["model._labels_"] = label_type
        settings["model.statistics"] = "samples" if _takes_rows(estimator, arrays) else "windows"
        settings["train.normalisation"] = "none"
    sources = {**own_modules(script.modules), f"{_MODULE}.py": script.text}
    refuse_changed_constants(sources)
    return settings, sources


def _estimator_of(model: Any, arrays: Arrays) -> Any:
    """The estimator that the model is or makes. None for a network or a Recipe."""
    if not _is_estimator(model) and (not isinstance(model, type) or _fits_at_once(model)):
        _, length, channels = arrays.values.shape
        sizes = {"channels": channels, "length": length, "classes": len(set(arrays.labels))}
        wanted = inspect.signature(model).parameters
        # A mistake in it is shown once it is tried, with the arguments that overrides give it.
        with suppress(Exception), own_randomness():
            model = model(**{name: size for name, size in sizes.items() if name in wanted})
    return model if _fits_at_once(model if isinstance(model, type) else type(model)) else None


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "get_params") and not isinstance(model, type)


def _fits_at_once(kind: type) -> bool:
    return hasattr(kind, "fit") and not issubclass(kind, Recipe | torch.nn.Module)


def _takes_rows(estimator: Any, arrays: Arrays) -> bool:
    """scikit-learn's own steps take only rows, so for those each example is flattened. Any other first step
    gets the examples in their shape, as from `cross_validate`."""
    if arrays.values.shape[1] == 1:
        return True
    library = type(estimator).__module__.partition(".")[0]
    if library not in _LIKE_SKLEARN:
        return False
    for name in ("steps", "transformer_list", "estimators"):
        if parts := getattr(estimator, name, None):
            return _takes_rows(next(part for _, part in parts if hasattr(part, "fit")), arrays)
    if inner := [part for part in [getattr(estimator, "estimator", None)] if hasattr(part, "fit")]:
        return _takes_rows(inner[0], arrays)
    return type(estimator).__name__ not in ("FunctionTransformer", "FunctionSampler")


def _framing(script: Script, frame: pd.DataFrame) -> str:
    """The source of a function that makes the rows a frame again.

    Its columns stay float32 unless the model reads their types, since those lose a new fraction or category.
    """
    with_types = _READS_TYPES.search(script.text)
    # One by one, since the script takes a long list for data.
    names = [script.expression(name, "A column of X") for name in frame.columns.tolist()]
    rows = f"{script.expression(pd.DataFrame, 'X')}(rows, columns=[{', '.join(names)}])"
    if with_types:
        types = [script.expression(_type_of_rows(kind), "A column's type") for kind in frame.dtypes]
        rows += f".astype({{{', '.join(map('{}: {}'.format, names, types))}}})"
    return f"def {_FRAMED}(rows):\n    return {rows}"


def _type_of_rows(kind: Any) -> Any:
    """Categories that are no whole numbers must be rounded as the rows are."""
    if not isinstance(kind, pd.CategoricalDtype):
        return str(kind)
    if kind.categories.dtype.kind in "iu":
        return kind
    return pd.CategoricalDtype(kind.categories.astype("float32"), kind.ordered)


def _refuse_decided(config: StudyConfig, overrides: Sequence[str]) -> None:
    for key in (*(split_override(text)[0] for text in overrides), *config.space):
        bare = key.removeprefix("search.space.")
        if bare == "data.trust":
            continue
        if bare == "model" or any(f"{bare}.".startswith(f"{decided}.") for decided in _DECIDED):
            raise ConfigError(
                f"{key} cannot be set here: evaluate takes the model and the examples as they are given. To "
                "cut or prepare recordings, use run_study."
            )
    if config.cluster.name == "slurm":
        raise ConfigError("evaluate cannot wait for Slurm's queue. Call it inside a job, or use cluster=ray.")
