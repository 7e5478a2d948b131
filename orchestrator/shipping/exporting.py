"""Writes one member of an ensemble as a model to ship."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis import DEVELOPMENT, HELDOUT, AnalysisError, StoreError, Study, Verdict
from ...analysis.conformal import Answers, least_examples, staged_key, threshold
from ...analysis.measures import ERRORS
from ...analysis.segments import Decoder
from ...analysis.store import (
    Declaration,
    Probe,
    RunRecord,
    StoredRun,
    describe_groups,
    pack_known,
    private_mlflow,
    quieten_mlflow,
    to_json,
)
from ...analysis.store import format as fmt
from ...analysis.verdict import binding_measure, find_members
from ...analysis.writing import aside
from ...trainers import (
    BY_GROUP,
    Configuration,
    FloatArray,
    InputError,
    Predictor,
    UserCode,
    UserCodeError,
    listed,
)
from ...trainers.data.signals import Profile, gather, sensors_of
from ...trainers.recipes import adaptable, needs_memory, trainer_for
from ..config import FILES, StudyConfig, make_configuration
from ..console import say
from ..errors import ConfigError, RunsLost
from ..planning import trained_declaration
from ..shipped import (
    ANY_UNITS,
    DESCRIPTION,
    KNOWN,
    MEMORY,
    RECORDS,
    SOURCE,
    VERSION,
    Description,
    takes_windows,
    weights_file,
)
from ..study import prepare_recorded, train_on_everyone
from ..tracking import log_model
from ..work import answered, changed_answers, holds_examples, load_judged, probe_windows
from .converting import ONNX, convert, require_convertible, seconds_for
from .folders import building, require_new
from .keeping import keep_output
from .model_card import CARD, HOLDS_EXAMPLES, Costs, model_card
from .requirements import own_wheel, requirements

_CLOSE_CALLS = 0.01  # the share of answers that another machine's rounding may turn
_REMEDY = "To export the model all the same, add --allow-failed."

_PLACES = ("data.path", "data.manifest", "data.intervals", "data.cache", "data.cache_gb")


def export(
    study: str | PathLike[str],
    out: str | PathLike[str],
    stage: str | None = None,
    allow_failed: bool = False,
    code: Path | None = None,
    confidence: float | None = None,
    data: Path | None = None,
    onnx: bool = False,
) -> Description:
    """Writes an MLflow model into the new folder `out`. After a verdict over people it is trained once more,
    on everyone, from `data` if the recordings moved. Otherwise it is a member of the stage that selected.

    With a `confidence`, the model carries the threshold of prediction sets at that level. With `onnx`, the
    folder also has `model.onnx`.
    """
    if confidence is not None and not 0 < confidence < 1:
        raise ConfigError(f"--confidence is {confidence}, but must lie between 0 and 1, such as 0.95.")
    opened = Study.open(study)
    out = Path(out).absolute()
    declaration = trained_declaration(opened)
    verdict = opened.verdict()
    require_new(out)
    if not allow_failed:
        _require_fit_to_ship(verdict)
    everyone = declaration.population is not None and stage is None
    _refuse_options(declaration, stage, confidence, onnx, everyone)
    if declaration.config.get("data.examples"):
        return keep_output(opened, declaration, verdict, out, data, code)

    run = _member(opened, declaration, stage or declaration.select_on or "", everyone)
    config = StudyConfig.restore(declaration.config, {}, code)
    model = _StoredModel.load(opened, run, config, data, code)
    if not allow_failed:
        model.require_contract()
    if onnx:
        require_convertible(model.configuration)
    if everyone:
        run = train_on_everyone(opened, declaration, data, code)
        model = _StoredModel.load(opened, run, config, data, code)
        if not allow_failed:
            model.require_contract()

    description = _described(opened, declaration, verdict, run, model.probe)
    if confidence is not None:
        description = replace(description, conformal=export_threshold(opened, run.run_id, confidence))
    configuration = model.configuration
    codes = [*configuration.codes, *filter(None, [config.loader])]
    files = {DESCRIPTION: to_json(description), weights_file(configuration): model.weights}
    files |= _source_files(codes)
    files |= _known_signals(opened, declaration)
    files |= _memory(opened, run, configuration, data, code)

    made_up = _made_up(description, configuration)
    converted = None
    if onnx:
        signals = opened.snapshot().signals(declaration.data, declaration.candidate)
        converted = convert(model.predictor, description, made_up if signals is None else signals.windows)
    imports = [name for user_code in codes for name in user_code.libraries]
    pins, private = requirements([*trainer_for(configuration).libraries(), *imports])
    costs = Costs(len(model.weights), _seconds(model.predictor, description), converted, private)
    has_examples = model.holds_examples() or MEMORY in files
    beside = {CARD: model_card(description, declaration, verdict, costs, has_examples).encode()}
    if converted is not None:
        beside[ONNX] = converted.content
    example = made_up[3:4] if takes_windows(configuration) else made_up.reshape(-1, made_up.shape[2])
    _write(out, files, beside, pins, _signature(description, example), example, verdict)
    if has_examples:
        say(f"note: {HOLDS_EXAMPLES}")
    if secrets := {file.name for own in codes for file in own.files if file.may_hold_secrets}:
        say(f"note: {listed(sorted(secrets))} may hold secrets, and is left out. The model's code opens it.")
    if not model.record.withheld and MEMORY not in files:  # the store must not get what was kept from it
        _log_in_store(opened, run, out)
    return description


def _refuse_options(
    declaration: Declaration, stage: str | None, confidence: float | None, onnx: bool, everyone: bool
) -> None:
    """Refuses those that this kind of study cannot honour."""
    if declaration.support and onnx:
        raise ConfigError("An ONNX graph cannot be adapted, and the verdict is about that. Leave --onnx out.")
    if declaration.config.get("data.examples") and (stage or confidence or onnx):
        raise ConfigError(
            "A command's export is its last output. Leave --stage, --confidence and --onnx out."
        )
    if confidence is None:
        return
    if declaration.support or binding_measure(declaration) in ERRORS:
        raise ConfigError(
            "Prediction sets go neither with a target nor with a support. Leave --confidence out."
        )
    if everyone:
        raise ConfigError(
            "A model that is trained on everyone has no held-out windows to calibrate on. Leave "
            "--confidence out."
        )


def _log_in_store(study: Study, run: StoredRun, out: Path) -> None:
    if not (study.folder and study.snapshot().views):  # an export must not raise an older store's format
        return
    try:
        log_model(study, run, out)
    except (ConfigError, RunsLost, StoreError, OSError, sqlite3.Error) as error:
        say(f"note: the model is exported, but not logged in MLflow. {error}")


@dataclass(frozen=True)
class _StoredModel:
    """A run's model, loaded from the store, once it has answered as when it was judged."""

    configuration: Configuration
    weights: bytes
    record: RunRecord
    predictor: Predictor
    probe: Probe | None

    @classmethod
    def load(
        cls, study: Study, run: StoredRun, config: StudyConfig, data: Path | None, code: Path | None
    ) -> "_StoredModel":
        record = study.record(run.run_id)
        configuration = make_configuration(record.hyperparameters, config.code)
        weights = study.snapshot().weights(run.run_id, record) or b""
        predictor = load_judged(configuration, weights, len(record.classes), record.channels, record.probe)
        probe = record.probe or _new_probe(study, run, predictor, data, code)
        return cls(configuration, weights, record, predictor, probe)

    def holds_examples(self) -> bool:
        """Whether its weights are training examples. A run of an earlier release has not recorded it."""
        file_format = trainer_for(self.configuration).file_format
        return self.record.holds_examples or holds_examples(self.weights, file_format)

    def require_contract(self) -> None:
        """A run of an earlier release was not held to it, and no verdict covers the training on everyone."""
        channels = self.record.channels
        windows = probe_windows(self.probe or _plain_probe(channels), self.configuration, channels)
        runner = trainer_for(self.configuration)
        if windows and (breach := runner.breach(self.weights, self.predictor.classes, *windows)):
            raise ConfigError(f"{breach} {_REMEDY}")


