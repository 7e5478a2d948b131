"""A trained model as one ONNX graph: raw windows in, probabilities out, with the normalisation inside."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ..arrays import FloatArray
from ..errors import InputError
from ..patching import replaced
from ..predictor import Classifier
from .frozen import FrozenNetwork
from .networks import running

if TYPE_CHECKING:
    from .estimators import FittedEstimator

INPUT, OUTPUT, ESTIMATE = "windows", "probabilities", "predicted"
_OPSET = 18


def to_onnx(classifier: Classifier | None, example: FloatArray, used: Sequence[int]) -> Any:
    """An `onnx.ModelProto` for windows like `example` [n, length, channels], of which it reads `used`."""
    from .estimators import FittedEstimator  # a network's training need not wait for scikit-learn

    if not isinstance(classifier, FrozenNetwork | FittedEstimator):
        raise InputError("it answers through Python code of its own, as a Recipe and rocket do")
    model = classifier.configuration.model
    with running(model):
        if isinstance(classifier, FrozenNetwork):
            after = nn.Sequential(classifier.network)
            if classifier.target_scale is not None:
                after.append(_Unscaled(*classifier.target_scale))
            elif not classifier.gives_probabilities:
                after.append(nn.Softmax(dim=1))
            output = OUTPUT if classifier.target_scale is None else ESTIMATE
            return _exported(_Normalised(used, None, *classifier.normalisation, after), example, output)
        kind = model.params.get("statistics", "full") if example.shape[1] > 1 else "samples"
        inputs = _Normalised(used, kind, classifier.centre, classifier.scale, nn.Identity())
        return _with_estimator(_exported(inputs, example, "statistics"), classifier)


class _Unscaled(nn.Module):
    def __init__(self, centre: float, scale: float) -> None:
        super().__init__()
        self.centre = centre
        self.scale = scale

    def forward(self, scaled: Tensor) -> Tensor:
        return scaled.reshape(-1, 1) * self.scale + self.centre


class _Normalised(nn.Module):
    def __init__(
        self,
        used: Sequence[int],
        statistics: str | None,
        centre: FloatArray,
        scale: FloatArray,
        after: nn.Module,
    ) -> None:
        super().__init__()
        self.statistics = statistics
        self.after = after
        self.used, self.centre, self.scale = (nn.Buffer(torch.tensor(part)) for part in (used, centre, scale))

    def forward(self, windows: Tensor) -> Tensor:
        inputs = windows.index_select(2, self.used)
        if self.statistics is not None:
            compute = {"full": _full, "triaxial": _triaxial, "samples": lambda rows: [rows.flatten(1)]}
            inputs = torch.cat(compute[self.statistics](inputs.double()), dim=1).float()
        return self.after((inputs - self.centre) / self.scale)


# These follow `statistics.py` column for column, which every export checks.
def _triaxial(windows: Tensor, first_kept: int = 0) -> list[Tensor]:
    columns = []
    for first in range(0, windows.shape[2] - 2, 3):
        axes = windows[:, :, first : first + 3]
        mean = axes.mean(dim=1)
        deviation = _deviation(axes)
        size = (axes * axes).sum(dim=2, keepdim=True).sqrt()
        standard = (axes - mean[:, None]) / (deviation + (deviation <= 0))[:, None]
        correlation = (standard * torch.cat([standard[:, :, 1:], standard[:, :, :1]], dim=2)).mean(dim=1)
        area = ((size[:, 1:] + size[:, :-1]) / 2).sum(dim=1)
        step = (size[:, 1:] - size[:, :-1]).mean(dim=1)
        of_size = [size.mean(dim=1), _deviation(size), area, step]
        columns += [mean, deviation, axes.amax(dim=1), correlation, *of_size][first_kept:]
    return columns


def _full(windows: Tensor) -> list[Tensor]:
    mean = windows.mean(dim=1)
    ordered = windows.sort(dim=1).values
    last = windows.shape[1] - 1
    quartiles = [
        ordered[:, low] + (ordered[:, min(low + 1, last)] - ordered[:, low]) * (rest / 4)
        for low, rest in (divmod(quarter * last, 4) for quarter in range(5))
    ]
    above = (windows > mean[:, None]).double()
    changes = [(signal[:, 1:] - signal[:, :-1]).abs().mean(dim=1) for signal in (windows, above)]
    columns = [mean, _deviation(windows), *quartiles, *changes]
    if windows.shape[2] % 3 == 0:
        columns += _triaxial(windows, 3)
    return columns


def _deviation(windows: Tensor) -> Tensor:
    centred = windows - windows.mean(dim=1, keepdim=True)
    return (centred * centred).mean(dim=1).sqrt()


def _exported(module: nn.Module, example: FloatArray, output: str) -> Any:
    """By `torch.export`, which refuses a branch on the data where a trace would silently take one side."""
    chatter = io.StringIO()
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(chatter),
            redirect_stderr(chatter),
            replaced(nn.GRU, "forward", _gru),
        ):
            program = torch.onnx.export(
                module.eval(),
                (torch.tensor(example),),
                input_names=[INPUT],
                output_names=[output],
                dynamic_shapes=({0: "n"},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"PyTorch cannot export it ({_first_line(error.__cause__ or error)})") from error
    finally:
        logging.disable(before)
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return graph


def _gru(layer: nn.GRU, inputs: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """As ONNX's own operator. PyTorch would trace each step of the window, which takes minutes."""
    directions = 2 if layer.bidirectional else 1
    sequence = inputs.transpose(0, 1) if layer.batch_first else inputs
    length, batch = sequence.shape[:2]
    attributes: dict[str, Any] = {"hidden_size": layer.hidden_size, "linear_before_reset": 1}
    attributes["direction"] = "bidirectional" if layer.bidirectional else "forward"
    last = []
    for number in range(layer.num_layers):
        of_layer = slice(number * directions, (number + 1) * directions)
        weights = [
            torch.stack([_gates_for_onnx(part) for part in parts])
            for parts in zip(*layer.all_weights[of_layer], strict=True)
        ]
        biases = torch.cat(weights[2:], dim=1) if layer.bias else None
        outputs, state = torch.onnx.ops.symbolic_multi_out(
            "GRU",
            (sequence, weights[0], weights[1], biases, None, None if hx is None else hx[of_layer]),
            attributes,
            dtypes=[inputs.dtype] * 2,
            shapes=[(length, directions, batch, layer.hidden_size), (directions, batch, layer.hidden_size)],
            version=_OPSET,
        )
        sequence = outputs.transpose(1, 2).flatten(2)
        last.append(state)
    return sequence.transpose(0, 1) if layer.batch_first else sequence, torch.cat(last)


