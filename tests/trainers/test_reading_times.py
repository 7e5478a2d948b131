"""Times that are easily read in the wrong unit."""

import datetime

import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

DAY = datetime.datetime(2026, 3, 14, tzinfo=datetime.UTC).timestamp()


def read(columns, **settings):
    frame = pd.DataFrame(columns).assign(label="walk", x=lambda rows: np.arange(len(rows)))
    return read_table(DataSpec(channels=("x",), **settings), frame=frame)


@pytest.mark.parametrize(
    ("columns", "spelling", "expected"),
    [
        ({"Time (min)": [0, 0.01]}, None, [0, 0.6]),
        ({"Time [h]": [0, 0.5]}, None, [0, 1800]),
        ({"time": ["10:00:00:40", "10:00:00:120"]}, None, [36000.04, 36000.12]),
        ({"time": ["10:00:00:40", "10:00:00:44"]}, None, [36000.4, 36000.44]),
        ({"time": ["01:10.5", "01:11"]}, None, [70.5, 71]),
        ({"time": ["59:59", "1:00:00"]}, "%M:%S", [3599, 3600]),
        ({"time": ["10:15", "10:15:01"]}, "%H:%M", [36900, 36901]),
        ({"time": ["2026-03-14 10:15", "2026-03-14 10:16"]}, None, [DAY + 36900, DAY + 36960]),
        ({"time": ["101500", "101501"]}, "%H%M%S", [36900, 36901]),
        ({"date": "14.03.2026", "time": ["10h15", "10h16"]}, "%Hh%M", [DAY + 36900, DAY + 36960]),
        ({"date": 46095, "time": ["00:00:01"]}, None, [DAY + 1]),
        ({"date": datetime.date(2026, 3, 14), "time": [datetime.time(0, 0, 1)]}, None, [DAY + 1]),
    ],
)
def test_each_is_read_as_it_was_meant(columns, spelling, expected):
    np.testing.assert_allclose(read(columns, time_format=spelling).time, expected, rtol=0, atol=1e-6)


def test_two_parts_may_be_minutes_or_hours():
    with pytest.raises(InputError, match=r'"00:01" may be minutes.*data\.time_format'):
        read({"time": ["00:00", "00:01"]})


def test_intervals_have_a_format_of_their_own(tmp_path):
    path, clock = tmp_path / "labels.csv", {"time": np.arange(90.0)}
    path.write_text("start,end,label\n00:01,01:10,run\n")
    with pytest.raises(InputError, match=r"data\.interval_format"):
        read(clock, intervals=path)
    table = read(clock, intervals=path, interval_format="%M:%S")
    assert table.time[table.label == "run"].tolist() == list(range(1, 70))


def test_intervals_take_their_day_from_a_date_column(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("date,start,end,label\n2026-03-15,00:00:01,00:00:03,run\n")
    table = read({"time": DAY + np.r_[0:5, 86400:86405]}, intervals=path)
    assert (table.time[table.label == "run"] - DAY).tolist() == [86401, 86402]
