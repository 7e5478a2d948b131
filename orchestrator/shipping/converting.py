"""Converts the model to ONNX, and holds its answers against those of the judged model."""

import importlib.util
import json
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...trainers import BY_GROUP, GEOMAGNETIC, Configuration, FloatArray, InputError, Predictor
from ...trainers.data.signals import selected_channels
from ...trainers.recipes import trainer_for
from ..errors import ConfigError
from ..shipped import Description

ONNX = "model.onnx"
POOLED = "recording"  # the output that is the mean over all windows
_NEEDED = ("onnx", "onnxruntime", "onnxscript")
_CLOSE_CALLS = 0.005  # the share of windows on which rounding may turn a tree's branch or a neighbour
_TOLERANCE = 0.005  # of a probability, or of a target's standard deviation


@dataclass(frozen=True)
class Converted:
    """An ONNX model, and how it did on the windows that it was checked on."""

    content: bytes
    windows: int
    same_answers: int
    largest_difference: float
    seconds: float  # for one window, on one core


def require_convertible(configuration: Configuration) -> None:
    """Refuses what is known beforehand not to fit into a graph that sees one window at a time."""
    needed: list[str] = list(_NEEDED)
    if trainer_for(configuration).file_format == "skops":
        needed.append("skl2onnx")
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ConfigError(
            f"--onnx needs {', '.join(missing)}. Install trueshift's extra `onnx`, or run "
            f"`pip install {' '.join(missing)}`."
        )
    features = configuration.features
    if configuration.train.normalisation in BY_GROUP:
        raise _refusal(
            f"it is normalised by {configuration.train.normalisation}, which one window cannot show"
        )
    if configuration.model.params.get("statistics") == "windows":
        raise _refusal("its estimator computes its own features from the windows, in Python")
    if features.code is not None or features.name in GEOMAGNETIC:
        raise _refusal(f"its features, {features.name}, are computed in Python")


def convert(predictor: Predictor, about: Description, windows: FloatArray) -> Converted:
    """`windows` [n, length, channels] are raw. They are answered by both models, alone and together."""
    import onnx
    import onnxruntime

    from ...trainers.models import INPUT, to_onnx

    used = selected_channels(predictor.configuration.features, about.channels)
    try:
        graph = to_onnx(predictor.classifier, windows[:3], used)
    except InputError as error:
        raise _refusal(str(error)) from error
    window = predictor.configuration.window
    if window.pool:
        _add_mean(graph, len(about.classes))
    told = {"channels": about.channels, "classes": about.classes, "rate": about.rate}
    told |= {"run_id": about.run_id, "verdict": about.status, "window": vars(window)}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in told.items()})
    content = graph.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        pieces = np.split(windows, [1, 3, *range(64, len(windows), 64)])
        answers = np.concatenate([np.asarray(session.run(None, {INPUT: piece})[0]) for piece in pieces])
    except Exception as error:  # onnxruntime's errors share no base
        cause = " ".join(str(error).split())[:300]
        reason = f"onnxruntime cannot run it ({cause})"
        if "Expected: 3" in cause:
            reason += ". A forward that calls len(x) fixes the batch size: write x.shape[0]"
        raise _refusal(reason) from error

    values = np.ascontiguousarray(windows[:, :, used]).reshape(-1, len(used))
    judged = predictor.answer(values, np.arange(len(windows)) * windows.shape[1]).probabilities
    assert judged is not None and predictor.classifier is not None  # an export has weights
    gaps = np.abs(answers - judged).max(axis=1)
    tolerance = max(_TOLERANCE, about.probe.tolerance if about.probe else 0)
    is_same = answers.argmax(axis=1) == judged.argmax(axis=1)
    if (target := predictor.classifier.target_scale) is not None:
        tolerance *= target.scale
        is_same = gaps <= tolerance
    if (differing := int((~(gaps <= tolerance)).sum())) > _CLOSE_CALLS * len(windows):
        raise _refusal(
            f"it would answer otherwise than the judged model on {differing} of {len(windows)} windows"
        )
    seconds = seconds_for(lambda: session.run(None, {INPUT: windows[:1]}))
    return Converted(content, len(windows), int(is_same.sum()), float(gaps.max()), seconds)


def _add_mean(model: Any, classes: int) -> None:
    from onnx import TensorProto, helper

    graph = model.graph
    graph.initializer.append(helper.make_tensor("pooled_axis", TensorProto.INT64, [1], [0]))
    graph.node.append(
        helper.make_node("ReduceMean", [graph.output[0].name, "pooled_axis"], [POOLED], keepdims=0)
    )
    graph.output.append(helper.make_tensor_value_info(POOLED, TensorProto.FLOAT, [classes]))


def seconds_for(call: Callable[[], object]) -> float:
    """The median of a few calls."""
    return float(np.median(timeit.repeat(call, number=1, repeat=9)))


def _refusal(reason: str) -> ConfigError:
    return ConfigError(f"The model cannot be converted to ONNX: {reason}. Export it without --onnx.")
