"""The built-in models, and the making of users' own."""

from .device import Feed, autocast, describe_environment, limited_threads, numerics, tensor
from .frozen import FrozenNetwork, Weights, network_logits, snapshot, under_prefix, with_prefix
from .networks import (
    Recurrent,
    build_network,
    make_own,
    own_randomness,
    running,
    seed_everything,
    seeding_ignored,
    training,
)
from .packing import pack, unpack
from .portable import INPUT, to_onnx

__all__ = [
    "INPUT", "Feed", "FrozenNetwork", "Recurrent", "Weights", "autocast", "build_network",
    "describe_environment", "limited_threads", "make_own", "network_logits", "numerics", "own_randomness",
    "pack", "running", "seed_everything", "seeding_ignored", "snapshot", "tensor", "to_onnx", "training",
    "under_prefix", "unpack", "with_prefix",
]  # fmt: skip
