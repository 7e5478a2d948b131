import argparse

import numpy as np
import pandas as pd
import pytest
import yaml
from recordings import beats

from trueshift.orchestrator.commands.init import command as init
from trueshift.orchestrator.commands.init.paths import Unclear, guess_pattern
from trueshift.orchestrator.commands.init.timing import suggest_timing
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.errors import ConfigError
from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.errors import InputError


def run(*words):
    parser = argparse.ArgumentParser()
    init.add_arguments(parser)
    arguments = parser.parse_intermixed_args([str(word) for word in words])
    assert init.main(arguments) == 0
    compose(arguments.output)  # refuses any key or value that a study would
    return yaml.safe_load(arguments.output.read_text(encoding="utf-8"))


def walks():
    rng, row = np.random.default_rng(0), np.arange(3600)
    recording = row // 300
    return pd.DataFrame(
        {
            "time": row % 300 / 50,
            "recording": recording,
            "subject": np.array(["007", "NA", "no"])[recording // 4],
            "label": np.array(["sit", "walk"])[recording % 2],
            "acc_x": rng.normal(0, 1 + recording % 2),
            "acc_y": rng.normal(0, 1, len(row)),
        }
    )


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_keeps_the_sensors_and_says_what_it_left_out(tmp_path, capsys):
    frame = walks()
    extras = {
        "pos_x": frame["time"],
        "code": frame["recording"] % 2,
        "k": frame.index,
        "battery": 80,
        "hr": np.nan,
    }
    frame.assign(**extras, note="fine").to_csv("007: #1.csv", index=False)
    config = run("007: #1.csv", "-o", "configs/first.yaml")
    assert config["data"] == {"path": "../007: #1.csv", "channels": ["acc_x", "acc_y"]}
    assert config["window"] == {"length": 100, "step": 50}
    assert config["protocol"] == {"axes": ["subject"], "repeats": 59}
    assert '# holdout: {subject: ["no"]}' in (tmp_path / "configs/first.yaml").read_text()
    lines = [line for line in capsys.readouterr().out.splitlines() if "left out" in line]
    assert sorted(name for line in lines for name in line.partition("): ")[2].split(" and ")) == sorted(
        extras
    )


def test_it_names_a_column_that_one_file_lacks(tmp_path, capsys):
    (tmp_path / "all").mkdir()
    for name, rows in walks().groupby("subject"):
        rows.rename(columns={"acc_y": "ay"} if name == "no" else {}).to_csv(f"all/{name}.csv", index=False)
    assert run("all")["data"]["channels"] == ["acc_x"]
    assert "left out (not in no.csv): acc_y" in capsys.readouterr().out


def test_a_semicolon_at_the_end_of_each_row_hides_no_channel():
    frame = walks()
    frame.assign(acc_y=frame["acc_y"].astype(str) + ";").to_csv("walks.txt", index=False)
    assert run("walks.txt")["data"]["channels"] == ["acc_x", "acc_y"]


def test_a_table_of_features_gets_a_row_a_window_with_a_question(tmp_path):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(3600, 20))).add_prefix("ap")
    features.join(walks()[["subject", "label"]]).to_parquet("a.parquet")
    config = run("a.parquet")
    assert config["data"]["channels"] == ["ap*"]
    assert (config["window"]["length"], config["model"]) == (1, {"name": "forest"})
    assert "CHECK, this is a guess. No column gives the time." in (tmp_path / "study.yaml").read_text()


