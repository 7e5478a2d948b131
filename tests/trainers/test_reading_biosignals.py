"""WFDB, EDF and BDF, and the events of any file."""

import shutil

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb

from trueshift.trainers.data.checks import lost_labels
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # wfdb's

TIME = np.arange(400) / 100
FAST, SLOW = np.sin(TIME), np.cos(TIME[::4])


def record(folder, name, leads=("II", "V1")):
    """Lead II has four samples to each of V1's."""
    signals = {"II": FAST, "V1": SLOW}
    wfdb.wrsamp(
        name,
        25,
        ["mV"] * 2,
        list(leads),
        e_p_signal=[signals[lead] for lead in leads],
        samps_per_frame=[len(signals[lead]) // 100 for lead in leads],
        fmt=["16"] * 2,
        write_dir=str(folder),
    )
    wfdb.wrann(name, "atr", np.array([25, 25, 50, 150]), ["+", "N", "V", "V"], write_dir=str(folder))


def edf(path, **options):
    whole, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    trigger = np.where((TIME >= 1) & (TIME < 1.05), 3.0, 0.0)
    signals = [
        signal(FAST, 100, label="II"),
        signal(SLOW, 25, label="V1"),
        signal(trigger, 100, label="Trig"),
    ]
    whole(signals, **options).write(path)


def read(path, channels=("ii",), **settings):
    return read_table(DataSpec(path, channels=channels, **settings), labelled=False)


def events_of(table):
    events = table.events
    labels = events.label.add_categories("").fillna("")
    return list(zip(events.time.round(6).tolist(), labels, events.recorded.tolist(), strict=True))


@pytest.mark.parametrize("name", ["a.hea", "a.edf", "a.bdf", "a.zip"])
def test_channels_come_in_physical_units_at_their_own_rates(tmp_path, name):
    (tmp_path / "in").mkdir()
    record(tmp_path / "in", "a") if name in ("a.hea", "a.zip") else edf(tmp_path / "in" / name)
    path = (
        shutil.make_archive(str(tmp_path / "a"), "zip", tmp_path / "in")
        if name == "a.zip"
        else tmp_path / "in"
    )
    for channel, time, values in (("II", TIME, FAST), ("V1", TIME[::4], SLOW)):
        table = read(path, (channel,))
        np.testing.assert_allclose(np.c_[table.time, table.values], np.c_[time, values], atol=1e-4)
    both = read(path, ("V1", "II"))
    np.testing.assert_allclose(both.time, TIME[:397], atol=1e-6)
    np.testing.assert_allclose(both.values, np.c_[np.cos(both.time), np.sin(both.time)], atol=1e-3)


def test_records_are_matched_by_name_and_may_be_one_patient(tmp_path):
    record(tmp_path, "201")
    record(tmp_path, "202", leads=("V1", "II"))
    table = read(
        tmp_path / "{subject}.hea",
        group_map={"subject": {"202": "201"}},
        events="atr",
        label_map={"*": {"N": "N", "V": "V", "*": ""}},
    )
    np.testing.assert_allclose(table.values[:, 0], np.r_[FAST, FAST], atol=1e-4)
    assert table.groups.drop_duplicates().to_numpy().tolist() == [["201.hea", "201"], ["202.hea", "201"]]
    assert events_of(table) == [(1, "", True), (1, "N", True), (2, "V", True), (6, "V", False)] * 2
    assert table.events.rows.tolist() == [100, 100, 200, 399, 500, 500, 600, 799]
    assert "".join(table.label[[0, 150, 151, 399, 400]]) == "NNVVN"


def test_a_record_of_segments_is_read_once(tmp_path):
    for name in ("one", "two"):
        record(tmp_path, name)
    (tmp_path / "all.hea").write_text("all/2 2 25 200\none 100\ntwo 100\n")
    np.testing.assert_allclose(read(tmp_path).values[:, 0], np.r_[FAST, FAST], atol=1e-4)


def test_annotations_and_triggers_of_edf(tmp_path):
    notes = [edfio.EdfAnnotation(0.5, None, "left"), edfio.EdfAnnotation(2.25, 1, "right")]
    edf(tmp_path / "a.edf", annotations=notes, patient=edfio.Patient(code="P7"))
    table = read(tmp_path, events="annotations")
    assert events_of(table) == [(0.5, "left", True), (2.25, "right", True)]
    assert list(table.others["patient"].categories) == ["P7"]
    assert events_of(read(tmp_path, ("V1",), events="trig")) == [(1, "3", True)]


def test_a_pause_in_edf_stays_a_gap(tmp_path):
    """This fails too if edfio renames the signal that times the data records."""
    edf(path := tmp_path / "a.edf", annotations=[edfio.EdfAnnotation(0.5, None, "left")])
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+3\x14\x14", b"+7\x14\x14")
    path.write_bytes(content)
    np.testing.assert_allclose(read(path).time, np.where(TIME < 3, TIME, TIME + 4))


@pytest.mark.parametrize(
    ("name", "kept", "message"),
    [
        ("a.dat", 99, r"a\.hea cannot be read as WFDB"),
        ("a.atr", 6, r"a\.atr cannot be read as WFDB"),
        ("b.edf", 300, r"b\.edf cannot be read as EDF"),
    ],
)
def test_a_file_that_was_cut_short_is_named(tmp_path, name, kept, message):
    record(tmp_path, "a") if name != "b.edf" else edf(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(InputError, match=message):
        read(tmp_path, events="atr")


def test_a_damaged_note_does_not_hang(tmp_path):
    record(tmp_path, "a")
    wfdb.wrann("a", "atr", np.array([25]), ["N"], fs=25, write_dir=str(tmp_path))
    assert events_of(read(tmp_path, events="atr")) == [(1, "N", True)]
    (tmp_path / "a.atr").write_bytes((tmp_path / "a.atr").read_bytes().replace(b"time", b"tyme"))
    with pytest.raises(InputError, match=r"a\.atr cannot be read"):
        read(tmp_path, events="atr")


@pytest.mark.parametrize(("name", "kind"), [("a.cwa", r" \(Axivity\)"), ("a.bin", ""), ("a.csv", "")])
def test_any_other_binary_file_is_named_as_such(tmp_path, name, kind):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InputError, match=rf"{name} is a binary file{kind}, .*data\._target_"):
        read(tmp_path / name)


def signal(**columns):
    return pd.DataFrame({"time": np.arange(8) / 10, "x": np.arange(8) % 3} | columns)


def test_a_marker_is_one_event_however_long_it_lasts():
    frame = signal(marker=[0, 1, 1, 2, 0, None, 2, 0])
    for rows in (frame, frame[::-1]):
        table = read_table(DataSpec(channels="*", events="marker"), frame=rows)
        assert table.channels == ("x",)
        assert events_of(table) == [(0.1, "1", True), (0.3, "2", True), (0.6, "2", True)]
    with pytest.raises(InputError, match="which is the label"):
        read_table(DataSpec(channels=("x", "marker"), events="marker"), frame=frame)


def test_an_event_takes_its_samples_label_where_the_config_gives_one():
    frame = signal(marker=[0, 1, 0, 0, 0, 1, 0, 0], kind=[*"aaaabbbb"])
    table = read_table(DataSpec(channels="x", events="marker", columns={"label": "kind"}), frame=frame)
    assert events_of(table) == [(0.1, "a", True), (0.5, "b", True)]


def test_a_table_of_events(tmp_path):
    days = [signal(subject="s1", recording=n, time=1.7e9 + 100 * n + np.arange(8) / 10) for n in (0, 1)]
    path = tmp_path / "events.csv"
    path.write_text(
        "subject,onset,trial_type\ns1,1700000000.31,a\ns1,1700000100.2,b\ns1,1700000090,b\ns9,0,a"
    )
    table = read_table(DataSpec(channels="x", events=str(path)), frame=pd.concat(days))
    assert table.events.rows.tolist() == [3, 8, 10]
    assert events_of(table) == [
        (1700000000.31, "a", True),
        (1700000090, "b", False),
        (1700000100.2, "b", True),
    ]
    assert table.counts == {"events of recordings that were not read": 1}
    path.write_text("subject,onset,trial_type\ns1,0.3,a\n")
    with pytest.raises(InputError, match="row 2 falls in several recordings"):
        read_table(DataSpec(channels="x", events=path), frame=pd.concat(days))


@pytest.mark.parametrize("onset", ["1,234", "about 1.5"])
def test_a_table_of_events_gets_advice_that_applies(tmp_path, onset):
    path = tmp_path / "events.csv"
    path.write_text(f"onset;label\n1;a\n{onset};b\n2;a\n")
    with pytest.raises(InputError, match=rf'row 3: "{onset}" .*\. Write each time as a plain number'):
        read_table(DataSpec(channels="x", events=path), frame=signal())


@pytest.mark.parametrize(("belt_until", "blocks"), [(100, False), (90, False), (75, True), (30, True)])
def test_a_slower_signal_that_stops_blocks_if_most_of_a_class_is_lost(tmp_path, belt_until, blocks):
    fast, slow = np.arange(4000) / 40, np.arange(1000) / 10
    wfdb.wrsamp(
        "a",
        10,
        ["mV"] * 3,
        ["II", "belt", "label"],
        e_p_signal=[np.sin(fast), np.where(slow < belt_until, np.cos(slow), np.nan), 1.0 + (slow >= 70)],
        samps_per_frame=[4, 1, 1],
        fmt=["16"] * 3,
        adc_gain=[1000] * 3,
        baseline=[0] * 3,
        write_dir=str(tmp_path),
    )
    table = read_table(DataSpec(tmp_path / "a.hea", channels=("ii", "belt")))
    assert [concern.code for concern in lost_labels(table)] == ["low_coverage"] * blocks