def _described(
    study: Study, declaration: Declaration, verdict: Verdict, run: StoredRun, probe: Probe | None
) -> Description:
    record = study.record(run.run_id)
    decoder = study.scoring(run.run_id, DEVELOPMENT).about.decoder if run.has(DEVELOPMENT) else None
    reading = {
        key: value
        for key, value in declaration.config.items()
        if key.startswith("data.") and key not in _PLACES
    }
    if declaration.config.get("data.cache") is False:
        reading["data.cache"] = False
    return Description(
        version=VERSION,
        study=study.name,
        run_id=run.run_id,
        stage=record.stage,
        status=verdict.status,
        weights=record.weights or "",
        hyperparameters=record.hyperparameters,
        channels=record.channels,
        classes=record.classes,
        axes=_axes(declaration, record.hyperparameters),
        config=reading,
        profile=Profile(declaration.rates, declaration.sizes),
        probe=probe,
        decoder=None if decoder is None else Decoder(**decoder),
        support=declaration.support,
        seed=record.seed or 0,
    )


def _memory(
    study: Study, run: StoredRun, configuration: Configuration, data: Path | None, code: Path | None
) -> dict[str, bytes]:
    """The run's training side, where `train.adapt=refit` cannot do without it."""
    if not needs_memory(configuration):
        return {}
    task = prepare_recorded(study, study.record(run.run_id), data, code).task
    return {MEMORY: fmt.pack_arrays(adaptable(configuration).memory(task) or {})}


