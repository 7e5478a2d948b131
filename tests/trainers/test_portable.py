"""A GRU becomes ONNX's own operator, however long its window."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from trueshift.trainers.models.portable import _exported


class Net(nn.Module):
    def __init__(self, starts, **options):
        super().__init__()
        self.cell = nn.GRU(3, 4, **options)
        self.starts = starts

    def forward(self, windows):
        inputs = windows if self.cell.batch_first else windows.transpose(0, 1)
        state = windows[:, 0, :1].expand(4, -1, 4).contiguous() if self.starts else None
        outputs, last = self.cell(inputs, state)
        outputs = outputs if self.cell.batch_first else outputs.transpose(0, 1)
        return torch.cat([outputs[:, 5], last.mean(0)], dim=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("starts", "options"),
    [
        (False, {"batch_first": True}),
        (True, {"num_layers": 2, "bidirectional": True}),
        (False, {"bias": False, "num_layers": 2}),
    ],
)
def test_a_gru_is_one_node_for_each_layer_and_answers_alike(starts, options):
    network = Net(starts, **options)
    windows = np.random.default_rng(0).normal(size=(7, 300, 3)).astype(np.float32)
    graph = _exported(network, windows[:3], "answers")
    assert [node.op_type for node in graph.graph.node].count("GRU") == network.cell.num_layers
    (answers,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"windows": windows})
    np.testing.assert_allclose(answers, network(torch.tensor(windows)).detach(), atol=1e-5)
