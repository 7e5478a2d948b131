"""Writes one member of an ensemble as a model to ship."""

import shutil
import tempfile
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from ...analysis import Study, Verdict
from ...analysis.conformal import Answers, least_examples, staged_key, threshold
from ...analysis.store import Declaration, StoredRun, describe_groups, quieten_mlflow, to_json
from ...analysis.store import format as fmt
from ...analysis.verdict import find_members
from ...trainers import listed
from ...trainers.data.signals import Profile
from ...trainers.recipes import trainer_for
from ..config import CODE_FOLDERS, StudyConfig, make_configuration
from ..errors import ConfigError
from ..planning import trained_declaration
from ..shipped import DESCRIPTION, SOURCE, VERSION, Description
from .model_card import model_card

_LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn", "safetensors", "skops")


def export(
    study: str | PathLike[str],
    out: str | PathLike[str],
    stage: str | None = None,
    allow_failed: bool = False,
    code: Path | None = None,
    confidence: float | None = None,
) -> Description:
    """Writes an MLflow model into the new folder `out`. The stage is by default the one that selected.

    With a `confidence`, the model carries the threshold of prediction sets at that level.
    """
    if confidence is not None and not 0 < confidence < 1:
        raise ConfigError(f"--confidence is {confidence}, but must lie between 0 and 1, such as 0.95.")
    opened, out = Study.open(study), Path(out).absolute()
    declaration, verdict = trained_declaration(opened), opened.verdict()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists and is not an empty folder. Choose a new one.")
    if verdict.status == "fail" and not allow_failed:
        failed = listed(one.title for one in verdict.stages if one.status == "fail")
        raise ConfigError(
            f"The verdict is fail ({failed}). To export the model all the same, add --allow-failed."
        )
    run = _member(opened, declaration, stage or declaration.select_on or "")
    record = opened.record(run.run_id)
    reading = {
        key: value
        for key, value in declaration.config.items()
        if key.startswith("data.") or key == CODE_FOLDERS
    }
    description = Description(
        version=VERSION,
        study=opened.name,
        run_id=run.run_id,
        stage=record.stage,
        status=verdict.status,
        weights=record.weights or "",
        hyperparameters=record.hyperparameters,
        channels=record.channels,
        classes=record.classes,
        profile=Profile(declaration.rates, declaration.sizes),
        conformal=None if confidence is None else export_threshold(opened, run.run_id, confidence),
        axes=tuple(declaration.config.get("protocol.axes") or ()),
        config={
            key: value
            for key, value in reading.items()
            if key not in ("data.path", "data.manifest", "data.intervals")
        },
    )
    configuration = make_configuration(record.hyperparameters, StudyConfig.restore(reading, {}, code).code)
    files = {
        DESCRIPTION: to_json(description),
        fmt.WEIGHTS[trainer_for(configuration).file_format]: opened.snapshot().weights(run.run_id, record)
        or b"",
    }
    for own in (configuration.model.code, configuration.features.code):
        files |= {f"{SOURCE}/{name}": text.encode() for name, text in (own.sources if own else {}).items()}
    _write(out, files, model_card(description, declaration, verdict), verdict)
    return description


def _member(study: Study, declaration: Declaration, stage: str) -> StoredRun:
    """The first that did not diverge. The verdict bounds a blind draw, not the best-looking training."""
    names = [one.name for one in declaration.structural]
    if stage not in names:
        raise ConfigError(f'--stage is "{stage}", but the ensembles are those of {listed(names)}.')
    members = find_members(study.snapshot(), declaration.stage(stage)).runs
    run = next((run for run in members if run.outcome != "diverged"), None)
    if run is None:
        raise ConfigError(
            f"{stage} has no finished repeat with sound weights. Finish the study with `trueshift run`."
        )
    return run


def _write(out: Path, files: dict[str, bytes], card: str, verdict: Verdict) -> None:
    """Built aside and then moved in, so that there is never half a model."""
    quieten_mlflow()
    import mlflow.pyfunc

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
        content, model = Path(scratch, "model"), Path(scratch, "made")
        for name, data in files.items():
            (content / name).parent.mkdir(parents=True, exist_ok=True)
            (content / name).write_bytes(data)
        # trueshift is not among the requirements: under that name an index would serve a stranger's package.
        requirements = [f"{name}=={version(name).partition('+')[0]}" for name in _LIBRARIES]
        mlflow.pyfunc.save_model(
            str(model),
            loader_module="trueshift.orchestrator.shipped",
            data_path=str(content),
            pip_requirements=requirements,
            metadata={"verdict": verdict.status, "candidate": verdict.candidate},
        )
        (model / "MODEL_CARD.md").write_text(card, encoding="utf-8")
        if out.exists():
            out.rmdir()
        shutil.move(model, out)


def export_threshold(study: Study, run_id: str, confidence: float) -> dict[str, Any]:
    """The threshold of one stored model, for `prediction_sets`, with what it was calibrated on."""
    record, snapshot = study.record(run_id), study.snapshot()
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
