"""Honest mistakes that would otherwise end in `pass`. Each study here has scores that clear its rule."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from stores import client_of

from trueshift.analysis import Study
from trueshift.analysis.report import render
from trueshift.analysis.store import Finding, settled
from trueshift.orchestrator import run_study
from trueshift.orchestrator.cli import main


def data(subjects=3, length=80, **more):
    return walks(subjects=subjects, devices=1, takes=1, length=length, **more)


def words(folder, frame=None, *more):
    if frame is not None:
        frame.to_parquet(folder / "walks.parquet")
    fixed = "data.channels=[x,y,z] window.length=4 window.step=4 model=naive_bayes cluster=debug"
    return [f"study={folder / 'study'}", f"data.path={folder / 'walks.parquet'}", *fixed.split(), *more]


def judged(folder, frame=None, *more):
    return run_study(None, words(folder, frame, *more)).verdict()


def blocking(verdict):
    return {one.code for one in verdict.findings if one.blocks}


def planned(capsys, folder, frame=None, *more):
    """The codes that block, as `plan` shows them before any training."""
    capsys.readouterr()
    assert main(["plan", *words(folder, frame, *more), "--json"]) == 0
    return {one["code"] for one in json.loads(capsys.readouterr().out)["findings"] if one["blocks"]}


def swapped(frame, where):
    return frame.assign(label=frame["label"].mask(where, frame["label"].replace({"a": "b", "b": "a"})))


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    judged(folder := tmp_path_factory.mktemp("passed"), data())
    return folder


@pytest.fixture
def copy(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "copy")


@pytest.fixture(scope="module")
def missed(tmp_path_factory):
    """A tenth of the held-out person's samples have the wrong label, and the floor is 0.95."""
    frame, folder = data(length=160), tmp_path_factory.mktemp("missed")
    frame = swapped(frame, (frame["subject"] == "s1") & (frame["time"] < 2.4))
    frame["team"] = np.where(frame["subject"] == "s3", "blue", "red")
    assert judged(folder, frame, "protocol.floor=0.95").status == "fail"
    return folder


@pytest.fixture
def after_a_miss(missed, tmp_path):
    return shutil.copytree(missed, tmp_path / "copy")


def test_a_clean_study_passes_and_says_for_whom(passed, capsys):
    verdict = Study.open(passed / "study").verdict()
    assert (verdict.status, blocking(verdict), verdict.population) == ("pass", set(), None)
    assert "subject s1" in verdict.headline and planned(capsys, passed) == set()


def test_a_blocked_study_leads_with_its_finding_and_only_a_reason_lifts_it(tmp_path, capsys):
    frame, study, model = data(5), str(tmp_path / "study"), tmp_path / "model"
    frame.loc[frame["subject"] == "s2", "z"] = np.nan
    both = "protocol.holdout.subject=[s1,s2]"
    assert planned(capsys, tmp_path, frame, both) == {"unscored_group"}
    verdict = judged(tmp_path, None, both)
    assert (verdict.status, verdict.stages[0].q05_lower_bound) == ("provisional", 1)
    assert (verdict.findings[0].code, verdict.findings[0].stage) == ("unscored_group", "cross_subject")
    page = render(Study.open(study))
    assert page.index("No window of subject s2") < page.index("<table")
    assert main(["export", study, str(model)]) == 2 and "unscored_group" in capsys.readouterr().err
    assert main(["plan", *words(tmp_path, None, both, "protocol.accept.unscored_group=true")]) == 2

    verdict = judged(tmp_path, None, both, "protocol.accept.unscored_group=Their sensor <b>broke</b>")
    assert verdict.status == "pass" and "accepted" in verdict.headline
    assert main(["export", study, str(model)]) == 0
    assert r"Their sensor \<b\>broke" in (model / "MODEL_CARD.md").read_text().split("| stage")[0]
    assert "Their sensor &lt;b&gt;broke" in render(Study.open(study))


