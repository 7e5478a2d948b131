"""What was tried on a study's development people, side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..store import KNOWN_MEASURES, Declaration, Snapshot, settled
from ..store import format as fmt
from .declared import claims_of
from .people import PeopleClaim

_FILES = ("model._files_",)  # a list of records, which no table has room for
_PROTOCOL_KEYS = ("measure", "floor", "k", "recall_floor", "ceiling", "require", "support")


@dataclass(frozen=True, kw_only=True)
class Idea:
    """One configuration on the development people. The figures are None until everyone has a score."""

    id: str  # as `compare` takes it after the study and a colon
    title: str  # its model, and the settings in which it departs from most ideas
    config_hash: str
    measure: str
    scores: Mapping[str, float]  # each person's median
    median: float | None
    worst: float | None
    cleared: float | None  # the share of the trainings that cleared the rule, in the mean over the people
    recalls: Mapping[str, float | None]  # by class, the mean over the people who have it
    missing: int  # trainings
    doubts: tuple[str, ...]  # findings in these people's data that would block a pass


def distinct_ideas(snapshot: Snapshot) -> dict[str, Declaration]:
    """By id, in the order in which they were first tried. Each has the rule that it was last tried with."""
    latest = {(idea.candidate or "", idea.data, idea.support): idea for idea in snapshot.ideas.values()}
    ids: dict[str, Declaration] = {}
    for (name, data, support), idea in latest.items():
        # The same configuration on recordings that were prepared otherwise, or with another support, is
        # another idea.
        ending = f"{data[:4]}-{support.size:g}{support.unit[0]}" if support else data[:4]
        ids[f"{name[:8]}-{ending}" if name[:8] in ids else name[:8]] = idea
    return ids


def tried_ideas(snapshot: Snapshot) -> list[Idea]:
    """All that `trueshift develop` has tried in this study."""
    declared = distinct_ideas(snapshot)
    titles = _titles([_settings(idea) for idea in declared.values()])
    return [
        _scored(snapshot, name, title, declared[name]) for name, title in zip(declared, titles, strict=True)
    ]


def _scored(snapshot: Snapshot, name: str, title: str, idea: Declaration) -> Idea:
    (claim,) = claims_of(idea)
    assert isinstance(claim, PeopleClaim)
    verdict = claim.assess(snapshot)
    scores = claim.medians(snapshot)
    whole = len(scores) == len(claim.people)
    worst = max if KNOWN_MEASURES[claim.measure].lower_is_better else min
    of_folds = (finding for cell in claim.test_sets for finding in cell.fold.findings)
    findings = [*idea.findings, *(finding for finding in of_folds if finding.code not in claim.UNSAID)]
    doubts = {finding.code: finding.text for finding in settled(findings, idea.accepted) if finding.blocks}
    return Idea(
        id=name,
        title=title,
        config_hash=idea.candidate or "",
        measure=claim.measure,
        scores=scores,
        median=float(np.median(list(scores.values()))) if whole else None,
        worst=worst(scores.values()) if whole else None,
        cleared=verdict.mean,
        recalls={row.label: row.mean_recall for row in verdict.classes},
        missing=len(claim.run_keys - snapshot.trainings.keys()),
        doubts=tuple(f"{code}: {text}" for code, text in doubts.items()),
    )


def _settings(idea: Declaration) -> dict[str, str]:
    values: dict[str, Any] = {key: value for key, value in idea.config.items() if key.startswith("data.")}
    values |= {f"protocol.{key}": idea.config.get(f"protocol.{key}") for key in _PROTOCOL_KEYS}
    values |= idea.candidate_values
    return {key: fmt.encode_value(value) for key, value in values.items() if key not in _FILES}


def _titles(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """A key of the model or its training is compared among the ideas with the same model alone."""
    titles = []
    for own in settings:
        kin = [other for other in settings if other["model.name"] == own["model.name"]]
        words = [own["model.name"]]
        for key, value in own.items():
            among = kin if key.startswith(("model.", "train.")) else settings
            usual = Counter(other.get(key) for other in among).most_common(1)[0][0]
            if value != usual:
                words.append(f"{key}={value if len(value) <= 30 else '…' + value[-29:]}")
        titles.append(" ".join(words))
    return titles
