"""A study whose verdict binds activity records."""

import io

import numpy as np
import pandas as pd
import pytest
from recordings import tiny
from tables import small

from trueshift.orchestrator import run_study
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.work import load_table, prepare_fold
from trueshift.orchestrator.work.records import _across_dropouts
from trueshift.trainers.recipes.kinds import train_bundle
from trueshift.trainers.task import Member

pytestmark = pytest.mark.slow

RECORDS = ["protocol.measure=segment_f1", "protocol.background=rest", "protocol.floor=0.6", "window.step=2"]


def sessions(campaign, seed, noise=0.3):
    """Each has four bouts of 6 s between rests of 4 s."""
    random, frames = np.random.default_rng(seed), []
    labels = np.concatenate([["rest"] * 40 + [bout] * 60 for bout in "abab"] + [["rest"] * 40])
    level = np.column_stack([labels == name for name in ("a", "b", "rest")]).astype(float)
    for subject, take in np.ndindex(4, 2):
        frame = pd.DataFrame(level + random.normal(0, noise, level.shape), columns=list("xyz"))
        names = {"subject": f"s{subject + 1}", "recording": f"take{take}", "campaign": campaign}
        frames.append(frame.assign(time=np.arange(len(labels)) / 10, label=labels, **names))
    return pd.concat(frames, ignore_index=True)


def test_the_verdict_binds_segment_f1_and_development_stands_apart(tmp_path, cli, drawing):
    frame = pd.concat([sessions("1", 0), sessions("2", 1).assign(x=0.0, y=0.0, z=lambda f: f["z"] + 5)])
    with drawing():
        study = run_study(None, tiny(tmp_path, frame, *RECORDS, "model=naive_bayes", "window.label=majority"))
    now, later = study.verdict().stages
    assert (now.measure, now.threshold, now.status, now.median) == ("segment_f1", 0.6, "provisional", 1)
    assert (later.status, later.median, study.verdict().upper_bound) == ("fail", 0, None)
    assert set(study.runs.dropna(subset="segment_f1")["scored_on"]) == {"heldout", "development", "2"}
    assert study.scoring(now.run_ids[0], "development").about.recordings["subject"][0] != "s1"
    scores = study.segments(now.run_ids[0])
    assert (scores.tp, scores.fp, scores.fn, scores.false_alarms_per_hour) == (8, 0, 0, 0)
    assert cli("verify", study.folder)[0] == cli("replay", study.folder, now.run_ids[0])[0] == 0
    assert "Which events are found?" in (study.folder / "report.html").read_text()


def test_the_decoder_that_was_judged_ships(tmp_path, cli):
    frame = sessions("1", 0, noise=0.9)
    settings = ("model=naive_bayes", "window.length=2", "protocol.repeats=1")
    study = run_study(None, tiny(tmp_path, frame, *RECORDS, *settings))
    model = export(study.folder, tmp_path / "model", allow_failed=True)
    assert model.decoder.smoothing > 0
    assert "--records" in (tmp_path / "model/MODEL_CARD.md").read_text()

    scoring = study.scoring(model.run_id)
    held_out = frame[frame["subject"].isin(scoring.about.recordings["subject"])]
    held_out.drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    records = pd.read_csv(
        io.StringIO(cli("predict", tmp_path / "model", tmp_path / "new.csv", "--records")[1])
    )
    judged = scoring.arrays["predicted_records"]
    np.testing.assert_allclose(records[["start", "end"]], judged[:, 2:])
    assert records["label"].tolist() == [scoring.about.trained[int(code)] for code in judged[:, 1]]
    assert records["recording"].tolist() == [f"take{row:.0f}" for row in judged[:, 0]]
    assert "--records" in cli("predict", tmp_path / "model", tmp_path / "new.csv")[2]


def test_a_person_who_only_rested_is_judged_by_records_later_and_the_last_training_has_a_decoder(
    tmp_path, cli
):
    first = sessions("1", 0).query("recording == 'take0' and (subject != 's4' or label == 'rest')")
    frame = pd.concat([first, sessions("2", 1).query("recording == 'take0'")])
    over_people = ("protocol.population=subject", "protocol.rotate_repeats=2", "model=naive_bayes")
    study = run_study(None, tiny(tmp_path, frame, *RECORDS, *over_people))
    (later,) = study.verdict().later_populations
    assert (later.counted, later.mean) == (4, 1)
    model = export(study.folder, tmp_path / "model", allow_failed=True)
    records = Model(tmp_path / "model").predict(first.query("subject == 's1'"), {"records": True})
    assert records["label"].tolist() == list("abab")
    assert cli("replay", study.folder, model.run_id)[0] == 0


