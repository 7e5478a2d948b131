"""Files of cut series (`.ts`), as the UEA and UCR archives publish them.

aeon and sktime read the format too, but would bring a whole toolkit, and hold pandas back.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ...errors import InputError, listed
from .arrays import CASE, case_names
from .files import OWN_FUNCTION, File, open_text

Tags = Mapping[str, Sequence[str]]  # each line of the header, in lower case: its first word -> the others


def series_frame(file: File, encoding: str) -> tuple[pd.DataFrame, IntArray]:
    """The cases of a `.ts` file, and each sample's line. The channels are `dim_1`, `dim_2` and so on."""
    tags: dict[str, list[str]] = {}
    cases, labels, lines = [], [], []
    with open_text(file, encoding) as stream:
        for number, line in enumerate(map(str.strip, stream), start=1):
            if line.startswith("@"):
                tag, *values = line.lower().split()
                tags[tag] = values
            elif "@data" in tags and line and line[0] not in "#%":
                if _is_set(tags, "@timestamps"):
                    raise InputError(f"{file.name} has a time with each value. {OWN_FUNCTION}")
                try:
                    case, label = _case(line, tags)
                    if cases and case.shape[1] != cases[0].shape[1]:
                        raise ValueError("the number of channels differs")
                except ValueError as error:
                    raise InputError(
                        f"{file.name}, row {number} is not a whole case ({error}). If the file was cut "
                        "short, copy it again. Else correct or remove the row."
                    ) from None
                cases.append(case)
                labels.append(label)
                lines.append(number)
    lengths = np.array([len(case) for case in cases], np.int64)
    frame = pd.DataFrame(np.concatenate(cases or [np.zeros((0, 1))])).rename(columns=lambda n: f"dim_{n + 1}")
    frame[CASE] = case_names(file, lengths)
    if _is_set(tags, "@classlabel"):
        frame["label"] = np.repeat(labels, lengths)
    return frame, np.repeat(lines, lengths)


def _is_set(tags: Tags, tag: str) -> bool:
    return list(tags.get(tag, ()))[:1] == ["true"]


def _case(line: str, tags: Tags) -> tuple[FloatArray, str]:
    """The [samples, channels] and the label of one line, which must be as the header declares."""
    fields = line.split(":")
    label = fields.pop().strip() if _is_set(tags, "@classlabel") or _is_set(tags, "@targetlabel") else ""
    classes = tags.get("@classlabel", ())[1:]
    if classes and label.lower() not in classes:
        raise ValueError(f'it ends in "{label[:30]}", and the header declares the classes {listed(classes)}')
    channels = [field.replace("?", "nan").split(",") for field in fields]
    if len({len(channel) for channel in channels}) != 1:
        raise ValueError("it needs equally long channels")
    length = str(len(channels[0]))
    declared = next(iter(tags.get("@serieslength", ())), length)
    if _is_set(tags, "@equallength") and length != declared:
        raise ValueError(f"it has {length} samples, and the header declares {declared}")
    return np.array(channels, np.float32).T, label