@pytest.mark.parametrize("settings", [[], ["data.columns.label=marker"]])
def test_markers_become_events(settings):
    frame = walks().drop(columns="label")
    frame.assign(marker=np.where(frame.index % 60 == 10, 1 + frame.index // 60 % 2, 0)).to_csv(
        "a.csv", index=False
    )
    config = run("a.csv", *settings)
    assert config["data"] == {"path": "a.csv", "channels": ["acc_x", "acc_y"], "events": "marker"}
    assert config["window"] == {"length": 50, "before": 0}


@pytest.mark.parametrize("each_a_recording", [True, False])
def test_the_time_between_heartbeats_stays_and_a_constant_of_the_person_goes(each_a_recording):
    random = np.random.default_rng(0)
    beats = pd.DataFrame({"subject": np.arange(2_100) // 70, "label": random.choice(["N", "V"], 2_100)})
    beats["rr"] = random.normal(np.where(beats["label"] == "V", 0.55, 0.85), 0.08)
    beats["chest"] = random.normal(95, 9, 30)[beats["subject"]]
    beats["recording"] = beats.index if each_a_recording else beats["subject"]
    frame = beats.loc[beats.index.repeat(10)].assign(ecg=random.normal(size=21_000))
    frame.reset_index(drop=True).to_parquet("a.parquet")
    assert run("a.parquet")["data"]["channels"] == ["rr", "ecg"]


def test_a_skin_that_warms_stays_and_a_clock_with_jitter_goes():
    random = np.random.default_rng(0)
    row = np.arange(12 * 2_400)
    labels = np.concatenate([random.permutation(4) for _ in range(12)]).repeat(600)
    frame = pd.DataFrame({"time": row % 2_400 / 5, "recording": row // 2_400, "label": labels})
    frame["subject"] = frame["recording"]
    frame["x"] = random.normal(size=len(row))
    frame["skin"] = 33 - 5 * np.exp(-frame["time"] / 200)
    frame["uptime"] = frame["time"] + random.uniform(0, 0.1, len(row))
    frame.to_parquet("a.parquet")
    assert run("a.parquet")["data"]["channels"] == ["x", "skin"]


def test_spare_columns_are_left_out():
    frame = walks().assign(aux1=0, aux2=0, aux3=0, a=0, b=1)
    frame["serial"] = np.where(frame.index < 3500, 7, 65535)  # as a channel, it would be refused as wild
    frame.loc[frame.index >= 3500, "recording"] = 12
    frame.rename(columns={"a": "Other", "b": "Other"}).to_csv("a.csv", index=False)
    assert run("a.csv")["data"]["channels"] == ["acc_x", "acc_y"]


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_rate_of_a_long_recording(shuffled):
    rows = np.random.default_rng(0).permutation(450_000) if shuffled else np.arange(450_000)
    frame = pd.DataFrame({"time_ms": rows // 2, "emg": 1.0})
    timing = suggest_timing(read_table(DataSpec(channels="emg"), frame=frame, labelled=False), is_cut=False)
    assert (timing.rate, timing.length) == (2000, 128)


def test_dates_without_a_header_that_time_packets():
    row = np.arange(300)
    time = pd.Timestamp("2025-03-03") + pd.to_timedelta(row // 10 * 320 + row % 10, "ms")
    pd.DataFrame({"t": time, "x": np.sin(row), "y": np.cos(row)}).to_csv("a.csv", index=False, header=False)
    config = run("a.csv")
    assert (config["data"]["columns"], config["data"]["row_rate"]) == ({"time": "column_1"}, 31)
    assert config["window"]["length"] == 60


def test_samples_that_share_their_packets_time_are_still_a_signal():
    row = np.arange(1000)
    pd.DataFrame({"time": row // 10 * 0.4, "x": np.sin(row), "y": np.cos(row)}).to_csv("a.csv", index=False)
    assert run("a.csv")["window"]["length"] == 50


def test_devices_at_different_rates_get_the_slower_one():
    frame = walks().assign(device=lambda f: np.where(f["recording"] % 4 < 2, "phone", "watch"))
    frame.loc[frame["device"] == "watch", "time"] *= 2
    frame.to_csv("a.csv", index=False)
    config = run("a.csv")
    assert (config["data"]["rate"], config["window"]["length"]) == (25, 50)


def test_an_ambiguous_file_gets_a_flagged_guess_unless_settled(tmp_path):
    walks().assign(time=lambda f: f.index % 300 * 20).to_csv("a.csv", index=False)
    assert run("a.csv")["data"]["time_unit"] == "ms"
    assert "CHECK" in (tmp_path / "study.yaml").read_text()
    assert run("a.csv", "data.time_unit=us", "--force")["data"]["time_unit"] == "us"
    assert "CHECK" not in (tmp_path / "study.yaml").read_text()


def test_folders_get_a_pattern_and_a_manifest_is_recognised(tmp_path):
    lines = ["file,subject,label"]
    for (number, subject, label), frame in walks().groupby(["recording", "subject", "label"]):
        (tmp_path / "walks" / subject).mkdir(parents=True, exist_ok=True)
        frame[["time", "acc_x"]].to_csv(f"walks/{subject}/{label}_{number}.csv", index=False)
        lines.append(f"walks/{subject}/{label}_{number}.csv,{subject},{label}")
    assert run("walks")["data"]["path"] == "walks/{subject}/{label}_*.csv"
    (tmp_path / "files.csv").write_text("\n".join(lines))
    assert run("files.csv", "--force")["data"] == {"manifest": "files.csv", "channels": ["acc_x"]}


@pytest.mark.parametrize(
    ("names", "known", "pattern"),
    [
        (
            "s1/phone/walk_1.csv s2/watch/sit_down_1.csv s2/phone/walk_1.csv",
            (),
            "{subject}/{device}/{label}_*.csv",
        ),
        ("walk/p01.zip/a.csv sit/p02.zip/a.csv sit/p01.zip/a.csv", (), "{label}/{subject}.zip"),
        ("s01_01_sp.csv s02_01_sw.csv", ("label",), "{subject}_*_{device}.csv"),
        ("S01A01T1.csv S01A02T2.csv S12A01T1.csv S12A02T1.csv", (), "S{subject}A{label}T*.csv"),
        ("al/walk1.csv al/sit12.csv bo/walk1.csv bo/sit2.csv", (), "{subject}/{label}[0-9]*.csv"),
        ("al/walk_al.csv al/sit_al.csv bo/walk_bo.csv bo/sit_bo.csv", (), "{subject}/{label}_*.csv"),
        (
            "SA01/D1_SA01.txt SA01/F1_SA01.txt SE02/D1_SE02.txt SE02/F1_SE02.txt",
            (),
            "{subject}/{label}_*.txt",
        ),
        (
            "training/wave.9e1.csv training/idle.55b.csv testing/wave.4a6.csv",
            (),
            "*/{label}.{recording}.csv",
        ),
        ("anna_up_1.csv anna_down_1.csv ben_up_1.csv ben_down_2.csv", (), "{subject}_{label}_*.csv"),
        ("walk/anna_1.csv sit/anna_1.csv walk/ben_1.csv sit/ben_2.csv", (), "{label}/{subject}_*.csv"),
        ("up/anna.csv up/ben.csv down/cleo.csv", (), "{label}/{subject}.csv"),
        ("anna_1.csv anna_2.csv ben_1.csv", ("label",), "{subject}_*.csv"),
        ("2023/p1.csv 2023/p2.csv 2024/p1.csv", ("label",), "{campaign}/{subject}.csv"),
        ("2023/p1.csv 2024/p1.csv 2024/p2.csv 2024/p3.csv 2024/p4.csv", ("label",), "*/{subject}.csv"),
        ("monday.csv tuesday.csv", ("label",), None),
        ("train/1.csv test/2.csv", (), None),
    ],
)
def test_guessing_a_pattern(names, known, pattern):
    assert guess_pattern(names.split(), known) == pattern


@pytest.mark.parametrize(
    ("names", "question"),
    [
        ("anna.csv ben.csv", "a class of its own"),
        ("s1/acc_x.csv s1/acc_y.csv s2/acc_x.csv s2/acc_y.csv", "axes or sensors"),
        ("s1/acc.csv s1/gyro.csv s2/acc.csv s2/gyro.csv", "axes or sensors"),
        ("anna/s1/walk.csv anna/s2/sit.csv ben/s1/sit.csv ben/s2/walk.csv", "may name the subject"),
        ("101_S1_walk.csv 101_S2_sit.csv 102_S1_sit.csv 102_S2_walk.csv", "may name the subject"),
        ("S1P1A1.csv S1P2A2.csv S2P1A2.csv S2P2A1.csv", "may name the subject"),
        ("s01walk1.csv s01sit1.csv s02walk1.csv s02sit1.csv", "No pattern parts"),
    ],
)
def test_a_guess_without_sense_becomes_a_question(names, question):
    with pytest.raises(Unclear, match=question):
        guess_pattern(names.split(), ())


def test_a_config_that_plan_refuses_is_marked(tmp_path):
    walks().assign(label="walk").to_csv("a.csv", index=False)
    run("a.csv")
    assert (
        "TO DO. `trueshift plan` refuses this config: a.csv has only" in (tmp_path / "study.yaml").read_text()
    )


def test_numbers_run_together_do_not_vanish(tmp_path):
    (tmp_path / "a.csv").write_text("0.5,0.1:0.7,0.2\n0.3,0.4:0.9,0.6\n")
    with pytest.raises(InputError, match=r'"column_2" has cells such as "0\.1:0\.7"'):
        run("a.csv")


def test_a_log_without_a_header(tmp_path):
    rows = [
        f"{1710000000000 + 20 * n}\t{sensor}\t{x:.2f}\t{y:.2f}\t3"
        for n, (x, y) in enumerate(np.random.default_rng(0).normal(size=(40, 2)))
        for sensor in ("ACC", "MAG")
    ]
    (tmp_path / "a.txt").write_text(
        "\n".join([*rows[:9], "1710000000080\tRADIO\tnet\ta\t-60\t2412", *rows[9:]])
    )
    data = run("a.txt")["data"]
    assert data["columns"] == {"sensor": "column_2", "time": "column_1"}
    assert data["channels"] == [f"{sensor}_column_{n}" for sensor in ("acc", "mag") for n in (3, 4)]


def test_serials_in_column_names_are_dropped(tmp_path):
    for serial, rows in walks().groupby(walks().index // 600 % 2):
        names = {name: f"Unit_B{serial}F_{name}" for name in ("acc_x", "acc_y")} | {
            "time": f"B{serial}F_Stamp"
        }
        rows.rename(columns=names).to_csv(f"{serial}.csv", index=False)
    data = run("*.csv")["data"]
    assert (data["channels"], data["columns"]) == (["unit_acc_x", "unit_acc_y"], {"time": "stamp"})


@pytest.mark.parametrize(("people", "population"), [(3, None), (4, None), (16, None), (17, "subject")])
def test_enough_people_get_a_verdict_over_people(tmp_path, people, population):
    walks().assign(subject=lambda frame: frame.index // 50 % people).to_csv("a.csv", index=False)
    protocol = run("a.csv")["protocol"]
    assert protocol.get("population") == population
    assert protocol.get("rotate") == (["subject"] if people in (4, 16) else None)
    assert ("17 × 5 = 85" in (tmp_path / "study.yaml").read_text(encoding="utf-8")) == bool(population)


def test_it_never_overwrites_unasked(tmp_path):
    walks().to_csv("a.csv", index=False)
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(ConfigError, match="--force"):
        run("a.csv")
    assert (tmp_path / "study.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.csv"], "does not exist"),
        (["a.csv"], "No column looks like a sensor"),
        (["a.csv", "data.row_rat=5"], r"nearest is data\.row_rate"),
        (["a.csv", "data.row_rate=fast"], "valid number"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, words, message):
    (tmp_path / "a.csv").write_text("label,trial\nwalk,1\n")
    with pytest.raises((ConfigError, InputError), match=message):
        run(*words)
    assert not (tmp_path / "study.yaml").exists()


@pytest.mark.parametrize("rate", [[], ["data.row_rate=50"]])
@pytest.mark.parametrize("step", [50, 100])
def test_windows_that_came_cut_keep_their_length(rate, step):
    signals = np.random.default_rng(0).normal(size=(8, 500, 3))
    windows = np.lib.stride_tricks.sliding_window_view(signals, 100, axis=1)[:, ::step]
    take = np.repeat(np.arange(8), windows.shape[1])
    np.savez("cut.npz", x=np.concatenate(windows), label=take % 2, subject=take // 2)
    assert run("cut.npz", *rate)["window"] == {"length": 100, "step": 100}


def test_a_column_of_patients_names_the_people():
    walks().rename(columns={"subject": "Patient ID"}).to_csv("ward.csv", index=False)
    config = run("ward.csv")
    assert config["data"]["columns"] == {"subject": "patient_id"}
    assert config["protocol"]["axes"] == ["subject"]


def test_a_second_marker_is_left_out_of_the_channels_of_events():
    beats().assign(aux=lambda frame: 10 * frame["marker"]).to_csv("beats.csv", index=False)
    assert run("beats.csv", "data.events=marker")["data"]["channels"] == ["x", "y", "z"]


@pytest.mark.parametrize("notes", ["notes.txt", "info.csv"])
def test_notes_among_many_recordings_do_not_spoil_the_pattern(tmp_path, notes):
    noise = np.random.default_rng(0)
    for person in range(18):
        folder = tmp_path / "data" / f"p{person}"
        folder.mkdir(parents=True)
        for take in ("walk_1", "walk_2", "sit_1", "sit_2"):
            frame = pd.DataFrame({"time": np.arange(60) / 10, "acc_x": noise.normal(size=60)})
            frame.to_csv(folder / f"{take}.csv", index=False)
        if person % 4 == 0:
            (folder / notes).write_text("age,remark\n31,tired\n")
    run("data")
    assert "data/{subject}/{label}_*.csv" in (tmp_path / "study.yaml").read_text()