def _gates_for_onnx(parameter: Any) -> Tensor:
    reset, update, new = parameter.chunk(3)
    return torch.cat([update, reset, new])


def _with_estimator(graph: Any, fitted: "FittedEstimator") -> Any:
    """Puts the estimator after the graph of its statistics."""
    import onnx
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    from .estimators import takes_own_units

    estimator = fitted.estimator
    try:
        converted: Any = convert_sklearn(
            estimator,
            initial_types=[("statistics", FloatTensorType([None, len(fitted.centre)]))],
            target_opset={"": _OPSET, "ai.onnx.ml": 3},
            options={"zipmap": False} if fitted.target_scale is None else None,
        )
    except Exception as error:  # its converters raise whatever they meet
        raise InputError(
            f"skl2onnx cannot convert a {type(estimator).__name__} ({_first_line(error)})"
        ) from error
    prefixed = onnx.compose.add_prefix(converted, "estimator.", rename_inputs=False)
    if fitted.target_scale is None:
        # A class without training windows has no column in the estimator's answer.
        output = OUTPUT
        given = prefixed.graph.output[1].name
        factors = np.eye(fitted.classes)[fitted.columns]
        offset = 0.0
    else:
        output = ESTIMATE
        given = prefixed.graph.output[0].name
        offset, scale = (0.0, 1.0) if takes_own_units(fitted.configuration) else fitted.target_scale
        factors = [[scale]]
    constants = {"factors": np.array(factors, np.float32), "offset": np.array([offset], np.float32)}
    graph.graph.node.extend(
        [*prefixed.graph.node, onnx.helper.make_node("Gemm", [given, *constants], [output])]
    )
    graph.graph.initializer.extend(prefixed.graph.initializer)
    graph.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in constants.items()
    )
    graph.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["n", fitted.classes])
    )
    graph.opset_import.extend(opset for opset in prefixed.opset_import if opset.domain)
    return graph


def _first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")
