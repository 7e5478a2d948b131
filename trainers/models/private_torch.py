"""All that trueshift uses of PyTorch beyond its public interface, each with the reason.

`tests/orchestrator/test_private_names.py` fails when one of these changes.
"""

import torch


def onednn_has_bfloat16() -> bool:
    """Whether oneDNN can compute in bfloat16 on this CPU.

    It is handed every LSTM, and raises on a CPU that lacks the instructions. No public call tells beforehand.
    """
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
