"""Arrays, cut series and text as this field publishes them."""

import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

EMG = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
LABEL = np.repeat([1, 2], 30)
ARRAYS = {"emg": EMG, "label": LABEL, "subject": 7, "calibration": np.ones(5)}


def hdf5(path, arrays, **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)


def matlab_73(path):
    save_73(path, {"emg": EMG.astype(">f8"), "label": LABEL[:, None], "subject": [[7.0]]})


def save_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.transpose(array)
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "a.mat": lambda path: savemat(path, ARRAYS | {"cells": np.array([[1], [1, 2]], object)}),
    "new.mat": matlab_73,
    "a.h5": lambda path: hdf5(path, ARRAYS),
    "a.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "a.npy": lambda path: np.save(
        path, np.rec.fromarrays([*EMG.T, LABEL, 0 * LABEL + 7], names="emg_1,emg_2,emg_3,label,subject")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_named_arrays_are_a_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    table = read_table(DataSpec(tmp_path, channels=("emg_*",)))
    np.testing.assert_array_equal(table.values, EMG)
    assert (list(table.label), set(table.groups["subject"])) == ([*map(str, LABEL)], {"7"})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_table(DataSpec(tmp_path, channels=("emg_*",)))


def test_structures_and_groups_lend_their_names(tmp_path):
    savemat(tmp_path / "a.mat", {"imu": {"acc": EMG, "who": "anna"}})
    hdf5(tmp_path / "b.h5", {"imu/acc": EMG, "imu/who": "ben"})
    table = read_table(
        DataSpec(tmp_path, channels="imu_acc_*", columns={"subject": "imu_who"}), labelled=False
    )
    np.testing.assert_array_equal(table.values, np.r_[EMG, EMG])
    assert list(table.groups["subject"].unique()) == ["anna", "ben"]


def test_a_pickle_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]))
    with pytest.raises(InputError, match="pickled objects"):
        read_table(DataSpec(tmp_path, channels="*"))


@pytest.mark.parametrize("step", [2, 6, 12])
@pytest.mark.parametrize("channels_first", [False, True])
def test_overlapping_windows_are_joined_in_any_order(tmp_path, step, channels_first):
    starts = np.random.default_rng(0).permutation(np.arange(0, 49, step))
    windows = np.stack([EMG[start : start + 12] for start in starts])
    np.savez(tmp_path / "a.npz", x=windows.swapaxes(1, 2) if channels_first else windows, label=LABEL[starts])
    table = read_table(DataSpec(tmp_path, channels="x_*", row_rate=10))
    overlap = step < 12
    np.testing.assert_array_equal(table.values, EMG if overlap else windows.reshape(-1, 3))
    assert (table.groups["recording"].nunique(), table.time.max()) == ((1, 5.9) if overlap else (5, 1.1))


SAVERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.mat": savemat,
    "new.mat": save_73,
    "a.h5": hdf5,
}


def read_arrays(tmp_path, arrays, name="a.npz", **settings):
    SAVERS[name](tmp_path / name, arrays)
    return read_table(DataSpec(tmp_path / name, channels="x_*", **settings), labelled=False)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("shape", [(20, 50, 3), (40, 128, 1)])
def test_windows_keep_their_axes_in_every_format(tmp_path, name, shape):
    windows = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    table = read_arrays(tmp_path, {"x": windows}, name)
    np.testing.assert_array_equal(table.values, windows.reshape(-1, shape[2]))
    assert table.groups["recording"].nunique() == shape[0]


@pytest.mark.parametrize(
    ("shape", "beside", "axes", "asked"),
    [
        ((400, 3), {"names": ["a", "b", "c"]}, "time channel", False),
        ((3, 400), {"label": ["Fz", "Cz", "Pz"]}, "channel time", False),
        ((20, 90), {"label": ["a", "b"] * 10}, "time channel", False),
        ((400, 3), {"gain": [1, 2, 3]}, "time channel", True),
        ((20, 90), {}, "window time", True),
        ((8, 300, 30), {"label": [1, 2] * 15}, "channel time window", False),
        ((8, 300, 30), {}, "channel time window", True),
        ((70, 20, 64), {}, "window time channel", True),
        ((70, 20, 64), {"time": np.arange(20)}, "window time channel", False),
    ],
)
def test_axes_are_found_or_asked_for(tmp_path, shape, beside, axes, asked):
    x, axes = np.random.default_rng(0).normal(size=shape).astype(np.float32), axes.split()
    if asked:
        with pytest.raises(InputError, match=r"a\.npz does not show which axis.*data\.array_axes"):
            read_arrays(tmp_path, {"x": x, **beside})
    table = read_arrays(tmp_path, {"x": x, **beside}, array_axes=axes if asked else ())
    ordered = x.transpose([axes.index(axis) for axis in ("window", "time", "channel") if axis in axes])
    np.testing.assert_array_equal(table.values, ordered.reshape(table.values.shape))
    assert len(table.channels) == (shape[axes.index("channel")] if "channel" in axes else 1)