def test_a_few_windows_carry_no_pass_however_much_they_overlap(tmp_path, capsys):
    frame = data(classes=2)
    frame = frame[(frame["subject"] != "s1") | (frame["time"] < 3.2)]
    dense = ("window.length=16", "window.step=1")
    assert planned(capsys, tmp_path, frame, *dense) == {"few_windows"}
    verdict = judged(tmp_path, None, *dense)
    assert (verdict.status, verdict.stages[0].median, blocking(verdict)) == (
        "provisional",
        1,
        {"few_windows"},
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda later: later[(later["subject"] != "s1") | (later["label"] == "a")],
        lambda later: later.assign(label=later["label"].str.upper()),
    ],
    ids=["one class", "capitals"],
)
def test_a_later_campaign_that_cannot_be_judged_blocks(copy, spoil):
    spoil(data(seed=4, learnable=False)).to_parquet(copy / "later.parquet")
    assert main(["rescore", str(copy / "study"), str(copy / "later.parquet"), "cluster=debug"]) == 0
    verdict = Study.open(copy / "study").verdict()
    assert (verdict.status, blocking(verdict)) == ("provisional", {"campaign_not_judged"})


def test_one_file_is_not_two_campaigns(copy, capsys):
    data(seed=4).to_parquet(copy / "later.parquet")
    command = ["rescore", str(copy / "study"), str(copy / "later.parquet"), "cluster=debug", "--campaign"]
    assert (main([*command, "2027"]), main([*command, "2028"])) == (0, 2)
    assert "2027" in capsys.readouterr().err
    assert [stage.campaign for stage in Study.open(copy / "study").verdict().stages] == [None, "2027"]


def test_missing_the_rule_on_the_selection_people_blocks(tmp_path):
    frame = data(5)
    verdict = judged(tmp_path, swapped(frame, frame["subject"] == "s2"))
    assert Study.open(tmp_path / "study").declaration.chosen_on == {"subject": ("s2",)}
    assert (verdict.stages[0].q05, blocking(verdict)) == (1, {"missed_on_selection"})
    assert "59 of 59 trainings miss" in verdict.findings[0].text


def test_missing_the_rule_on_windows_that_mix_labels_blocks(tmp_path):
    random, labels = np.random.default_rng(0), np.tile(np.repeat([0, 1, 2], 7), 60)
    frame = pd.concat(
        pd.DataFrame(labels[:, None] * [2, -2, 1] + random.normal(0, 0.2, (len(labels), 3)), columns=[*"xyz"])
        .assign(label=np.array([*"abc"])[labels], time=np.arange(len(labels)) / 10)
        .assign(subject=name, recording=name)
        for name in ("s1", "s2", "s3")
    )
    verdict = judged(tmp_path, frame, "protocol.floor=0.9")
    assert (verdict.stages[0].q05, blocking(verdict)) == (1, {"missed_on_all_windows"})
    assert "is 0.894. Without those, the median is 1.000" in verdict.findings[0].text
    assert main(["verify", str(tmp_path / "study")]) == 0


def test_three_people_choose_on_a_training_one_and_two_cannot(tmp_path, capsys):
    search = "search.space.model.statistics=[triaxial,full]"
    assert planned(capsys, tmp_path, data(2), search) == {"chosen_on_heldout"}
    verdict, study = judged(tmp_path, data(3), search), Study.open(tmp_path / "study")
    assert (verdict.status, study.declaration.chosen_on) == ("pass", {"subject": ("s2",)})
    choosing = study.runs.query("role == 'selection'")["run_id"].unique()
    for scoring in (study.scoring(run_id, "selection") for run_id in choosing):
        assert set(np.array(scoring.about.recordings["subject"])[scoring.arrays["recording"]]) == {"s2"}
    assert len(choosing) == 2


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (["protocol.floor=0.6"], "rule_relaxed"),
        (["protocol.floor=0.9", "protocol.holdout.subject=[s2]"], "split_changed"),
        (["protocol.floor=0.6", "protocol.axes=[team]", "protocol.holdout.team=[blue]"], "stage_dropped"),
    ],
)
def test_making_a_missed_test_easier_blocks(after_a_miss, capsys, change, code):
    assert code in planned(capsys, after_a_miss, None, *change)
    verdict = judged(after_a_miss, None, *change)
    assert verdict.status == "provisional" and code in blocking(verdict)


def test_holding_out_others_after_a_later_campaign_was_missed_blocks(copy, capsys):
    later = data(seed=4)
    swapped(later, later["subject"] == "s1").to_parquet(copy / "later.parquet")
    assert main(["rescore", str(copy / "study"), str(copy / "later.parquet"), "cluster=debug"]) == 0
    assert planned(capsys, copy, None, "protocol.holdout.subject=[s2]") == {"split_changed"}
    teams = data().assign(team=lambda rows: np.where(rows["subject"] == "s3", "blue", "red"))
    assert "stage_dropped" in planned(capsys, copy, teams, "protocol.axes=[team]")


