"""Adapts an exported model to one person, as its study did with each person that it held out."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ...analysis.store import format as fmt
from ...analysis.store import to_json
from ...trainers import InputError, listed
from ...trainers.data.signals import Examples, Windows, examples_of, prepare
from ...trainers.data.splits import timelines
from ...trainers.recipes import Support, adaptable, trainer_for
from ...trainers.recipes import adapt as adapt_weights
from ..config import remember_content, vouched_for
from ..console import say
from ..errors import ConfigError
from ..shipped import CONTENT, DESCRIPTION, MEMORY, Data, Description, Model, name_digest, weights_file
from ..work import answered, probe_windows
from .folders import building, require_new
from .model_card import CARD

_ADAPTED = "\n**This copy is adapted to one person, and is for them alone.**\n"


def adapt(
    model: str | PathLike[str],
    data: Data,
    out: str | PathLike[str],
    overrides: Sequence[str] = (),
    code: Path | None = None,
) -> Description:
    """Writes into the new folder `out` the exported model, adapted to the first examples in `data`.

    `data` are one person's recordings on one device. Just as many of them are used as the verdict is about.
    """
    out = Path(out).absolute()
    require_new(out)
    loaded = Model(model, code, to_adapt=True)
    about = loaded.description
    if about.support is None:
        raise ConfigError(
            f"{model} was judged without protocol.support, so no verdict would cover it adapted."
        )
    if about.adjustment is not None:
        raise ConfigError(f"{model} is adapted already. Adapt the export that it was made from.")
    _, samples, suited, notes = loaded.read(data, overrides)
    for note in notes:
        say(f"note: {note}")
    if suited.train.normalisation != "subject":
        loaded.mind_units(samples, suited, prepare(samples, suited), allowed=None)
    examples = examples_of(samples, prepare(samples, suited.before_support()), suited.window)
    support = Support.of(examples, _first_windows(examples, about), about.classes)
    if adaptable(loaded.configuration).learns_from_support and not len(support.windows):
        raise InputError(
            f"The model learns from labels, and the support in {samples.source} has none of its own. Name "
            f"their column in data.columns.{'target' if about.target else 'label'}."
        )

    content = Path(model, CONTENT)
    weights = (content / weights_file(loaded.configuration)).read_bytes()
    memory = None
    if (content / MEMORY).exists():
        memory = fmt.unpack_arrays((content / MEMORY).read_bytes(), "training side")
    configuration = vouched_for(loaded.configuration, [weights])
    weights, adjustment = adapt_weights(
        configuration, weights, len(about.classes), support, about.seed, memory
    )
    adapted_to = {axis: name_digest(name) for axis in about.person_axes for name in samples.groups(axis)}
    about = replace(about, weights=fmt.file_hash(weights), adjustment=adjustment, adapted_to=adapted_to)
    if configuration.model.code is not None and configuration.model.code.vouched:
        remember_content([about.weights])
    if about.probe and (windows := probe_windows(about.probe, configuration, about.channels)):
        predictor = trainer_for(configuration).load(weights, len(about.classes))
        probed = [predictor.probed(*windows) for _ in range(2)]
        about = replace(about, probe=answered(about.probe, probed, configuration, "cpu"))
    _write(Path(model), out, about, weights_file(configuration), weights)
    return about


def _first_windows(examples: Examples, about: Description) -> Windows:
    assert about.support is not None
    examples.require_some()
    samples = examples.samples
    if several := [axis for axis in about.person_axes if len(samples.groups(axis)) > 1]:
        names = listed(samples.groups(several[0]), 4)
        raise InputError(f"A model is adapted to one {several[0]}, but {samples.source} has {names}.")
    if unknown := [label for label in samples.classes if label not in about.classes]:
        say(f"note: the model cannot learn {listed(unknown)}, since it was not trained on them.")
    (timeline,) = timelines(examples, ()).values()
    windows = timeline.first(about.support.unit, about.support.size)
    if windows is None:
        raise InputError(
            f"The verdict is about a support of {about.support.describe()}. {samples.source} has less."
        )
    if 0 < windows.class_count < about.support.classes:
        raise InputError(
            f"Each support that was judged held at least {about.support.classes} classes, but the first "
            f"{about.support.describe()} of {samples.source} hold {windows.class_count}. Record the classes "
            "in turn, as in the study."
        )
    if len(windows) < len(timeline.windows):
        say(f"note: as in the study, only the first {about.support.describe()} adapt the model.")
    return windows


def _write(model: Path, out: Path, about: Description, weights_name: str, weights: bytes) -> None:
    """Copies the export with these weights, and without the training side that a refit has now used."""
    with building(out) as folder:
        shutil.copytree(model, folder, symlinks=True, ignore=shutil.ignore_patterns(MEMORY))
        changed = {
            Path(CONTENT, weights_name): weights,
            Path(CONTENT, DESCRIPTION): to_json(about),
            Path(CARD): ((model / CARD).read_text("utf-8") + _ADAPTED).encode(),
        }
        for name, data in changed.items():
            if not (folder / name).resolve().is_relative_to(folder):
                raise ConfigError(f"{model / name} is a link that leads out of the export.")
            (folder / name).write_bytes(data)