def _source_files(codes: Sequence[UserCode]) -> dict[str, bytes]:
    files = {}
    for code in codes:
        files |= {f"{SOURCE}/{name}": text.encode() for name, text in code.sources.items()}
        opened = (file for file in code.files if not file.may_hold_secrets)
        files |= {f"{SOURCE}/{FILES}/{file.hash}": file.content for file in opened}
    return files


def _axes(declaration: Declaration, values: Mapping[str, Any]) -> tuple[str, ...]:
    """The group columns that `predict` reads. To normalise by group as the study did, it needs them all."""
    config = declaration.config
    named = list(config.get("protocol.axes") or ())
    if values.get("train.normalisation") in BY_GROUP or declaration.support:
        named += [*(config.get("protocol.rotate") or ()), config.get("protocol.population")]
    return tuple(dict.fromkeys(filter(None, named)))


def _require_fit_to_ship(verdict: Verdict) -> None:
    if verdict.status == "fail":
        failed = listed(claim.title for claim in verdict.claims if claim.status == "fail")
        raise ConfigError(f"The verdict is fail ({failed}). {_REMEDY}")
    if blocking := [finding for finding in verdict.findings if finding.blocks]:
        codes = listed(dict.fromkeys(finding.code for finding in blocking))
        raise ConfigError(f"The verdict is blocked by {codes}. {blocking[0].text} {_REMEDY}")


def _member(study: Study, declaration: Declaration, stage: str, of_people: bool) -> StoredRun:
    """The first that did not diverge. The verdict bounds a blind draw, not the best-looking training."""
    names = [fold.name for fold in declaration.judged]
    if stage not in names and not of_people:
        raise ConfigError(f'--stage is "{stage}", but the ensembles are those of {listed(names)}.')
    population = declaration.population if of_people else None
    folds = population.folds if population else [declaration.stage(stage)]
    members = (run for fold in folds for run in find_members(study.snapshot(), fold).runs)
    if (run := next((run for run in members if run.outcome != "diverged"), None)) is None:
        raise ConfigError(
            f"{stage} has no finished repeat with sound weights. Finish the study with `trueshift run`."
        )
    return run


def _new_probe(
    study: Study, run: StoredRun, predictor: Predictor, data: Path | None, code: Path | None
) -> Probe | None:
    """For a run that has none, as in format 1. It is first tried on its held-out windows, if at hand."""
    record = study.record(run.run_id)
    configuration = predictor.configuration
    try:
        prepared = prepare_recorded(study, record, data, code)
    except (ConfigError, InputError) as error:
        if data is not None:
            raise
        say(f"note: the model's stored answers could not be tried again. {error}")
    else:
        stored = study.scoring(run.run_id).arrays["predicted"]
        answer = predictor.answer(prepared.task.values, prepared.task.scored[HELDOUT])
        now = prepared.scorers[HELDOUT].score(answer).arrays["predicted"]
        if (differing := int((now != stored).sum())) > _CLOSE_CALLS * len(stored):
            raise InputError(changed_answers(differing, len(stored)))
    probe = _plain_probe(record.channels)
    windows = probe_windows(probe, configuration, record.channels)
    probed = [predictor.probed(*windows) for _ in range(2)] if windows else []
    return answered(probe, probed, configuration, "cpu")


def _known_signals(study: Study, declaration: Declaration) -> dict[str, bytes]:
    try:
        known = study.snapshot().known(declaration.data, declaration.candidate)
        if known is None:
            raise AnalysisError("The study holds no signals. `trueshift run` adds them, without training.")
    except AnalysisError as error:
        say(f"note: `trueshift drift` will not work with this model. {error}")
        return {}
    return {KNOWN: pack_known(known)}


