"""The threshold that an exported model carries."""

from typing import Any

from ...analysis import Study
from ...analysis.caveats import describe_groups
from ...analysis.conformal import least_examples, threshold
from ...analysis.conformal.answers import Answers
from ...analysis.conformal.declaration import staged_key
from ...analysis.store import format as fmt
from ..errors import ConfigError


def export_threshold(study: Study, run_id: str, confidence: float) -> dict[str, Any]:
    """The threshold of one stored model, for `prediction_sets`, with what it was calibrated on."""
    record, snapshot = study.record(run_id), study.snapshot()
    run = snapshot.trainings[record.run_key]
    key = staged_key("calibration")
    if fmt.SCORING_TAG + key not in run.tags:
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
