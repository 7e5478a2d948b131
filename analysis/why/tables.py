"""A run's answers window by window, and the candidate's scores by any column."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from ..measures import ERRORS, error_measures, measures
from ..stats import Agreement, limits_of_agreement
from ..store import DeclaredCampaign, DeclaredFold, Scoring, Signals, Snapshot, StoredRun
from ..store import format as fmt
from ..tables import HELDOUT
from ..verdict import Candidate, Members, find_members

ANSWERS = ("start", "end", "label", "target", "predicted")
_SCORES = ("accuracy", "precision_present", "recall_macro", "f1_macro")


def data_of(snapshot: Snapshot, run: StoredRun, key: str) -> str:
    """The fingerprint of the data that this scoring of the run is on."""
    later = {
        data.key: data.fingerprint
        for old in snapshot.declarations.values()
        for _, data in old.test_sets()
        if isinstance(data, DeclaredCampaign)
    }
    return later.get(fmt.without_support(key), run.data or "")


def signals_of(snapshot: Snapshot, run: StoredRun, key: str) -> Signals | None:
    """Some windows of that data, if the reader may see them."""
    return snapshot.signals(data_of(snapshot, run, key), run.config_hash)


def predictions(scoring: Scoring, signals: Signals | None) -> pd.DataFrame:
    """See `Study.predictions`. Further columns are as they stand at the middle of each window."""
    about, arrays = scoring.about, scoring.arrays
    places = scoring.places
    frame = pd.DataFrame(dict(about.recordings)).iloc[arrays["recording"]].reset_index(drop=True)
    if places is not None:
        others = {} if signals is None else signals.others_at(places[0] + signals.windows.shape[1] // 2)
        others = {name: values for name, values in others.items() if name not in (*frame, *ANSWERS)}
        frame = frame.assign(**others, start=places[1], end=places[2])
    if about.targets is not None:
        frame = frame.assign(target=arrays["target"], predicted=scoring.answers)
        frame.attrs["notes"] = []
        return frame
    names = np.array([*about.trained, *about.unknown, None], dtype=object)
    frame = frame.assign(label=names[arrays["truth"]], predicted=names[arrays["predicted"]])
    chances = scoring.probabilities
    if chances is not None:
        frame = frame.join(pd.DataFrame(chances, columns=pd.Index([f"p({name})" for name in about.trained])))
    notes = []
    if places is None:
        notes.append("The run is of format 1, which stored no times or further columns.")
    if chances is None:
        notes.append("No probabilities are stored: the run is of format 1, left no weights, or has too many.")
    frame.attrs["notes"] = notes
    return frame


def grouping_columns(answers: pd.DataFrame) -> list[str]:
    """Those of a frame of `predictions` that say where an example is from: its groups and further columns."""
    return [name for name in map(str, answers) if name not in ANSWERS and not name.startswith("p(")]


def median_answers(ensembles: Sequence[Members], measure: str) -> pd.DataFrame:
    """The `predictions` of each ensemble's median training, one below the other."""
    medians = [(members, run) for members in ensembles if (run := members.median(measure))]
    if not medians:
        raise AnalysisError("No training of the candidate has been scored yet.")
    return pd.concat([predictions(members.scoring(run), None) for members, run in medians], ignore_index=True)


def agreements(candidate: Candidate) -> Iterator[tuple[str, pd.DataFrame, Agreement]]:
    """For each claim with answers: its title, its `median_answers`, and how they agree with the targets."""
    if candidate.measure not in ERRORS:
        raise AnalysisError("Limits of agreement need a number to predict, and this study has classes.")
    for claim in candidate.claims:
        with suppress(AnalysisError):
            answers = median_answers(claim.members(candidate.snapshot), claim.measure)
            answers = answers.dropna(subset=["target", "predicted"])
            axis = next(axis for axis in ("subject", *claim.axes[::-1], "recording") if axis in answers)
            differences = answers["predicted"] - answers["target"]
            yield claim.title, answers, limits_of_agreement(differences, answers[axis])


def error_table(candidate: Candidate, by: Sequence[str]) -> pd.DataFrame:
    """See `Study.errors`. The folds of a verdict over people count as one stage."""
    if candidate.declaration.scores_only:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    by = list(dict.fromkeys(by))
    table = []
    for (stage, scored_on), parts in _scored(candidate).items():
        rows = [
            {"stage": stage, "scored_on": scored_on, **row} for row in _scores(candidate.snapshot, parts, by)
        ]
        table += sorted(rows, key=lambda row: -row["mae"] if "mae" in row else row["accuracy"])
    figures = ERRORS if candidate.measure in ERRORS else ("errors", *_SCORES)
    columns = dict.fromkeys(["stage", "scored_on", *by, "windows", "trainings", *figures])
    return pd.DataFrame(table, columns=pd.Index(list(columns)))


