"""One LSTM or GRU layer of many members in Triton. A pass through the whole window is one launch.

A program owns some windows of one member. Its tiles are [units, windows], so that the units are the long
side of each product, as Hopper's wgmma needs. The weights come from the L2 cache at every step, and the state
passes from step to step through the tapes, which have the shapes of `recurrence.Tape`. What needs no
recurrence, such as the products with a layer's inputs, is left to cuBLAS. So any depth and any number of
channels will do.
"""

# Inside a kernel, a `tl.constexpr` stands for its value.
# pyright: reportArgumentType=false, reportOperatorIssue=false, reportCallIssue=false
# pyright: reportIndexIssue=false, reportPossiblyUnboundVariable=false
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .recurrence import Cell, Tape

WINDOWS = 16  # to a program. With 59 members and a batch of 32, that fills the 132 multiprocessors of an H100


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def forward_kernel(
    weights: tl.tensor, bias: tl.tensor, gates: tl.tensor, inner: tl.tensor, outputs: tl.tensor,
    L: tl.constexpr, B: tl.constexpr, H: tl.constexpr, G: tl.constexpr,
    NB: tl.constexpr, NU: tl.constexpr, NK: tl.constexpr, PRODUCTS: tl.constexpr,
) -> None:  # fmt: skip
    """Turns the inputs' part of the `gates` into the gates. Of `inner`, a GRU fills only the last third."""
    member = tl.program_id(0).to(tl.int64)
    b = tl.program_id(1) * NB + tl.arange(0, NB)[None, :]
    for t in range(L):
        before, row = ((member * (L + 1) + t) * B + b) * H, ((member * L + t) * B + b) * G * H
        for first in range(0, H, NU):
            u = first + tl.arange(0, NU)[:, None]
            real = (u < H) & (b < B)
            s0, s1 = tl.zeros((NU, NB), tl.float32), tl.zeros((NU, NB), tl.float32)
            s2, s3 = tl.zeros((NU, NB), tl.float32), tl.zeros((NU, NB), tl.float32)
            for at in range(0, H, NK):
                k = at + tl.arange(0, NK)
                last = tl.load(outputs + before + k[:, None], (k[:, None] < H) & (b < B), 0.0)
                w, known = weights + (member * G * H + u) * H + k[None, :], (u < H) & (k[None, :] < H)
                s0 = tl.dot(tl.load(w, known, 0.0), last, s0, input_precision=PRODUCTS)
                s1 = tl.dot(tl.load(w + H * H, known, 0.0), last, s1, input_precision=PRODUCTS)
                s2 = tl.dot(tl.load(w + 2 * H * H, known, 0.0), last, s2, input_precision=PRODUCTS)
                if G == 4:
                    s3 = tl.dot(tl.load(w + 3 * H * H, known, 0.0), last, s3, input_precision=PRODUCTS)
            gate, own = gates + row + u, bias + member * G * H + u
            g0 = tl.sigmoid(tl.load(gate, real, 0.0) + s0 + tl.load(own, u < H, 0.0))
            g1 = tl.sigmoid(tl.load(gate + H, real, 0.0) + s1 + tl.load(own + H, u < H, 0.0))
            s2 += tl.load(own + 2 * H, u < H, 0.0)
            if G == 4:  # the gates are input, forget, cell and output
                g2 = _tanh(tl.load(gate + 2 * H, real, 0.0) + s2)
                g3 = tl.sigmoid(tl.load(gate + 3 * H, real, 0.0) + s3 + tl.load(own + 3 * H, u < H, 0.0))
                cell = g1 * tl.load(inner + before + u, real, 0.0) + g0 * g2
                output = g3 * _tanh(cell)
                tl.store(inner + before + B * H + u, cell, real)
            else:  # reset, update and new
                g2 = _tanh(tl.load(gate + 2 * H, real, 0.0) + g0 * s2)
                output = g2 + g1 * (tl.load(outputs + before + u, real, 0.0) - g2)
                tl.store(inner + row + 2 * H + u, s2, real)
            tl.debug_barrier()  # several threads may hold one element, and all must have read it
            tl.store(gate, g0, real)
            tl.store(gate + H, g1, real)
            tl.store(gate + 2 * H, g2, real)
            if G == 4:
                tl.store(gate + 3 * H, g3, real)
            tl.store(outputs + before + B * H + u, output, real)
        tl.debug_barrier()  # the next step reads what other threads of this program stored


