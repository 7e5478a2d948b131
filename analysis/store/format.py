"""Where each fact stands in MLflow, and how it is spelt. docs/reference/store.md describes the same."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

from ..errors import StoreError
from ..tables import HELDOUT

VERSION = 3
VERSION_TAG = "trueshift.format"  # on the experiment
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
POINTER = "tracking.json"  # stands in the folder instead of the store, where that is on a server
OUTBOX = "outbox"  # beside it: the writes that the store does not have yet
PRIVATE = "private"  # beside the store, and no part of it: what only the study's owner may read
REPORT = "report.html"
# Every MLflow run of ours has a kind. Only FINISHED runs count: that status is written last.
KIND = "trueshift.kind"
TRAINING = "training"
IMPORTED = "imported"  # the engine of a run made elsewhere; in a table of scores also its data and split
DECLARATION = "declaration"
# These two kinds only show what the others hold.
STUDY, ENSEMBLE = "study", "ensemble"
VIEW = "trueshift.view"  # tells a run of these kinds from the others of its kind
# Our saved views of the UI's table: of the runs that chose the candidate, and of all that hold out groups.
CHOICE_TABLE, TABLE = "trueshift-choice", "trueshift"
CONFUSION = "confusion.html"
DESCRIPTION = "mlflow.note.content"
LONGEST_TAG = 8000
NUMBER = "trueshift.number"  # orders the documents of one kind
FOLDER = "trueshift.folder"  # on a server: the id of the study's folder that made a declaration
DOCUMENT = "document.json"  # the content of a run that is no training, such as a declaration
RECORD = "record.json"
WEIGHTS = {"safetensors": "weights.safetensors", "skops": "estimator.skops"}  # by file format
CHECKPOINT = "checkpoint.safetensors"
# A training's tags, under these plain names so that they read well as columns in the MLflow UI.
TEXT_TAGS = ("run_key", "config_hash", "stage", "role", "outcome", "data", "split", "engine", "device")
WHOLE_TAGS = ("repeat", "attempt", "seed")  # tags, because a metric is a float and would round a seed
# The scorings with a support: of the adapted model, of one that was trained on the support alone, and of the
# support's usual answer.
ADAPTED, ALONE, USUAL = SUPPORTED = ("adapted", "alone", "usual")
CURVES = ("train_loss", "stopping_loss", "stopping_accuracy", "lr")
# With a key after it, the tag of a scoring's summary. It is written after the scoring's file and metrics.
SCORING_TAG = "trueshift.scoring."
_LONGEST_PARAM = 6000
T = TypeVar("T")


def scoring_file(key: str) -> str:
    return f"scorings/{key}.npz"


def signals_file(data: str, config_hash: str) -> str:
    """Some windows of the data with this fingerprint, as that configuration cuts them.

    It stands in the private folder. In format 2, or with `tracking.windows`, it is on a declaration's run.
    """
    return f"signals/{data}-{config_hash}.npz"


def withheld_file(weights: str) -> str:
    """In the private folder: the weights with this hash, which hold training examples."""
    return f"weights/{weights}"


def known_file(data: str, config_hash: str) -> str:
    """On a declaration's run: the figures of those windows that `drift` compares with."""
    return f"figures/{data}-{config_hash}.npz"


def comparison_file(*sides: Any) -> str:
    """On a declaration's run: how some scored signals differ from the training ones. `sides` say which."""
    return f"figures/{file_hash(json.dumps(sides, sort_keys=True).encode())[:16]}.json"


def file_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def metric_name(key: str, measure: str) -> str:
    """Held-out measures go by their bare names."""
    return measure if key == HELDOUT else f"{key}/{measure}"


def own_curve(name: str) -> str:
    """The metric of a further loss that a user's recipe reports."""
    return f"reported.{encode_name(name)}"


def campaign_key(campaign: str, digest: str) -> str:
    """Legal in a tag, a metric and a file name. The digest tells apart what the spelling loses."""
    return f"later-{re.sub(r'[^A-Za-z0-9]+', '-', campaign).strip('-')[:40]}-{digest[:10]}"


def encode_name(name: str) -> str:
    """MLflow refuses most punctuation in keys, and anything that looks like a relative path."""
    return re.sub(r"[^\w\-. ]|^\.|_(?=x[0-9a-f]+_)", lambda match: f"_x{ord(match[0]):x}_", name)


def decode_name(name: str) -> str:
    return re.sub(r"_x([0-9a-f]+)_", lambda match: chr(int(match[1], 16)), name)


def encode_value(value: Any) -> str:
    """JSON, except that text stands bare unless it could be taken for something else, as `7` could."""
    bare = isinstance(value, str) and decode_value(value) == value
    text = value if bare else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return text if len(text) <= _LONGEST_PARAM else f"{text[:200]}… (whole in {RECORD})"


def encode_params(values: Mapping[str, Any]) -> dict[str, str]:
    return {encode_name(name): encode_value(value) for name, value in values.items()}


def as_text(lines: Iterable[str]) -> str:
    """A run's description. Indented, it is a code block to the UI's Markdown, so users' names stay text."""
    return "\n".join("    " + " ".join(line.splitlines()) for line in lines)


def decode_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def to_json(document: Any) -> bytes:
    """One of the store's dataclasses as JSON."""
    return _adapter(type(document)).dump_json(document, indent=1)


def from_json(kind: type[T], data: bytes | str, upgrade: Callable[[Any], Any] = lambda tree: tree) -> T:
    """The dataclass that `to_json` wrote. `upgrade` brings the tree of an older format up to date."""
    try:
        return _adapter(kind).validate_python(upgrade(json.loads(data)))
    except ValueError as error:
        raise StoreError(f"A stored {kind.__name__} is damaged: {error}") from error


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """A compressed `.npz` without any pickle."""
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes, what: str, *needed: str) -> dict[str, Any]:
    """What `pack_arrays` was given. `what` names the file if it is damaged, or lacks a `needed` array."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            return {name: file[name] for name in dict.fromkeys([*needed, *file])}
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise StoreError(f"A stored {what} is damaged: {error}") from error


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def all_windows(key: str) -> str:
    """The key of the scoring that also has the windows which mix labels, each under its commonest."""
    return f"all-{key}"


def without_support(key: str) -> str:
    """The key of the same test set's scoring by the model as it was trained."""
    return re.sub(r"--[a-z]+-[\d.e+]+-\w+$", "", key)
