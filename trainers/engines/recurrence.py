"""The network with a leading axis of members, forward and backward, written out by hand.

Nothing here reads a value back or branches on one, so a CUDA graph can hold it. No operation sums
across members, so a NaN stays with its own. Activations are [members, length, batch, features].
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .state import Shape


@dataclass(frozen=True)
class Tape:
    """What a layer's backward pass needs."""

    inputs: Tensor
    gates: Tensor
    inner: Tensor  # an LSTM's cells, from the zero state on; the recurrent part of a GRU's gates
    outputs: Tensor  # from the zero state on


def lstm_forward(inputs: Tensor, weight_ih: Tensor, weight_hh: Tensor, *biases: Tensor) -> Tape:
    members, length, batch, _ = inputs.shape
    hidden = weight_hh.shape[2]
    bias = biases[0] + biases[1]
    gates = torch.baddbmm(bias[:, None], inputs.flatten(1, 2), weight_ih.mT).unflatten(1, (length, batch))
    cells, outputs = (inputs.new_zeros(members, length + 1, batch, hidden) for _ in range(2))
    i, f, g, o = (gate.unbind(1) for gate in gates.chunk(4, dim=3))
    c = cells.unbind(1)
    h = outputs.unbind(1)
    recurrent = weight_hh.mT
    input_and_forget = gates[..., : 2 * hidden].unbind(1)
    for t, now in enumerate(gates.unbind(1)):
        now.baddbmm_(h[t], recurrent)
        input_and_forget[t].sigmoid_()
        torch.mul(f[t], c[t], out=c[t + 1]).addcmul_(i[t], g[t].tanh_())
        torch.mul(o[t].sigmoid_(), c[t + 1].tanh(), out=h[t + 1])
    return Tape(inputs, gates, cells, outputs)


def lstm_backward(tape: Tape, weight_hh: Tensor, d_outputs: Tensor) -> tuple[Tensor, Tensor]:
    forget, through = (part.unbind(1) for part in _lstm_slopes(tape))
    hidden = weight_hh.shape[2]
    length = len(forget)
    d_gates, d_hidden = tape.gates.unbind(1), d_outputs.unbind(1)
    of_cell = tape.gates.unflatten(3, (4, hidden))[..., :3, :].unbind(1)
    of_output = tape.gates[..., 3 * hidden :].unbind(1)
    d_cell = torch.zeros_like(d_hidden[0])
    for t in reversed(range(length)):
        if t + 1 < length:
            d_hidden[t].baddbmm_(d_gates[t + 1], weight_hh)
            d_cell.mul_(forget[t + 1])
        d_cell.addcmul_(d_hidden[t], through[t])
        of_cell[t].mul_(d_cell[:, :, None])
        of_output[t].mul_(d_hidden[t])
    return tape.gates, tape.gates


def _lstm_slopes(tape: Tape) -> tuple[Tensor, Tensor]:
    """Does for all times at once what needs no gradient, which leaves five operations to a time step.

    Each gate is replaced by the slope of the cell (for the output gate: of the output) in its
    pre-activation. Returns the cell's slope in the cell before, and the output's slope in the cell.
    """
    i, f, g, o = tape.gates.chunk(4, dim=3)
    outputs = tape.outputs[:, 1:]
    forget = f.clone()
    through = tape.inner[:, 1:].tanh()
    torch.addcmul(o, outputs, through, value=-1, out=through)  # o (1 - tanh² c)
    torch.addcmul(outputs, outputs, o, value=-1, out=o)  # tanh c · o (1 - o)
    f.addcmul_(forget, forget, value=-1).mul_(tape.inner[:, :-1])  # c before · f (1 - f)
    added = i * g
    torch.addcmul(i, added, g, value=-1, out=g)  # i (1 - g²)
    torch.addcmul(added, added, i, value=-1, out=i)  # g · i (1 - i)
    return forget, through


def gru_forward(inputs: Tensor, weight_ih: Tensor, weight_hh: Tensor, *biases: Tensor) -> Tape:
    members, length, batch, _ = inputs.shape
    hidden = weight_hh.shape[2]
    gates = torch.baddbmm(biases[0][:, None], inputs.flatten(1, 2), weight_ih.mT).unflatten(
        1, (length, batch)
    )
    inner = biases[1][:, None, None].repeat(1, length, batch, 1)
    outputs = inputs.new_zeros(members, length + 1, batch, hidden)
    r, z, n = (gate.unbind(1) for gate in gates.chunk(3, dim=3))
    both = gates[..., : 2 * hidden].unbind(1)
    inner_both, inner_n = (part.unbind(1) for part in inner.split(2 * hidden, dim=3))
    h = outputs.unbind(1)
    recurrent = weight_hh.mT
    for t, now in enumerate(inner.unbind(1)):
        now.baddbmm_(h[t], recurrent)
        both[t].add_(inner_both[t]).sigmoid_()
        torch.lerp(n[t].addcmul_(r[t], inner_n[t]).tanh_(), h[t], z[t], out=h[t + 1])
    return Tape(inputs, gates, inner, outputs)