@triton.jit
def backward_kernel(
    turned: tl.tensor, d_outputs: tl.tensor, carried: tl.tensor, gates: tl.tensor, inner: tl.tensor,
    outputs: tl.tensor, L: tl.constexpr, B: tl.constexpr, H: tl.constexpr, G: tl.constexpr,
    NB: tl.constexpr, NU: tl.constexpr, NK: tl.constexpr, PRODUCTS: tl.constexpr,
) -> None:  # fmt: skip
    """Turns the `gates`, and a GRU's `inner`, into their gradients.

    `carried` [members, batch, H] starts at zero, and holds the gradient that passes the product by.
    """
    member = tl.program_id(0).to(tl.int64)
    b = tl.program_id(1) * NB + tl.arange(0, NB)[None, :]
    recurrent = gates if G == 4 else inner
    for back in range(L):
        t = L - 1 - back
        before, row = ((member * (L + 1) + t) * B + b) * H, ((member * L + t) * B + b) * G * H
        for first in range(0, H, NU):
            u = first + tl.arange(0, NU)[:, None]
            real, gate, carry = (u < H) & (b < B), gates + row + u, carried + (member * B + b) * H + u
            d = tl.load(d_outputs + ((member * L + t) * B + b) * H + u, real, 0.0)
            for at in range(0, G * H, NK):
                k = at + tl.arange(0, NK)
                w = tl.load(
                    turned + (member * H + u) * G * H + k[None, :], (u < H) & (k[None, :] < G * H), 0.0
                )
                there = (k[:, None] < G * H) & (b < B) & (back > 0)
                d = tl.dot(
                    w,
                    tl.load(recurrent + row + B * G * H + k[:, None], there, 0.0),
                    d,
                    input_precision=PRODUCTS,
                )
            g0, g1 = tl.load(gate, real, 0.0), tl.load(gate + H, real, 0.0)
            g2, passed = tl.load(gate + 2 * H, real, 0.0), tl.load(carry, real, 0.0)
            if G == 4:
                g3 = tl.load(gate + 3 * H, real, 0.0)
                squashed = _tanh(tl.load(inner + before + B * H + u, real, 0.0))
                passed += d * g3 * (1 - squashed * squashed)
                d0 = passed * g2 * g0 * (1 - g0)
                d1 = passed * tl.load(inner + before + u, real, 0.0) * g1 * (1 - g1)
                d2, d3 = passed * g0 * (1 - g2 * g2), d * squashed * g3 * (1 - g3)
            else:
                passed += d
                d2 = passed * (1 - g1) * (1 - g2 * g2)
                d0 = d2 * tl.load(inner + row + 2 * H + u, real, 0.0) * g0 * (1 - g0)
                d1, d3 = passed * (tl.load(outputs + before + u, real, 0.0) - g2) * g1 * (1 - g1), d2 * g0
            tl.debug_barrier()
            tl.store(gate, d0, real)
            tl.store(gate + H, d1, real)
            tl.store(gate + 2 * H, d2, real)
            tl.store(carry, passed * g1, real)
            if G == 4:
                tl.store(gate + 3 * H, d3, real)
            else:
                tl.store(inner + row + u, d0, real)
                tl.store(inner + row + H + u, d1, real)
                tl.store(inner + row + 2 * H + u, d3, real)
        tl.debug_barrier()


def constants(length: int, batch: int, hidden: int, gates: int, products: str) -> dict[str, Any]:
    """The kernels' compile-time arguments. A product's sides are at least 16."""
    units = min(128, max(16, triton.next_power_of_2(hidden)))
    return {
        "L": length,
        "B": batch,
        "H": hidden,
        "G": gates,
        "NB": WINDOWS,
        "NU": units,
        "NK": min(32, units),
        "PRODUCTS": products,
    }


def options(hidden: int) -> dict[str, int]:
    return {"num_warps": 8 if hidden > 64 else 4, "num_stages": 2}


def _launch(kernel: Any, products: str, tape: Tape, *others: Tensor) -> None:
    members, length, batch, width = tape.gates.shape
    hidden = tape.outputs.shape[3]
    sizes = constants(length, batch, hidden, width // hidden, products) | options(hidden)
    kernel[members, triton.cdiv(batch, WINDOWS)](*others, tape.gates, tape.inner, tape.outputs, **sizes)


def _forward(products: str, inputs: Tensor, weight_ih: Tensor, weight_hh: Tensor, *biases: Tensor) -> Tape:
    members, length, batch, _ = inputs.shape
    _, width, hidden = weight_hh.shape
    gates = torch.baddbmm(biases[0][:, None], inputs.flatten(1, 2), weight_ih.mT).unflatten(
        1, (length, batch)
    )
    outputs = inputs.new_zeros(members, length + 1, batch, hidden)
    tape = Tape(
        inputs, gates, torch.zeros_like(outputs) if width == 4 * hidden else torch.empty_like(gates), outputs
    )
    _launch(forward_kernel, products, tape, weight_hh, biases[1])
    return tape


def _backward(products: str, tape: Tape, weight_hh: Tensor, d_outputs: Tensor) -> tuple[Tensor, Tensor]:
    members, _, batch, hidden = d_outputs.shape
    others = (weight_hh.mT.contiguous(), d_outputs.contiguous(), d_outputs.new_zeros(members, batch, hidden))
    _launch(backward_kernel, products, tape, *others)
    return tape.gates, tape.gates if weight_hh.shape[1] == 4 * hidden else tape.inner


def triton_cell(precision: str) -> Cell:
    """The passes of an LSTM or GRU, with the products of this `train.precision`."""
    products = "ieee" if precision == "float32" else "tf32"
    return Cell(partial(_forward, products), partial(_backward, products))
