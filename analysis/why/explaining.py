"""Says in a few sentences why a stage or a person falls short."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..stats import Cause, GroupShift, describe_shifts
from ..store import Scoring, Signals, to_json
from ..tables import share_text
from ..verdict import Candidate, CellResult, Verdict
from .comparing import Sides
from .tables import grouping_columns, predictions, signals_of

_MOST_PEOPLE, _MOST_CAMPAIGNS = 3, 2  # that are explained, the worst first
_WORST = 3
_QUANTILES = ("side", "label", "channel", "q05", "median", "q95")
_ALIKE = (
    "The signals differ from the training ones no more than those do among themselves, and no offset, "
    "scale, swap, other rate or dead channel was found."
)
_NO_SIGNALS = (
    "The study has stored no comparison of the signals. Repeat its `trueshift run` command, which adds it "
    "without training."
)


@dataclass(frozen=True)
class Shortfall:
    """A cell, such as a stage or a person, in which some trainings miss the rule."""

    title: str
    claim: int  # its place among the verdict's
    result: CellResult


@dataclass(frozen=True, eq=False)
class Explanation:
    """Of the median training. `signals` has each side's quantiles by class and channel, and `worst` the
    most confident mistakes with their windows, if the reader may see those."""

    title: str
    run_id: str
    sentences: tuple[str, ...]
    shifts: tuple[GroupShift, ...] = ()
    signals: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    worst: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Those of all its shifts."""
        return tuple(cause for shift in self.shifts for cause in shift.causes)


def short_parts(verdict: Verdict) -> list[Shortfall]:
    """Every stage that falls short, and the worst few people and later campaigns."""
    stages, people, later = [], [], []
    for place, claim in enumerate(verdict.claims):
        if claim.status == "pass":
            continue
        several = len(claim.cells) > 1
        for result in claim.cells:
            if not all(result.cleared) or (result.scores and claim.status == "fail" and not several):
                listing = later if claim.campaign is not None else people if several else stages
                listing.append(Shortfall(claim.title_of(result), place, result))

    def worst(parts: list[Shortfall], most: int) -> list[Shortfall]:
        return sorted(parts, key=lambda part: part.result.merit)[:most]

    return [*stages, *worst(people, _MOST_PEOPLE), *worst(later, _MOST_CAMPAIGNS)]


def explain(candidate: Candidate, verdict: Verdict) -> list[Explanation]:
    """One for each of the `short_parts`."""
    if candidate.declaration.scores_only:
        return []
    return [explain_part(candidate, part) for part in short_parts(verdict)]


def explain_part(candidate: Candidate, part: Shortfall, with_signals: bool = True) -> Explanation:
    """Of any cell. A damaged file is told, and hides no verdict."""
    try:
        return _explained(candidate, part, with_signals)
    except AnalysisError as error:
        return Explanation(part.title, part.result.median_run, (str(error),))


def scoring_of(candidate: Candidate, part: Shortfall) -> Scoring:
    """The cell's part of its median training's answers."""
    return _sides(candidate, part).scoring


def comparisons(candidate: Candidate, verdict: Verdict) -> dict[str, bytes]:
    """The files that a store lacks for `explain` to work without any window, by name."""
    files = {}
    for part in short_parts(verdict):
        with suppress(AnalysisError):  # `explain` tells of it
            sides = _sides(candidate, part)
            if comparison := sides.compared():
                files[sides.file] = to_json(comparison)
    return {name: data for name, data in files.items() if candidate.snapshot.shared_file(name) != data}


def _sides(candidate: Candidate, part: Shortfall) -> Sides:
    cells = candidate.claims[part.claim].cells
    cell = next(cell for cell in cells if (cell.name, cell.label) == (part.result.name, part.result.label))
    run = next(run for run in candidate.runs if run.run_id == part.result.median_run)
    scoring = cell.narrowed(candidate.snapshot.scoring(run.run_id, cell.key))
    return Sides(candidate.snapshot, run, cell.fold, cell.key, scoring)


def _explained(candidate: Candidate, part: Shortfall, with_signals: bool) -> Explanation:
    sides = _sides(candidate, part)
    windows = signals_of(sides.snapshot, sides.run, sides.key) if with_signals else None
    answers = predictions(sides.scoring, windows)
    telling = _gathering if sides.scoring.about.targets is None else _straying
    told = Explanation(part.title, sides.run.run_id, tuple(telling(answers, sides.scoring)))
    if not (with_signals and candidate.declaration.channels):
        return told  # a command's examples and imported predictions come without signals
    comparison = sides.stored() or sides.compared()
    if comparison is None:
        return replace(told, sentences=(*told.sentences, _NO_SIGNALS))
    if comparison.obstacle:
        obstacle = f"The signals are not compared. {comparison.obstacle}"
        return replace(told, sentences=(*told.sentences, obstacle))
    return replace(
        told,
        sentences=(*told.sentences, *(describe_shifts(comparison.shifts) or [_ALIKE])),
        shifts=comparison.shifts,
        signals=pd.DataFrame(list(comparison.quantiles), columns=pd.Index(_QUANTILES)),
        worst=told.worst if windows is None else _worst(answers, sides.scoring, windows, comparison.channels),
    )


