"""A file as people save it reads as the clean one does."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from trueshift.trainers.data import table as limits
from trueshift.trainers.data.checks import lost_labels
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError

CLEAN = """time,subject,label,acc_x,acc_y
0.00,007,walk,0.25,1234.5
0.02,NA,sit down,-1.5,2
0.04,José,walk,3.125,-0.001
"""
HEADER, *LINES = CLEAN.splitlines()
BODY = "\n".join(LINES) + "\n"
VALUES = np.array([[0.25, 1234.5], [-1.5, 2], [3.125, -0.001]], np.float32)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("sit down", '"sit down"').replace(",", "  "),
    "decimal commas": GERMAN,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "separator line": "sep=;\n" + GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "title": "Walks of March\n\n" + CLEAN,
    "padded metadata": "Subject,Anna,,,\nRate,50,,,\n,,,,\n" + CLEAN,
    "comments": "# by logger 2.1\n# " + HEADER + "\n" + LINES[0] + "\n# restart\n" + "\n".join(LINES[1:]),
    "a comment of many words": "%Layout = the time then who and what\n" + CLEAN,
    "marker lines": "[Data]\n" + HEADER + "\nSTART\n% running\n" + BODY,
    "a header as NumPy writes it": "# " + CLEAN.replace("sit down", '"sit down"').replace(",", " "),
    "two header rows": "time,subject,label,acc,\n,,,x,y\n" + BODY,
    "spare columns of one name": HEADER + ",Other,Other\n" + BODY.replace("\n", ",0,0\n"),
    "units": HEADER + "\ns,,,m/s²,m/s²\n" + BODY,
    "empty rows": CLEAN.replace("\n", "\n\n") + ",,,,\n  \n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header words": " Time (s) ,SUBJECT,Label,Acc X,AccY [m/s^2]\n" + BODY,
    "space after the separator": CLEAN.replace("sit down", '"sit down"').replace(",", ", "),
    "repeated header": "\n".join([HEADER, LINES[0], HEADER, *LINES[1:]]),
    "totals": CLEAN + "Total,,,1.875,1236.499\n",
    "minus sign": CLEAN.replace("-", "−"),
    "index column": "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
}


def read(tmp_path, content, channels=("acc_x", "acc_y"), **settings):
    path = tmp_path / "walks.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(DataSpec(path, channels=channels, **settings))


def assert_clean(table):
    assert table.channels == ("acc_x", "acc_y")
    np.testing.assert_array_equal(table.values, VALUES, strict=True)
    assert table.time.tolist() == [0, 0.02, 0.04]
    assert list(table.label) == ["walk", "sit down", "walk"]
    assert list(table.groups["subject"]) == ["007", "NA", "José"]


@pytest.mark.parametrize("saved", SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, saved):
    assert_clean(read(tmp_path, SAVED[saved]))


def test_skipped_rows_are_counted(tmp_path):
    text = "\n".join(["Title", HEADER, LINES[0], "", HEADER, *LINES[1:], "Total,,,1,2"])
    assert read(tmp_path, text).counts == {
        "title and unit rows skipped": 1,
        "empty rows skipped": 1,
        "repeats of the header skipped": 1,
        "rows of totals skipped": 1,
    }


def test_a_class_called_mean_is_no_row_of_totals(tmp_path):
    assert list(read(tmp_path, "label,acc_x,acc_y\nmean,1,2\nkind,1,2\nmean,3,4\n").label)[-1] == "mean"


def test_other_formats(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["acc_x", "acc_y"]).assign(
        time=[0, 0.02, 0.04],
        subject=["007", "NA", "José"],
        label=pd.Categorical(["walk", "sit down", "walk"]),
    )
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    book = Workbook()
    for row in [["Title"], [], list(frame.columns), *frame.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    book.active["D4"].value, book.active["D4"].number_format = 7, "000"
    book.create_sheet("notes").append(["Recorded in March"])
    book.save(tmp_path / "a.xlsx")
    for name in ("a.parquet", "a.csv.gz", "a.xlsx"):
        assert_clean(read_table(DataSpec(tmp_path / name, channels=("acc*",))))
    assert_clean(read_table(DataSpec(channels=("acc*",)), frame=frame.set_index("time")))


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, value in (("raw", 1), ("cleaned", 2)):
            pd.DataFrame({"x": [value], "label": ["a"]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r"raw and cleaned\. Set data\.sheet"):
        read_table(DataSpec(tmp_path / "a.xlsx", channels=("x",)))
    for sheet, values in (("Cleaned", [[2]]), ("*", [[1], [2]])):
        assert (
            read_table(DataSpec(tmp_path / "a.xlsx", channels=("x",), sheet=sheet)).values.tolist() == values
        )


def test_typed_groups_become_text():
    frame = pd.DataFrame(
        {"x": 1.0, "label": [7.0, np.nan], "subject": [7, 10], "device": np.float32(0.1), "site": [1, "b"]}
    ).assign(campaign=[datetime.date(2026, 3, 1)] * 2, side=pd.Timestamp("2026-03-02"))
    table = read_table(DataSpec(channels=("x",)), ["side"], frame)
    assert table.groups.iloc[0].tolist() == ["the DataFrame", "0.1", "7", "2026-03-01", "1", "2026-03-02"]
    assert table.label.tolist() == ["7", np.nan]
    assert table.time is None


def test_windows_cyrillic_is_found_or_declared(tmp_path):
    text = CLEAN.replace("José", "Наталья Иванова").replace("walk", "ходьба по лестнице").encode("cp1251")
    assert read(tmp_path, text).label[0] == "ходьба по лестнице"
    polish = CLEAN.replace("José", "Łukasz").encode("cp1250")
    assert read(tmp_path, polish, encoding="cp1250").groups["subject"].iloc[2] == "Łukasz"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Søren", "Hélène", "João", "Åsa", "Größe")),
        *(("ходьба", "cp1251"), ("階段を上る", "cp932"), ("계단 오르기", "cp949")),
        *(("José", "utf-8"), ("上楼梯", "utf-16"), ("चलना", "utf-16")),
    ],
)
def test_one_name_among_many_digits_keeps_its_spelling(tmp_path, name, encoding):
    text = CLEAN.replace("José", "Jo") + f"{LINES[0]}\n" * 5000 + f"0.06,{name},walk,1,2\n"
    assert read(tmp_path, text.encode(encoding)).groups["subject"].iloc[-1] == name


@pytest.mark.parametrize("name", ["José", "café", "Óscar", "Íñigo", "Adrián", "Jesús", "Nicolò", "à", "Théo"])
def test_one_accent_among_codes_is_western(tmp_path, name):
    text = f"c0;c1;c2;time;recording;subject;device;label\n1,5;2;3;0;r0;{name};NA;k0\n"
    assert read(tmp_path, text.encode("cp1252"), ("c0",)).groups["subject"].iloc[0] == name


@pytest.mark.parametrize(
    "above", ["%Rate = 250 Hz\n%Layout = two leads here\n", "START\n", "// two, leads\n"]
)
def test_lines_above_samples_are_no_header(tmp_path, above):
    (tmp_path / "a.txt").write_text(above + "0, 5.4, -1.5\n1, 2.5, 3.5\n" * 3)
    table = read_table(DataSpec(tmp_path / "a.txt", channels="column_[23]"), labelled=False)
    assert table.values.tolist() == np.float32([[5.4, -1.5], [2.5, 3.5]] * 3).tolist()


@pytest.mark.parametrize("index", [None, "time"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_columns_of_two_levels(tmp_path, index, suffix):
    columns = pd.MultiIndex.from_product([["left", "right"], ["x", "y"]], names=["foot", "axis"])
    frame = pd.DataFrame(np.arange(40).reshape(10, 4) / 2, pd.Index(np.arange(10) / 50, name=index), columns)
    (frame.to_csv if suffix == "csv" else frame.to_excel)(tmp_path / f"a.{suffix}")
    table = read_table(DataSpec(tmp_path, channels=("left_*", "right_*")), labelled=False)
    assert table.channels == ("left_x", "left_y", "right_x", "right_y")
    np.testing.assert_array_equal(table.values, frame)
    assert (table.time is None) == (index is None)


def test_a_column_that_shares_its_name_is_called_by_its_place(tmp_path):
    table = read(tmp_path, "x,x,label\n1,2,a\n", channels=("column_2",))
    assert (table.channels, table.values.tolist()) == (("column_2",), [[2]])


def test_a_file_cut_within_its_last_word_gains_no_class(tmp_path):
    table = read(tmp_path, "acc_x,acc_y,label\n" + "1,2,walk\n" * 3 + "1,2,wa")
    assert table.label.tolist() == ["walk", "walk", "walk", np.nan]


def test_a_declared_encoding_leaves_unicode_files_alone(tmp_path):
    for encoding in ("utf-8", "utf-16"):
        assert_clean(read(tmp_path, CLEAN.encode(encoding), encoding="cp1250"))


def timed(*times, name="time"):
    return f"{name};label;acc_x;acc_y\n" + "".join(f"{time};a;1;2\n" for time in times)


@pytest.mark.parametrize(
    "spelling",
    [
        "1710453600.0{}0",
        "1710453600,0{}0",
        "17104536000{}0",
        "17104536000{}0000",
        "17104536000{}0000000",
        "2024-03-14T22:00:00.0{}0",
        "2024-03-14 23:00:00.0{}0+01:00",
        "2024-03-14 23:00:00.0{}0 UTC+01:00",
        "14.03.2024 22:00:00,0{}",
        "14/03/24 22:00:00:0{}0",
        "3/14/2024 10:00:00.0{} PM",
        "Thu, 14 Mar 2024 22:00:00.0{}Z",
    ],
)
def test_spellings_of_time(tmp_path, spelling):
    table = read(tmp_path, timed(spelling.format(2), spelling.format(4), ""))
    np.testing.assert_array_equal(table.time, [1710453600.02, 1710453600.04, np.nan])


def test_a_date_column_completes_the_time_of_day(tmp_path):
    table = read(tmp_path, timed("2024-03-14;23:59:59.5", "2024-03-15;00:00:00", name="date;time"))
    assert table.time.tolist() == [1710460799.5, 1710460800]


@pytest.mark.parametrize(
    ("times", "message", "setting", "expected"),
    [
        (["01/02/1970 00:00:01"], "day_first", {"day_first": True}, [31 * 86400 + 1]),
        (["01/02/1970 00:00:01"], "day_first", {"day_first": False}, [86401]),
        (["1.65843E+12"] * 3, "row_rate", {"row_rate": 50}, [0, 0.02, 0.04]),
        (["1658430000000"] * 2, "row_rate", {"row_rate": 50}, [0, 0.02]),
        ([0, 20, 40], "time_unit", {"time_unit": "ms"}, [0, 0.02, 0.04]),
        ([1500000000000, 1500020000000], "time_unit", {"time_unit": "ns"}, [1500, 1500.02]),
        (["19700101_000002"], "time_format", {"time_format": "%Y%m%d_%H%M%S"}, [2]),
    ],
)
def test_an_ambiguous_time_names_the_setting_that_settles_it(tmp_path, times, message, setting, expected):
    with pytest.raises(InputError, match=rf'walks\.csv, column "time".*data\.{message}'):
        read(tmp_path, timed(*times))
    assert read(tmp_path, timed(*times), **setting).time.tolist() == expected


def test_the_header_gives_the_unit(tmp_path):
    for name in ("Time (ms)", "time_ms"):
        assert read(tmp_path, timed(0, 20, name=name)).time.tolist() == [0, 0.02]


def test_a_comma_before_three_digits_is_ambiguous(tmp_path):
    text = "label;acc_x;acc_y\na;1,234;7\n"
    with pytest.raises(InputError, match=r'"acc_x", row 2: "1,234".*data\.decimal'):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=".").values[0, 0] == 1234
    assert read(tmp_path, text, decimal=",").values[0, 0] == np.float32(1.234)
    assert read(tmp_path, text.replace("7", "0,5")).values[0, 0] == np.float32(1.234)


def test_missing_values_stay_in_the_table(tmp_path):
    table = read(tmp_path, "acc_x,acc_y,label\n,#N/A,a\ninf,n/a,\n1,2,a\n3,4,a\n5,6,a\n7")
    assert np.isnan(table.values).sum(axis=1).tolist() == [2, 2, 0, 0, 0, 1]
    assert table.label.isna().tolist() == [False, True, False, False, False, True]
    assert table.counts == {"infinite values taken as missing": 1, "short rows filled with missing values": 1}


def test_a_row_without_its_subject_is_dropped_and_counted(tmp_path):
    text = CLEAN.replace("NA", "")
    table = read(tmp_path, text)
    assert (len(table.values), table.counts) == (2, {"rows without a subject dropped": 1})
    assert list(table.label.categories) == ["walk"]
    assert read(tmp_path, text, constants={"subject": "me"}).groups["subject"].iloc[1] == "me"


def test_channels_keep_the_order_asked_for_in_any_file(tmp_path):
    first = read(tmp_path, "AP10,ap2,Temp,label\n1,2,3,a\n", channels=("temp", "ap*"))
    later = read(tmp_path, "label,AP 2,ap10,TEMP (°C)\na,2,1,3\n", channels=first.channels)
    assert first.channels == later.channels == ("temp", "ap2", "ap10")
    assert first.values.tolist() == later.values.tolist() == [[3, 2, 1]]
    assert read(tmp_path, CLEAN, channels=("*",)).channels == ("acc_x", "acc_y")


def test_synonyms_are_noted_and_can_be_turned_off(tmp_path):
    text = CLEAN.replace("subject", "User").replace("label", "activity")
    assert 'walks.csv: took "User" as the subject (data.columns.subject).' in read(tmp_path, text).notes
    assert list(read(tmp_path, text, columns={"subject": ""}).groups) == ["recording"]


def test_a_file_without_a_header(tmp_path):
    table = read(tmp_path, BODY, channels=("column_4",), columns={"label": "column_3"})
    assert table.values[:, 0].tolist() == [0.25, -1.5, 3.125]


def test_predicting_needs_no_label():
    spec, frame = DataSpec(channels=("x",), columns={"label": "activity"}), pd.DataFrame({"x": [1]})
    assert read_table(spec, frame=frame, labelled=False).label.isna().all()


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CLEAN.replace("-1.5", "low"), {}, 'column "acc_x", row 3: "low" is not a number'),
        (CLEAN.replace("-1.5", "-1,5") + BODY, {}, "row 3 has 6 fields"),
        ('acc_x,acc_y,label,note\n1,2,a,\n1,2,a,"5 inch\n3,4,b,\n', {}, "row 3: .*Close the quote"),
        (CLEAN.replace("time,", ""), {}, "4 names in row 1, but 5 fields"),
        (CLEAN.replace("acc_y", "ACC X"), {}, 'several columns named "acc_x"'),
        (CLEAN.replace("label", "kind"), {}, r"no label.*data\.columns\.label"),
        (CLEAN, {"channels": ("acc_z",)}, r'"acc_z", but walks\.csv has time, subject'),
        (CLEAN, {"channels": ()}, r"data\.channels is not set"),
        (CLEAN, {"channels": ("label",)}, "which is the label"),
        (CLEAN, {"columns": {"device": "phone"}}, r'data\.columns\.device names "phone"'),
        (CLEAN, {"columns": {"time": "clock"}}, r'data\.columns\.time names "clock"'),
        (CLEAN, {"columns": {"subjet": "subject"}}, r"Write data\.columns\.subject"),
        (CLEAN, {"row_rate": 0}, "above 0"),
        (HEADER, {}, "no rows"),
        ("", {}, "no rows"),
        (b"PAR1 cut short", {}, "not a whole Parquet file"),
        (b"\xd0\xcf\x11\xe0", {}, "Save it as"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **settings)


def test_an_axis_must_exist():
    with pytest.raises(InputError, match=r'protocol\.axes or protocol\.rotate names "side"'):
        read_table(DataSpec(channels=("x",)), ["side"], pd.DataFrame({"x": [1], "label": "a"}))


@pytest.mark.parametrize("limit", ["FILES", "BYTES", "SAMPLES", "VALUES", "CHANNELS", "CLASSES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, f"MAX_{limit}", 0)
    with pytest.raises(InputError, match="the limit is 0"):
        read(tmp_path, CLEAN)


def test_numbered_columns_keep_a_row_that_equals_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n0,1\n10,11\n")
    table = read_table(DataSpec(tmp_path / "a.csv", channels=("0", "1"), header_row=1), labelled=False)
    assert table.values.tolist() == [[0, 1], [10, 11]]


def test_what_pandas_writes(tmp_path):
    assert read(tmp_path, timed("0 days 00:00:00.020000", "1 days 00:00:01")).time.tolist() == [0.02, 86401]
    frame = pd.DataFrame({"x": [1, 2], "label": pd.cut([1, 2], [0, 1, 2]), "time": None})
    table = read_table(DataSpec(channels=("x",)), frame=frame)
    assert (list(table.label), table.time) == (["(0, 1]", "(1, 2]"], None)


@pytest.mark.parametrize(
    ("role", "empty", "blocks"),
    [
        ("site", "subject == 'c'", True),
        ("site", "subject == 'c' and label == 'fall'", True),
        ("site", "campaign == 2", True),
        ("site", "subject == 'c' and label == 'walk' and index > 92", True),
        ("subject", "subject == 'b'", True),
        ("site", "subject == 'a' and campaign == 1", False),
        ("site", "index % 4 == 0", False),
        ("subject", "index % 40 == 0", False),
    ],
)
def test_empty_group_cells_block_if_most_of_a_person_campaign_or_class_is_lost(tmp_path, role, empty, blocks):
    rows = pd.DataFrame({"acc_x": np.arange(120.0), "acc_y": 1, "site": "north"})
    rows["subject"] = np.repeat(["a", "b", "c"], 40)
    rows["campaign"] = np.where(rows.index % 40 < 10, 2, 1)
    rows["label"] = np.where(rows.index < 110, "walk", "fall")
    rows.loc[10:39, "label"] = None
    rows[role] = rows[role].mask(rows.eval(empty))
    table = read(tmp_path, rows.to_csv(index=False))
    assert [concern.case for concern in lost_labels(table)] == ["groups"] * blocks


@pytest.mark.parametrize("bound", [">10", "≥ 10", "10+", "<0.5"])
def test_a_target_that_is_a_bound_is_never_skipped(tmp_path, bound):
    text = f"acc_x,acc_y,pulse\n1,2,3\n2,3,4\n3,4,{bound}\n"
    with pytest.raises(InputError, match="is a bound"):
        read(tmp_path, text, columns={"target": "pulse"}, bad_rows="skip")
