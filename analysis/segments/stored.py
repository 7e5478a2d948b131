"""Activity records as a scoring stores them: a row of recording, class, start and end for each."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from .matching import count_segments
from .scoring import SegmentScores, score_segments

if TYPE_CHECKING:
    from ..store.scoring import ScoredData, Scoring

SIDES = ("predicted_records", "reference_records")


def record_arrays(
    about: "ScoredData", predicted: pd.DataFrame, reference: pd.DataFrame, seconds: NDArray[Any]
) -> Mapping[str, NDArray[Any]]:
    """In both frames, `recording` is the number of a row of `about.recordings`."""
    classes = pd.Index([*about.trained, *about.unknown], dtype=object)
    return {"seconds": seconds} | {
        side: np.column_stack(
            [
                frame["recording"].astype(float),
                classes.get_indexer(frame["label"].tolist()),
                frame["start"],
                frame["end"],
            ]
        ).astype(np.float64)
        for side, frame in zip(SIDES, (predicted, reference), strict=True)
    }


def segment_f1(scoring: "Scoring") -> float:
    return count_segments(*_frames(scoring)[:2]).micro_f1 or 0.0


def segment_scores(scoring: "Scoring") -> SegmentScores:
    if scoring.about.decoder is None:
        raise AnalysisError(
            "This scoring has no activity records. They come with protocol.measure=segment_f1."
        )
    return score_segments(*_frames(scoring))


def _frames(scoring: "Scoring") -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The predicted and the reference records, and the recordings' lengths."""
    about, table = scoring.about, scoring.about.recordings
    others = [axis for axis in table if axis not in ("recording", "subject") and len(set(table[axis])) > 1]
    names = [
        " / ".join(groups) for groups in zip(*(table[axis] for axis in ["recording", *others]), strict=True)
    ]
    lengths = pd.DataFrame({"recording": names, "subject": table.get("subject", "all")})
    classes = np.array([*about.trained, *about.unknown], dtype=object)
    predicted, reference = (
        lengths.iloc[rows[:, 0].astype(int)].assign(
            label=classes[rows[:, 1].astype(int)], start=rows[:, 2], end=rows[:, 3]
        )
        for rows in (scoring.arrays[side] for side in SIDES)
    )
    return predicted, reference, lengths.assign(seconds=scoring.arrays["seconds"]).query("seconds > 0")
