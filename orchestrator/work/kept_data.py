"""Whether a saved model holds its training examples, as k-NN does. Nothing is loaded or run to tell."""

import io
import re
import zipfile
from collections.abc import Iterator

import numpy as np
import safetensors

from ...trainers import Task

# Where scikit-learn keeps training rows: neighbours, support vectors, kernel methods and label propagation.
_ROW_ATTRIBUTE = re.compile(rb'"(_fit_X|support_vectors_|X_train_|X_fit_|X_|component_indices_)":')


def holds_examples(weights: bytes, file_format: str | None, task: Task | None = None) -> bool:
    """Whether it has a part that is known to keep examples, or an array with a row for each of the `task`'s.

    Only a user's own model is judged by its shapes: a built-in layer may have that size by chance.
    """
    if file_format == "skops":
        with zipfile.ZipFile(io.BytesIO(weights)) as archive:
            if _ROW_ATTRIBUTE.search(archive.read("schema.json")):
                return True
    if task is None or task.configuration.model.code is None:
        return False
    training = len(task.train.starts)
    counts = (training, training + len(task.stopping.starts))
    return any(len(shape) > 1 and shape[0] in counts for shape in _shapes(weights, file_format))


def _shapes(weights: bytes, file_format: str | None) -> Iterator[tuple[int, ...]]:
    if file_format == "safetensors":
        yield from (tuple(tensor["shape"]) for _, tensor in safetensors.deserialize(weights))
    elif file_format == "skops":
        with zipfile.ZipFile(io.BytesIO(weights)) as archive:
            arrays = (name for name in archive.namelist() if name.endswith(".npy"))
            yield from (np.load(io.BytesIO(archive.read(name))).shape for name in arrays)
