"""Finds the runner of a configuration, and does a bundle's runs with it."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import FloatArray
from ..caches import inputs_among, refuse_stale_cache
from ..configuration import AS_GIVEN, Configuration, ModelSpec
from ..data.signals import Sequences, with_features
from ..devices import computing_on
from ..errors import InputError, UserCodeError, lacks_memory, listed
from ..files import Watch, content_hash
from ..task import Listener, Member, Result, Task
from .command import CommandRunner
from .estimator import EstimatorTrainer
from .lightning import LightningTrainer
from .network import NetworkTrainer
from .own_loop import RecipeTrainer, RocketTrainer
from .runner import Place, Runner

# The first that takes a model has it.
RUNNERS: tuple[type[Runner], ...] = (
    CommandRunner,
    RecipeTrainer,
    RocketTrainer,
    LightningTrainer,
    NetworkTrainer,
    EstimatorTrainer,
)


def trainer_for(configuration: Configuration) -> Runner:
    """The runner of this configuration's kind of model."""
    model = configuration.model
    made_by_function = model.makes is not None and _is_function(model)
    for runner in RUNNERS:
        fits = runner.kind == model.makes if made_by_function else runner.takes(model)
        if fits:
            return runner(configuration)
    raise InputError(
        f"model._target_ is {model.code and model.code.target}, which is neither a torch.nn.Module, a "
        "Recipe nor a scikit-learn estimator. Call it from a file beside the config."
    )


def train_bundle(
    members: Sequence[Member], place: Place | None = None, listener: Listener | None = None
) -> Iterator[tuple[Member, Result]]:
    """Runs members with one `Runner.bundle_key`, and yields each one's result as it finishes."""
    runner = trainer_for(members[0].task.configuration.with_codes(vouched=True))  # it loads only its own
    place = place or Place()
    finishing = runner.run(members, place, listener or Listener())
    while True:
        with computing_on(place.device):
            finished = next(finishing, None)
        if finished is None:
            return
        member, result = finished
        held_out = next(iter(result.predictions.values()), None)
        if result.outcome == "ok" and held_out is not None and held_out.all_alike:
            result = replace(result, outcome="collapsed")
        yield member, result


def tried(task: Task) -> tuple[str | None, Watch]:
    """Tries the user's code of the task. It gives `ModelSpec.makes`, and the files that were opened.

    A mistake in the code passes here. `Runner.check` shows it, on the windows of a real split.
    """
    makes, first = _rehearsed(task)
    refuse_stale_cache(
        task.configuration.model.name,
        first,
        lambda watch: _rehearsed(task, watch=watch),
        lambda watch: _rehearsed(_on_other_values(task), watch=watch),
    )
    left = {path for path in first.created if Path(path).is_file()}
    if not first.read_back and not left:
        return makes, first
    if left:
        _refuse_kept_lessons(task, left)
    # A cache of constants is now only read, and travels like any other file. No two runs have one seed.
    _, second = _rehearsed(task, seed=1)
    if shared := first.read_back & second.read_back:
        raise UserCodeError(
            f"Each training of {task.configuration.model.name} writes {listed(sorted(shared))} and reads it "
            "back, so it could get what another has learnt. Keep that in memory, or in a "
            "tempfile.TemporaryDirectory."
        )
    return makes, second


def check_features(configuration: Configuration, raw: Sequences, whole: Watch) -> Watch:
    """Refuses a feature function of the user's that carries something from one recording to the next, or
    from an earlier version of itself. It gives what it reads, given its trial on the `whole` data."""
    from .contract import breach_in_features

    def attempt(values: FloatArray, watch: Watch) -> None:
        one = replace(raw, values=values, bounds=np.array([0, len(values)]))
        with suppress(InputError):  # it may look its recordings up, and know no other
            with_features(one, configuration.with_codes(watch=watch).features)

    first = raw.values[raw.bounds[0] : raw.bounds[1]]
    other = np.concatenate([raw.values[-1:], first[:-1]])
    attempt(first, seen := Watch())
    name = configuration.features.name
    cached = refuse_stale_cache(name, seen, partial(attempt, first), partial(attempt, other))
    if breach := breach_in_features(configuration, raw):
        raise UserCodeError(breach)
    return inputs_among(whole, seen, cached)


def _refuse_kept_lessons(task: Task, left: set[str]) -> None:
    """Refuses a cache that is made from the training side, and read again for another of the same size.

    `left` are the files that a rehearsal of this task has created. One that is not made again is put back.
    """
    other = replace(task, train=replace(task.train, starts=np.roll(task.train.starts, 1)))
    _, watch = _rehearsed(other)
    reused = sorted(left.intersection(watch.read) - watch.written)

    def contents() -> list[str | None]:
        return [content_hash(path.read_bytes()) if path.is_file() else None for path in map(Path, reused)]

    def delete() -> None:
        for path in reused:
            Path(path).unlink(missing_ok=True)

    def made_anew(lesson: Task) -> list[str | None]:
        delete()
        _rehearsed(lesson)
        return contents()

    originals = {path: path.read_bytes() for path in map(Path, reused) if path.is_file()}
    try:
        # A file that differs each time, as by a date in it, tells nothing.
        holds_lessons = bool(reused) and made_anew(task) == made_anew(task) != made_anew(other)
    finally:
        for path, content in originals.items():
            if not path.exists():  # the code may only have renamed a file of the user's
                path.write_bytes(content)
    if holds_lessons:
        delete()
        raise UserCodeError(
            f"{task.configuration.model.name} makes {listed(reused)} from one training side, and reads it "
            "for another, so it would know those who judge it. Keep that in memory, or name it by a hash of "
            "the data."
        )


def _on_other_values(task: Task) -> Task:
    """Each window begins a sample earlier. The values are not copied, since they may fill the memory."""
    earlier = replace(task.train, starts=np.maximum(task.train.starts - 1, 0))
    return replace(task, train=earlier)


def _rehearsed(task: Task, seed: int = 0, watch: Watch | None = None) -> tuple[str | None, Watch]:
    from ..randomness import own_randomness

    watch = watch or Watch()
    makes = None
    configuration = task.configuration.with_codes(watch=watch)
    try:
        with own_randomness():
            makes = _kind_made(configuration.afresh().model, task)
            configuration = replace(configuration, model=replace(configuration.model, makes=makes))
            trainer_for(configuration).rehearse(replace(task, configuration=configuration), seed)
    except Exception as error:
        if not (isinstance(error, InputError) or lacks_memory(error)):
            raise
    return makes, watch


def _kind_made(model: ModelSpec, task: Task) -> str | None:
    """The `Runner.kind` of what the model's function gives. None for a class, or for a plain network."""
    from ..models import make_own

    if model.code is None or not _is_function(model):
        return None
    params = {key: value for key, value in model.params.items() if key not in AS_GIVEN}
    if "statistics" not in inspect.signature(model.code.load()).parameters:
        params.pop("statistics", None)
    made = type(make_own(replace(model, params=params), 0, **task.sizes))
    return next((runner.kind for runner in RUNNERS if runner.knows(made)), None)


def _is_function(model: ModelSpec) -> bool:
    return model.code is not None and bool(model.code.sources) and not inspect.isclass(model.code.load())