def test_held_out_data_do_not_tune_the_decoder(tmp_path):
    def decoder(frame):
        config = compose(None, tiny(tmp_path, frame, *RECORDS))
        outline = Outline.of(config, load_table(config))
        prepared = prepare_fold(outline.dataset, small("naive_bayes", length=2), outline.design.stages[-1])
        ((_, result),) = train_bundle([Member("run", 0, prepared.task)])
        return prepared.score(result.predictions)["heldout"].about.decoder

    noisy, clean = sessions("1", 0, noise=0.9), sessions("1", 0, noise=0.01)
    assert decoder(noisy) == decoder(noisy.where(noisy["subject"] != "s1", clean)) != decoder(clean)


@pytest.mark.parametrize(
    ("rest", "words", "records"),
    [
        (None, ["data.background=quiet"], 8),
        (None, ["data.background=quiet", "data.label_map={'*': {quiet: calm}}"], 8),
        (None, ["data.background=quiet", "protocol.background=null"], 18),
        ("a", ["data.background=quiet"], 10),
        ("none", ["protocol.background=null"], 18),
    ],
)
def test_the_background_of_the_data_makes_no_records(tmp_path, rest, words, records):
    frame = sessions("1", 0)
    frame["label"] = frame["label"].where(frame["label"] != "rest", rest)
    rule = [word for word in RECORDS if "background" not in word]
    study = run_study(None, tiny(tmp_path, frame, *rule, *words, "model=naive_bayes", "protocol.repeats=1"))
    scores = study.segments(study.verdict().stages[0].run_ids[0])
    assert scores.tp + scores.fn == records


@pytest.mark.parametrize("rest", ["rest", "Background", "not eating", "0"])
def test_a_class_that_may_be_the_background_is_asked_about(tmp_path, cli, rest):
    frame = sessions("1", 0).replace({"label": {"rest": rest}})
    code, _, message = cli(
        "plan", *tiny(tmp_path, frame, "protocol.measure=segment_f1", "protocol.floor=0.6")
    )
    assert code == 2 and f'"{rest}" may mean no activity' in message


def test_people_without_records_give_no_score_to_a_constant(tmp_path):
    frame = sessions("1", 0)
    frame = frame[(frame["subject"] != "s1") | (frame["label"] == "rest")]
    words = ("model=naive_bayes", "protocol.population=subject", "protocol.rotate_repeats=1")
    verdict = run_study(None, tiny(tmp_path, frame, *RECORDS, *words)).verdict()
    assert (verdict.baselines, verdict.comparison) == ({}, "")


def judged_and_shipped(tmp_path, cli, frame):
    """The first training's measures, and the records that its export finds in one of these recordings."""
    study = run_study(None, tiny(tmp_path, frame, *RECORDS, "model=naive_bayes", "protocol.repeats=1"))
    model = export(study.folder, tmp_path / "model", allow_failed=True)
    frame.query("subject == 's1' and recording == 'take0'").to_csv(tmp_path / "new.csv", index=False)
    shown = cli("predict", tmp_path / "model", tmp_path / "new.csv", "--records")[1]
    return study.segments(model.run_id), pd.read_csv(io.StringIO(shown))


def test_a_short_dropout_parts_neither_a_true_record_nor_a_shipped_one(tmp_path, cli):
    frame = sessions("1", 0)
    frame = frame[~(frame["time"] % 10).between(6.75, 7.15)]
    scores, records = judged_and_shipped(tmp_path, cli, frame)
    assert (scores.tp, scores.fp, scores.fn) == (8, 0, 0)
    assert records["label"].tolist() == list("abab")


def test_a_long_pause_parts_them(tmp_path, cli):
    frame = sessions("1", 0)
    frame["time"] += 60 * (frame["time"] >= 7)
    scores, records = judged_and_shipped(tmp_path, cli, frame)
    assert (scores.tp, scores.fp, scores.fn) == (10, 0, 0)
    assert records["label"].tolist() == list("aabab")


def test_an_activity_whose_samples_are_empty_is_missed(tmp_path, cli):
    frame = sessions("1", 0)
    frame.loc[frame["time"].between(23, 41), ["x", "y", "z"]] = np.nan
    scores, records = judged_and_shipped(tmp_path, cli, frame)
    assert (scores.tp, scores.fp, scores.fn) == (4, 0, 4)
    assert records["label"].tolist() == list("ab")


def test_only_records_of_one_class_on_the_two_sides_of_a_gap_are_joined():
    pieces = pd.DataFrame(
        {"recording": "r", "subject": list("00112"), "label": list("aaabc"), "start": [0, 10, 20, 30, 40]}
    )
    joined = _across_dropouts(pieces.assign(end=pieces["start"] + 9))
    assert joined[["start", "end"]].to_numpy().tolist() == [[0, 9], [10, 29], [30, 39], [40, 49]]


