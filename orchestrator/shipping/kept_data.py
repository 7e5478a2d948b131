"""Whether a saved model holds its training examples, as k-NN does. Nothing is loaded or run to tell."""

import io
import json
import zipfile
from collections.abc import Iterator

import numpy as np
import safetensors

# Where scikit-learn keeps training rows: neighbours, support vectors, kernel methods and label propagation.
_ROW_ATTRIBUTES = frozenset({"_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_", "component_indices_"})


def keeps_rows(weights: bytes, file_format: str | None) -> bool:
    """Whether some part of a stored estimator is one that is known to keep training rows."""
    if file_format != "skops":
        return False
    names: set[str] = set()
    with zipfile.ZipFile(io.BytesIO(weights)) as archive:
        json.loads(archive.read("schema.json"), object_hook=lambda node: names.update(node))
    return bool(names & _ROW_ATTRIBUTES)


def has_row_for_each(weights: bytes, file_format: str | None, examples: int) -> bool:
    """Whether one of the saved arrays has a row for each of so many training examples."""
    return any(len(shape) > 1 and shape[0] == examples for shape in _shapes(weights, file_format))


def _shapes(weights: bytes, file_format: str | None) -> Iterator[tuple[int, ...]]:
    if file_format == "safetensors":
        yield from (tuple(tensor["shape"]) for _, tensor in safetensors.deserialize(weights))
    elif file_format == "skops":
        with zipfile.ZipFile(io.BytesIO(weights)) as archive:
            arrays = (name for name in archive.namelist() if name.endswith(".npy"))
            yield from (np.load(io.BytesIO(archive.read(name))).shape for name in arrays)
