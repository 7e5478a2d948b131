"""A run's answers window by window, and the candidate's scores by any column."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..measures import measures
from ..store import DeclaredCampaign, DeclaredFold, Scoring, Signals, Snapshot, StoredRun
from ..tables import HELDOUT
from ..verdict import Candidate, find_members

ANSWERS = ("start", "end", "label", "predicted")
_SCORES = ("accuracy", "precision_present", "recall_macro", "f1_macro")


def signals_of(snapshot: Snapshot, run: StoredRun, key: str) -> Signals | None:
    """The stored windows of the data that this scoring of the run is on."""
    later = {
        data.key: data.fingerprint
        for old in snapshot.declarations.values()
        for _, data in old.test_sets()
        if isinstance(data, DeclaredCampaign)
    }
    return snapshot.signals(later.get(key, run.data or ""), run.config_hash)


def predictions(scoring: Scoring, signals: Signals | None) -> pd.DataFrame:
    """See `Study.predictions`. Further columns are as they stand at the middle of each window."""
    about, arrays, places, chances = scoring.about, scoring.arrays, scoring.places, scoring.probabilities
    frame = pd.DataFrame(dict(about.recordings)).iloc[arrays["recording"]].reset_index(drop=True)
    if places is not None:
        others = {} if signals is None else signals.others_at(places[0] + signals.windows.shape[1] // 2)
        others = {name: values for name, values in others.items() if name not in (*frame, *ANSWERS)}
        frame = frame.assign(**others, start=places[1], end=places[2])
    names = np.array([*about.trained, *about.unknown, None], dtype=object)
    frame = frame.assign(label=names[arrays["truth"]], predicted=names[arrays["predicted"]])
    if chances is not None:
        frame = frame.join(pd.DataFrame(chances, columns=pd.Index([f"p({name})" for name in about.trained])))
    notes = {
        "The run is of format 1, which stored no times or further columns.": places is None,
        "No probabilities are stored: the run is of format 1, left no weights, or has too many.": chances
        is None,
    }
    frame.attrs["notes"] = [note for note, applies in notes.items() if applies]
    return frame


def error_table(candidate: Candidate, by: Sequence[str]) -> pd.DataFrame:
    """See `Study.errors`. The folds of a verdict over people count as one stage."""
    if candidate.declaration.imported:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    by, found = list(dict.fromkeys(by)), []
    for (stage, scored_on), parts in _scored(candidate).items():
        rows = [
            {"stage": stage, "scored_on": scored_on, **row} for row in _scores(candidate.snapshot, parts, by)
        ]
        found += sorted(rows, key=lambda row: row["accuracy"])
    columns = dict.fromkeys(["stage", "scored_on", *by, "windows", "trainings", "errors", *_SCORES])
    return pd.DataFrame(found, columns=pd.Index(list(columns)))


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
    size, frames, answers = min(len(runs) for runs, _ in ensembles), [], []
    trained = pd.Index(list(dict.fromkeys(name for fold, _ in parts for name in fold.trained)), dtype=object)
    for runs, key in ensembles:
        first = snapshot.scoring(runs[0].run_id, key)
        frames.append(predictions(first, signals_of(snapshot, runs[0], key)))
        codes = np.append(trained.get_indexer(list(first.about.trained)), -1).astype(np.int16)
        answers.append([codes[snapshot.scoring(run.run_id, key).arrays["predicted"]] for run in runs[:size]])
    frame, predicted = pd.concat(frames, ignore_index=True), np.concatenate(answers, axis=1)
    spelt = {_letters(name): name for name in map(str, frame)}  # the reader made `Trial No.` into `trial_no`
    frame = frame.assign(
        **{n: frame[spelt[_letters(n)]] for n in by if n not in frame and _letters(n) in spelt}
    )
    if lacking := [name for name in by if name not in frame]:
        columns = ", ".join(
            name for name in map(str, frame) if name not in ANSWERS and not name.startswith("p(")
        )
        notes = " ".join(frames[0].attrs["notes"]) or "Columns with very many values are not kept."
        raise AnalysisError(f'There is no column "{lacking[0]}" to count by, only: {columns}, label. {notes}')
    truth, width = trained.get_indexer(frame["label"].tolist()), len(trained)
    truth, frame = (
        np.where(truth < 0, width, truth),
        frame.loc[frame["label"].notna()],
    )  # one row for the unknown
    for values, own in frame.groupby(by, dropna=False) if by else [((), frame)]:
        rows, scores = own.index.to_numpy(), []
        for answer in predicted[:, rows]:
            cells = (truth[rows] * width + answer)[answer >= 0]
            scores.append(measures(np.bincount(cells, minlength=(width + 1) * width).reshape(-1, width)))
        counts = {"windows": len(rows), "trainings": size}
        counts["errors"] = int(np.median((predicted[:, rows] != truth[rows]).sum(axis=1)))
        medians = {name: float(np.median([one[name] for one in scores])) for name in _SCORES}
        yield dict(zip(by, values, strict=True)) | counts | medians  # pyright: ignore[reportArgumentType]