def test_a_reason_lifts_a_requirement_that_cannot_be_measured(tmp_path):
    frame, fixed = (
        data(),
        ("protocol.holdout.subject=[s1]", "protocol.require=[{measure:recall,class:c,min:0.9}]"),
    )
    frame = frame[(frame["subject"] != "s1") | (frame["label"] != "c")]
    assert blocking(judged(tmp_path, frame, *fixed)) == {"unscored_class"}
    assert judged(tmp_path, None, *fixed, "protocol.accept.unscored_class=They cannot do it").status == "pass"


def test_changing_a_test_that_was_met_blocks_nothing(copy):
    assert judged(copy, None, "protocol.floor=0.5").status == "pass"


def test_deleted_runs_still_count_as_an_attempt(after_a_miss):
    study, client = Study.open(after_a_miss / "study"), client_of(after_a_miss / "study")
    for run_id in study.verdict().stages[0].run_ids:
        client.delete_run(run_id)
    verdict = judged(after_a_miss, None, "protocol.floor=0.6", "model.statistics=triaxial")
    assert blocking(verdict) == {"rule_relaxed"}
    assert "judged a candidate 2 times" in " ".join(verdict.stages[0].notes)


def test_a_second_ensemble_on_the_same_data_needs_more_repeats(copy, capsys):
    verdict = judged(copy, None, "protocol.repeats=60")
    assert verdict.status == "provisional" and "94" in verdict.stages[0].reasons[0]


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("protocol.require=[{measure:recall,class:c,min:0.9}]", "pass"),
        ("protocol.require=[{measure:recall,class:a,min:0.95}]", "fail"),
        ("protocol.require=[{measure:false_alarms_per_hour,class:a,max:100}]", "fail"),
        ("protocol.require=[{measure:false_alarms_per_hour,class:c,max:100}]", "pass"),
        (
            "protocol.require=[{measure:false_alarms_per_hour,class:c,max:1}]",
            "provisional",
        ),  # none in 2 minutes
        ("protocol.each_group=true", "fail"),
        ("protocol.measure=accuracy", "pass"),
    ],
)
def test_a_products_own_rules_bind(tmp_path, rule, status):
    """Two people are held out. One of them has a and b the wrong way round for 40% of the time."""
    frame = data(4, length=200)
    frame = swapped(frame, (frame["subject"] == "s1") & (frame["time"] < 8))
    fixed = ("protocol.holdout.subject=[s1,s2]", "protocol.floor=0.75")
    assert judged(tmp_path, frame, *fixed, rule).status == status


def test_precision_neighbour_follows_the_latest_adjacency(after_a_miss):
    for edges, right in (("[[a,c]]", False), ("[[a,b]]", True)):
        study = run_study(
            None, words(after_a_miss, None, "protocol.floor=0.95", f"protocol.neighbours.edges={edges}")
        )
        assert set(
            study.runs.query("role == 'repeat' and scoring == 'heldout'")["precision_neighbour"] == 1
        ) == {right}


OWN = """
import os, sys, torch

class Net(torch.nn.Module):
    def __init__(self, channels, classes, mistake="none"):
        super().__init__()
        if mistake == "exits":
            sys.exit()
        self.gain = float(os.environ.get("GAIN", 1))  # the study runs without it
        self.linear = torch.nn.Linear(channels, classes, bias=False)
        if mistake == "seeds":
            torch.nn.init.normal_(self.linear.weight, generator=torch.Generator().manual_seed(0))

    def forward(self, windows):
        return self.linear(windows.mean(1) * self.gain)
"""


def own_model(folder, mistake):
    (folder / f"net_{mistake}.py").write_text(OWN)
    model = {"_target_": f"net_{mistake}.Net", "mistake": mistake}
    (folder / "own.yaml").write_text(json.dumps({"model": model, "train": {"max_epochs": 3, "lr": 0.1}}))
    return [str(folder / "own.yaml"), *(word for word in words(folder, data()) if "model=" not in word)]


def test_a_model_that_exits_is_an_error(tmp_path, capsys):
    assert main(["run", *own_model(tmp_path, "exits")]) == 2
    assert "SystemExit" in capsys.readouterr().err


