"""An exported model, and its use on recordings. MLflow loads it through `_load_pyfunc`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.conformal import prediction_sets
from ..analysis.segments import Decoder
from ..analysis.stats import GroupShift
from ..analysis.store import DeclaredSupport, Probe, from_json, unpack_known
from ..analysis.store import format as fmt
from ..common.spellings import folded
from ..trainers import (
    BY_GROUP,
    NO_ANSWER,
    Adjustment,
    Configuration,
    FeatureSpec,
    FloatArray,
    InputError,
    Predictions,
    SequenceRules,
    WindowSpec,
    listed,
)
from ..trainers.data import Table
from ..trainers.data.signals import (
    BLOCK,
    Profile,
    Samples,
    Sequences,
    examples_of,
    gather,
    selected_channels,
)
from ..trainers.recipes import trainer_for
from .config import PART_KEYS, StudyConfig, for_other_data, make_configuration, require_judged_variables
from .errors import ConfigError
from .work import TunedDecoder, load_judged, load_like, raw_sequences, recording_rates

VERSION = 2  # version 1 had no decoder, and no network that ends in a softmax or needs its `setup`
DESCRIPTION = "model.json"
SOURCE = "source"  # the user's own files
OUTPUT = "output"  # all that the export of a command has of its model
KNOWN = "signals.npz"  # what `drift` compares with
MEMORY = "training.npz"  # the training side, where `adapt` fits an estimator again
ANY_UNITS = "any_units"  # this and the next are the `params` of `predict`
RECORDS = "records"
CONTENT = "data/model"
_ARRAY = "the array"
_MOST_COMPARED = 10_000_000  # values
_MOST_EXPLAINED = 32  # groups

Data = str | PathLike[str] | pd.DataFrame | np.ndarray | list[Any] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Description:
    """What an export's `model.json` says of it."""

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
    decoder: Decoder | None = None  # where its verdict is about activity records
    support: DeclaredSupport | None = None  # that its verdict is about
    seed: int = 0  # with which it is adapted
    adjustment: Adjustment | None = None  # once it is
    adapted_to: Mapping[str, str] = field(default_factory=dict)  # by axis, the `name_digest` of its person

    @property
    def person_axes(self) -> tuple[str, ...]:
        """The group columns on which a person counts anew, and so needs a support of their own."""
        axes = dict.fromkeys(("subject", "device", *self.axes))
        return tuple(axis for axis in axes if axis not in ("recording", "campaign", BLOCK))

    @property
    def target(self) -> str | None:
        """The column of the number that it predicts, if it has no classes."""
        return self.hyperparameters.get("data.columns.target")

    @property
    def rate(self) -> float | None:
        """Hz: what the samples of a window must have. None without a clock."""
        return self.hyperparameters.get("data.rate") or (
            self.profile.rates[1] if self.profile.rates else None
        )


def name_digest(name: str) -> str:
    """Tells whether two names are one, without spelling either out."""
    return fmt.file_hash(folded(name, zeros=True).encode())


def _require_own_person(about: Description, samples: Samples) -> None:
    """Data that name nobody are taken for the person's own."""
    if len(people := samples.groups("subject")) > 1:
        raise InputError(f"This model is adapted to one person, but the data have {listed(people, 4)}.")
    for axis, digest in about.adapted_to.items():
        if others := [name for name in samples.groups(axis) if name_digest(name) != digest]:
            raise InputError(
                f"This model is adapted to another {axis} than {listed(others, 4)}. Adapt the export to each "
                f"{axis}. If only the name has changed, add data.columns.{axis}='' or give the old one in "
                "data.group_map."
            )


@dataclass(frozen=True)
class Drift:
    """How new recordings stand to those that a model was judged on. The unlike groups come first."""

    unlike: bool
    groups: tuple[GroupShift, ...]
    notes: tuple[str, ...]


def weights_file(configuration: Configuration) -> str:
    """The name of the file in which a model of this configuration is saved."""
    file_format = trainer_for(configuration).file_format
    if file_format is None:
        raise ConfigError(f"{configuration.model.name} leaves no model that could be shipped.")
    return fmt.WEIGHTS[file_format]


def takes_windows(configuration: Configuration) -> bool:
    """Whether a window alone gets the answer that it would get within its recording."""
    return configuration.features.code is None and configuration.train.normalisation not in BY_GROUP


def _under_index(answer: pd.DataFrame, index: pd.Index, table: Table) -> pd.DataFrame:
    """`answer` is numbered by the rows of the table, which was read from a frame with this index."""
    if table.ungrouped is not None:
        index = index.delete(table.ungrouped)
    if len(index) != len(table.values):  # as in a log with a row for each sensor
        return answer.reset_index(drop=True)
    return answer.set_axis(index.take(answer.index.to_numpy()))


