import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueshift.orchestrator.cli import main

HEADER = "recording,subject,label,start,end\n"
RECORDS = HEADER + "007,s1,=José,0.5,10.5\n7,s2,walk,30,60\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ref.csv").write_text(RECORDS, encoding="utf-8")

    def run(words, code=0):
        assert main(["score", *words.split()]) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out) if "--json" in words else printed.out

    return run


def write_answers(*lines, encoding="utf-8"):
    text = "\n".join(json.dumps({"system": "s", "id": i, **line}) for i, line in enumerate(lines))
    Path("a.jsonl").write_text(text, encoding=encoding)


@pytest.mark.parametrize(
    "content",
    [
        "My records\r\n\r\nRecording;Subject;Label;Start (s);End (s)\r\n"
        "7;s2;walk;30;60\r\n007;s1;=José;0,5;10,5\r\n".encode("cp1252"),
        "label\trecording\tstart_ms\tend_ms\n=José\t007\t500\t10500\nwalk\t7\t30000\t60000".encode("utf-16"),
        (HEADER + "007,s1,=José,00:00:00.5,00:00:10.5\n7,s2,walk,00:00:30.0,00:01:00.0\n").encode(),
    ],
)
def test_segment_tables_as_people_save_them(run, content):
    Path("p.csv").write_bytes(content)
    scores = run("segments p.csv ref.csv --json")
    assert (scores["tp"], scores["fp"], scores["fn"], scores["matched_iou"]) == (2, 0, 0, 1)
    assert scores["false_alarms_per_hour"] is None


def test_segment_outputs(run):
    Path("p.csv").write_text(RECORDS + "7,s2,walk,70,80\n7,s2,none,0,30\n", encoding="utf-8")
    Path("len.csv").write_text("recording,duration (min)\n007,10\n7,20\n")
    words = "segments p.csv ref.csv --lengths len.csv --background none"
    assert run(f"{words} --json")["false_alarms_per_hour"] == 2
    assert "2 matched (tp), 1 false" in run(f"{words} --plot t.svg --records out.csv")
    assert "'=José" in Path("out.csv").read_text(encoding="utf-8")
    assert "<svg" in Path("t.svg").read_text(encoding="utf-8")


def test_minutes_and_seconds_beside_plain_seconds(run):
    Path("p.csv").write_text(HEADER + "7,s2,walk,00:32,01:00\n7,s2,walk,75:00,110:00\n")
    Path("len.csv").write_text("recording,length\n007,60:00\n7,120:00\n")
    scores = run("segments p.csv ref.csv --lengths len.csv --time-format %M:%S --json")
    assert (scores["tp"], scores["start_error"]) == (1, 2)
    assert scores["false_alarms_per_hour"] == pytest.approx(1 / 3)


def test_the_same_time_on_another_day_is_no_match(run):
    rows = (
        "recording,label,date,start,end\n7,walk,2026-03-14,10:00:00,10:05:00\n7,walk,{},10:00:00,10:05:00\n"
    )
    Path("p.csv").write_text(rows.format("2026-03-15"))
    Path("r.csv").write_text(rows.format("2026-03-16"))
    scores = run("segments p.csv r.csv --json")
    assert (scores["tp"], scores["fp"], scores["fn"]) == (1, 1, 1)


def test_a_system_that_found_nothing_scores_zero(run):
    Path("p.csv").write_text(HEADER)
    scores = run("segments p.csv ref.csv --json")
    assert (scores["fn"], scores["micro_f1"], scores["matched_iou"]) == (2, 0, None)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (HEADER + "7,s2,walk,9,3\n", "", "ends before it starts"),
        (HEADER + "7,s2,walk,1,3\n7,s2,walk,9,\n", "", "row 3 has no value"),
        ("recording,label,start\n7,walk,9\n", "", 'no column "end"'),
        (HEADER + '7,s2,walk,"1,200","1,300"\n', "", "--decimal"),
        (HEADER + "7,s2,walk,00:30,01:00\n", "", '--time-format to "%M:%S" or "%H:%M"'),
        (HEADER + "7,s2,walk,1.65843E+12,1.65844E+12\n", "", "rounded"),
        (HEADER + "7,s2,walk,2026-03-14 10:00,2026-03-14 10:05\n", "", "gives dates"),
        (RECORDS, "--records ref.csv", "would overwrite"),
        (RECORDS, "--plot t.doc", ".png"),
    ],
)
def test_bad_segment_input(run, content, flags, message):
    Path("p.csv").write_text(content, encoding="utf-8")
    assert message in run(f"segments p.csv ref.csv {flags}", code=2)


