"""Phone exports: a file per sensor, each on its own clock."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.configuration import SequenceRules
from trueshift.trainers.data.angles import Unwrapped
from trueshift.trainers.data.checks import lost_labels
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples
from trueshift.trainers.data.signals.sequences import cut_sequences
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


def test_and_so_are_events(tmp_path):
    (tmp_path / "jumps.csv").write_text("onset,label\n1,hop\n3,jump\n")
    table = read(phyphox(tmp_path / "walk", pause_at=2.005), events=tmp_path / "jumps.csv")
    assert table.values[table.events.rows, 0] == pytest.approx([1, 3], abs=0.011)


@pytest.mark.parametrize("pattern", ["{subject}/{label}_{recording}", "{subject}/{label}_{recording}/*.csv"])
def test_exports_as_folders_and_zips_under_a_pattern(tmp_path, pattern):
    phyphox(tmp_path / "data/anna/walk_1")
    sensor_logger(tmp_path / "data/ben/sit_2")
    table = read(tmp_path / "data" / pattern, ("gyro*",))
    expected = [["1", "iPhone14,5", "anna"], ["2", "Pixel 7", "ben"]]
    assert table.groups.drop_duplicates().to_numpy().tolist() == expected
    shutil.make_archive(str(tmp_path / "data/ben/sit_2"), "zip", tmp_path / "data/ben/sit_2")
    shutil.rmtree(tmp_path / "data/ben/sit_2")
    zipped = read(tmp_path / "data" / pattern, ("gyro*",))
    assert zipped.groups.equals(table.groups)
    np.testing.assert_array_equal(zipped.values, table.values)


def test_a_manifest_lists_exports(tmp_path):
    phyphox(tmp_path / "a")
    shutil.make_archive(str(tmp_path / "b"), "zip", sensor_logger(tmp_path / "unzipped"))
    (tmp_path / "list.csv").write_text("file,label\na,walk\nb.zip,sit\n")
    table = read(None, ("gyro*",), manifest=tmp_path / "list.csv")
    assert set(zip(table.groups["recording"], table.label, strict=True)) == {("a", "walk"), ("b.zip", "sit")}


def test_an_empty_sensor_cannot_be_a_channel(tmp_path):
    with pytest.raises(InputError, match=r'"light\*", but walk has .*accelerometer_z'):
        read(sensor_logger(tmp_path / "walk"), ("acc*", "light*"))


def logged(folder, platform="android,false", time=None, **sensors):
    """A Sensor Logger export of these sensors, each a mapping of its columns."""
    folder.mkdir(parents=True)
    time = np.arange(20) / 50 if time is None else time
    for sensor, columns in sensors.items():
        pd.DataFrame({"seconds_elapsed": time, **columns}).to_csv(folder / f"{sensor}.csv", index=False)
    header = "platform,standardisation" if "," in platform else "platform"
    (folder / "Metadata.csv").write_text(f"version,device name,{header}\n3,a phone,{platform}")
    return folder


@pytest.mark.parametrize("way", ["align_rate", "rate"])
@pytest.mark.parametrize("rate", [25, 70])
def test_angles_and_quaternions_are_interpolated_the_short_way(tmp_path, way, rate):
    def motion(time):
        heading = np.pi + 0.5 * np.sin(2 * np.pi * time + 0.3)  # around south
        halves = np.c_[np.cos(heading / 2), 0 * time, 0 * time, np.sin(heading / 2)]
        return heading, halves * np.sign(halves[:, :1])

    time = np.arange(400) / 100
    heading, quaternion = motion(time)
    signed = np.angle(np.exp(1j * heading))
    angles = {"yaw": signed, "heading": np.degrees(heading - np.pi) % 360, "a": np.degrees(signed)}
    columns = angles | dict(zip(("qw", "qx", "qy", "qz"), quaternion.T, strict=True))
    folder = logged(tmp_path / "walk", time=time, Orientation=columns)
    table = read(
        folder, tuple(f"orientation_{c}" for c in columns), align_rate=rate if way != "rate" else None
    )
    got = cut_sequences(Samples.of(table), SequenceRules(rate=rate)) if way == "rate" else table
    values, (heading, quaternion) = got.values[10:-10], motion(got.time[10:-10])
    radians = values[:, :3] * [1, np.pi / 180, np.pi / 180] + [0, np.pi, 0]
    assert np.abs(np.angle(np.exp(1j * (radians - heading[:, None])))).max() < 0.01
    assert values[:, 1].min() >= 0 and np.abs(values[:, 0]).max() <= np.pi + 1e-6
    np.testing.assert_allclose(np.abs((values[:, 3:] * quaternion).sum(axis=1)), 1, atol=1e-3)
    assert values[:, 3].min() > -0.02


def test_a_lively_signal_is_no_angle():
    values = np.random.default_rng(0).uniform(-1, 1, (500, 4)) * [np.pi, 180, 1, 1]
    np.testing.assert_array_equal(Unwrapped.of(values, ["acc_x", "emg", "gyr_x", "gyr_y"]).values, values)


@pytest.mark.parametrize(
    ("platform", "raw"), [("ios,false", True), ("ios", True), ("ios,true", False), ("android,false", False)]
)
def test_sensor_logger_has_one_convention_on_both_systems(tmp_path, platform, raw):
    sign, uncalibrated = (-1, -1) if raw else (1, 9.80665)
    sensors = {
        "Accelerometer": {"x": 2 * sign},
        "AccelerometerUncalibrated": {"z": uncalibrated},
        "Gravity": {"z": 9.8 * sign},
        "Gyroscope": {"x": 3},
        "Magnetometer": {"x": 40},
        "Orientation": {"pitch": 0.1 * sign, "roll": 0.2, "yaw": 0.3 * sign},
    }
    table = read(logged(tmp_path / "walk", platform, **sensors), ("*_[xyz]", "orientation_*"))
    np.testing.assert_allclose(table.values[0], [2, 9.80665, 9.8, 3, 40, 0.1, 0.2, 0.3], rtol=1e-6)


def one_sensor(folder, file, word, unit):
    shutil.rmtree(folder, ignore_errors=True)
    for path in phyphox(folder).glob("*.csv"):
        path.unlink()
    columns = {"Time (s)": np.arange(20) / 50} | {f"{word} {axis} ({unit})": 1.0 for axis in "xyz"}
    pd.DataFrame(columns).to_csv(folder / f"{file}.csv", index=False)


def test_one_sensor_has_one_name_in_every_app(tmp_path):
    one_sensor(tmp_path / "android", "Linear Acceleration", "Linear Acceleration", "m/s^2")
    one_sensor(tmp_path / "ios", "Linear Accelerometer", "", "m/s^2")
    one_sensor(tmp_path / "single", "Raw Data", "Linear Acceleration", "m/s^2")
    sensor_logger(tmp_path / "logger")
    table = read(tmp_path, ("linear_acceleration_*",))
    assert table.channels == tuple(f"linear_acceleration_{axis}" for axis in "xyz")
    assert table.groups["recording"].nunique() == 4


def test_different_sensors_never_share_a_channel(tmp_path):
    one_sensor(tmp_path / "a", "Raw Data", "Acceleration", "m/s^2")
    one_sensor(tmp_path / "b", "Raw Data", "Gyroscope", "rad/s")
    assert read(tmp_path / "b", ("*_x",)).channels == ("gyroscope_x",)
    with pytest.raises(InputError, match="acceleration in a; rotation rate in b"):
        read(tmp_path, ("raw_data_*",), rename={"accelerometer_x": "raw_data_x", "gyroscope_x": "raw_data_x"})
    shutil.rmtree(tmp_path / "b")
    sensor_logger(tmp_path / "b")
    with pytest.raises(InputError, match=r"without gravity in b.*linear_acceleration_\*"):
        read(tmp_path, ("accelerometer_*",))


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


def test_a_mistyped_rate_is_refused_before_it_fills_the_memory(tmp_path):
    with pytest.raises(InputError, match=r"data\.align_rate is 5e\+06 Hz"):
        read(phyphox(tmp_path / "walk"), align_rate=5e6)


def test_a_sensor_may_be_named_inside_its_file_name(tmp_path):
    for take in ("anna_sit_{}_1", "ben_walk_{}_2"):
        for sensor, lag in (("acc", 0), ("Gyro", 0.004)):
            time = lag + np.arange(50) / 50
            pd.DataFrame({"time": time, "x": time}).to_csv(
                tmp_path / f"{take.format(sensor)}.csv", index=False
            )
    for pattern in ("{subject}_{label}_*_*.csv", "{subject}_{label}_{sensor}_*.csv"):
        table = read(tmp_path / pattern)
        assert table.channels == ("acc_x", "gyro_x")
        assert set(zip(table.groups["subject"], table.label, strict=True)) == {
            ("anna", "sit"),
            ("ben", "walk"),
        }
        np.testing.assert_allclose(table.values, np.c_[table.time, table.time], atol=1e-6)
    assert len(read(tmp_path / "*_acc_*.csv", ("x",)).values) == 100
    (tmp_path / "ben_walk_Gyro_2.csv").unlink()
    with pytest.raises(InputError, match=r'"gyro\*", but ben_walk_\*_2.csv has'):
        read(tmp_path)


def test_files_of_one_sensor_are_not_aligned_with_those_beside_them(tmp_path):
    (tmp_path / "sit_acc.csv").write_text("time,ax\n0,1\n0.013,2\n")
    (tmp_path / "sit_gyro.csv").write_text("time,gx\n0,1\n0.02,2\n")
    assert read(tmp_path, ("ax",)).time.tolist() == [0, 0.013]


def two_sensors(gyro_until=100):
    """100 s at 10 Hz, of which the last 30 are a walk."""
    time = np.arange(1000) / 10
    acc = pd.DataFrame({"time": time, "kind": "acc", "x": np.sin(time)})
    acc["label"] = np.where(time < 70, "sit", "walk")
    gyro = acc[time < gyro_until].assign(kind="gyro").eval("time = time + 0.013")
    return pd.concat([acc, gyro]).sort_values("time")


@pytest.mark.parametrize("layout", ["log", "files"])
@pytest.mark.parametrize(("gyro_until", "blocks"), [(100, False), (90, False), (75, True), (30, True)])
def test_a_sensor_that_stops_blocks_if_most_of_a_class_is_lost(tmp_path, layout, gyro_until, blocks):
    log = two_sensors(gyro_until)
    if layout == "log":
        log.to_csv(tmp_path / "log.csv", index=False)
        table = read(tmp_path / "log.csv", columns={"sensor": "kind"})
    else:
        for kind, rows in log.groupby("kind"):
            rows.drop(columns="kind").to_csv(tmp_path / f"take_{kind}.csv", index=False)
        table = read(tmp_path)
    assert [concern.code for concern in lost_labels(table)] == ["low_coverage"] * blocks


def test_so_does_a_recording_that_lacks_a_sensor(tmp_path):
    log = pd.concat([two_sensors().assign(recording="a"), two_sensors(0).assign(recording="b")])
    log.to_csv(tmp_path / "log.csv", index=False)
    assert list(lost_labels(read(tmp_path / "log.csv", columns={"sensor": "kind"})))


def test_a_target_may_stand_on_the_rows_of_a_sensor_that_is_not_read(tmp_path):
    strap = pd.DataFrame({"time": np.arange(120) + 0.53, "kind": "strap", "hr": np.arange(120) + 60.5})
    pd.concat([two_sensors().drop(columns="label"), strap]).sort_values("time").to_csv(
        tmp_path / "log.csv", index=False
    )
    table = read(tmp_path / "log.csv", columns={"sensor": "kind", "target": "hr"})
    assert table.targets[np.isfinite(table.targets)].tolist() == strap["hr"][:100].tolist()


@pytest.mark.parametrize("name", ["take_{}_1.csv", "{}.csv"])
@pytest.mark.parametrize(
    ("motion", "sensor", "column", "channel"),
    [
        (["acc"], "emg", "value", "emg_value"),
        (["acc", "gyro"], "ppg", "green", "ppg_green"),
        (["acc"], "heart_rate", "bpm", "heart_rate_bpm"),
        (["acc", "gyro"], "eda", "eda", "eda"),
    ],
)
def test_files_of_the_bodys_sensors_are_joined_too(tmp_path, name, motion, sensor, column, channel):
    time = np.arange(100) / 10
    for kind in motion:
        pd.DataFrame({"time": time, "x": 1 + time}).to_csv(tmp_path / name.format(kind), index=False)
    pd.DataFrame({"time": time[::2], column: 2 * time[::2]}).to_csv(
        tmp_path / name.format(sensor), index=False
    )
    table = read(tmp_path, ("acc_x", channel))
    np.testing.assert_allclose(table.values, np.c_[1 + time, 2 * time][:99], atol=1e-4)
    assert len(read(tmp_path / name.format("*" + sensor), (column,)).values) == 50
