"""Folders, patterns, manifests, zips, and where labels come from."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.data.checks import table_concerns
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.reading.strays import of_other_people
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.data.table import Flaw
from trueshift.trainers.errors import InputError

HAPT = Path(__file__).parents[3] / "shared" / "data" / "hapt"
ROWS = "time,x\n0,1\n0.1,2\n"
OTHER_ROWS = "time,x\n0,3\n0.1,4\n"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def read(path=None, frame=None, **settings):
    return read_table(DataSpec(path, channels=("x",), **settings), frame=frame)


def lost(path, **settings):
    return read(path, **settings).having(Flaw.UNREAD)


def labels(table):
    return [None if pd.isna(name) else name for name in table.label]


def recordings(table):
    return list(table.groups["recording"].unique())


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pattern_gives_the_groups(tmp_path, zipped):
    root = tmp_path / "my [2] {walks}"
    names = [
        "007/phone/sit_down_1.csv",
        "007/watch/sit_down_1.CSV",
        "Jose\u0301/phone/walk_1.csv",
        "stray.csv",
    ]
    write(root, dict.fromkeys([*names, "007/phone/._walk_2.csv", "README.txt"], ROWS))
    if zipped:
        root = Path(shutil.make_archive(str(tmp_path / "walks"), "zip", root))
    table = read(root / "{subject}/{device}/{label}_{recording}.csv")
    assert table.groups[::2].to_numpy().tolist() == [
        ["007/sit_down/1", "phone", "007"],
        ["007/sit_down/1", "watch", "007"],
        ["José/walk/1", "phone", "José"],
    ]
    assert labels(table)[::2] == ["sit_down", "sit_down", "walk"]
    assert table.counts == {"files that do not fit the pattern": 1}


def test_a_folder_and_globs(tmp_path):
    rows = "x,label\n1,a\n"
    write(
        tmp_path,
        {"a.csv": rows, "b/c.tsv": "Label\tX\nb\t2\n", "b/d.csv": "", "people.csv": "name,age\nA,3\n"},
    )
    table = read(tmp_path)
    assert (recordings(table), table.values.tolist()) == (["a.csv", "b/c.tsv"], [[1], [2]])
    assert table.counts == {"empty files skipped": 1, "tables without the channels skipped": 1}
    assert recordings(read(tmp_path / "*.csv")) == ["a.csv"]
    assert recordings(read(tmp_path / "**/*.tsv")) == ["b/c.tsv"]


def test_partitioned_parquet(tmp_path):
    pd.DataFrame({"x": [1, 2], "label": "a", "subject": ["007", "a b"]}).to_parquet(
        tmp_path, partition_cols=["subject"]
    )
    assert list(read(tmp_path).groups["subject"]) == ["007", "a b"]


@pytest.mark.parametrize(
    ("start", "expected"), [(0.2, ["r"]), (0, ["a.csv/r", "b.csv/r"]), (900, ["a.csv/r", "b.csv/r"])]
)
def test_files_share_a_recording_only_if_one_continues_the_other(tmp_path, start, expected):
    rows = "time,x,label,recording\n{},1,a,r\n{},1,a,r\n"
    write(tmp_path, {"a.csv": rows.format(0, 0.1), "b.csv": rows.format(start, start + 0.1)})
    assert recordings(read(tmp_path)) == expected


@pytest.mark.parametrize("form", ["d/{}/walk_{}.csv", "{}_walk_{}.csv"])
def test_a_manifest_may_choose_among_its_peoples_files_but_not_forget_a_person(tmp_path, form):
    rows = [f"{form.format(person, 1)},{number},walk" for person, number in (("s1", 7), ("s2", 8))]
    files = {form.format(person, take): ROWS for person in ("s1", "s2", "s12") for take in (1, 2)}
    write(tmp_path, files | {"list.csv": "\n".join(["file,subject,label", *rows]), "labels.csv": ROWS})
    forgotten = read(manifest=tmp_path / "list.csv").having(Flaw.UNREAD)
    assert forgotten == (form.format("s12", 1), form.format("s12", 2))
    assert not read(manifest=tmp_path / "list.csv", exclude=("s12*",)).having(Flaw.UNREAD)


def test_files_that_bear_nobodys_name_may_be_left_out_of_a_manifest(tmp_path):
    manifest = "file,subject,label\ntake1.csv,anna,walk\ntake2.csv,ben,walk\ntake3.csv,ben,walk"
    write(tmp_path, {f"take{number}.csv": ROWS for number in range(5)} | {"list.csv": manifest})
    assert not read(manifest=tmp_path / "list.csv").having(Flaw.UNREAD)


def test_a_manifest(tmp_path):
    manifest = "File;Participant;Activity;side\nraw\\a.csv;007;walk;left\nraw/b.csv;NA;sit;right\n"
    write(tmp_path, {"raw/a.csv": ROWS, "raw/b.csv": ROWS, "raw/unlisted.csv": ROWS, "list.csv": manifest})
    table = read_table(DataSpec(manifest=tmp_path / "list.csv", channels=("x",)), ["side"])
    assert table.groups[::2].to_numpy().tolist() == [
        ["raw/a.csv", "007", "left"],
        ["raw/b.csv", "NA", "right"],
    ]
    assert labels(table) == ["walk", "walk", "sit", "sit"]
    assert "list.csv does not list raw/unlisted.csv, so that is not read." in table.notes
    for row, message in (
        ("raw/c.csv", r'row 4: "raw/c\.csv" names no table'),
        ("./raw/a.csv", "rows 2 and 4"),
    ):
        write(tmp_path, {"list.csv": f"{manifest}{row};1;sit;left\n"})
        with pytest.raises(InputError, match=message):
            read(manifest=tmp_path / "list.csv")


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "walks.csv", "does not exist"),
        ({}, "", "holds no CSV"),
        ({"a.csv": ROWS}, "{subject}/{label}.csv", r"matches.*it has a\.csv"),
        ({"a.csv": "y,label\n1,a\n"}, "", r'"x", but a\.csv has y and label'),
        ({"a.csv": "x,label,subject\n1,a,s\n", "b.csv": "x,label\n1,a\n"}, "", r"subject, but not b\.csv"),
        ({"a.csv": "x,label,time\n1,a,0\n", "b.csv": "x,label\n1,a\n"}, "", r"time column, but b\.csv"),
        ({"a.zip": "cut short"}, "", r"a\.zip cannot be unpacked"),
    ],
)
def test_bad_folders_get_a_message(tmp_path, files, path, message):
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        read(tmp_path / path)


def test_a_label_is_renamed_once_by_its_own_campaign():
    frame = pd.DataFrame({"x": 1, "campaign": [1, 1, 1, 2, 2, 2], "label": [*"abc", *"abc"]})
    table = read(frame=frame, label_map={"*": {"a": "b", "c": ""}, "2": {"a": "z", "b": "a", "q": "a"}})
    assert labels(table) == ["b", "b", None, "z", "a", None]
    assert table.notes == ('data.label_map renames "q", which no sample has.',)


def test_label_rules_omit_defaults_paths_and_other_campaigns():
    assert DataSpec(Path("a"), channels=("x",)).label_rules(["1"]) == {}
    spec = DataSpec(intervals=Path("b"), background="null", label_map={"*": {"a": "b"}, "2": {"a": "c"}})
    assert spec.label_rules(["1"]) == {
        "background": "null",
        "intervals": True,
        "label_map": {"*": {"a": "b"}},
    }


def with_intervals(tmp_path, start, intervals, **settings):
    rows = "time,x\n" + "".join(f"{start + step / 2},1\n" for step in range(5))
    write(tmp_path, {"r1.csv": rows, "r2.csv": rows, "labels.csv": "recording,start,end,label\n" + intervals})
    return read(tmp_path, intervals=tmp_path / "labels.csv", **settings)


@pytest.mark.parametrize(
    ("start", "bounds"),
    [
        (0, "0.5,1.5"),
        (1710453600, "0.5,1.5"),
        (1710453600, "1710453600500,1710453601500"),
        (1710453600, "2024-03-14T22:00:00.5,2024-03-14T22:00:01.5"),
    ],
)
def test_an_interval_holds_its_start_and_not_its_end(tmp_path, start, bounds):
    table = with_intervals(tmp_path, start, f"r1,{bounds},walk\nr9,{bounds},sit\n", background="rest")
    assert labels(table) == ["rest", "walk", "walk", "rest", "rest", *[None] * 5]
    assert table.counts["intervals that hold no sample"] == 1


def test_intervals_that_fit_two_clocks_need_a_choice(tmp_path):
    with pytest.raises(InputError, match=r"data\.interval_origin"):
        with_intervals(tmp_path, 1, "r1,1,1.5,a\n")
    assert labels(with_intervals(tmp_path, 1, "r1,1,1.5,a\n", interval_origin="clock")).index("a") == 0
    assert labels(with_intervals(tmp_path, 1, "r1,1,1.5,a\n", interval_origin="recording")).index("a") == 2


@pytest.mark.parametrize(
    ("intervals", "message"),
    [
        ("r1,0,2,a\nr1,1,3,b\n", "rows 2 and 3.*overlap"),
        ("r1,2,1,a\n", "row 2.*after its start"),
        ("r7,0,1,a\n", "No row of labels"),
        ("r1,500,900,a\n", "No interval of labels"),
    ],
)
def test_bad_intervals_get_a_message(tmp_path, intervals, message):
    with pytest.raises(InputError, match=message):
        with_intervals(tmp_path, 0, intervals)


@pytest.mark.skipif(not HAPT.exists(), reason="the public recordings are not beside the checkout")
def test_intervals_reproduce_published_labels():
    spec = {"path": HAPT / "hapt.parquet", "channels": ("acc_x",)}
    published = read_table(DataSpec(**spec))
    rebuilt = DataSpec(
        **spec, columns={"label": ""}, intervals=HAPT / "segments.csv", background="background"
    )
    assert read_table(rebuilt).label.equals(published.label)


def walk(device, times, label=None, **groups):
    return pd.DataFrame({"x": 1, "time": times, "device": device, "label": label, **groups})


def test_propagation_takes_the_nearest_label_within_reach():
    frame = pd.concat(
        [
            walk("phone", [10, 11, 12, 13], ["a", None, "b", "b"], subject="s1"),
            walk("watch", [7.9, 8, 10.4, 11.2, 11.6, 15, 15.1], subject="s1"),
            walk("watch", [10], subject="s2"),
            walk("ring", [10, 12], ["own", None], subject="s1"),
        ]
    )
    table = read(frame=frame, primary_device="phone", label_map={"*": {"b": "c"}}, time_unit="s")
    assert labels(table)[4:] == [None, "a", "a", None, "c", "c", None, None, "own", None]
    assert table.counts == {"samples labelled from phone": 4, "samples with no label of phone in reach": 4}
    with pytest.raises(InputError, match="phone, ring and watch"):
        read(frame=frame, primary_device="iphone", time_unit="s")


def test_walks_that_all_start_at_zero_must_be_named():
    times = np.arange(3) / 10
    frame = pd.concat(
        walk(device, times, label if device == "phone" else None, recording=f"{device}{label}", lap=label)
        for device in ("phone", "watch")
        for label in "ab"
    )
    with pytest.raises(InputError, match=r"data\.columns\.walk"):
        read(frame=frame, primary_device="phone")
    assert labels(read(frame=frame, primary_device="phone", columns={"walk": "lap"})) == [*"aaabbbaaabbb"]
    assert labels(read(frame=frame, primary_device="phone", columns={"recording": "lap"})) == [
        *"aaabbbaaabbb"
    ]


def test_notes_beside_the_recordings_are_passed_over(tmp_path):
    write(tmp_path, {"a.csv": "x,label\n1,a\n", "notes.txt": "walk,order\n1,2,3\n4,5,6\n"})
    table = read(tmp_path)
    assert recordings(table) == ["a.csv"]
    assert "notes.txt has 2 names" in table.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "is_lost"),
    [
        ("s2/run1.csv", ROWS, True),
        ("s2/run-1.csv", ROWS, True),
        ("s3/export/walk_1.csv", ROWS, True),
        ("s2/old/walk_1.csv", ROWS, False),
        ("s2/later/walk_2.csv", ROWS, True),
        ("s2/day2/walk_1.csv", OTHER_ROWS, True),
        ("s2/outdoor/walk_1.csv", OTHER_ROWS, True),
        ("s2/outdoor/walk_1.csv", ROWS, False),
        ("site2/s2/walk_1.csv", OTHER_ROWS, True),
        ("processed/s2/walk_1.csv", OTHER_ROWS, False),
        ("processed/s3/walk_1.csv", OTHER_ROWS, True),
        ("s2/RawData/walk_1.csv", OTHER_ROWS, False),
        ("s2/downsampled_50hz/walk_1.csv", OTHER_ROWS, False),
        ("s2/normal/walk_1.csv", OTHER_ROWS, True),
        ("s2/drawing/walk_1.csv", OTHER_ROWS, True),
        ("s2/procedure/walk_1.csv", OTHER_ROWS, True),
        ("s2/walk_2.txt", ROWS, True),
        ("s2/walk_1.txt", ROWS, False),
        ("s3_walk_1.csv", ROWS, True),
        ("s2/notes.csv", "when,what\n1,rain\n", False),
        ("results/plots/loss_1.csv", "epoch,loss\n1,2\n", False),
        ("all.csv", ROWS, False),
    ],
)
def test_a_recording_that_the_pattern_just_misses_is_lost(tmp_path, name, text, is_lost):
    write(tmp_path, {"s1/walk_1.csv": ROWS, "s2/walk_1.csv": ROWS, name: text})
    pattern = tmp_path / "{subject}/{label}_{recording}.csv"
    assert lost(pattern) == ((name,) if is_lost else ())
    assert lost(pattern, exclude=(name,)) == ()


def test_files_that_the_pattern_leaves_out_by_a_word_are_not_lost(tmp_path):
    write(tmp_path, dict.fromkeys(["s1/phone_walk.csv", "s1/watch_walk.csv"], ROWS))
    assert lost(tmp_path / "{subject}/phone_{label}.csv") == ()


def test_a_recording_whose_labels_stand_under_another_name_is_known(tmp_path):
    text = "time,x,label\n0,1,sit\n0.1,2,sit\n"
    other = text.replace("label", "what")
    write(tmp_path, {"s1/a.csv": text, "s1/b.csv": other, "s1/c.csv": text.replace("sit", "lie")})
    write(tmp_path, {"s2/a.csv": other})
    table = read(tmp_path / "{subject}/*.csv", label_map={"*": {"lie": ""}})
    assert table.having(Flaw.UNLABELLED) == ("s1/b.csv",)


def test_a_recording_whose_events_have_no_labels_is_known(tmp_path):
    write(tmp_path, dict.fromkeys(["data/a.csv", "data/b.csv", "data/c.csv"], ROWS))
    write(tmp_path, {"events.csv": "recording,onset,label\na,0,up\na,0.1,\nb,0,\n"})
    table = read(tmp_path / "data/{recording}.csv", events=tmp_path / "events.csv")
    assert table.having(Flaw.UNLABELLED) == ("b",)


def test_people_who_are_merged_in_a_chain_are_refused():
    frame = pd.DataFrame({"x": [1, 2, 3], "label": "a", "subject": list("123")})
    with pytest.raises(InputError, match='"3" to "2", and "2" to "1"'):
        read(frame=frame, group_map={"subject": {"2": "1", "3": "2"}})
    renumbered = read(frame=frame, group_map={"subject": {"1": "0", "2": "1", "3": "2"}})
    assert list(renumbered.groups["subject"]) == list("012")


def test_two_who_are_merged_keep_their_own_intervals(tmp_path):
    table = "subject,recording,start,end,label\ns1,r,0,0.05,a\n"
    write(tmp_path, {"data/s1/r.csv": ROWS, "data/s2/r.csv": ROWS, "intervals.csv": table})
    path = tmp_path / "data/{subject}/{recording}.csv"
    settings = {"intervals": tmp_path / "intervals.csv", "group_map": {"subject": {"s2": "s1"}}}
    with pytest.raises(InputError, match='fits both "s1" and "s2"'):
        read(path, **settings)
    write(tmp_path, {"intervals.csv": table + "s2,r,0.05,1,b\n"})
    assert labels(read(path, **settings)) == ["a", None, None, "b"]


def test_an_interval_without_a_start_is_refused_by_that_cell(tmp_path):
    write(tmp_path, {"a.csv": ROWS, "intervals.csv": "start,end,label\n,1,a\n2,3,b\n"})
    with pytest.raises(InputError, match='column "start", row 2'):
        read(tmp_path / "a.csv", intervals=tmp_path / "intervals.csv")


def test_dated_intervals_may_name_the_merged_person(tmp_path):
    files = {f"data/s{n}.csv": f"time,x\n17000000{n}0,1\n17000000{n}1,2\n" for n in (1, 2)}
    table = "subject,start,end,label\ns1,1700000010,1700000015,a\ns1,1700000020,1700000025,b\n"
    write(tmp_path, {**files, "intervals.csv": table})
    settings = {"intervals": tmp_path / "intervals.csv", "group_map": {"subject": {"s2": "s1"}}}
    assert labels(read(tmp_path / "data/{subject}.csv", **settings)) == ["a", "a", "b", "b"]


def test_a_name_that_the_group_map_just_misses_is_refused():
    frame = pd.DataFrame({"x": [1, 2], "label": "a", "subject": ["s1", "zoe"]})
    with pytest.raises(InputError, match='"Zoe", but the data have "zoe"'):
        read(frame=frame, group_map={"subject": {"Zoe": "s1"}})
    assert list(read(frame=frame, group_map={"subject": {"Zoe": "zoe"}}).groups["subject"]) == ["s1", "zoe"]


def test_a_misspelt_class_does_not_vanish_among_all_other_labels():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "label": ["run", "Run", "a", "A"]})
    with pytest.raises(InputError, match='the data have "Run"'):
        read(frame=frame, label_map={"*": {"run": "run", "*": ""}})
    table = read(frame=frame, label_map={"*": {"run": "run", "Run": "run", "a": "a", "*": ""}})
    assert labels(table) == ["run", "run", "a", None]


def test_a_campaign_s_own_map_may_name_the_other_spelling():
    frame = pd.DataFrame(
        {"x": [1, 2, 3, 4], "label": ["run", "sync", "Run", "sync"], "campaign": list("aabb")}
    )
    for_all = {"run": "run", "*": ""}
    table = read(frame=frame, label_map={"*": for_all, "b": {"Run": "run"}})
    assert labels(table) == ["run", None, "run", None]
    with pytest.raises(InputError, match='the data have "Run"'):
        read(frame=frame, label_map={"*": for_all, "a": {"Run": "run"}})


@pytest.mark.parametrize(
    ("last", "is_refused"),
    [
        (["run", "run", "run", "jog"], True),
        (["running"] * 4, True),
        (["run", "run", "run", "run"], False),
        (["run", "run", "sit", "jump"], False),
    ],
)
def test_a_class_that_some_have_under_another_name_does_not_vanish(last, is_refused):
    rows = [(person, label) for person, own in enumerate(last) for label in ("sit", "walk", "sync", own)]
    frame = pd.DataFrame(rows, columns=["subject", "label"]).assign(x=1.0)
    label_map = {"*": {"sit": "sit", "walk": "walk", "run": "run", "*": ""}}
    if is_refused:
        with pytest.raises(InputError, match=f'names "run", but the data have "{last[-1]}"'):
            read(frame=frame, label_map=label_map)
    else:
        assert any(
            "stands for" in note and "sync" in note for note in read(frame=frame, label_map=label_map).notes
        )


@pytest.mark.parametrize(("key", "times"), [("intervals", "start,end\n0,0.05"), ("events", "onset\n0")])
def test_a_row_is_not_given_to_two_campaigns_of_a_person(tmp_path, key, times):
    names = [f"data/{year}/{person}/r.csv" for year in (2024, 2025) for person in ("s1", "s2")]
    write(tmp_path, dict.fromkeys(names, ROWS))
    path = tmp_path / "data/{campaign}/{subject}/{recording}.csv"
    header, row = times.split()
    write(tmp_path, {"table.csv": f"year,subject,recording,label,{header}\n2024,s1,r,a,{row}\n"})
    with pytest.raises(InputError, match="row 2 fits recordings of the campaign 2024 and 2025"):
        read(path, **{key: tmp_path / "table.csv"})
    write(tmp_path, {"table.csv": f"recording,label,{header}\nr,a,{row}\n"})
    script = read(path, **{key: tmp_path / "table.csv"})
    assert len(script.events.rows) == 4 if key == "events" else labels(script).count("a") == 4


def test_a_dated_row_needs_no_campaign(tmp_path):
    times = 1.7e9 + np.array([0, 0.1, 3e7, 3e7 + 0.1])
    frame = pd.DataFrame(
        {"x": 1.0, "time": times, "subject": "s1", "campaign": list("1122"), "recording": "r"}
    )
    write(tmp_path, {"table.csv": "subject,start,end,label\ns1,1700000000,1700000001,a\n"})
    assert labels(read(frame=frame, intervals=tmp_path / "table.csv")) == ["a", "a", None, None]
    write(tmp_path, {"table.csv": "subject,onset,label\ns1,1700000000,a\ns1,1730000000,b\n"})
    assert read(frame=frame, events=tmp_path / "table.csv").events.rows.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("known", "other"), [("subject", "session"), ("subject", "run"), ("device", "subject")]
)
def test_events_of_a_session_that_was_not_read_are_refused(tmp_path, known, other):
    frame = pd.DataFrame({"x": 1.0, "time": np.arange(9) / 10, known: "s1"})
    table = f"{known},{other},onset,label\n" + "s1,1,0.1,a\ns1,1,0.3,b\ns1,2,{},a\ns1,2,0.7,b\n"
    write(tmp_path, {"table.csv": table.format(0.2)})
    with pytest.raises(InputError, match=f"more than one {other}"):
        read(frame=frame, events=tmp_path / "table.csv")
    write(tmp_path, {"table.csv": table.format(0.5)})
    assert read(frame=frame, events=tmp_path / "table.csv").events.rows.tolist() == [1, 3, 5, 7]


def test_a_label_that_is_the_new_name_of_a_class_does_not_fall_under_the_star():
    frame = pd.DataFrame({"x": [1, 5, 2, 4, 3, 6], "label": ["prone", "lie", "walk"] * 2})
    with pytest.raises(InputError, match='"lie", which may be that class'):
        read(frame=frame, label_map={"*": {"prone": "lie", "walk": "walk", "*": ""}})


@pytest.mark.parametrize(
    ("name", "columns", "campaign", "is_lost"),
    [
        ("watch/walk.csv", "time,ax", 1, True),
        ("phone/fall.csv", "time,ax", 1, True),
        ("phone/light.csv", "time,ax", 1, True),
        ("phone/log.csv", "time,ax", 1, True),
        ("phone/sit.csv", "time,ax", 2, True),
        ("phone/walk_gyro.csv", "time,gx", 1, False),
        ("strap/walk.csv", "time,strap_pulse", 1, False),
        ("phone/marks.csv", "time,site", 1, False),
    ],
)
def test_a_device_class_or_campaign_with_other_column_names_is_lost(
    tmp_path, name, columns, campaign, is_lost
):
    def rows(header, number):
        return f"{header},campaign\n" + "".join(f"{row},{row % 7},{number}\n" for row in range(200))

    write(tmp_path, dict.fromkeys(["phone/walk.csv", "phone/sit.tsv"], rows("time,x", 1)))
    write(tmp_path, {name: rows(columns, campaign)})
    assert lost(tmp_path / "{device}/{label}.*") == ((name,) if is_lost else ())


def test_a_table_that_is_skipped_may_have_a_name_twice(tmp_path):
    write(tmp_path, {"walk.csv": "x,label\n1,a\n", "strap.csv": "time,pulse,time,breath\n0,60,0,12\n"})
    assert recordings(read(tmp_path)) == ["walk.csv"]


@pytest.mark.parametrize(
    ("hours", "origin", "is_refused"),
    [
        (("23", "02"), "auto", True),
        (("02",), "auto", True),
        (("23", "02", "06"), "auto", True),
        (("02",), "recording", False),
        (("02", "06"), "auto", False),
    ],
)
def test_times_of_day_in_a_night_are_not_taken_for_a_stopwatch(tmp_path, hours, origin, is_refused):
    night = pd.DataFrame(
        {"time": pd.date_range("2024-03-13 23:00", "2024-03-14 05:50", freq="min"), "x": 1.0}
    )
    rows = "".join(f"{hour}:10:00,{hour}:20:00,left\n" for hour in hours)
    write(tmp_path, {"labels.csv": "start,end,label\n" + rows})
    settings = {"frame": night, "intervals": tmp_path / "labels.csv", "interval_origin": origin}
    if is_refused:
        with pytest.raises(InputError, match="seem to be times of day"):
            read(**settings)
        write(tmp_path, {"labels.csv": "date,start,end,label\n2024-03-14,02:10:00,02:20:00,left\n"})
        assert labels(read(**settings)).index("left") == 190
    else:
        assert labels(read(**settings)).index("left") == 130


@pytest.mark.parametrize(
    ("title", "more", "is_lost"), [("p4", {}, True), ("dan", {"subject": "dan"}, True), ("plots", {}, False)]
)
def test_a_persons_sheet_with_other_column_names_is_lost(tmp_path, title, more, is_lost):
    rows = pd.DataFrame({"time": np.arange(200) / 10, "label": "walk", "x": 1.5})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("p1", "p2"):
            rows.assign(subject=name).to_excel(book, sheet_name=name, index=False)
        rows.rename(columns={"x": "ax"}).assign(**more).to_excel(book, sheet_name=title, index=False)
    assert lost(tmp_path / "book.xlsx", sheet="*") == ((f"book.xlsx/{title}",) if is_lost else ())


@pytest.mark.parametrize(
    ("of_limps", "of_walks", "blocks"),
    [("g g", "m/s^2 m/s^2", True), ("g m/s^2", "m/s^2 g", False), ("m/s² m/s²", "m/s^2 m/s^2", False)],
)
def test_units_that_go_with_the_class_block(tmp_path, of_limps, of_walks, blocks):
    for label, units in (("limp", of_limps), ("walk", of_walks)):
        for number, unit in enumerate(units.split()):
            write(tmp_path, {f"{label}_{number}.csv": f"time,x ({unit})\n0,1\n0.1,2\n"})
    concerns = table_concerns(read(tmp_path / "{label}_{recording}.csv"))
    assert [concern.code for concern in concerns] == ["label_in_channel"] * blocks


@pytest.mark.parametrize(
    ("columns", "is_refused"), [(["start", "end", "label"], True), (["label", "meaning"], False)]
)
def test_no_sheet_of_intervals_is_passed_over(tmp_path, columns, is_refused):
    with pd.ExcelWriter(tmp_path / "labels.xlsx") as book:
        pd.DataFrame({"start": [0], "end": 1, "label": "sit"}).to_excel(
            book, sheet_name="indoor", index=False
        )
        pd.DataFrame(dict.fromkeys(columns, (2,))).to_excel(book, sheet_name="other", index=False)
    settings = {"frame": pd.DataFrame({"time": [0, 0.5, 1], "x": 1}), "intervals": tmp_path / "labels.xlsx"}
    if is_refused:
        with pytest.raises(InputError, match="only one sheet is read"):
            read(**settings)
    else:
        assert labels(read(**settings)) == ["sit", "sit", None]


def test_a_target_in_two_units_is_refused(tmp_path):
    write(tmp_path, {"a.csv": "x,speed (m/s)\n1,2\n", "b.csv": "x,speed [m/sec]\n2,3\n"})
    assert read(tmp_path, columns={"target": "speed"}).targets.tolist() == [2, 3]
    write(tmp_path, {"c.csv": "x,speed (km/h)\n3,9\n"})
    with pytest.raises(InputError, match=r"km/h in c\.csv"):
        read(tmp_path, columns={"target": "speed"})


@pytest.mark.parametrize(("start", "bounds"), [("00:00", "01:00:00,01:10:00"), ("00:05", "3600,4200")])
def test_but_plain_seconds_are_and_so_are_times_beside_a_made_up_date(tmp_path, start, bounds):
    rows = pd.DataFrame({"time": pd.date_range(f"2020-01-01 {start}", periods=100, freq="min"), "x": 1.0})
    write(tmp_path, {"labels.csv": f"start,end,label\n{bounds},left\n"})
    assert labels(read(frame=rows, intervals=tmp_path / "labels.csv")).index("left") == 60


def test_as_many_sheets_of_another_sensor_are_not_lost(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for title, channel in (("unit1", "x"), ("unit2", "pulse")):
            pd.DataFrame({"label": ["walk"], channel: 1.5}).to_excel(book, sheet_name=title, index=False)
    assert lost(tmp_path / "book.xlsx") == ()


def test_a_folder_of_later_recordings_beside_the_files_is_not_lost(tmp_path):
    write(tmp_path, dict.fromkeys(["walk_1.csv", "2027/walk_2.csv"], ROWS))
    assert lost(tmp_path / "{label}_{recording}.csv") == ()


@pytest.mark.parametrize(
    ("name", "is_lost"),
    [
        ("s1/stairs/up/1.csv", True),
        ("s1/stairs.csv", True),
        ("s1/walk.csv", False),
        ("s1/old/walk/1.csv", False),
    ],
)
def test_a_class_that_lies_a_folder_deeper_or_higher_is_lost(tmp_path, name, is_lost):
    write(tmp_path, {"s1/walk/1.csv": ROWS, name: ROWS})
    assert lost(tmp_path / "{subject}/{label}/{recording}.csv") == ((name,) if is_lost else ())


@pytest.mark.parametrize(("member", "is_lost"), [("stairs_1.csv", True), ("walk_1.csv", False)])
def test_so_is_one_that_is_still_zipped(tmp_path, member, is_lost):
    write(tmp_path, {"data/s1/walk_1.csv": ROWS, f"packed/{member}": ROWS, "data/s1/broken.zip": "no zip"})
    shutil.make_archive(str(tmp_path / "data" / "s1" / "more"), "zip", tmp_path / "packed")
    found = lost(tmp_path / "data" / "{subject}/{label}_{recording}.csv")
    assert found == ((f"s1/more.zip/{member}",) if is_lost else ())


def test_many_side_files_hide_no_lost_recording(tmp_path):
    notes = {f"s1/notes_{number}.tsv": "when\twhat\n1\train\n" for number in range(60)}
    write(tmp_path, {"s1/walk_1.csv": ROWS, "s2/export/walk_1.csv": ROWS, **notes})
    assert lost(tmp_path / "{subject}/{label}_{recording}.csv") == ("s2/export/walk_1.csv",)


def test_files_without_labels_may_state_other_units(tmp_path):
    write(tmp_path, {"a.csv": "time,x (g)\n0,1\n0.1,2\n", "b.csv": "time,x (m/s^2)\n0,3\n0.1,4\n"})
    assert table_concerns(read_table(DataSpec(tmp_path, channels=("x",)), labelled=False)) == []


def test_rows_without_a_walk_are_named_as_such():
    laps = {"a": "1", "b": ""}
    frame = pd.concat(walk("phone", np.arange(n) / 10, c, lap=laps[c]) for c, n in (("a", 9), ("b", 5)))
    (concern,) = table_concerns(read(frame=frame, primary_device="phone", columns={"walk": "lap"}))
    assert "Most rows of label b" in concern.text
    assert "they have no walk" in concern.text


@pytest.mark.parametrize(
    ("pattern", "usual", "name", "is_lost"),
    [
        ("S{subject}/{label}.csv", "S01/walk.csv", "P06/walk.csv", True),
        ("S{subject}/{label}.csv", "S01/walk.csv", "06/walk.csv", True),
        ("S{subject}/{label}.csv", "S01/walk.csv", "P01/walk.csv", False),
        ("S{subject}/{label}.csv", "S01/walk.csv", "pilot6/walk.csv", False),
        ("S{subject}/{label}", "S01/walk.csv", "2027/S06/walk.csv", True),
        ("subject_{subject}/{label}.csv", "subject_01/walk.csv", "subject06/walk.csv", True),
        ("{label}_sub{subject}.csv", "walk_sub1.csv", "walk_participant-2.csv", True),
        ("{subject}/{label}_take{recording}.csv", "a/walk_take1.csv", "a/walk_trial2.csv", True),
        ("train_{subject}.csv", "train_1.csv", "test_2.csv", False),
        ("patient_{subject}.csv", "patient_1.csv", "control_2.csv", False),
    ],
)
def test_a_person_or_take_with_another_word_before_it_is_lost(tmp_path, pattern, usual, name, is_lost):
    write(tmp_path, dict.fromkeys([usual, name], "time,x,label\n0,1,walk\n0.1,2,walk\n"))
    assert lost(tmp_path / pattern) == ((name,) if is_lost else ())
    assert lost(tmp_path / pattern, exclude=(name,)) == ()


@pytest.mark.parametrize(("last", "is_refused"), [("22", True), ("25", False)])
def test_times_of_day_are_no_stopwatch_in_a_recording_of_over_a_day(tmp_path, last, is_refused):
    day = pd.DataFrame({"time": pd.date_range("2024-03-13 09:00", periods=26 * 60, freq="min"), "x": 1.0})
    rows = "".join(f"{hour}:10:00,{hour}:20:00,left\n" for hour in ("10", last))
    write(tmp_path, {"labels.csv": "start,end,label\n" + rows})
    if is_refused:
        with pytest.raises(InputError, match="seem to be times of day"):
            read(frame=day, intervals=tmp_path / "labels.csv")
    else:
        assert labels(read(frame=day, intervals=tmp_path / "labels.csv")).index("left") == 610


@pytest.mark.parametrize(
    ("pattern", "usual", "archive", "member", "is_lost"),
    [
        ("{subject}/{label}_{recording}.csv", "s1/walk_1.csv", "s2", "s2/walk_1.csv", True),
        ("{subject}/{label}_{recording}.csv", "s1/walk_1.csv", "s1", "s1/walk_1.csv", False),
        ("{subject}/{label}_{recording}.csv", "s1/walk_1.csv", "all", "all/s1/walk_1.csv", False),
        ("{subject}/{label}_{recording}.csv", "s1/walk_1.csv", "late", "late/s2/walk_1.csv", True),
        ("{subject}_{label}.csv", "s1_walk.csv", "late", "late/s2_walk.csv", True),
    ],
)
def test_a_person_who_is_zipped_with_their_folder_is_lost(tmp_path, pattern, usual, archive, member, is_lost):
    write(tmp_path, {f"data/{usual}": ROWS, f"packed/{member}": ROWS})
    shutil.make_archive(str(tmp_path / "data" / archive), "zip", tmp_path / "packed")
    assert lost(tmp_path / "data" / pattern) == ((f"{archive}.zip/{member}",) if is_lost else ())


@pytest.mark.parametrize(
    ("name", "is_lost"),
    [
        ("batch2/s2_walk.csv", True),
        ("2027/march/s2_walk.csv", True),
        ("filtered/s1_walk.csv", False),
        ("day2/s1_walk.csv", True),
        ("_excluded/s2_walk.csv", False),
    ],
)
def test_so_is_one_in_a_folder_beside_the_files(tmp_path, name, is_lost):
    write(tmp_path, {"s1_walk.csv": ROWS, name: OTHER_ROWS})
    assert lost(tmp_path / "{subject}_{label}.csv") == ((name,) if is_lost else ())


@pytest.mark.parametrize("pattern", ["", "{subject}/{label}_{recording}.csv"])
@pytest.mark.parametrize(
    ("name", "is_lost"),
    [
        ("s2/walk_1.json", True),
        ("s2/walk_1.feather", True),
        ("s2.tgz", True),
        ("s1/walk_1.json", False),
        ("s1.tgz", False),
        ("s1/walk_2.mp4", False),
        ("s1/settings.json", False),
    ],
)
def test_so_is_one_whose_files_have_another_format(tmp_path, pattern, name, is_lost):
    write(tmp_path, {"s1/walk_1.csv": "time,x,label\n0,1,walk\n0.1,2,walk\n", name: "\0"})
    assert lost(tmp_path / pattern) == ((name,) if is_lost else ())
    assert lost(tmp_path / pattern, exclude=(name,)) == ()


def test_a_label_where_a_campaign_belongs_is_refused():
    frame = pd.DataFrame({"x": [1, 2], "label": ["sync", "walk"]})
    with pytest.raises(InputError, match='takes "sync" for a campaign'):
        read(frame=frame, label_map={"sync": {}})
    assert labels(read(frame=frame, label_map={"2027": {}})) == ["sync", "walk"]


def dated(hour):
    return "time,x\n" + "".join(f"2026-03-01 {hour}:00:0{second},1\n" for second in range(4))


def test_the_events_of_another_year_are_not_missed_in_this_one(tmp_path):
    onsets = ["2026-03-01 10:00:01", "2026-03-01 11:00:01", "2025-03-01 10:00:01"]
    log = "subject,onset,label\n" + "".join(f"a,{onset},up\n" for onset in onsets)
    write(tmp_path, {"data/a/1.csv": dated(10), "events.csv": log})
    table = read(tmp_path / "data/{subject}/{recording}.csv", events=tmp_path / "events.csv")
    assert table.events.recorded.tolist() == [True, False]
    assert table.counts["events of recordings that were not read"] == 1


def test_nor_are_those_of_an_excluded_file(tmp_path):
    onsets = ["2026-03-01 10:00:01", "2026-03-01 11:00:01"]
    log = pd.DataFrame({"subject": "a", "onset": onsets, "label": "up"})
    write(tmp_path, {"data/a/1.csv": dated(10), "data/a/2.csv": dated(11), "events.csv": log.to_csv()})
    pattern = tmp_path / "data/{subject}/{recording}.csv"
    settings = {"events": tmp_path / "events.csv", "exclude": ("2.csv",)}
    with pytest.raises(InputError, match="outside all the recordings that were read, as in row 3"):
        read(pattern, **settings)
    write(tmp_path, {"events.csv": log.assign(recording=[1, 2]).to_csv()})
    assert read(pattern, **settings).events.recorded.tolist() == [True]
    write(tmp_path, {"events.csv": log.assign(recording=1).to_csv()})
    assert read(pattern, **settings).events.recorded.tolist() == [True, False]


def test_arrays_that_the_pattern_leaves_out_by_a_number_are_not_lost(tmp_path):
    for exercise in (1, 2):
        np.savez(tmp_path / f"S1_E{exercise}.npz", x=np.arange(9.0), label=np.ones(9, int))
        write(tmp_path, {f"S1_E{exercise}.json": "{}"})
    assert lost(tmp_path / "S{subject}_E1.npz") == ()


def test_a_class_called_old_is_no_spare_folder(tmp_path):
    write(tmp_path, dict.fromkeys(["old/s1.csv", "young/s2.csv", "old/late/s3.csv"], ROWS))
    assert lost(tmp_path / "{label}/{subject}.csv") == ("old/late/s3.csv",)


def test_a_persons_folder_within_itself_holds_no_new_takes(tmp_path):
    write(tmp_path, {"s1/walk.csv": ROWS, "s1/s1/walk.csv": OTHER_ROWS})
    assert lost(tmp_path / "{subject}/{label}.csv") == ()


def test_an_event_without_a_date_is_missed_however_late(tmp_path):
    write(tmp_path, {"a.csv": ROWS, "events.csv": "onset,label\n0.1,up\n100000,up\n"})
    assert read(tmp_path / "a.csv", events=tmp_path / "events.csv").events.recorded.tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "is_lost"),
    [("s1/walk_1_gyro.csv", False), ("results/history_lstm.csv", False), ("anna/history_lstm.csv", True)],
)
def test_long_tables_of_other_things_are_no_lost_class_or_person(tmp_path, name, is_lost):
    write(tmp_path, {"s1/walk_1.csv": ROWS, name: "time,other\n" + "0,1\n" * 200})
    assert lost(tmp_path / "{subject}/{label}_{recording}.csv") == ((name,) if is_lost else ())


@pytest.mark.parametrize(("unit", "offset"), [(60, 0), (1, 0), (60, 20)])
def test_one_recordings_intervals_in_minutes_are_refused(tmp_path, unit, offset):
    take = pd.DataFrame({"time": np.arange(1500) / 50, "x": 1})
    frame = pd.concat(take.assign(recording=name) for name in "abc")
    table = pd.DataFrame({"recording": list("aaabbbccc"), "start": [0.0, 10, 20] * 3, "label": "sit"})
    table["end"] = table["start"] + 10
    table.loc[6:, ["start", "end"]] = table.loc[6:, ["start", "end"]] / unit + offset
    table.to_csv(tmp_path / "intervals.csv", index=False)
    if (unit, offset) == (60, 0):
        with pytest.raises(InputError, match="from row 8 on lie far closer"):
            read(frame=frame, intervals=tmp_path / "intervals.csv")
    else:
        assert "sit" in labels(read(frame=frame, intervals=tmp_path / "intervals.csv"))[3000:]


def read_events(tmp_path, onsets):
    """Three recordings of a minute, whose events lie at these times."""
    take = pd.DataFrame({"time": np.arange(1500) / 25, "x": 1})
    frame = pd.concat(take.assign(recording=name) for name in "abc")
    table = pd.concat(
        pd.DataFrame({"recording": name, "onset": onsets[name], "label": "up"}) for name in "abc"
    )
    table.to_csv(tmp_path / "events.csv", index=False)
    return read(frame=frame, events=tmp_path / "events.csv").events


ONSETS = dict.fromkeys("abc", np.arange(1, 60, 3))


def test_one_recordings_events_in_minutes_are_refused_but_not_a_few_early_ones(tmp_path):
    with pytest.raises(InputError, match="the events from row 42 on lie far closer"):
        read_events(tmp_path, ONSETS | {"c": ONSETS["c"] / 60})
    assert len(read_events(tmp_path, ONSETS | {"c": [0.1, 0.2, 0.3, 0.4]})) == 44


def test_events_as_numbers_of_samples_are_refused_but_not_those_after_a_sensor_stopped(tmp_path):
    with pytest.raises(InputError, match="57 of 60 events lie after the end of their recording"):
        read_events(tmp_path, dict.fromkeys("abc", ONSETS["a"] * 25))
    assert read_events(tmp_path, ONSETS | {"c": ONSETS["c"] + 45}).recorded.sum() == 45


@pytest.mark.parametrize(("column", "people"), [("name", ["ann", "bo"]), ("ID", ["1", "2"])])
def test_a_table_that_heads_its_subjects_otherwise_is_refused(tmp_path, column, people):
    frame = pd.DataFrame({"x": 1.0, "time": [0, 0.1] * 2, "subject": np.repeat(people, 2), "recording": "r"})
    rows = "{},recording,onset,label\n{},r,0,a\n{},r,0.1,b\n"
    write(tmp_path, {"table.csv": rows.format(column, *people)})
    with pytest.raises(InputError, match="seems to name the subjects"):
        read(frame=frame, events=tmp_path / "table.csv")
    write(tmp_path, {"table.csv": rows.format("trial", 1, 2)})
    assert read(frame=frame, events=tmp_path / "table.csv").events.rows.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "files",
    [
        "patients/1/walk_1.csv controls/1/walk_1.csv controls/2/walk_1.csv patients/2/walk_1.csv",
        "ann_walk_1.csv bo_walk_1.csv bo_sit_1.csv zoe_walk_2.csv",
        "S01A01.csv S02A01.csv S02A02.csv S03A02.csv",
    ],
)
def test_a_forgotten_person_is_known_by_their_place_in_the_paths(files):
    *listed, forgotten = files.split()
    people = dict(zip(listed, "abc" if "/" in files else "abb", strict=True))
    another_take = listed[0].replace("1.csv", "2.csv")
    assert of_other_people([forgotten, another_take, "notes.csv"], people) == [forgotten]
    assert of_other_people(["notes.csv"], {"ann.csv": "a", "bo.csv": "b"}) == []
