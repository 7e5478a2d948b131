"""Recordings as people keep them, read into one table."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from ...errors import InputError
from ...wording import listed
from ..spec import DataSpec
from ..table import ROLES, Table


def read_table(
    spec: DataSpec, axes: Sequence[str] = (), frame: pd.DataFrame | None = None, *, labelled: bool = True
) -> Table:
    source = "the DataFrame"
    if frame is None:
        if spec.path is None or not spec.path.is_file():
            raise InputError(f"data.path names {spec.path}, which is no file.")
        source = spec.path.name
        parquet = spec.path.suffix == ".parquet"
        frame = pd.read_parquet(spec.path) if parquet else pd.read_csv(spec.path, dtype=str, na_filter=False)
    frame = frame.rename(columns=lambda name: str(name).strip().lower()).reset_index(drop=True)
    names = {"time": "timestamp" if "timestamp" in frame else "time", **spec.columns}
    found = {role: names.get(role, role).lower() for role in ("time", "label", *ROLES, *axes)}
    channels = [c for p in spec.channels for c in frame if fnmatchcase(c, p.lower())]
    needed = [found[role] for role in [*axes, *spec.columns, *["label"] * labelled] if role in found]
    absent = [p for p in spec.channels if not any(fnmatchcase(c, p.lower()) for c in frame)]
    if absent := absent + [name for name in needed if name not in frame]:
        raise InputError(f"{source} has no column {listed(absent)}; it has {listed(frame.columns)}.")
    texts = {
        r: frame[c].astype("str").astype("category") for r, c in found.items() if c in frame and r != "time"
    }
    label = texts.pop("label", pd.Series([None] * len(frame), dtype="str"))
    texts.setdefault("recording", pd.Series([source] * len(frame), dtype="category"))
    time = None
    if found["time"] in frame:
        column = frame[found["time"]]
        dated = column.dtype.kind == "M"
        time = column.dt.as_unit("ns").astype("int64") / 1e9 if dated else pd.to_numeric(column)
    values = frame[channels].apply(pd.to_numeric).to_numpy(np.float32)
    seconds = None if time is None else np.asarray(time, dtype=np.float64)
    return Table(source, tuple(channels), values, seconds, pd.Categorical(label), pd.DataFrame(texts))
