"""The built-in models, and the making of users' own."""

from .device import Feed, autocast, describe_environment, limited_threads, numerics, shuns_bfloat16, tensor
from .frozen import (
    FrozenNetwork,
    SavedNetwork,
    Weights,
    are_probabilities,
    logits_of,
    network_outputs,
    snapshot,
    under_prefix,
    well_shaped,
    with_prefix,
)
from .networks import (
    Recurrent,
    build_network,
    make_own,
    modes_kept,
    own_module,
    running,
    size_lazy_layers,
    training,
)
from .packing import pack, unpack
from .portable import INPUT, to_onnx

__all__ = [
    "INPUT", "Feed", "FrozenNetwork", "Recurrent", "SavedNetwork", "Weights", "are_probabilities", "autocast",
    "build_network", "describe_environment", "limited_threads", "logits_of", "make_own", "modes_kept",
    "network_outputs", "numerics", "own_module", "pack", "running", "shuns_bfloat16", "size_lazy_layers",
    "snapshot", "tensor", "to_onnx", "training", "under_prefix", "unpack", "well_shaped", "with_prefix",
]  # fmt: skip