@pytest.mark.parametrize("label", [np.nan, "rest"])
def test_a_blank_row_parts_no_true_record(tmp_path, cli, label):
    frame = sessions("1", 0)
    frame.loc[(frame["time"] % 10).between(6.95, 7.05), ["x", "y", "z", "label"]] = [
        np.nan,
        np.nan,
        np.nan,
        label,
    ]
    scores, _ = judged_and_shipped(tmp_path, cli, frame)
    assert (scores.tp, scores.fp, scores.fn) == (8, 0, 0)


def test_a_class_is_judged_by_the_records_that_ship_and_not_by_its_windows(tmp_path):
    """The decoder drops all brief records, since most of those that look like a fall are none."""
    frame = sessions("1", 0, noise=0.1)
    sample = (frame["time"] * 10).round()
    is_brief = (frame["label"] == "rest") & (sample % 100).between(16, 23)
    frame.loc[is_brief, ["x", "y"]] += 3
    frame.loc[is_brief & (sample < 100), "label"] = "fall"
    rule = ("protocol.population=subject", "protocol.share=0.3", "protocol.rotate_repeats=1")
    words = tiny(tmp_path, frame, *RECORDS, *rule, "model=naive_bayes", "window.length=2")
    study = run_study(None, words)
    verdict = study.verdict()
    answers = study.predictions(verdict.population.people[0].run_ids[0]).query("label == 'fall'")
    assert (answers["predicted"] == "fall").mean() > 0.9
    recalls = {row.label: row.recall for row in verdict.population.classes}
    assert (recalls["a"], recalls["fall"]) == (1, 0) and recalls["rest"] > 0.5
    assert "missed_on_class/fall" in {finding.key for finding in verdict.findings if finding.blocks}
    verdict = run_study(None, [*words, "protocol.require=[{measure:recall,class:fall,min:0.8}]"]).verdict()
    assert (verdict.status, verdict.population.requirements[0].pooled) == ("fail", 0)


@pytest.mark.parametrize(("cut", "blocked"), [("files", True), ("gaps", True), ("dropouts", False)])
def test_bouts_that_are_cut_out_already_do_not_show_that_records_are_found(tmp_path, cut, blocked):
    frame = sessions("1", 0)
    bout = (frame["label"] != frame["label"].shift()).cumsum()
    frame = {
        "files": frame.assign(recording=frame["recording"] + "_" + bout.astype(str)),
        "gaps": frame.assign(time=frame["time"] + 10 * bout),
        "dropouts": frame[(frame.index + 5) % 20 < 14],
    }[cut]
    words = tiny(tmp_path, frame, *RECORDS, "model=naive_bayes", "protocol.repeats=1")
    assert (
        "cut_records" in {finding.code for finding in run_study(None, words).verdict().findings}
    ) == blocked


def test_files_that_split_the_bouts_do_not_multiply_the_records(tmp_path):
    frame = sessions("1", 0)
    frame["recording"] += "_" + ((frame["time"] + 3) // 20).astype(str)
    verdict = run_study(
        None, tiny(tmp_path, frame, *RECORDS, "model=naive_bayes", "protocol.repeats=1")
    ).verdict()
    assert any(
        "from one file into the next" in finding.text for finding in verdict.findings if finding.blocks
    )


@pytest.mark.parametrize(("stutters", "seconds"), [(False, 88), (True, 60)])
def test_scraps_that_no_window_fits_are_no_hours_without_an_alarm(tmp_path, stutters, seconds):
    frame = sessions("1", 0)
    frame.loc[frame["time"] < 3, "label"] = None
    frame = frame[~(stutters & (frame["time"] >= 30) & (frame.index % 10 >= 6))]
    settings = ("model=naive_bayes", "protocol.repeats=1", "window.length=8", "data.max_gap=0.2")
    study = run_study(None, tiny(tmp_path, frame, *RECORDS, *settings))
    assert study.scoring(study.verdict().stages[0].run_ids[0]).hours * 3600 == pytest.approx(seconds, abs=2)


@pytest.mark.parametrize("over", [(), ("protocol.population=subject", "protocol.rotate_repeats=1")])
def test_windows_do_not_make_up_for_records_that_were_missed(tmp_path, over):
    frame = sessions("1", 0)
    frame["label"] = frame["label"].mask(frame.index % 20 == 0, "rest")
    settings = tiny(tmp_path, frame, "model=naive_bayes", "protocol.repeats=1", *over)
    assert run_study(None, [*settings, *RECORDS, "protocol.floor=0.99"]).verdict().status == "fail"
    findings = run_study(None, settings).verdict().findings
    assert "rule_relaxed" in {finding.code for finding in findings if finding.blocks}
