"""The demo's recordings: 7 shoulder exercises, by 10 people on both arms, from a watch at 50 Hz.

Burns et al., arXiv 1802.01489. They ship in the seglearn package, under its BSD licence.
"""

import hashlib
import io
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError

_SHA256 = "eb122f23cdf06ef6bd6c6c5312958ec5cf9d038e2e6d457b8081662c75a42537"
_RATE = 50


def watch_frame() -> pd.DataFrame:
    """A row for each sample, with its time, label and groups."""
    try:
        path = Path(str(distribution("seglearn").locate_file("seglearn/data/watch_dataset.npy")))
        content = path.read_bytes()
    except (PackageNotFoundError, OSError) as error:
        raise InputError("The watch recordings are missing. Run `pip install seglearn==1.2.5`.") from error
    if hashlib.sha256(content).hexdigest() != _SHA256:  # it is a pickle, and loading one runs code
        raise InputError(f"{path} is not the known file, and was not loaded. Reinstall seglearn==1.2.5.")
    data = np.load(io.BytesIO(content), allow_pickle=True).item()
    recordings = []
    for values, label, number, right in zip(data["X"], data["y"], data["subject"], data["side"], strict=True):
        groups = {
            "subject": f"s{number:02d}",
            "side": "right" if right else "left",
            "label": data["y_labels"][label],
        }
        frame = pd.DataFrame(values, columns=data["X_labels"])
        recordings.append(
            frame.assign(time=np.arange(len(frame)) / _RATE, recording="_".join(groups.values()), **groups)
        )
    return pd.concat(recordings, ignore_index=True)
