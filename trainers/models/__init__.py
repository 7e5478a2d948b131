"""The built-in models, and the making of users' own."""

from .device import Feed, autocast, describe_environment, limited_threads, numerics, tensor
from .frozen import FrozenNetwork, Weights, network_logits, snapshot, under_prefix, with_prefix
from .networks import build_network, own_randomness, running, seed_everything

__all__ = [
    "Feed", "FrozenNetwork", "Weights", "autocast", "build_network", "describe_environment",
    "limited_threads", "network_logits", "numerics", "own_randomness", "running", "seed_everything",
    "snapshot", "tensor", "under_prefix", "with_prefix",
]  # fmt: skip