def _made_up(model: Description, configuration: Configuration) -> FloatArray:
    """Raw windows that hold nothing of the recordings, each as large as those usually are."""
    raw = Configuration(window=configuration.window)
    values = probe_windows(model.probe or _plain_probe(model.channels), raw, model.channels)
    assert values is not None  # only a user's features refuse them
    windows = gather(*values, raw.window.length)
    sensors = np.array(sensors_of(model.channels))
    for sensor, (_, usual, _) in model.profile.sizes.items():
        if model.probe and model.probe.levels and all(compress(model.probe.levels, sensors == sensor)):
            continue
        of_sensor = windows[:, :, sensors == sensor]
        sizes = np.sqrt(np.square(of_sensor).sum(axis=2, keepdims=True).mean(axis=1, keepdims=True))
        windows[:, :, sensors == sensor] = of_sensor * usual / np.where(sizes > 0, sizes, 1)
    return windows


def _plain_probe(channels: Sequence[str]) -> Probe:
    return Probe((-1.0,) * len(channels), (1.0,) * len(channels))


def _seconds(predictor: Predictor, model: Description) -> float | None:
    """For one window on one core, after its features."""
    from ...trainers.models import limited_threads

    probe = model.probe or _plain_probe(model.channels)
    if (windows := probe_windows(probe, predictor.configuration, model.channels)) is None:
        return None
    values, starts = windows
    with limited_threads(1), suppress(UserCodeError):  # it may refuse a made-up window; the first is flat
        return seconds_for(lambda: predictor.answer(values, starts[-1:]))


def _signature(model: Description, example: FloatArray) -> Any:
    quieten_mlflow()
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec

    chances = [ColSpec("float", f"p({name})") for name in model.classes]
    answers = [ColSpec("double", "predicted")] if model.target else [ColSpec("string", "predicted"), *chances]
    signature = ModelSignature(
        Schema([TensorSpec(np.dtype("float32"), (-1, *example.shape[1:]))]),
        Schema([ColSpec("long", "start"), ColSpec("long", "end"), *answers]),
        ParamSchema([ParamSpec(ANY_UNITS, "boolean", False), ParamSpec(RECORDS, "boolean", False)]),
    )
    private_mlflow.leave_input_to_model(signature)
    return signature


def _write(
    out: Path,
    files: Mapping[str, bytes],
    beside: Mapping[str, bytes],
    pins: Sequence[str],
    signature: Any,
    example: FloatArray,
    verdict: Verdict,
) -> None:
    """Writes the MLflow model. `files` go where its loader finds them, and `beside` into its top folder."""
    import mlflow.pyfunc

    def place(folder: Path, content: Mapping[str, bytes]) -> None:
        for name, data in content.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    wheel, wheel_content = own_wheel()
    with building(out) as model, aside(out) as scratch:
        content = scratch / "model"
        place(content, files)
        mlflow.pyfunc.save_model(
            str(model),
            loader_module="trueshift.orchestrator.shipped",
            data_path=str(content),
            signature=signature,
            input_example=example,
            pip_requirements=[*pins, wheel],
            metadata={"verdict": verdict.status, "candidate": verdict.candidate},
        )
        place(model, {**beside, wheel: wheel_content})


def export_threshold(study: Study, run_id: str, confidence: float) -> dict[str, Any]:
    """The threshold of one stored model, for `prediction_sets`, with what it was calibrated on."""
    record = study.record(run_id)
    snapshot = study.snapshot()
    run = snapshot.trainings[record.run_key]
    key = staged_key("calibration")
    if not run.has(key):
        raise ConfigError(
            f"Run {run.run_id} has no calibration scores. Repeat the study's `trueshift run` command with "
            "conformal.staged=true, which scores the candidate's models and trains nothing."
        )
    scores = Answers.read(snapshot, run.run_id, key).calibration().scores[0]
    if len(scores) < (least := least_examples(confidence)):
        raise ConfigError(
            f"Confidence {confidence} needs {least} calibration windows, but the model has {len(scores)}, "
            "so every set would hold all classes. Lower the confidence, or hold out more data."
        )
    groups = f" ({describe_groups(record.held_out)})" if record.held_out else ""
    return {
        "threshold": threshold(scores, confidence),
        "confidence": confidence,
        "n": len(scores),
        "calibrated_on": f"half of the held-out data of {record.stage}{groups}",
    }
