"""What parses well and still is no sample, and the settings that mend it."""

import numpy as np
import pandas as pd
import pytest
from recordings import shared, walks

from trueshift.trainers.data.reading import clock_channels, read_table, refuse_clocks
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

NOISE = np.random.default_rng(0).normal(0, 3, (400, 3)).round(2)


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def read(folder, files, channels=("*",), **settings):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return read_table(DataSpec(str(folder), channels=channels, **settings), labelled=False)


@pytest.mark.parametrize(
    ("above", "width", "rate", "rows"),
    [
        ([1710000000.0, 32.0], 3, None, 2),
        ([1710000000.0, 4.0], 1, None, 2),
        ([4.0], 3, 4, 1),
        ([200], 3, None, 1),
    ],
)
def test_a_start_and_a_rate_above_the_samples(tmp_path, above, width, rate, rows):
    files = dict.fromkeys(["a.csv", "b.csv"], lines([*([v] * width for v in above), *NOISE[:, :width]]))
    with pytest.raises(InputError, match=rf"a\.csv, rows? 1.*data\.skip_rows to {rows}\..*b\.csv"):
        read(tmp_path, files, row_rate=rate, bad_rows="skip")
    files["b.csv"] = files["b.csv"].replace("\n", "\n\n", 1)
    values = read(tmp_path, files, row_rate=rate, skip_rows=rows).values
    np.testing.assert_allclose(values, np.tile(NOISE[:, :width], (2, 1)), rtol=1e-6)


@pytest.mark.parametrize("mend", [{"missing": ["-9999"]}, {"bad_rows": "skip"}, {"trust": "Y"}])
def test_a_wild_value(tmp_path, mend):
    values = NOISE.copy()
    values[[7, 90], 1] = -9999
    files = {"a.csv": "x,y,z\n" + lines(values), "b.csv": "x,y,z\n" + lines(NOISE)}
    with pytest.raises(InputError, match=r'^a\.csv, channel "y", row 9: -9999 .*data\.missing'):
        read(tmp_path, files)
    missing = np.argwhere(np.isnan(read(tmp_path, files, **mend).values)).tolist()
    assert missing == ([] if "trust" in mend else [[7, 1], [90, 1]])


def test_long_tails_impacts_and_rare_events_are_not_wild():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"energy": random.lognormal(0, 4, 5000), "impact": random.normal(0, 30, 5000)})
    frame.loc[:4, "impact"] = [200, 900, 4000, 16000, 700]
    frame["event"] = 5000.0 * (frame.index % 1000 == 0)
    table = read_table(DataSpec(channels="*"), frame=frame, labelled=False)
    assert table.values.max(axis=0)[1:].tolist() == [5000, 16000]


ROW = np.arange(2000)
JITTER = np.random.default_rng(0).uniform(0, 2, len(ROW)).cumsum()


@pytest.mark.parametrize(
    "clock",
    [ROW, ROW % 16, ROW % 100 / 50, ROW // 50, 5000 - ROW, JITTER, 1.7e12 + 20 * ROW, 7.2e12 + 5e7 * JITTER],
    ids=["row", "packet", "trials", "seconds", "countdown", "jitter", "epoch", "uptime"],
)
def test_a_clock_or_a_counter_under_any_name(clock):
    frame = pd.DataFrame({"a": np.sin(ROW / 90), "b": clock, "c": np.tile(NOISE[:, 0], 5).cumsum(), "d": 1})
    table = read_table(spec := DataSpec(channels="*"), frame=frame, labelled=False)
    assert list(clock_channels(table)) == ["b"]
    with pytest.raises(InputError, match=r"b runs on like a clock.*data\.trust"):
        refuse_clocks(table, spec)
    refuse_clocks(table, DataSpec(trust=("b",)))


def test_made_up_walks_raise_no_alarm():
    assert clock_channels(read_table(DataSpec(channels="[xyz]"), frame=walks())) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("tyrex_phones", "*_[xyz]"),
        ("uji_mag", "mag_*"),
        ("emg_30days", "emg*"),
        ("uji_wifi_25months", "*ap*"),
        ("geotec_phone_watch", "*_[xyz]"),
        ("hapt", "*_[xyz]"),
    ],
)
def test_clean_recordings_raise_no_alarm(name, channels):
    assert clock_channels(read_table(DataSpec(shared(name), channels=channels))) == {}


def log(names, rows=60):
    body = [(n / 50, name, n + 100 * place) for n in range(rows) for place, name in enumerate(names)]
    return pd.DataFrame(body, columns=["time", "kind", "x"])