def gru_backward(tape: Tape, weight_hh: Tensor, d_outputs: Tensor) -> tuple[Tensor, Tensor]:
    update = _gru_slopes(tape).unbind(1)
    d_inner, d_hidden = tape.inner.unbind(1), d_outputs.unbind(1)
    by_gate = tape.inner.unflatten(3, (3, -1)).unbind(1)
    for t in reversed(range(len(update))):
        if t + 1 < len(update):
            d_hidden[t].baddbmm_(d_inner[t + 1], weight_hh).addcmul_(d_hidden[t + 1], update[t + 1])
        by_gate[t].mul_(d_hidden[t][:, :, None])
    tape.gates.unflatten(3, (3, -1)).mul_(d_outputs[:, :, :, None])
    return tape.gates, tape.inner


def _gru_slopes(tape: Tape) -> Tensor:
    """Replaces both parts of each gate by the output's slope in them. Returns the update gate."""
    r, z, n = tape.gates.chunk(3, dim=3)
    inner_r, inner_z, inner_n = tape.inner.chunk(3, dim=3)
    update = z.clone()
    rest = 1 - z
    torch.sub(tape.outputs[:, :-1], n, out=inner_z).mul_(update).mul_(rest)  # (h before - n) z (1 - z)
    torch.addcmul(rest, rest, n.square_(), value=-1, out=n)  # (1 - z) (1 - n²)
    torch.addcmul(r, r, r, value=-1, out=inner_r).mul_(inner_n).mul_(n)
    torch.mul(n, r, out=inner_n)
    r.copy_(inner_r)
    z.copy_(inner_z)
    return update


@dataclass(frozen=True)
class Cell:
    """The two passes through one layer.

    `backward` uses up its tape and `d_outputs`, and returns the gradients of the gates' two parts: that from
    the layer's input, and the recurrent one.
    """

    forward: Callable[..., Tape]
    backward: Callable[[Tape, Tensor, Tensor], tuple[Tensor, Tensor]]


CELLS = {"lstm": Cell(lstm_forward, lstm_backward), "gru": Cell(gru_forward, gru_backward)}


@dataclass(frozen=True)
class Dropout:
    between: Tensor  # [members, layers - 1, length, batch, hidden]
    last: Tensor  # [members, batch, hidden]


def forward(
    cell: Cell, shape: Shape, flat: Tensor, windows: Tensor, dropout: Dropout | None
) -> tuple[Tensor, Tensor, list[Tape]]:
    """The logits [members, batch, classes], the head's input, and each layer's tape."""
    weights = shape.named(flat)
    tapes = []
    inputs = windows
    for layer in range(shape.layers):
        if layer and dropout is not None:
            inputs = inputs * dropout.between[:, layer - 1]
        tapes.append(cell.forward(inputs, *_of_layer(weights, layer)))
        inputs = tapes[-1].outputs[:, 1:]
    last = inputs[:, -1] if dropout is None else inputs[:, -1] * dropout.last
    return torch.baddbmm(weights["head.bias"][:, None], last, weights["head.weight"].mT), last, tapes


def backward(
    cell: Cell,
    shape: Shape,
    flat: Tensor,
    d_logits: Tensor,
    last: Tensor,
    tapes: list[Tape],
    dropout: Dropout | None,
) -> Tensor:
    """The gradient [members, parameters]. It uses the tapes up."""
    weights = shape.named(flat)
    parts = [d_logits.mT @ last, d_logits.sum(dim=1)]
    d_last = d_logits @ weights["head.weight"]
    d_outputs = torch.zeros_like(tapes[-1].outputs[:, 1:])
    d_outputs[:, -1] = d_last if dropout is None else d_last * dropout.last
    for layer in reversed(range(shape.layers)):
        tape = tapes.pop()
        weight_ih, weight_hh, _, _ = _of_layer(weights, layer)
        d_gates, d_recurrent = (part.flatten(1, 2) for part in cell.backward(tape, weight_hh, d_outputs))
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
