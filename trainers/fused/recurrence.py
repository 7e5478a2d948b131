"""The network with a leading axis of members, forward and backward, written out by hand.

Nothing here reads a value back or branches on one, so a CUDA graph can hold it. No operation sums
across members, so a NaN stays with its own. Activations are [members, length, batch, features].
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cells import Tape, gru_backward, gru_forward, lstm_backward, lstm_forward
from .state import Shape


@dataclass(frozen=True)
class Dropout:
    between: Tensor  # [members, layers - 1, length, batch, hidden]
    last: Tensor  # [members, batch, hidden]


def forward(
    shape: Shape, flat: Tensor, windows: Tensor, dropout: Dropout | None
) -> tuple[Tensor, Tensor, list[Tape]]:
    """The logits [members, batch, classes], the head's input, and each layer's tape."""
    weights, tapes, inputs = shape.named(flat), [], windows
    layer_forward = lstm_forward if shape.cell == "lstm" else gru_forward
    for layer in range(shape.layers):
        if layer and dropout is not None:
            inputs = inputs * dropout.between[:, layer - 1]
        tapes.append(layer_forward(inputs, *_of_layer(weights, layer)))
        inputs = tapes[-1].outputs[:, 1:]
    last = inputs[:, -1] if dropout is None else inputs[:, -1] * dropout.last
    return torch.baddbmm(weights["head.bias"][:, None], last, weights["head.weight"].mT), last, tapes


def backward(
    shape: Shape, flat: Tensor, d_logits: Tensor, last: Tensor, tapes: list[Tape], dropout: Dropout | None
) -> Tensor:
    """The gradient [members, parameters]. It uses the tapes up."""
    weights = shape.named(flat)
    layer_backward = lstm_backward if shape.cell == "lstm" else gru_backward
    parts = [d_logits.mT @ last, d_logits.sum(dim=1)]
    d_last = d_logits @ weights["head.weight"]
    d_outputs = torch.zeros_like(tapes[-1].outputs[:, 1:])
    d_outputs[:, -1] = d_last if dropout is None else d_last * dropout.last
    for layer in reversed(range(shape.layers)):
        tape, (weight_ih, weight_hh, _, _) = tapes.pop(), _of_layer(weights, layer)
        d_gates, d_recurrent = (part.flatten(1, 2) for part in layer_backward(tape, weight_hh, d_outputs))
        d_weight_ih = d_gates.mT @ tape.inputs.flatten(1, 2)
        d_weight_hh = d_recurrent.mT @ tape.outputs[:, :-1].flatten(1, 2)
        parts = [d_weight_ih, d_weight_hh, d_gates.sum(dim=1), d_recurrent.sum(dim=1), *parts]
        if layer:
            d_outputs = (d_gates @ weight_ih).view(tape.inputs.shape)
            if dropout is not None:
                d_outputs *= dropout.between[:, layer - 1]
    return torch.cat([part.flatten(1) for part in parts], dim=1)


def _of_layer(weights: dict[str, Tensor], layer: int) -> list[Tensor]:
    """Copies: within the flat vector, a member's matrices are not aligned as the fast products need."""
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    return [weights[f"cell.{name}_l{layer}"].contiguous() for name in names]
