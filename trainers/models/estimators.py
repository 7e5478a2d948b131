"""The scikit-learn models: made, fitted on window statistics, and stored with skops."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..arrays import BoolArray, FloatArray, IntArray
from ..configuration import AS_GIVEN, Configuration
from ..errors import InputError, UserCodeError, listed, require
from ..randomness import epoch_seed, seed_everything, seeding_ignored
from ..secrets import Secret, concealed, map_texts, revealed, variables_in
from ..task import TargetScale, Task, fit_normalisation
from .forests import is_forest, packed_forest, unpacked_forest
from .networks import make_own, running, training
from .safe_parts import is_safe_part
from .seeds import parts_of, random_states, set_random_state
from .stand_ins import with_stand_ins, without_stand_ins
from .statistics import window_statistics
from .svm import PairwiseSVM

_LEAD = 0.01
_TRIED_ROWS = 200
_LABEL_TYPES = {"str": str, "int": int, "bool": lambda name: name == "True"}


@dataclass(frozen=True)
class FittedEstimator:
    """A `Classifier` that is an estimator on the statistics of each window, saved with skops."""

    configuration: Configuration
    classes: int
    estimator: Any
    centre: FloatArray
    scale: FloatArray
    target_scale: TargetScale | None
    decides: bool = False  # its own `predict` gives the answer, which need not be the likeliest class
    labels: NDArray[Any] | None = None  # what it calls each class, unless that is the class's number

    def outputs(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """[windows, classes]. An estimator without probabilities gives 1 for its answer."""
        answer = np.zeros((len(starts), self.classes), dtype=np.float32)
        inputs = (_statistics(self.configuration, values, starts) - self.centre) / self.scale
        with running(self.configuration.model):
            inputs = _as_given(self.configuration, inputs)
            if self.target_scale is not None:
                estimates = self._answers(inputs)
                if takes_own_units(self.configuration):
                    centre, scale = self.target_scale
                    estimates = (estimates.astype(np.float64) - centre) / scale
                answer[:, 0] = estimates
            elif hasattr(self.estimator, "predict_proba"):
                known = self.columns
                chances = self.estimator.predict_proba(inputs.copy())  # a step may work in place
                answer[:, known] = self._shaped(chances, len(starts), len(known))
                if self.decides:
                    _put_first(answer, self._predicted(inputs))
            else:
                answer[:] = self._predicted(inputs)
        return answer

    @property
    def columns(self) -> IntArray:
        """The class number of each column of its probabilities."""
        known = getattr(self.estimator, "classes_", np.sort(self._labels))
        return self._matches(known).argmax(axis=1)

    def require_sorted_columns(self, rows: FloatArray) -> None:
        """Without `classes_`, they are taken to be sorted. Then a class is likelier where it is predicted."""
        if hasattr(self.estimator, "classes_") or not hasattr(self.estimator, "predict_proba"):
            return
        with running(self.configuration.model):
            inputs = _as_given(self.configuration, rows)
            chances = self._shaped(self.estimator.predict_proba(inputs.copy()), len(rows), self.classes)
            predicted = self._predicted(inputs)
        for column, is_answer in zip(np.asarray(chances).T, predicted[:, self.columns].T, strict=True):
            if 0 < is_answer.mean() < 1 and column[is_answer].max() < column[~is_answer].mean():
                raise UserCodeError(
                    f"The columns of predict_proba in {self.configuration.model.name} go against its "
                    "predict. Give their classes, in order, in the attribute classes_."
                )

    @property
    def _labels(self) -> NDArray[Any]:
        return np.arange(self.classes) if self.labels is None else self.labels

    def _predicted(self, inputs: Any) -> BoolArray:
        """[windows, classes]: the answer of `predict`, if it gave one."""
        return self._matches(self._answers(inputs))

    def _answers(self, inputs: Any) -> Any:
        answers = self.estimator.predict(inputs)
        if np.shape(answers) == (len(inputs), 1):  # as CatBoost gives them
            answers = np.ravel(answers)
        return self._shaped(answers, len(inputs))

    def _matches(self, named: Any) -> BoolArray:
        """[len(named), classes]: the class that each of these is. A missing one is none."""
        named = np.asarray(named, dtype=object)
        matches = named[:, None] == self._labels.astype(object)
        for stranger in named[pd.notna(named) & ~matches.any(axis=1)]:
            raise UserCodeError(
                f"{self.configuration.model.name} predicted {stranger!r}, but must give one of the classes "
                f"that it was fitted on: {listed(map(repr, self._labels.tolist()))}."
            )
        return matches

    def _shaped(self, output: Any, *shape: int) -> Any:
        if np.shape(output) != shape:
            name = self.configuration.model.name
            raise UserCodeError(f"{name} returned the shape {np.shape(output)}, but must return {shape}.")
        return output

    def to_bytes(self) -> bytes:
        with running(self.configuration.model):
            code = self.configuration.model.code
            storable = self.estimator if code is None else with_stand_ins(self.estimator, code)
            parts = {"estimator": storable, "centre": self.centre, "scale": self.scale}
            if storable is not self.estimator:
                parts["stand_ins"] = True
            if is_forest(self.estimator):
                parts["forest"] = packed_forest(parts.pop("estimator"))
            if self.target_scale is not None:
                parts["target"] = list(self.target_scale)
            if self.decides:
                parts["decides"] = True
            if self.labels is not None:
                parts["labels"] = self.labels
            data = skops.io.dumps(parts, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        if variables := variables_in(self.configuration.model.params):  # an estimator keeps its arguments
            return _with_texts(data, lambda text: concealed(Secret(text, variables)))
        return data

    @classmethod
    def from_bytes(cls, configuration: Configuration, classes: int, data: bytes) -> "FittedEstimator":
        """What `to_bytes` wrote. Nothing in it is imported or called before all of it is known to be safe."""
        code = configuration.model.code
        if variables := variables_in(configuration.model.params):
            data = _with_texts(data, lambda text: revealed(text, lambda name: variables.get(name, "")))
        with running(configuration.model):
            unknown = skops.io.get_untrusted_types(data=data)
            if refused := [name for name in unknown if not is_safe_part(name, code)]:
                remedy = "" if code is None or code.vouched else " If you trust its maker, add `--code`."
                raise InputError(
                    f"The stored estimator holds {listed(refused)}, which is not safe to load.{remedy}"
                )
            parts = skops.io.loads(data, trusted=unknown)
            estimator = unpacked_forest(parts["forest"]) if "forest" in parts else parts["estimator"]
            if code is not None and "stand_ins" in parts:
                estimator = without_stand_ins(estimator, code)
        target = TargetScale(*parts["target"]) if "target" in parts else None
        normalisation = (parts["centre"], parts["scale"])
        labels = parts.get("labels")
        return cls(configuration, classes, estimator, *normalisation, target, "decides" in parts, labels)


def _put_first(probabilities: FloatArray, predicted: BoolArray) -> None:
    """Raises each predicted class just above the likeliest, as a threshold asks. A likelier one gets a little
    more, so that the windows keep their order for an ROC curve."""
    own = (probabilities * predicted).sum(axis=1)
    behind = probabilities.max(axis=1) - own
    rows = predicted.any(axis=1) & (predicted.argmax(axis=1) != probabilities.argmax(axis=1))
    share = ((behind + _LEAD * (0.01 + own)) / (1 + behind))[rows, None]
    probabilities[rows] = (1 - share) * probabilities[rows] + share * predicted[rows]


def _with_texts(data: bytes, change: Callable[[str], str]) -> bytes:
    """A file of skops, with each text among the stored values changed."""

    def changed(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("__loader__") != "JsonNode":
            return node
        return node | {"content": json.dumps(map_texts(json.loads(node["content"]), change))}

    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.infolist():
            content = old.read(member)
            if member.filename == "schema.json":
                content = json.dumps(json.loads(content, object_hook=changed)).encode()
            new.writestr(member, content)
    return buffer.getvalue()


def fit_estimator(task: Task, seed: int) -> FittedEstimator:
    """The configuration's estimator, fitted on the training windows."""
    inputs, labels, people = training_rows(task).values()
    rows = inputs.reshape(-1, inputs.shape[-1])
    centre, scale = fit_normalisation(rows, task.configuration.train.normalisation)
    estimator = _fitted(task, seed, (inputs - centre) / scale, labels, people)
    is_own = task.configuration.model.code is not None
    decides = is_own and hasattr(estimator, "predict") and not is_forest(estimator)
    fitted = FittedEstimator(task.configuration, task.classes, estimator, centre, scale, task.target_scale)
    fitted = replace(fitted, decides=decides, labels=_own_labels(task))
    if decides and task.target_scale is None:
        fitted.require_sorted_columns((inputs[:: len(inputs) // _TRIED_ROWS + 1] - centre) / scale)
    return fitted


def _own_labels(task: Task) -> NDArray[Any] | None:
    """The trained classes as the user's `y` had them, where `model._labels_` names their type."""
    kind = task.configuration.model.params.get("_labels_")
    if kind is None:
        return None
    require(kind in _LABEL_TYPES, "model._labels_", kind, f"one of {listed(_LABEL_TYPES)}, or null")
    return np.array([*map(_LABEL_TYPES[kind], task.trained)])


def _as_given(configuration: Configuration, rows: FloatArray) -> Any:
    """Under `model._framed_`, the function `framed` in the model's file makes them the user's frame again."""
    code = configuration.model.code
    if code is None or not configuration.model.params.get("_framed_"):
        return rows
    return replace(code, target=f"{code.target.rpartition('.')[0]}.framed").load()(rows)


def _as_taught(task: Task, lessons: NDArray[Any]) -> NDArray[Any]:
    """Class numbers become the user's own labels, which a scorer or a `class_weight` may name."""
    labels = _own_labels(task)
    return lessons if labels is None else labels[lessons.astype(np.int64)]


def training_rows(task: Task) -> dict[str, FloatArray]:
    """The statistics of the training windows, what is to be given for each, and whose it is."""
    inputs = _statistics(task.configuration, task.values, task.train.starts)
    labels: Any = task.train.targets
    if labels is None or not takes_own_units(task.configuration):
        labels = task.lessons(task.train)
    return {"inputs": inputs, "labels": labels, "people": _people(task)}


def _people(task: Task) -> NDArray[Any]:
    """A number for the person of each training window. With only one person, for its recording."""
    origins = task.origins
    if origins is None:
        return np.zeros(len(task.train), np.int64)
    recordings = origins.recordings_at(task.train.starts)
    if "subject" not in origins.recordings:
        return recordings
    people = pd.factorize(origins.recordings["subject"])[0][recordings]
    return people if len(np.unique(people)) > 1 else recordings


def takes_own_units(configuration: Configuration) -> bool:
    """Whether the estimator gets a target unscaled. The user's own may ask for counts, take a logarithm, or
    have a penalty that was chosen for those units."""
    return configuration.model.code is not None


def adapt_estimator(
    fitted: FittedEstimator, support: Task, seed: int, memory: Mapping[str, FloatArray] | None
) -> FittedEstimator:
    """Fitted again on its `training_rows` and the support's, or changed by the user's function."""
    part = support.configuration.train.adapt
    scaled = support.scaled_as((fitted.centre, fitted.scale), fitted.target_scale)
    inputs, labels, _ = training_rows(scaled).values()
    if part is not None and part.code is not None:
        seed_everything(seed, 0)
        with training(support.configuration), part.code.blamed():
            rows = _as_given(support.configuration, (inputs - fitted.centre) / fitted.scale)
            made = part.code.load()(fitted.estimator, rows, _as_taught(support, labels), **part.params)
        return fitted if made is None else replace(fitted, estimator=made)
    if memory is None:
        raise InputError(
            "train.adapt=refit needs the training side, which this export has lost. Export it again."
        )
    known = memory.get("people", np.zeros(len(memory["labels"])))  # an earlier export does not say
    people = np.concatenate([known, np.full(len(labels), -1)])
    inputs = (np.concatenate([memory["inputs"], inputs]) - fitted.centre) / fitted.scale
    labels = np.concatenate([memory["labels"], labels])
    return replace(fitted, estimator=_fitted(support, seed, inputs, labels, people))


def _fitted(task: Task, seed: int, inputs: FloatArray, labels: FloatArray, people: NDArray[Any]) -> Any:
    configuration = task.configuration
    labels = _as_taught(task, labels)
    with running(configuration.model):
        estimator = _make(task, seed, len(labels))
        _require_right_kind(estimator, configuration)
        seed_everything(seed, 0)
        set_random_state(estimator, epoch_seed(seed, 0))
        rows = _as_given(configuration, inputs)
        weights = _sample_weights(estimator, configuration, labels)
        if _takes_groups(estimator):
            with config_context(enable_metadata_routing=True):
                estimator.fit(rows, labels, groups=people)
        else:
            estimator.fit(rows, labels, **weights)
    _require_scored_search(estimator, configuration)
    return estimator


def _takes_groups(estimator: Any) -> bool:
    """Whether it has inner folds such as those of `GroupKFold`."""
    splitters = (part for part in parts_of(estimator) if hasattr(part, "get_n_splits"))
    return any(get_routing_for_object(part).consumes("split", ["groups"]) for part in splitters)


def _require_scored_search(estimator: Any, configuration: Configuration) -> None:
    """Where its scorer fails, a search only warns, and takes its first candidate."""
    for part in parts_of(estimator):
        if hasattr(part, "cv_results_") and np.isnan(getattr(part, "best_score_", 0)):
            raise UserCodeError(
                f"The search in {configuration.model.name} could score none of its candidates. Give it "
                'error_score="raise" to see the cause.'
            )


def _sample_weights(estimator: Any, configuration: Configuration, labels: FloatArray) -> dict[str, Any]:
    """The arguments of `fit` that `train.class_weights` asks for."""
    if configuration.train.class_weights != "balanced":
        return {}
    is_routed = _takes_groups(estimator)  # then each step would have to ask for the weights
    prefix = ""
    while isinstance(estimator, Pipeline):
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    if is_routed or not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{configuration.model.name} takes no weights. Set train.class_weights=none. Its classifier may "
            'take class_weight="balanced" instead.'
        )
    return {f"{prefix}sample_weight": compute_sample_weight("balanced", labels)}


def _require_right_kind(estimator: Any, configuration: Configuration) -> None:
    if not isinstance(estimator, BaseEstimator):
        return
    name = configuration.model.name
    if configuration.target is not None and is_classifier(estimator):
        raise InputError(f"{name} is a classifier, but data.columns.target is a number. Take a regressor.")
    if configuration.target is None and is_regressor(estimator):
        raise InputError(f"{name} is a regressor. Name the number that it predicts in data.columns.target.")


def unfitted(task: Task) -> Any:
    """The configuration's estimator, as it is made."""
    with running(task.configuration.model):
        return _make(task, 0, 1)


def keeps_a_fitted_model(task: Task) -> bool:
    """Whether a part that gives answers stays as it was loaded. What follows it can read the labels off."""
    for part in parts_of(unfitted(task)):
        is_frozen = isinstance(part, FrozenEstimator) and (is_classifier(part) or is_regressor(part))
        if is_frozen or getattr(part, "cv", None) == "prefit":
            return True
    return False


def draws_nothing(task: Task) -> bool:
    """Whether it is a built-in estimator without a `random_state`. A user's may draw in any way."""
    return task.configuration.model.code is None and not random_states(unfitted(task))


def _statistics(configuration: Configuration, values: FloatArray, starts: IntArray) -> FloatArray:
    kind = configuration.model.params.get("statistics", "full")
    return window_statistics(values, starts, configuration.window.length, kind)


def _make(task: Task, seed: int, rows: int) -> Any:
    model = task.configuration.model
    params = {key: value for key, value in model.params.items() if key not in ("statistics", *AS_GIVEN)}
    if model.makes is not None:
        return make_own(replace(model, params=params), seed, **task.sizes)
    if model.code is not None:
        make = model.code.load()
        seed_everything(seed, 0)
        with seeding_ignored():
            return make(**params)
    of_classes = task.target_scale is None
    if model.name == "forest" and of_classes:
        return RandomForestClassifier(params["trees"])
    if model.name == "forest":  # Breiman's settings. scikit-learn's try every feature, and take far longer
        return RandomForestRegressor(params["trees"], min_samples_leaf=5, max_features=1 / 3)
    if model.name == "knn":
        kind = KNeighborsClassifier if of_classes else KNeighborsRegressor
        return kind(min(params["neighbours"], rows), algorithm="brute")
    if model.name == "svm":
        return PairwiseSVM(params["c"]) if of_classes else SVR(C=params["c"])
    return GaussianNB()