def test_answers(run):
    facts = {"activity": "run", "duration_min": 21, "peak_hr": 148}
    write_answers(
        {"claims": {"activity": "gait", "duration_min": 22, "peak_hr": 168, "mood": "good"}, "facts": facts},
        {"text": "You ran for 21 minutes.", "facts": facts},
        encoding="utf-16",
    )
    (system,) = run("answers a.jsonl --json --split by-subject")["systems"]
    assert (system["faithfulness"], system["coverage"]) == pytest.approx((2 / 3, 7 / 8))
    assert system["split"] == "by-subject"
    Path("t.csv").write_text("class,parent\nrun,gait\n")
    assert (
        run("answers a.jsonl --json --taxonomy t.csv --tolerance peak_hr=15%")["systems"][0]["faithfulness"]
        == 1
    )
    assert "not stated" in run("answers a.jsonl --claims c.csv --plot f.png")
    assert list(pd.read_csv("c.csv")["outcome"]).count("failed") == 2


def test_facts_from_a_recording_and_own_code(run):
    time = np.arange(2000) / 50
    signal = {"acc_x": 0.0, "acc_y": 0.0, "acc_z": 1 + 0.3 * np.sin(4 * np.pi * time), "hr": 100 + time}
    pd.DataFrame({"time": 1.7e9 + time, "recording": np.repeat(["a", "b"], 1000), **signal}).to_csv(
        "r.csv", index=False
    )
    where = {"path": "r.csv", "name": "b", "start": 5, "end": 15}
    write_answers({"text": "You walked 20 steps in 10 s, peaking at 135 bpm, and ran.", "recording": where})
    (system,) = run("answers a.jsonl --json")["systems"]
    assert (system["faithfulness"], system["coverage"]) == (0.8, 1)

    Path("own.py").write_text(
        "def facts(s): return {'n': len(s.time)}\ndef claims(text, _): return {'n': 500}\n"
    )
    assert (
        run("answers a.jsonl --json --estimator own.facts --extractor own.claims")["systems"][0][
            "faithfulness"
        ]
        == 1
    )
    for wrong, message in [
        ("r.csv", 'Choose one with "name"'),
        ({**where, "end": 99}, "runs from 0 to 19.98"),
    ]:
        write_answers({"text": "", "recording": wrong})
        assert message in run("answers a.jsonl", code=2)


def test_a_bad_line_is_named(run):
    write_answers({"text": "", "facts": {}}, {"text": ""})
    assert "line 2: there is neither" in run("answers a.jsonl", code=2)
    Path("a.jsonl").write_text('\n\n{"system": \n')
    assert "line 3: this is not JSON" in run("answers a.jsonl", code=2)


def test_errors_and_notes_name_the_flags(run):
    Path("p.csv").write_bytes(f"My records\n{RECORDS}".encode("cp1252"))
    notes = run("segments p.csv ref.csv --json")["notes"]
    assert "p.csv: is not Unicode, and was read as cp1252 (--encoding)." in notes
    assert "p.csv: took row 2 as the header." in notes  # there is no flag for that
    assert '--encoding is "latin-99"' in run("segments p.csv ref.csv --encoding latin-99", code=2)

    Path("r.csv").write_text("time,x\n0,1\n20,2\n")
    write_answers({"text": "", "recording": "r.csv"})
    assert "line 1: --channels names" in run("answers a.jsonl --channels y", code=2)
    assert "Set --time-unit to" in run("answers a.jsonl", code=2)
    write_answers({"text": "", "recording": "lost.csv"})
    assert 'line 1: "recording" names' in run("answers a.jsonl", code=2)
