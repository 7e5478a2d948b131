"""Prediction sets in a staged study: at each stage, with and without calibrating on the held-out group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..store import Snapshot, StoredRun
from ..tables import CROSS_TIME, RANDOM
from ..verdict import Candidate
from .declaration import staged_key
from .sets import covers
from .tally import Answers

DEFAULT_CONFIDENCE = 0.95
_FIGURES = ("coverage", "coverage_low", "set_size", "calibration_windows", "too_few")
_COLUMNS = (
    *("stage", "trained_under", "campaign", "confidence", "overlap", "models", "test_windows", "known_from"),
    *(f"{side}_{name}" for side in ("known", "heldout") for name in _FIGURES),
)


def stage_sets(
    snapshot: Snapshot, confidence: float | None = None, class_conditional: bool | None = None
) -> pd.DataFrame:
    """A row for each stage and later campaign that `conformal.staged` scored, as means over the candidate's
    models. `known_` columns calibrate on groups that trained, and `heldout_` ones on half of the held-out
    data. Both test on its other half. `coverage_low` is the lowest of any model."""
    declaration = snapshot.declaration
    if declaration is None:
        return pd.DataFrame([], columns=pd.Index(_COLUMNS))
    if confidence is None:
        confidence = float(declaration.config.get("conformal.confidence", DEFAULT_CONFIDENCE))
    if class_conditional is None:
        class_conditional = bool(declaration.config.get("conformal.class_conditional"))
    rows = list(_rows(Candidate(snapshot, declaration), confidence, class_conditional))
    return pd.DataFrame(rows, columns=pd.Index(_COLUMNS))


def _rows(candidate: Candidate, confidence: float, conditional: bool) -> Iterator[dict[str, Any]]:
    declaration, snapshot = candidate.declaration, candidate.snapshot
    places: list[tuple[Any, Any]] = [(stage, None) for stage in declaration.stages]
    places += [(declaration.stage(later.trained_under), later) for later in declaration.campaigns]
    for stage, later in places:
        test_key, heldout_key = (staged_key(part, later and later.key) for part in ("test", "calibration"))
        runs = [run for run in candidate.models(stage.name).runs if run.has(test_key, heldout_key)]
        if not runs:
            continue
        figures: dict[str, list[tuple[float, float, int, bool]]] = {"known": [], "heldout": []}
        row = {"stage": CROSS_TIME if later else stage.name, "trained_under": stage.name}
        row |= {"campaign": later and later.campaign, "confidence": confidence, "models": len(runs)}
        for run in runs:
            test = Answers.read(snapshot, run.run_id, test_key)
            known = _known(candidate, run, stage.split)
            heldout = Answers.read(snapshot, run.run_id, heldout_key)
            figures["heldout"].append(_figures(heldout, test, confidence, conditional))
            row |= {"test_windows": len(test.truth), "overlap": run.figures.get("overlap")}
            if known is not None:
                figures["known"].append(_figures(known[1], test, confidence, conditional))
                row["known_from"] = known[0]
        for side, of_models in figures.items():
            if of_models:
                coverage, size, windows, few = np.array(of_models).T
                values = (coverage.mean(), coverage.min(), size.mean(), windows.min(), bool(few.any()))
                row |= {f"{side}_{name}": value for name, value in zip(_FIGURES, values, strict=True)}
        yield row


def _known(candidate: Candidate, run: StoredRun, split: str) -> tuple[str, Answers] | None:
    """A model without a stopping set has trained on all its known groups' windows, so it borrows scores."""
    if run.has(key := staged_key("known")):
        return "stopping set", Answers.read(candidate.snapshot, run.run_id, key)
    for lender in candidate.models(RANDOM).runs:
        if lender.has(key := staged_key("known", split)):
            return "random split’s model", Answers.read(candidate.snapshot, lender.run_id, key)
    return None


def _figures(
    calibrating: Answers, test: Answers, confidence: float, conditional: bool
) -> tuple[float, float, int, bool]:
    calibration = calibrating.calibration(conditional)
    sets = calibration.sets(test.probabilities, confidence)
    covered = covers(sets, test.truth)
    windows = int((calibrating.truth < sets.shape[1]).sum())
    return float(covered.mean()), float(sets.sum(axis=1).mean()), windows, calibration.too_few(confidence)