def test_hdf5_gives_only_what_was_written_and_loads_only_what_is_used(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["emg"] = EMG
        file.create_dataset("video", (10**11, 3), "u1", chunks=(1000, 3))
        file.create_dataset("spare", (60, 3), "f4", chunks=(20, 3), compression="gzip")[:20] = EMG[:20]
    spec = DataSpec(tmp_path, channels="emg_*")
    np.testing.assert_array_equal(read_table(spec, labelled=False).values, EMG)
    with pytest.raises(InputError, match=r"a\.h5: parts of spare were never written"):
        read_table(DataSpec(tmp_path, channels="spare_*"), labelled=False)
    table = read_table(DataSpec(tmp_path, channels="spare_*", missing="0"), labelled=False)
    assert np.isnan(table.values).all(axis=1).tolist() == [False] * 20 + [True] * 40


def too_many_rows(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 3)}
        )


def bad_type(path):
    savemat(path, {"x": EMG})
    content = bytearray(path.read_bytes())
    content[176:178] = b"\xff\x7f"  # the type of the values
    path.write_bytes(content)


def bad_cell(path):
    pd.DataFrame({"x_1": [1.5, 2.5]}).to_excel(whole := io.BytesIO(), index=False)
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v>2.5<", b"<v>2.x<"))


@pytest.mark.parametrize(
    ("name", "write"), [("a.npy", too_many_rows), ("a.mat", bad_type), ("a.xlsx", bad_cell)]
)
def test_a_damaged_file_is_named(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} cannot be read as"):
        read_table(DataSpec(tmp_path, channels="*"))


SERIES = (
    "#two cases\n@problemName Moves\n@classLabel true Lift rest\n@data\n1,2,3:4,?,6:Lift\n7,8:9,10:rest\n"
)


def test_the_cases_of_a_ts_file(tmp_path):
    (tmp_path / "a.ts").write_text(SERIES)
    table = read_table(DataSpec(tmp_path / "{recording}.ts", channels="dim_*"))
    np.testing.assert_array_equal(table.values, [[1, 4], [2, np.nan], [3, 6], [7, 9], [8, 10]])
    assert list(table.label) == ["Lift"] * 3 + ["rest"] * 2
    assert list(table.groups["recording"].unique()) == ["a.ts/1", "a.ts/2"]
    for wrong in ("1,2:3:rest", "1,2:rest", "1,x:3,4:rest", "1,2:3,4:re", "1,2:3,4:5,6"):
        (tmp_path / "a.ts").write_text(SERIES + wrong)
        with pytest.raises(InputError, match=r"a\.ts, row 7"):
            read_table(DataSpec(tmp_path, channels="dim_*"))


def test_text_under_any_suffix_is_read_or_named(tmp_path):
    (tmp_path / "walk_1.log").write_text("x\n1\n")
    (tmp_path / "photo_1.jpg").write_bytes(b"\xff\xd8\0\0")
    spec = DataSpec(tmp_path / "{label}_{recording}", channels="x")
    assert read_table(spec).groups["recording"].tolist() == ["1"]
    (tmp_path / "sit_2.csv").write_text("x\n2\n")
    table = read_table(spec)
    assert (list(table.label), table.counts) == (["sit"], {"files of another kind passed over": 1})


def test_records_that_end_in_a_semicolon(tmp_path):
    rows = "1,0.5,a;\n" * 4 + "2,1.5,a;3,2.5,b;\n\n4,3.5,b,;\n5,,b;\n"
    (tmp_path / "a.txt").write_text(rows)
    table = read_table(DataSpec(tmp_path, channels="column_[12]", columns={"label": "column_3"}))
    np.testing.assert_array_equal(table.values[3:], [[1, 0.5], [2, 1.5], [3, 2.5], [4, 3.5], [5, np.nan]])
    assert "".join(table.label) == "aaaaabbb"


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2024-3-4 9:5:3", "2024-3-4 9:5:4"], ["2024-03-04 09:05:03", "2024-03-04 09:05:04"]),
        (
            [f"2024-03-04 09:05:03.{n}" for n in (5, 40, 120)],
            [f"2024-03-04 09:05:03.{n:03}" for n in (5, 40, 120)],
        ),
        (
            [f"2024-03-04 09:05:03.{n}" for n in (125, 25, 5)],
            [f"2024-03-04 09:05:03.{n}" for n in (125, 250, 500)],
        ),
        (["2024-07-04 12:00:00.5 CEST"], ["2024-07-04 10:00:00.5"]),
        (["2024-07-04 12:00:00 America/New_York"], ["2024-07-04 16:00"]),
        (["2024-07-04T12:00:00+02:00[Europe/Berlin]"], ["2024-07-04 10:00"]),
        (["Thu Mar 14 22:00:00 PST 2024"], ["2024-03-15 06:00"]),
        (["Thu Mar 14 2024 22:00:00 GMT+0100 (Central European Time)"], ["2024-03-14 21:00"]),
        (
            [f"2024-10-27 02:{m}:00 Europe/Berlin" for m in ("59", "00")],
            ["2024-10-27 00:59", "2024-10-27 01:00"],
        ),
    ],
)
def test_times_as_apps_write_them(times, expected):
    table = read_table(DataSpec(channels="x"), frame=pd.DataFrame({"time": times, "x": 1, "label": "a"}))
    np.testing.assert_allclose(
        table.time, [pd.Timestamp(one).timestamp() for one in expected], rtol=0, atol=1e-5
    )
