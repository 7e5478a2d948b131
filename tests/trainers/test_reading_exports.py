"""Phone exports: a file per sensor, each on its own clock."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

EXPORTS = Path(__file__).parents[3] / "shared" / "data" / "exports"
EPOCH = 1_700_000_000


def phyphox(folder, pause_at=None, signal=lambda t: t, **formatting):
    (folder / "meta").mkdir(parents=True)
    for sensor, word, rate, lag in (("Accelerometer", "Acceleration ", 100, 0), ("Gyroscope", "", 50, 0.003)):
        time = lag + np.arange(4 * rate) / rate
        axes = {f"{word}{axis} (m/s^2)": signal(time) + shift for shift, axis in enumerate("xyz")}
        pd.DataFrame({"Time (s)": time, **axes}).to_csv(folder / f"{sensor}.csv", index=False, **formatting)
    events = [("START", 0.0, EPOCH + 0.0)]
    if pause_at:
        events += [("PAUSE", pause_at, EPOCH + pause_at), ("START", pause_at, EPOCH + 100.0)]
    log = pd.DataFrame(events, columns=["event", "experiment time", "system time"])
    log.to_csv(folder / "meta/time.csv", index=False, **formatting)
    (folder / "meta/device.csv").write_text(
        '"property","value"\n"version","1.1"\n"deviceModel","iPhone14,5"\n'
    )
    return folder


def sensor_logger(folder, gap=(0, 0)):
    folder.mkdir(parents=True)
    for sensor, lag in (("Accelerometer", 0.1), ("Gyroscope", 0.207)):
        time = lag + np.arange(200) / 50
        time = time[(time < gap[0]) | (time > gap[1]) | (sensor == "Accelerometer")]
        clock = {"time": EPOCH * 10**9 + np.round(time * 1e9).astype(np.int64), "seconds_elapsed": time}
        pd.DataFrame(clock | {"z": time + 2, "y": time + 1, "x": time}).to_csv(
            folder / f"{sensor}.csv", index=False
        )
    (folder / "Metadata.csv").write_text(
        "version,device name,sensors\n3,Pixel 7,Accelerometer|Gyroscope|Light"
    )
    (folder / "Annotation.csv").touch()
    (folder / "Light.csv").touch()
    return folder


def read(path, channels=("acc*", "gyro*"), **settings):
    return read_table(DataSpec(path, channels=channels, **settings), labelled=False)


@pytest.mark.parametrize(
    ("make", "rate", "device"),
    [
        (phyphox, 100, "iPhone14,5"),
        (lambda folder: phyphox(folder, sep=";", decimal=","), 100, "iPhone14,5"),
        (sensor_logger, 50, "Pixel 7"),
    ],
)
def test_sensors_share_one_clock_in_x_y_z_order(tmp_path, make, rate, device):
    table = read(make(tmp_path / "walk"))
    assert table.channels == tuple(
        f"{sensor}_{axis}" for sensor in ("accelerometer", "gyroscope") for axis in "xyz"
    )
    np.testing.assert_allclose(np.diff(table.time), 1 / rate, atol=1e-5)
    np.testing.assert_allclose(table.values, (table.time - EPOCH)[:, None] + [0, 1, 2, 0, 1, 2], atol=1e-4)
    assert table.groups.drop_duplicates().to_numpy().tolist() == [["walk", device]]


@pytest.mark.parametrize("rate", [None, 20])
def test_nothing_crosses_a_pause(tmp_path, rate):
    folder = phyphox(tmp_path / "walk", pause_at=2.005, signal=lambda time: 100.0 * (time > 2.005))
    table = read(folder, align_rate=rate)
    after = table.time >= EPOCH + 100
    assert 0.4 < after.mean() < 0.6
    np.testing.assert_allclose(table.values[:, [0, 3]], 100.0 * np.c_[after, after], atol=1e-3)
    assert table.counts["pauses in exports"] == 1


def test_a_gap_in_one_sensor_stays_a_gap(tmp_path):
    table = read(sensor_logger(tmp_path / "walk", gap=(1, 2)))
    assert not ((table.time > EPOCH + 1) & (table.time < EPOCH + 2)).any()
    assert 50 <= table.counts["sensor samples left out while another sensor had none"] <= 62


def test_thinning_removes_what_would_alias(tmp_path):
    def waves(time):
        return np.sin(2 * np.pi * time) + np.sin(2 * np.pi * 19 * time)

    table = read(phyphox(tmp_path / "walk", signal=waves), ("accelerometer_x",), align_rate=20)
    np.testing.assert_allclose(
        table.values[15:-15, 0], np.sin(2 * np.pi * (table.time[15:-15] - EPOCH)), atol=0.02
    )


def test_intervals_are_on_the_apps_own_clock(tmp_path):
    (tmp_path / "labels.csv").write_text("start,end,label\n3,3.5,jump\n")
    table = read(phyphox(tmp_path / "walk", pause_at=2.005), intervals=tmp_path / "labels.csv")
    experiment_time = table.values[table.label == "jump", 0]
    assert (experiment_time.min(), experiment_time.max()) == pytest.approx((3, 3.5), abs=0.011)


@pytest.mark.parametrize("pattern", ["{subject}/{label}_{recording}", "{subject}/{label}_{recording}/*.csv"])
def test_exports_as_folders_and_zips_under_a_pattern(tmp_path, pattern):
    phyphox(tmp_path / "data/anna/walk_1")
    sensor_logger(tmp_path / "data/ben/sit_2")
    table = read(tmp_path / "data" / pattern)
    expected = [["1", "iPhone14,5", "anna"], ["2", "Pixel 7", "ben"]]
    assert table.groups.drop_duplicates().to_numpy().tolist() == expected
    shutil.make_archive(str(tmp_path / "data/ben/sit_2"), "zip", tmp_path / "data/ben/sit_2")
    shutil.rmtree(tmp_path / "data/ben/sit_2")
    zipped = read(tmp_path / "data" / pattern)
    assert zipped.groups.equals(table.groups)
    np.testing.assert_array_equal(zipped.values, table.values)


def test_a_manifest_lists_exports(tmp_path):
    phyphox(tmp_path / "a")
    shutil.make_archive(str(tmp_path / "b"), "zip", sensor_logger(tmp_path / "unzipped"))
    (tmp_path / "list.csv").write_text("file,label\na,walk\nb.zip,sit\n")
    table = read(None, manifest=tmp_path / "list.csv")
    assert set(zip(table.groups["recording"], table.label, strict=True)) == {("a", "walk"), ("b.zip", "sit")}


def test_an_empty_sensor_cannot_be_a_channel(tmp_path):
    with pytest.raises(InputError, match=r'"light\*", but walk has .*accelerometer_z'):
        read(sensor_logger(tmp_path / "walk"), ("acc*", "light*"))


@pytest.mark.skipif(not EXPORTS.exists(), reason="the public exports are not beside the checkout")
@pytest.mark.parametrize(
    ("app", "rate", "clock"), [("phyphox", 100, 1686306555.649268), ("sensor_logger", 50, 0)]
)
def test_real_exports(app, rate, clock):
    table = read(EXPORTS / app, ("gyroscope_*", "magnetometer_*"))
    raw = pd.read_csv(EXPORTS / app / "Magnetometer.csv")
    time, x = (raw["time"] / 1e9, raw["x"]) if app == "sensor_logger" else (raw.iloc[:, 0], raw.iloc[:, 1])
    assert np.median(np.diff(table.time)) == pytest.approx(1 / rate, abs=1e-5)
    np.testing.assert_allclose(table.values[:, 3], np.interp(table.time - clock, time, x), atol=0.01)