def _gathering(answers: pd.DataFrame, scoring: Scoring) -> Iterator[str]:
    """Where the errors gather: in which groups, classes and recordings."""
    answers = answers.loc[answers["label"].notna()]
    wrong = answers["label"] != answers["predicted"]
    if answers["predicted"].isna().to_numpy().all():
        yield "The median training diverged, and gave no answers."
        return
    share = share_text(float(np.mean(wrong)))
    first = f"The median training gets {wrong.sum():,} of {len(wrong):,} windows wrong ({share})."
    varied = [name for name in [*grouping_columns(answers), "label"] if len(answers[name].value_counts()) > 1]
    overlapping = scoring.about.overlapping or 1
    gatherings = [place for name in varied if (place := _gathered(answers[name], wrong, overlapping))]
    if wrong.to_numpy().any() and not gatherings:
        first += " No group, class or recording stands out."
    yield first
    if (windowless := np.count_nonzero(~scoring.has_window)) and scoring.about.length:
        yield f"{windowless:,} of them are examples without a whole window, as at a gap, which get no answer."
    surest_first = sorted(gatherings, key=lambda gathering: -gathering[0])
    yield from list(dict.fromkeys(text for _, text in surest_first))[:3]

    pairs = answers.loc[wrong].value_counts(["label", "predicted"])
    sizes = answers["label"].value_counts()
    taken = []
    for (label, answer), count in list(pairs.items())[:3]:  # pyright: ignore[reportGeneralTypeIssues]
        new = ", never trained" if label in scoring.about.unknown else ""
        taken.append(f"{label} for {answer} ({share_text(count / sizes[label])} of its windows{new})")
    if taken:
        yield f"Most often it mistakes {'; '.join(taken)}."


def _straying(answers: pd.DataFrame, scoring: Scoring) -> Iterator[str]:
    """How the estimates of a target go wrong: by an offset, or by where their largest errors gather."""
    answers = answers.dropna(subset=["target", "predicted"])
    if answers.empty:
        yield "The median training diverged, and gave no answers."
        return
    errors = answers["predicted"] - answers["target"]
    offset = float(np.nanmedian(errors))
    yield (
        f"The median training is off by {errors.abs().mean():.3g} in the mean. Its answers typically lie "
        f"{abs(offset):.3g} too {'high' if offset > 0 else 'low'}; without that offset it would be "
        f"{(errors - offset).abs().mean():.3g}."
    )
    large = errors.abs() > errors.abs().quantile(0.8)
    for name in grouping_columns(answers):
        if len(answers[name].dropna().unique()) < 2:
            continue
        if gathering := _gathered(answers[name], large, scoring.about.overlapping or 1):
            yield f"Take the largest fifth of the errors. {gathering[1]}"


def _gathered(column: Any, wrong: Any, overlapping: int) -> tuple[float, str] | None:
    """The few values that hold half of the errors and far less of the windows, with how sure that is."""
    table = wrong.groupby(column).agg(["sum", "size", "mean"])
    rate = wrong.mean()
    table["sure"] = (table["sum"] - rate * table["size"]) / np.sqrt(table["size"])
    table = table.sort_values("sure", ascending=False).head(3)
    for count in range(len(table), 0, -1):
        errors, windows = table["sum"].head(count).sum(), table["size"].head(count).sum()
        stands_out = table["mean"].iloc[count - 1] >= 1.5 * rate
        spread = math.sqrt(windows * rate * (1 - rate) * (1 - windows / len(wrong)) * overlapping)
        if stands_out and errors >= 0.4 * wrong.sum() and errors - windows * rate > 4 * spread > 0:
            what = "class" if column.name == "label" else column.name
            names = ", ".join(map(str, table.index[:count]))
            of_errors = share_text(errors / wrong.sum())
            shares = f"{of_errors} of the errors in {share_text(windows / len(wrong))} of the windows"
            return (errors - windows * rate) / spread, f"They gather in {what} {names}: {shares}."
    return None


def _worst(
    answers: pd.DataFrame, scoring: Scoring, signals: Signals, channels: Sequence[str]
) -> pd.DataFrame:
    """Among the stored windows, the most confident mistake of each of a few classes."""
    if scoring.places is None or scoring.probabilities is None:
        return pd.DataFrame()
    samples, firsts = np.unique(signals.sample, return_index=True)  # two events may share a sample
    stored = np.append(firsts, -1)[pd.Index(samples).get_indexer(scoring.places[0])]
    mistakes = answers[["recording", "start", "end", "label", "predicted"]]
    mistakes = mistakes.assign(chance=scoring.probabilities.max(axis=1), stored=stored)
    mistakes = mistakes.loc[(stored >= 0) & (mistakes["label"] != mistakes["predicted"])].sort_values(
        "chance", ascending=False
    )
    mistakes = mistakes.drop_duplicates("label").head(_WORST)
    windows = [
        pd.DataFrame(signals.windows[n], columns=pd.Index(signals.about.channels)).loc[:, list(channels)]
        for n in mistakes["stored"]
    ]
    return mistakes.drop(columns="stored").assign(window=[window.to_dict("list") for window in windows])
