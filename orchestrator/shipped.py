"""An exported model, and its use on recordings. MLflow loads it through `_load_pyfunc`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.conformal import prediction_sets
from ..analysis.store import Probe, from_json
from ..analysis.store import format as fmt
from ..trainers import BY_GROUP, Configuration
from ..trainers.data.signals import Profile, Samples, every_window, prepare
from ..trainers.recipes import trainer_for
from .config import PART_KEYS, StudyConfig, for_other_data, make_configuration
from .errors import ConfigError
from .work import load_like, require_same_answers

VERSION = 1
DESCRIPTION = "model.json"
SOURCE = "source"  # the user's own files
_CONTENT = "data/model"


@dataclass(frozen=True, kw_only=True)
class Description:
    version: int
    study: str
    run_id: str
    stage: str
    status: str
    weights: str  # their SHA-256
    hyperparameters: Mapping[str, Any]
    channels: tuple[str, ...]
    classes: tuple[str, ...]
    axes: tuple[str, ...]
    config: Mapping[str, Any]  # how the study read its recordings
    profile: Profile  # of those recordings
    probe: Probe | None = None  # exports of format 1 have none
    conformal: Mapping[str, Any] | None = None  # the threshold of its prediction sets, and its origin


class Model:
    def __init__(self, folder: str | PathLike[str], code: str | PathLike[str] | None = None) -> None:
        """A user's own source runs only from `code`, from where the study found it, or from the working
        directory: never unasked from inside a model, which may be a stranger's."""
        content = Path(folder) / _CONTENT
        if not (content / DESCRIPTION).is_file():
            raise ConfigError(f"{folder} is not an exported model. `trueshift export STUDY OUT` makes one.")
        self.description = about = from_json(Description, (content / DESCRIPTION).read_bytes())
        if about.version > VERSION:
            raise ConfigError(
                f"{folder} has format {about.version}; this trueshift reads up to {VERSION}. Upgrade it."
            )
        self._code = None if code is None else Path(code)
        own = StudyConfig.restore(about.config, {}, self._code).code
        try:
            # Its loss and the like have done their work, so their source is not asked for.
            values = {key: value for key, value in about.hyperparameters.items() if key not in PART_KEYS}
            self.configuration = make_configuration(values, own, content / SOURCE)
        except ConfigError as error:
            raise ConfigError(f"{error} If you trust this model, that is {content / SOURCE}.") from error
        trainer = trainer_for(self.configuration)
        weights = (content / fmt.WEIGHTS[trainer.file_format]).read_bytes()
        if fmt.file_hash(weights) != about.weights:
            raise ConfigError(
                f"The weights in {folder} are not those that its verdict is about. Export it again."
            )
        self.classifier = trainer.load(weights, len(about.classes))
        if about.probe is not None:
            require_same_answers(self.classifier, about.probe, self.configuration, about.channels)

    def predict(
        self, data: str | PathLike[str] | pd.DataFrame, params: object = None, overrides: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A row for each window: its groups, its first and last time, the true label where the data have
        one, the predicted class and each class's probability. `params` is MLflow's, and unused."""
        about, window = self.description, self.configuration.window
        frame, path = (data, Path()) if isinstance(data, pd.DataFrame) else (None, Path(data))
        config = for_other_data(
            {**about.config, "protocol.axes": about.axes or None}, path, overrides, self._code
        )
        # A later file need not say which device carries the labels.
        config = replace(config, data=replace(config.data, primary_device=None))
        table = load_like(config, about.channels, labelled=False, frame=frame)
        samples = Samples.of(table)
        configuration, notes = self._suited_to(samples)
        sequences = prepare(samples, configuration)
        windows = every_window(samples, sequences, window)
        probabilities = self.classifier.probabilities(sequences.values, windows.starts)

        recording = sequences.recording_at(windows.starts)
        answer = samples.recordings.iloc[recording].reset_index(drop=True)
        answer["start"], answer["end"] = (
            sequences.time[windows.starts],
            sequences.time[windows.starts + window.length - 1],
        )
        if samples.classes:
            answer["label"] = np.array([*samples.classes, None], dtype=object)[windows.labels]
        answer["predicted"] = np.array(about.classes, dtype=object)[probabilities.argmax(axis=1)]
        if about.conformal is not None:
            sets = prediction_sets(probabilities, about.conformal["threshold"])
            answer["set"] = [[about.classes[code] for code in np.flatnonzero(row)] for row in sets]
        chances = pd.DataFrame(probabilities, columns=pd.Index([f"p({name})" for name in about.classes]))
        answer = pd.concat([answer, chances], axis=1)
        counts = {**table.counts, **sequences.counts, "unlabelled samples": 0}
        counts["sequences shorter than a window"] = int((np.diff(sequences.bounds) < window.length).sum())
        answer.attrs["counts"] = {what: count for what, count in counts.items() if count}
        answer.attrs["notes"] = [*table.notes, *notes]
        return answer

    def _suited_to(self, samples: Samples) -> tuple[Configuration, list[str]]:
        """A window has to span the time that it spanned in training, also if the study did not resample."""
        own, known, new = self.configuration, self.description.profile, Profile.of(samples)
        notes = [note] if (note := known.other_sizes(new)) else []
        if own.train.normalisation in BY_GROUP:  # which also takes their units away
            notes = [
                f"Each {own.train.normalisation} is standardised by its own samples here. The verdict holds "
                "where these are as many, and of the same mix of classes, as in the study."
            ]
        if own.rules.rate or own.window.length == 1 or not known.rates:
            return own, notes
        rate = known.rates[1]
        if samples.time is None:
            notes.append(f"With no time column, the rows are taken as {rate:g} Hz (data.row_rate).")
        elif note := known.other_rate(new):
            notes.append(f"{note} They are resampled to {rate:g} Hz.")
            own = replace(own, rules=replace(own.rules, rate=rate))
        return own, notes


def _load_pyfunc(path: str) -> Model:
    """MLflow runs whatever a model names, so whoever loads one this way has trusted it already."""
    return Model(Path(path).parents[1], Path(path) / SOURCE)