@contextmanager
def _pointing_to(source: Path) -> Iterator[None]:
    """Where code is not found or not trusted, it says where the export keeps its copy."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{error} If you trust this model, that is {source}.") from error


class Model:
    """An exported model."""

    def __init__(
        self, folder: str | PathLike[str], code: str | PathLike[str] | None = None, *, to_adapt: bool = False
    ) -> None:
        """`code` is the folder of its source, and says that the user trusts the model. Without it, only code
        runs that is known to be the user's own: the model may be a stranger's."""
        content = Path(folder) / CONTENT
        if (Path(folder) / OUTPUT).is_dir() and not content.exists():
            raise ConfigError(f"{folder} holds the output of a command, which only your own code can load.")
        if not (content / DESCRIPTION).is_file():
            raise ConfigError(f"{folder} is not an exported model. `trueshift export STUDY OUT` makes one.")
        self.description = about = from_json(Description, (content / DESCRIPTION).read_bytes())
        if about.version > VERSION:
            raise ConfigError(
                f"{folder} has format {about.version}; this trueshift reads up to {VERSION}. Upgrade it."
            )
        self._code = None if code is None else Path(code)
        self._source = content / SOURCE
        user_code = StudyConfig.restore(about.config, {}, self._code).code
        # Its loss and the like have done their work, so their source is not asked for.
        spent = set(PART_KEYS) - {"train.adapt"} if to_adapt else PART_KEYS
        values = {key: value for key, value in about.hyperparameters.items() if key not in spent}
        with _pointing_to(self._source):
            self.configuration = make_configuration(
                values, user_code, self._source, only_answers=not to_adapt
            )
        if to_adapt:
            require_judged_variables(self.configuration)
        weights = (content / weights_file(self.configuration)).read_bytes()
        if fmt.file_hash(weights) != about.weights:
            raise ConfigError(
                f"The weights in {folder} are not those that its verdict is about. Export it again."
            )
        self.predictor = load_judged(
            self.configuration, weights, len(about.classes), about.channels, about.probe
        )
        self.predictor = replace(self.predictor, adjustment=about.adjustment)
        if about.decoder is not None:
            self.predictor = replace(self.predictor, decoder=TunedDecoder(about.decoder, about.classes))
        self._known = unpack_known((content / KNOWN).read_bytes()) if (content / KNOWN).is_file() else None

    def predict(
        self, data: Data, params: Mapping[str, Any] | None = None, overrides: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A row for each window, event or recording: its groups, its first and last time, the true label
        where the data have one, the predicted class and each class's probability. A model of a target gives
        `target` and `predicted` as numbers.

        `data` are files or a frame; or an array at the model's rate, of windows [n, length, channels] or of
        one recording [samples, channels]. Recordings in plainly other units are refused, unless `params`
        has `any_units`. With `records` there, a row is an activity record, by the decoder that was judged.
        """
        params = params or {}
        support = self.description.support
        if support is not None and self.predictor.adjustment is None:
            raise ConfigError(
                f"This model was judged after {support.describe()} of each person's own. Adapt it to those "
                "first: trueshift adapt MODEL DATA -o OUT."
            )
        if params.get(RECORDS) and self.predictor.decoder is None:
            raise ConfigError(
                "This model has no decoder of activity records. It comes from a study with "
                "protocol.measure=segment_f1; if this one had that, export it again."
            )
        table, samples, configuration, notes = self.read(data, overrides)
        predictor = replace(self.predictor, configuration=configuration)
        examples = predictor.examples(samples)
        sequences = examples.sequences
        if support is not None:
            _require_own_person(self.description, samples)
        if support is not None and configuration.train.normalisation == "subject":
            notes.append("The samples are standardised as the support was, so they must have its units.")
        elif configuration.train.normalisation in BY_GROUP:  # which takes their units away
            notes.append(
                f"Each {configuration.train.normalisation} is standardised by its own samples here. The "
                "verdict holds where these are as many, and of the same mix of classes, as in the study."
            )
        else:
            notes += self.mind_units(samples, configuration, sequences, bool(params.get(ANY_UNITS)))
        predictions = predictor.answer(sequences.values, examples.every.starts)

        if params.get(RECORDS):
            answer = predictor.records(examples, examples.every, predictions)
        else:
            combined = examples.combined(examples.every, predictions.predicted, predictions.probabilities)
            answer = examples.listing(self._columns(Predictions(*combined)))
            if isinstance(data, pd.DataFrame) and examples.are_rows:
                answer = _under_index(answer, data.index, table)
            if predictor.decoder is not None:
                notes.append(
                    "The verdict is about activity records, not these windows. --records gives them."
                )
        if table.source == _ARRAY:
            answer = answer.drop(columns=["recording", "subject"]).astype({"start": int, "end": int})
        counts = {**table.counts, **examples.counts, "unlabelled samples": 0, "unlabelled events": 0}
        too_short = np.diff(sequences.bounds) < configuration.window.length
        counts["sequences shorter than a window"] = int(too_short.sum())
        counts["windows without an answer, since the model's was not finite"] = predictions.not_finite
        answer.attrs["counts"] = {what: count for what, count in counts.items() if count}
        answer.attrs["notes"] = [*table.notes, *notes]
        return answer

    def _columns(self, predictions: Predictions) -> pd.DataFrame:
        """Each window's class, prediction set and probabilities. With no answer, its set is all classes."""
        classes = self.description.classes
        probabilities = predictions.probabilities
        assert probabilities is not None  # an export has weights
        unanswered = (predictions.predicted == NO_ANSWER)[:, None]
        if self.configuration.target is not None:
            return pd.DataFrame({"predicted": np.where(unanswered, np.nan, probabilities)[:, 0]})
        columns: dict[str, Any] = {
            "predicted": np.array([*classes, None], dtype=object)[predictions.predicted]
        }
        if (conformal := self.description.conformal) is not None:
            sets = prediction_sets(probabilities, conformal["threshold"]) | unanswered
            columns["set"] = [[classes[code] for code in np.flatnonzero(row)] for row in sets]
        shown = np.where(unanswered, np.nan, probabilities)
        return pd.DataFrame(columns | {f"p({name})": shown[:, code] for code, name in enumerate(classes)})

    def drift(self, data: Data, overrides: Sequence[str] = ()) -> Drift:
        """Whether these recordings, which need no labels, lie within what the model was judged on."""
        if self._known is None:
            raise ConfigError(
                "This model carries no signals to compare with, because its study stored none. Repeat the "
                "study's `trueshift run` command, which adds them without training, and export it again."
            )
        table, samples, configuration, notes = self.read(data, overrides)
        windows, groups, rates = self._raw(samples, configuration, raw_sequences(samples, configuration))
        shifts = self._known.compare(windows, groups, rates, explained=_MOST_EXPLAINED)
        if pooled := [axis for axis in self.description.axes if axis not in (*table.groups, BLOCK)]:
            notes.append(
                f"These recordings name no {listed(pooled)}, so they are compared together. Name it in the "
                "path or a column, or a change in only some of them may go unseen."
            )
        if self.description.status != "pass":
            notes.append(f"The model's verdict is {self.description.status}, even on what it was judged on.")
        return Drift(any(shift.unlike for shift in shifts), tuple(shifts), (*table.notes, *notes))

    def read(self, data: Data, overrides: Sequence[str]) -> tuple[Table, Samples, Configuration, list[str]]:
        """The recordings, the configuration as it suits them, and notes on that."""
        about = self.description
        if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], Mapping)):
            data = pd.DataFrame(data)  # as a served model gets a frame
        if not isinstance(data, str | PathLike | pd.DataFrame):
            table, configuration = self._of_array(data)
            return table, Samples.of(table), configuration, []
        frame, path = (data, Path()) if isinstance(data, pd.DataFrame) else (None, Path(data))
        config = for_other_data(
            {**about.config, "protocol.axes": about.axes or None}, path, overrides, self._code
        )
        # A later file need not say which device carries the labels.
        config = replace(config, data=replace(config.data, primary_device=None))
        if frame is None:
            with _pointing_to(self._source):
                _ = config.loader  # it is looked for now, and kept
        table = load_like(config, about.channels, labelled=False, frame=frame)
        samples = Samples.of(table)
        return table, samples, *self._suited_to(samples)

    def _of_array(self, data: Any) -> tuple[Table, Configuration]:
        """One recording without a clock. Windows stand in it end to end, and are cut apart again."""
        trained = self.configuration
        channels = self.description.channels
        length, width = trained.window.length, len(channels)
        try:
            array = np.asarray(data, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"The array must hold numbers, in rows of equal length: {error}") from error
        if array.ndim == 2 and trained.window.before is not None:
            raise InputError(
                f"This model answers events. Give it their windows as [n, {length}, {width}], each from "
                f"{trained.window.before} samples before its event, or a frame with data.events."
            )
        fewest = 1 if trained.window.pool else length
        if array.shape[1:] not in ((width,), (length, width)) or array.size < fewest * width:
            raise InputError(
                f"The array has the shape {array.shape}, but must be windows [n, {length}, {width}] or at "
                f"least {fewest} samples [n, {width}], with the channels {listed(channels)}."
            )
        if not np.isfinite(array).all():
            raise InputError("The array has missing or infinite values. Leave those windows out.")
        unadapted = trained.before_support() if self.description.support else trained
        if array.ndim == 3 and not takes_windows(unadapted):
            raise InputError(
                "This model's features or normalisation need whole recordings. Give it one as "
                f"[samples, {width}], or a frame."
            )
        rows = array.size // width
        nothing = pd.Categorical.from_codes(np.full(rows, -1), pd.Index([], dtype=str))
        groups = pd.DataFrame({"recording": [_ARRAY] * rows, "subject": _ARRAY}, dtype="category")
        table = Table(_ARRAY, channels, array.reshape(rows, width), None, nothing, groups)
        window = WindowSpec(length, length) if array.ndim == 3 else trained.window
        return table, replace(trained, rules=SequenceRules(), window=window)

    def _raw(
        self, samples: Samples, configuration: Configuration, raw: Sequences
    ) -> tuple[FloatArray, pd.DataFrame, FloatArray]:
        """Windows from all over the recordings, with the channels that are used; their groups and rates."""
        used = sorted(selected_channels(configuration.features, samples.channels))
        length = configuration.window.length
        examples = examples_of(samples, raw, configuration.window)
        examples.require_some()
        starts = examples.every.starts
        starts = starts[:: len(starts) * length * len(raw.channels) // _MOST_COMPARED + 1]
        recording = raw.recording_at(starts)
        rates = recording_rates(samples, raw, length)[recording]
        return gather(raw.values, starts, length)[:, :, used], samples.recordings.iloc[recording], rates

    def mind_units(
        self, samples: Samples, configuration: Configuration, sequences: Sequences, allowed: bool | None
    ) -> list[str]:
        """Refuses other units, unless they are `allowed`, which is None where nothing can allow them.

        Sizes that are only unusual get a note.
        """
        unusual = self.description.profile.other_sizes(Profile.of(samples))
        plain = unusual if self._known is None else self._other_units(samples, configuration, sequences)
        if plain and allowed is None:
            raise InputError(plain)
        if plain and not allowed:
            raise InputError(
                f"{plain} To get answers all the same, add --any-units, or in Python and MLflow the params "
                f'{{"{ANY_UNITS}": True}}.'
            )
        note = plain or unusual
        return [note] if note else []

    def _other_units(
        self, samples: Samples, configuration: Configuration, sequences: Sequences
    ) -> str | None:
        """Says which sensors are plainly in other units than the study's signals, if any are."""
        assert self._known is not None
        is_raw = configuration.features == FeatureSpec()
        raw = sequences if is_raw else raw_sequences(samples, configuration)
        windows, groups, _ = self._raw(samples, configuration, raw)
        factors = self._known.other_units(windows, groups)
        if not factors:
            return None
        sizes = [f"{sensor} is {factor:.2g} times as large" for sensor, factor in factors.items()]
        return f"Against the study's recordings, {listed(sizes, most=4)}. If the units differ, convert them."

    def _suited_to(self, samples: Samples) -> tuple[Configuration, list[str]]:
        """A window has to span the time that it spanned in training, also if the study did not resample."""
        suited = self.configuration
        profile = self.description.profile
        if self.predictor.decoder is None:  # windows that come cut get an answer each
            suited = replace(suited, window=replace(suited.window, given=True))
        if suited.rules.rate or suited.window.length == 1 or not profile.rates:
            return suited, []
        rate = profile.rates[1]
        if samples.time is None:
            return suited, [f"With no time column, the rows are taken as {rate:g} Hz (data.row_rate)."]
        if note := profile.other_rate(Profile.of(samples)):
            resampling = replace(suited, rules=replace(suited.rules, rate=rate))
            return resampling, [note]
        return suited, []


class _Served(Model):
    """A request's text is never taken for a path on the server, and a refusal reaches the caller."""

    def predict(
        self, data: Data, params: Mapping[str, Any] | None = None, overrides: Sequence[str] = ()
    ) -> pd.DataFrame:
        from mlflow.exceptions import MlflowException

        try:
            if isinstance(data, str):
                raise InputError("Give a frame, an array, or for files a pathlib.Path.")
            return super().predict(data, params, overrides)
        except (InputError, ConfigError) as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> Model:
    """MLflow runs whatever a model names, so whoever loads one this way has trusted it already."""
    return _Served(Path(path).parents[1], Path(path) / SOURCE)