@pytest.mark.parametrize(
    ("frame", "column"),
    [
        (log(["TYPE_ACCELEROMETER", "TYPE_GYROSCOPE"]), "kind"),
        (log(["ankle", "chest"]), "kind"),
        (log([1, 4]).rename(columns={"kind": "sensor"}), "sensor"),
        (log(["acc", "gyro"], 400).sort_values("kind", kind="stable"), "kind"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sensors_in_one_column_get_channels_of_their_own(tmp_path, frame, column, suffix):
    getattr(frame, f"to_{suffix}")(tmp_path / f"a.{suffix}", index=False)
    with pytest.raises(InputError, match=rf'column "{column}".*data\.columns\.sensor'):
        read(tmp_path, {}, ("x",))
    table = read(tmp_path, {}, ("*_x",), columns={"sensor": column})
    np.testing.assert_allclose(table.values, np.arange(len(frame) // 2)[:, None] + [0, 100], atol=1e-3)
    assert len(read(tmp_path, {}, ("x",), columns={"sensor": ""}).values) == len(frame)


def test_each_recording_of_a_log_is_aligned_by_itself():
    one = log(["acc", "mag"])
    frame = pd.concat(
        [one.assign(subject="a", label="sit"), one.assign(subject="b", label="run", x=-one["x"])]
    )
    table = read_table(DataSpec(channels="*_x", columns={"sensor": "kind"}), frame=frame)
    assert (list(table.groups["subject"][[0, 60]]), list(table.label[[0, 60]])) == (
        ["a", "b"],
        ["sit", "run"],
    )
    np.testing.assert_allclose(table.values[[1, 61]], [[1, 101], [-1, -101]], atol=1e-3)


def test_no_channel_of_a_log_is_lost_to_its_spelling():
    frame = log(["acc", "mag"]).assign(x=lambda rows: "(" + rows["x"].astype(str) + ")")
    table = read_table(DataSpec(channels="*_x", columns={"sensor": "kind"}), frame=frame, labelled=False)
    assert table.values[1].tolist() == [-1, -101]


def test_files_of_two_sensors_share_no_channel(tmp_path):
    files = {"s1_accel.csv": "x\n1\n", "s1_gyro.csv": "x\n2\n", "old/s2_accel.csv": "x\n3\n"}
    with pytest.raises(InputError, match=r"rotation rate in s1_gyro\.csv.*data\.exclude"):
        read(tmp_path, files)
    table = read(tmp_path, files, exclude=("**/*gyro*", "old", "absent"))
    assert (table.values.tolist(), table.counts) == ([[1]], {"files excluded": 2})
    assert 'No file fits "absent" (data.exclude).' in table.notes


def test_all_faults_are_told_at_once_and_can_be_skipped(tmp_path):
    good = "time,x\n00:00:01,1\n00:00:02,2\n00:00:03,3\n"
    bad = ["00:00:04,low", "Time,4", "00:00:04,4,4"]
    files = {f"{n}.csv": f"{good}{bad[n % 3]}\n" for n in range(15)}
    with pytest.raises(InputError, match="15 files cannot be read") as raised:
        read(tmp_path, files)
    assert all(f" {name}" in str(raised.value) for name in files)
    table = read(tmp_path, files, bad_rows="skip")
    assert (np.isfinite(table.values[:, 0]) & np.isfinite(table.time)).sum() == 45
    assert table.counts == {"unreadable cells taken as missing": 10, "rows with too many fields skipped": 5}
    named = read(tmp_path, files, missing=("low", "Time"), exclude=[f"{n}.csv" for n in range(2, 15)])
    assert (np.isnan(named.values).sum(), np.isnan(named.time).sum()) == (1, 1)


def test_skipping_bad_rows_does_not_hide_a_wrong_column(tmp_path):
    with pytest.raises(InputError, match="is not a number"):
        read(tmp_path, {"a.csv": "x,y\n1,a\n2,b\n"}, bad_rows="skip")


def test_only_copies_of_one_subject_and_label_are_dropped():
    owners = [("1", "a", "sit"), ("2", "a", "sit"), ("3", "b", "sit"), ("4", "a", "run")]
    frame = pd.concat(
        pd.DataFrame({"x": NOISE[:, 0], "recording": r, "subject": s, "label": c}) for r, s, c in owners
    )
    table = read_table(DataSpec(channels="x", copies="drop"), frame=frame)
    assert list(table.groups["recording"].unique()) == ["1", "3", "4"]
    assert table.counts == {"copies of recordings dropped": 1}
