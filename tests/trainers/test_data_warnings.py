import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.data.checks import cue_concerns, table_concerns
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples
from trueshift.trainers.data.spec import DataSpec


def honest():
    """Good sensors: acc_y tells the classes well, and gravity lies on another axis of each device."""
    rng, row = np.random.default_rng(0), np.arange(2400)
    kind, watch = row // 200 % 3, row >= 1200
    return pd.DataFrame(
        {
            "time": row % 200 / 50,
            "recording": row // 200,
            "device": np.where(watch, "watch", "phone"),
            "label": np.array(["sit", "walk", "run"])[kind],
            "acc_x": rng.normal(9.8 * watch, 0.3),
            "acc_y": rng.normal(kind, 0.3),
            "acc_z": rng.normal(9.8 * ~watch, 0.3),
        }
    )


def warnings_of(frame):
    table = read_table(DataSpec(channels=("*",)), frame=frame)
    return [one.text for one in (*table_concerns(table), *cue_concerns(Samples.of(table), True))]


def test_honest_data_gets_none():
    assert warnings_of(honest()) == []


def on_watch(frame, columns, factor):
    frame.loc[frame["device"] == "watch", columns] *= factor
    return frame


def first_as(frame, column, value):
    frame.loc[:199, column] = value
    return frame


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda f: on_watch(f, ["acc_x", "acc_y", "acc_z"], 1 / 9.8), "times as large on phone as on watch"),
        (lambda f: on_watch(f, ["time"], 0.5), "phone 50 Hz and watch 100 Hz"),
        (lambda f: f.assign(pos_x=f["acc_y"] + f["time"]), "pos_x alone says much about the label"),
        (lambda f: f.assign(code=f["recording"] % 3), "code gives the label away"),
        (lambda f: first_as(f, "label", "S it"), '"S it" and "sit" differ only'),
        (lambda f: first_as(f, "label", "NaN"), 'The label "NaN" counts as a class'),
        (lambda f: first_as(f, "device", "Phone"), '"Phone" and "phone" differ only'),
        (lambda f: first_as(f.assign(subject="007"), "subject", "7.0"), '"007" and "7.0" differ only'),
        (lambda f: f.assign(time=f["time"] // 1), "Most timestamps repeat"),
    ],
)
def test_each_trap_gets_one_warning(change, expected):
    (warning,) = warnings_of(change(honest()))
    assert expected in warning
