"""A fitted forest as a few long arrays. skops takes half as long as the fit to store its trees one by one."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor


def is_forest(estimator: Any) -> bool:
    """A subclass may hold more in its trees."""
    return type(estimator) in (RandomForestClassifier, RandomForestRegressor)


def packed_forest(forest: Any) -> dict[str, Any]:
    """All that `unpacked_forest` needs. The first tree stays, as a pattern for the others."""
    states = [tree.tree_.__getstate__() for tree in forest.estimators_]
    nodes = np.concatenate([state["nodes"] for state in states])
    pattern = copy(forest)
    pattern.estimators_ = forest.estimators_[:1]
    return {
        "pattern": pattern,
        "nodes": {name: _narrowed(nodes[name]) for name in nodes.dtype.names or ()},
        "values": np.concatenate([state["values"] for state in states]),
        "sizes": np.array([state["node_count"] for state in states]),
        "depths": np.array([state["max_depth"] for state in states]),
        "seeds": np.array([tree.random_state for tree in forest.estimators_]),
    }


def unpacked_forest(packed: Mapping[str, Any]) -> Any:
    """The forest that was packed, number for number."""
    forest = packed["pattern"]
    (pattern,) = forest.estimators_
    kind, arguments, state = pattern.tree_.__reduce__()
    nodes = np.zeros(len(packed["values"]), state["nodes"].dtype)
    for name, column in packed["nodes"].items():
        nodes[name] = column
    ends = np.cumsum(packed["sizes"]).tolist()
    forest.estimators_ = []
    for start, end, depth, seed in zip([0, *ends[:-1]], ends, packed["depths"], packed["seeds"], strict=True):
        own = {"nodes": nodes[start:end], "values": packed["values"][start:end]}
        tree = copy(pattern)
        tree.random_state = int(seed)
        tree.tree_ = kind(*arguments)
        tree.tree_.__setstate__(own | {"node_count": len(own["nodes"]), "max_depth": int(depth)})
        forest.estimators_.append(tree)
    return forest


def _narrowed(column: np.ndarray) -> np.ndarray:
    """In the smallest type that holds it exactly, since compressing takes time by the byte."""
    for kind in (np.int16, np.int32):
        with np.errstate(invalid="ignore"):
            narrow = column.astype(kind)
        if column.itemsize > narrow.itemsize and np.array_equal(narrow, column):
            return narrow
    return np.ascontiguousarray(column)