def test_a_model_that_seeds_itself_blocks_before_and_after_training(tmp_path, capsys):
    config = [*own_model(tmp_path, "seeds"), "protocol.repeats=2"]
    assert main(["plan", *config]) == 0 and "identical_members" in capsys.readouterr().out
    assert blocking(run_study(config[0], config[1:]).verdict()) == {"identical_members"}


def test_a_model_that_now_answers_otherwise_is_neither_exported_nor_used(tmp_path, capsys, monkeypatch):
    assert main(["run", *own_model(tmp_path, "none"), "protocol.repeats=2"]) == 0
    export = ["export", str(tmp_path / "study"), "--allow-failed"]
    predict = ["predict", str(tmp_path / "model"), str(tmp_path / "walks.parquet")]
    assert main([*export, str(tmp_path / "model")]) == main(predict) == 0
    monkeypatch.setenv("GAIN", "-1")
    capsys.readouterr()
    assert main([*export, str(tmp_path / "again")]) == main(predict) == 2
    assert capsys.readouterr().err.count("no longer answers") == 2


def test_a_stored_reason_lifts_no_finding_that_stands_for_missing_scores():
    found = settled(
        [Finding("unscored", ""), Finding("near_copy", "")], {"unscored": "So.", "near_copy": "So."}
    )
    assert {one.code: one.blocks for one in found} == {"unscored": True, "near_copy": False}


ONCE = "protocol.repeats=1"


def test_a_miss_on_the_selection_people_outlasts_them(tmp_path):
    frame = data(6)
    frame = swapped(frame, frame["subject"] == "s2")
    assert blocking(judged(tmp_path, frame, ONCE)) == {"missed_on_selection"}
    assert blocking(judged(tmp_path, frame.query("subject != 's2'"), ONCE)) == {"split_changed"}


def test_who_chose_a_winner_is_not_held_out_to_judge_it(tmp_path):
    judged(tmp_path, data(6), "search.space.model.statistics=[full,triaxial]", "protocol.repeats=0")
    assert blocking(judged(tmp_path, None, ONCE, "protocol.holdout.subject=[s2]")) == {"chosen_on_heldout"}
    assert blocking(judged(tmp_path, None, ONCE, "protocol.holdout.subject=[s3]")) == set()


@pytest.mark.parametrize(("missed", "blocked"), [("s7", {"split_changed"}), ("nobody", set())])
def test_a_campaign_does_not_lose_the_person_whom_it_missed_to_the_training(tmp_path, missed, blocked):
    first = data(7, campaign="2025")
    later = data(8, seed=1, campaign="2026").query("subject > 's6'")
    later = swapped(later, later["subject"] == missed)
    judged(tmp_path, pd.concat([first.query("subject < 's7'"), later]), ONCE)
    assert blocking(judged(tmp_path, pd.concat([first, later]), ONCE)) == blocked


def test_a_campaign_that_gets_another_name_is_not_awaited_under_the_old_one(tmp_path):
    first, later = data(campaign="2025"), data(seed=1, campaign="2026")
    judged(tmp_path, pd.concat([first, later]), ONCE)
    judged(tmp_path, pd.concat([first, later.assign(campaign="2027")]), ONCE)
    verdict = judged(tmp_path, first, ONCE)
    assert ([stage.campaign for stage in verdict.stages], blocking(verdict)) == ([None, "2027"], set())


def test_a_missed_campaign_is_scored_again_with_other_channels(tmp_path):
    later = data(seed=1).assign(x=lambda frame: frame["x"] + 50)
    later.to_parquet(tmp_path / "later.parquet")
    command = ["rescore", str(tmp_path / "study"), str(tmp_path / "later.parquet"), "cluster=debug"]
    judged(tmp_path, data(), ONCE)
    assert main(command) == 0 and Study.open(tmp_path / "study").verdict().stages[1].median < 0.5
    judged(tmp_path, None, ONCE, "data.channels=[y,z]")
    later.query("time < 7").to_parquet(tmp_path / "later.parquet")
    assert main(command) == 2
    later.to_parquet(tmp_path / "later.parquet")
    assert main(command) == 0
    verdict = Study.open(tmp_path / "study").verdict()
    assert (verdict.stages[1].median, blocking(verdict)) == (1, set())


def test_a_study_of_blocks_is_judged_again_on_changed_data(tmp_path):
    frame = data(1, length=400)
    judged(tmp_path, frame, ONCE, "protocol.axes=[block]")
    assert blocking(judged(tmp_path, frame.assign(x=2 * frame["x"]), ONCE, "protocol.axes=[block]")) == set()