def _scored(candidate: Candidate) -> dict[tuple[str, str], list[tuple[DeclaredFold, str]]]:
    """By stage and data set: the folds, each with the key of its scorings."""
    return {
        (claim.stage, claim.campaign or HELDOUT): [(cell.fold, cell.key) for cell in claim.test_sets]
        for claim in candidate.claims
    }


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _scores(
    snapshot: Snapshot, parts: Sequence[tuple[DeclaredFold, str]], by: list[str]
) -> Iterator[dict[str, Any]]:
    """Over several folds, a training's score is that of each fold's first training together, and so on."""
    ensembles = [(runs, key) for fold, key in parts if (runs := find_members(snapshot, fold, key).runs)]
    if not ensembles:
        return
    size = min(len(runs) for runs, _ in ensembles)
    frames, answers = [], []
    trained = pd.Index(list(dict.fromkeys(name for fold, _ in parts for name in fold.trained)), dtype=object)
    for runs, key in ensembles:
        first = snapshot.scoring(runs[0].run_id, key)
        frames.append(predictions(first, signals_of(snapshot, runs[0], key)))
        codes = np.append(trained.get_indexer(list(first.about.trained)), -1).astype(np.int16)
        answers.append([codes[snapshot.scoring(run.run_id, key).counted_as] for run in runs[:size]])
    frame = pd.concat(frames, ignore_index=True)
    frame = frame.drop(columns=["predicted", *frame.filter(regex=r"^p\(")])  # they differ among the trainings
    frame = _with_columns(frame, by, frames[0].attrs["notes"])
    if "target" in frame:
        scorings = [[snapshot.scoring(runs[n].run_id, key) for runs, key in ensembles] for n in range(size)]
        yield from _of_errors(frame.dropna(subset="target").reset_index(drop=True), scorings, by)
    else:
        yield from _of_classes(frame, np.concatenate(answers, axis=1), trained, by)


def _with_columns(frame: pd.DataFrame, by: list[str], notes: Sequence[str]) -> pd.DataFrame:
    """The frame with each column of `by`, as the user spells it. `notes` say why some may be missing."""
    spelt = {_letters(name): name for name in map(str, frame)}  # the reader made `Trial No.` into `trial_no`
    respelt = [name for name in by if name not in frame and _letters(name) in spelt]
    frame = frame.assign(**{name: frame[spelt[_letters(name)]] for name in respelt})
    if lacking := [name for name in by if name not in frame]:
        columns = ", ".join(grouping_columns(frame))
        reason = " ".join(notes) or (
            "Further columns are kept for the owner of the study's folder alone, unless they have very many "
            "values."
        )
        raise AnalysisError(
            f'There is no column "{lacking[0]}" to count by, only: {columns}, label. {reason}'
        )
    return frame


def _of_classes(
    frame: pd.DataFrame, predicted: NDArray[Any], trained: pd.Index, by: list[str]
) -> Iterator[dict[str, Any]]:
    """`predicted` [trainings, examples] indexes `trained`, and `frame` has a row for each example."""
    truth = trained.get_indexer(frame["label"].tolist())
    truth = np.where(truth < 0, len(trained), truth)  # one row for the unknown
    frame = frame.loc[frame["label"].notna()]
    # A class's precision is spoilt by the windows of the other classes, so those are counted with it.
    groups = [name for name in by if name != "label"]
    for named, group in _grouped(frame, groups):
        rows = group.index.to_numpy()
        matrices = [_matrix(truth[rows], answer, len(trained)) for answer in predicted[:, rows]]
        for label, part in group.groupby("label") if "label" in by else [(None, group)]:
            code = None if label is None else int(truth[part.index[0]])
            scores = pd.DataFrame([_measured(matrix, code) for matrix in matrices]).median().to_dict()
            if group["label"].nunique() == 1:  # no window could have been taken for its class by mistake
                scores |= {"precision_present": np.nan, "f1_macro": np.nan}
            wrong = predicted[:, part.index] != truth[part.index]
            counts = {
                "windows": len(part),
                "trainings": len(predicted),
                "errors": int(np.median(wrong.sum(axis=1))),
            }
            yield named | {"label": label} | counts | scores


def _of_errors(
    frame: pd.DataFrame, trainings: list[list[Scoring]], by: list[str]
) -> Iterator[dict[str, Any]]:
    """Each of the `trainings` has a scoring for each fold, and `frame` has their examples."""
    errors = [np.hstack([scoring.errors() for scoring in scorings]) for scorings in trainings]
    for named, group in _grouped(frame, by):
        rows = group.index.to_numpy()
        scores = pd.DataFrame([error_measures(own[0, rows], own[1, rows] > 0) for own in errors]).median()
        yield named | {"windows": len(rows), "trainings": len(trainings)} | scores.to_dict()


def _grouped(frame: pd.DataFrame, by: list[str]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each group's values by column, and its rows. Without any column, all rows are one group."""
    for values, group in frame.groupby(by, dropna=False) if by else [((), frame)]:
        yield dict(zip(by, cast(tuple[Any, ...], values), strict=True)), group


def _matrix(truth: NDArray[Any], answer: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """[true, predicted]. The last row has the classes never trained, and the last column no answer."""
    width = classes + 1
    return np.bincount(truth * width + answer % width, minlength=width * width).reshape(width, width)


def _measured(matrix: NDArray[np.int64], code: int | None) -> dict[str, float]:
    """The scores of all classes, or of the one with this code."""
    if code is None:
        figures = measures(matrix[:, :-1], unanswered=matrix[:-1, -1])
        return {name: figures[name] for name in _SCORES}
    if code == len(matrix) - 1:
        return dict.fromkeys(_SCORES, 0.0)
    hits, truths, answers = matrix[code, code], matrix[code].sum(), matrix[:, code].sum()
    return {
        "accuracy": hits / truths,
        "precision_present": hits / max(answers, 1),
        "recall_macro": hits / truths,
        "f1_macro": 2 * hits / (truths + answers),
    }
