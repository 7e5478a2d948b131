"""The verdict over people, on made-up recordings and a classifier that trains in a moment."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from stores import client_of

from trueshift.analysis import AnalysisError, Study, compare
from trueshift.analysis.report import classes, render
from trueshift.analysis.report.evidence import Evidence
from trueshift.analysis.verdict import person_rule
from trueshift.orchestrator import run_study
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.config import ProtocolSpec
from trueshift.orchestrator.shipped import Model


def people(count=17, odd=(), **more):
    """Those who are `odd` have the classes a and b the other way round."""
    frame = walks(subjects=count, devices=1, takes=1, length=40, **more)
    swapped = frame["label"].map({"a": "b", "b": "a"}).fillna(frame["label"])
    return frame.assign(label=swapped.where(frame["subject"].isin(odd), frame["label"]))


def words(folder, frame=None, *more):
    if frame is not None:
        frame.to_parquet(folder / "people.parquet")
    fixed = "data.channels=[x,y,z] window.length=4 window.step=4 model=naive_bayes cluster=debug"
    population = ["protocol.population=subject", "protocol.rotate_repeats=2"]
    return [
        f"study={folder / 'study'}",
        f"data.path={folder / 'people.parquet'}",
        *fixed.split(),
        *population,
        *more,
    ]


def judged(folder, frame=None, *more):
    return run_study(None, words(folder, frame, *more)).verdict()


def printed(capsys, *command, code=0):
    capsys.readouterr()
    assert main([*map(str, command), "--json"]) == code
    return json.loads(capsys.readouterr().out)


def blocking(verdict):
    return {one.code for one in verdict.findings if one.blocks}


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    judged(folder := tmp_path_factory.mktemp("people"), people())
    return folder


@pytest.fixture
def copy(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "copy")


def test_seventeen_people_who_all_clear_the_rule_pass(passed, capsys):
    found = printed(capsys, "verdict", passed / "study")
    wanted = {"axis": "subject", "counted": 17, "share": 0.8, "status": "pass", "more_needed": 0}
    assert {key: found["population"][key] for key in wanted} == wanted
    assert found["population"]["bound"] == pytest.approx(0.025 ** (1 / 17))
    assert "80% of new people, judged on 17" in found["headline"] and found["stages"] == []
    study = Study.open(passed / "study")
    for person in study.verdict().population.people:
        assert [study.record(run).held_out for run in person.run_ids] == [{"subject": (person.name,)}] * 2
    assert main(["verify", str(passed / "study")]) == 0


def test_the_report_opens_with_the_claim_and_each_persons_scores(passed):
    page = render(Study.open(passed / "study"))
    assert (
        page.index("80% of new people")
        < page.index("against the threshold, the worst first")
        < page.index("<table")
    )


def test_plan_says_what_a_pass_takes_and_what_it_costs(tmp_path, passed, capsys):
    plan = printed(capsys, "plan", *words(tmp_path, people(10)))
    assert [plan["population"][key] for key in ("counted", "needed", "recommended", "runs")] == [
        10,
        17,
        26,
        20,
    ]
    assert any("a pass takes 17" in warning for warning in plan["warnings"])
    assert printed(capsys, "plan", *words(passed))["runs"] == 0


def test_a_missing_training_blocks_and_is_made_again(copy):
    client_of(copy / "study").delete_run(Study.open(copy / "study").verdict().population.people[0].run_ids[0])
    verdict = Study.open(copy / "study").verdict()
    assert (verdict.status, verdict.population.bound) == ("provisional", None)
    assert judged(copy).status == "pass"


def test_another_candidate_on_the_same_people_needs_more_of_them(copy):
    found = judged(copy, None, "model.statistics=triaxial").population
    assert (found.attempt, found.mean, found.status) == (2, 1, "provisional")
    assert found.bound == pytest.approx((0.05 / 6) ** (1 / 17))
    assert judged(copy).population.attempt == 1  # the first is still the first


def test_all_the_people_together_must_have_enough_windows(tmp_path, capsys):
    short = words(tmp_path, people(), "window.length=40", "protocol.floor=0.97")
    assert [one["code"] for one in printed(capsys, "plan", *short)["findings"] if one["blocks"]] == [
        "few_windows"
    ]
    verdict = run_study(None, short).verdict()
    assert (verdict.population.mean, verdict.status, blocking(verdict)) == (1, "provisional", {"few_windows"})


def test_attempts_made_elsewhere_count_and_stay(copy):
    assert judged(copy, None, "protocol.earlier_attempts=2").population.attempt == 3
    assert judged(copy).population.attempt == 3


def test_export_trains_once_more_on_everyone(copy):
    assert main(["export", str(copy / "study"), str(copy / "model")]) == 0
    study, model = Study.open(copy / "study"), Model(copy / "model")
    record = study.record(model.description.run_id)
    assert (record.role, record.held_out, study.verdict().status) == ("final", {}, "pass")
    assert "80% of new people" in (copy / "model" / "MODEL_CARD.md").read_text()
    answers = model.predict(people(2, seed=9))
    assert (answers["predicted"] == answers["label"]).all()
    assert main(["verify", str(copy / "study")]) == 0


def test_a_later_campaign_is_judged_person_by_person(copy):
    people(odd=[f"s{n}" for n in range(1, 9)], seed=5).to_parquet(copy / "later.parquet")
    assert main(["rescore", str(copy / "study"), str(copy / "later.parquet"), "cluster=debug"]) == 0
    verdict = Study.open(copy / "study").verdict()
    (later,) = verdict.later_populations
    assert (verdict.status, verdict.population.status, later.mean) == ("fail", "pass", pytest.approx(9 / 17))


def rescored(folder, frame):
    frame.to_parquet(folder / "later.parquet")
    assert main(["rescore", str(folder / "study"), str(folder / "later.parquet"), "cluster=debug"]) == 0
    return Study.open(folder / "study").verdict()


def few(folder, frame=None, *more):
    """Four people who all clear the rule are enough for this share."""
    return judged(folder, frame, "protocol.share=0.3", *more)


def diagnosed(**more):
    frame = walks(subjects=8, devices=1, classes=2, takes=1, length=40, **more)
    return frame[(frame["label"] == "a") == frame["subject"].isin(["s1", "s2", "s3", "s4"])]


def test_later_people_are_scored_by_their_own_fold_and_a_shared_fold_has_the_mean_of_its_people(tmp_path):
    few(tmp_path, people(4))
    later = people(5, odd=["s5"], seed=5)
    (verdict,) = rescored(tmp_path, later[later["subject"] != "s1"]).later_populations
    study = Study.open(tmp_path / "study")
    folds = {one.name: study.record(one.run_ids[0]).held_out["subject"] for one in verdict.people}
    assert folds == {"s2": ("s2",), "s3": ("s3",), "s4": ("s4",), "s5": ("s1",)}

    (tmp_path / "more").mkdir()
    few(tmp_path / "more", people(4))
    (verdict,) = rescored(tmp_path / "more", later).later_populations
    assert (len(verdict.people), verdict.counted, verdict.mean) == (5, 5, 0.875)
    assert verdict.status == "fail"  # since the one newcomer misses


def test_near_copies_in_a_later_campaign_block(tmp_path):
    frame = walks(subjects=4, devices=1, takes=1, length=200)
    assert few(tmp_path, frame).status == "pass"
    verdict = rescored(tmp_path, frame.round({"x": 3, "y": 3, "z": 3}))
    assert (verdict.status, blocking(verdict)) == ("provisional", {"near_copy"})


def test_where_most_of_a_later_campaign_have_one_class_each_class_has_a_bound(tmp_path):
    few(tmp_path, people(4))
    later = people(4, seed=5).query("label == 'a' or subject == 's4'")
    (verdict,) = rescored(tmp_path, later).later_populations
    assert verdict.status == "provisional"
    assert {label: own.counted for label, own in verdict.by_label.items()} == {"a": 4, "b": 1, "c": 1}


def test_a_person_without_a_window_in_a_later_campaign_blocks(tmp_path):
    few(tmp_path, people(4))
    later = people(4, seed=5)
    verdict = rescored(tmp_path, later.assign(z=later["z"].mask(later["subject"] == "s2")))
    assert "unscored_group" in blocking(verdict) and "No window of" in render(Study.open(tmp_path / "study"))


def test_a_test_that_a_later_campaign_missed_cannot_be_made_easier(tmp_path, capsys):
    assert few(tmp_path, people(4), "protocol.floor=0.9").status == "pass"
    later = people(4, seed=5)
    later.loc[(later["label"] == "a") & (later["time"] < 1.6), "label"] = "b"
    assert rescored(tmp_path, later).status == "fail"
    plan = printed(capsys, "plan", *words(tmp_path, None, "protocol.floor=0.9", "protocol.population=null"))
    assert "stage_dropped" in {one["code"] for one in plan["findings"] if one["blocks"]}
    verdict = few(tmp_path, None, "protocol.floor=0.6")
    assert (verdict.status, blocking(verdict)) == ("provisional", {"rule_relaxed"})


def test_a_rule_that_was_missed_on_all_windows_cannot_be_made_easier(tmp_path):
    random, labels = np.random.default_rng(0), np.tile(np.repeat([0, 1, 2], 7), 20)
    frame = pd.concat(
        pd.DataFrame(labels[:, None] * [2, -2, 1] + random.normal(0, 0.2, (len(labels), 3)), columns=[*"xyz"])
        .assign(label=np.array([*"abc"])[labels], time=np.arange(len(labels)) / 10)
        .assign(subject=name, recording=name)
        for name in ("s1", "s2", "s3", "s4")
    )
    assert blocking(few(tmp_path, frame, "protocol.floor=0.9")) == {"missed_on_all_windows"}
    assert blocking(few(tmp_path, None, "protocol.floor=0.4")) == {"rule_relaxed"}


def test_a_later_campaign_of_one_class_blocks(tmp_path):
    assert few(tmp_path, diagnosed()).status == "pass"
    verdict = rescored(tmp_path, diagnosed(seed=5).query("label == 'a'"))
    assert (verdict.status, blocking(verdict)) == ("provisional", {"campaign_not_judged"})


def test_a_campaign_keeps_its_rule_when_it_is_not_at_hand(tmp_path):
    """Everyone had one class at first, and has both later."""
    few(tmp_path, diagnosed())
    later = people(8, odd=[f"s{n}" for n in range(1, 9)], classes=2, seed=5)
    assert rescored(tmp_path, later).status == few(tmp_path).status == "fail"


def test_requirements_bind_where_each_person_has_one_class(tmp_path, capsys):
    frame = diagnosed()
    frame.loc[frame["time"] < 0.8, [*"xyz"]] = np.random.default_rng(0).normal(1, 0.2, (64, 3))
    assert few(tmp_path, frame, "protocol.require=[{measure:accuracy,min:0.95}]").population.missed
    precise = "protocol.require=[{measure:precision,class:a,min:0.9}]"
    assert main(["plan", *words(tmp_path, None, precise)]) == 2
    assert "each subject has one class" in capsys.readouterr().err


def test_a_class_that_few_people_have_must_work_too(tmp_path):
    """Only two people have c, and it looks like another class in each of them."""
    frame = people(8)
    frame = frame[(frame["label"] != "c") | frame["subject"].isin(["s1", "s2"])]
    frame.loc[(frame["label"] == "c") & (frame["subject"] == "s1"), [*"xyz"]] *= -1
    verdict = few(tmp_path, frame, "protocol.floor=0.8")
    assert (verdict.population.mean, verdict.status) == (0.75, "provisional")
    assert blocking(verdict) == {"missed_on_class"}


@pytest.mark.parametrize(
    ("limits", "threshold", "recall"),
    [
        ({"floor": 0.95, "recall_floor": 0.4}, 0.95, 0.75),
        ({"floor": 0.4, "recall_floor": 0.9}, 0.75, 0.9),
        ({"k": 3.6}, 0.9, 0.9),
    ],
)
def test_a_person_with_fewer_classes_gets_no_lower_limit(limits, threshold, recall):
    rule = person_rule(ProtocolSpec(**limits).limits, "ab", "abcd", by_label=False)
    assert (rule.threshold, rule.limit("recall_macro")) == (threshold, recall)


def test_devices_that_recorded_the_same_walks_block_although_one_did_not(tmp_path, capsys):
    frame = walks(subjects=1, devices=4, takes=1)
    frame["time"] += 1.7e9 + 100 * frame["label"].map(ord) + 9000 * (frame["device"] == "d4")
    plan = printed(capsys, "plan", *words(tmp_path, frame, "protocol.population=device"))
    assert "no_new_walk" in {one["code"] for one in plan["findings"] if one["blocks"]}


def test_a_certain_failure_stops_early_and_dropping_those_who_missed_blocks(tmp_path):
    frame = people(10, odd=["s3", "s7", "s9"])
    verdict = judged(tmp_path, frame, "protocol.rotate_repeats=5", "protocol.share=0.9")
    assert verdict.status == "fail" and set(verdict.population.missed) == {"s3", "s7", "s9"}
    assert verdict.population.people[0].missed_on == ("precision_present", "recall_macro")
    assert sum(len(person.scores) for person in verdict.population.people) < 50
    assert main(["export", str(tmp_path / "study"), str(tmp_path / "model")]) == 2
    verdict = judged(tmp_path, frame[~frame["subject"].isin(["s3", "s7", "s9"])], "protocol.share=0.3")
    assert verdict.status == "provisional" and blocking(verdict) == {"split_changed", "rule_relaxed"}


def test_those_who_chose_the_candidate_are_not_counted(tmp_path):
    verdict = judged(tmp_path, people(10), "search.space.model.statistics=[triaxial,full]")
    found = verdict.population
    assert (found.counted, len(found.not_counted), found.status, found.more_needed) == (
        8,
        2,
        "provisional",
        9,
    )
    assert not {person.name for person in found.people} & set(found.not_counted)


def test_where_each_person_has_one_class_each_class_has_a_bound(tmp_path):
    frame = walks(subjects=9, devices=1, classes=2, takes=1, length=40)
    frame = frame[(frame["label"] == "a") == frame["subject"].isin(["s1", "s2", "s3", "s4", "s5", "s6"])]
    found = judged(tmp_path, frame, "protocol.share=0.5").population
    assert {label: (one.counted, one.status) for label, one in found.by_label.items()} == {
        "a": (6, "pass"),
        "b": (3, "provisional"),
    }
    assert (found.status, found.more_needed) == ("provisional", 3)


def test_the_learning_curve_trains_on_a_half_and_a_quarter(tmp_path):
    study = run_study(
        None, words(tmp_path, people(9, noise=4), "protocol.learning_curve=true", "protocol.stop_early=false")
    )
    curve = study.learning_curve()
    assert curve["trained_on"].tolist() == [2, 4, 8] and curve["pairs"].tolist()[:2] == [9, 9]
    whole, thinned = {}, {}
    for run in study.runs.query("role in ('rotation', 'learning') and scoring == 'heldout'").itertuples():
        record = study.record(run.run_id)
        if len(record.selection.get("subject", ())) in (
            0,
            6,
        ):  # none, or six of the eight others, are left out
            (thinned if record.selection else whole).setdefault(record.held_out["subject"], []).append(
                run.precision_present
            )
    differences = [np.median(thinned[person]) - np.median(whole[person]) for person in whole]
    assert curve["median"].iloc[0] == pytest.approx(np.median(differences)) and any(differences)
    assert study.verdict().population.counted == 9


def test_two_studies_are_compared_person_by_person(passed, tmp_path, capsys):
    shutil.copy(passed / "people.parquet", tmp_path)
    judged(tmp_path, None, "features.sets={one:[z]}", "features.name=one", "protocol.stop_early=false")
    found = printed(capsys, "compare", tmp_path / "study", passed / "study")
    assert [found[key] for key in ("better", "people", "wins_a", "wins_b")] == ["b", 17, 0, 17]
    assert compare(Study.open(passed / "study"), Study.open(passed / "study")).better is None


def test_recordings_that_were_prepared_otherwise_are_compared_with_a_note(passed, tmp_path):
    found = compare(Study.open(passed / "study"), run_study(None, words(tmp_path, people(seed=3))))
    assert found.people == 17
    assert any("different data" in note for note in found.notes)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [(people(5), "different people"), (people().replace({"label": {"a": "d"}}), "different classes")],
)
def test_studies_on_other_people_or_classes_are_not_compared(passed, tmp_path, frame, reason):
    other = run_study(None, words(tmp_path, frame))
    with pytest.raises(AnalysisError, match=reason):
        compare(Study.open(passed / "study"), other)


def test_a_copy_between_any_two_people_is_refused(tmp_path, capsys):
    frame = people(8)
    twin = frame[frame["subject"] == "s7"].assign(
        subject="s9", recording=lambda rows: rows["recording"] + "x"
    )
    assert main(["plan", *words(tmp_path, pd.concat([frame, twin]))]) == 2
    assert "s7" in capsys.readouterr().err


def test_the_report_counts_the_errors_of_everyone_and_the_luck_within_each(tmp_path):
    judged(tmp_path, people(6, odd=["s6"]), "protocol.stop_early=false")
    study = Study.open(tmp_path / "study")
    everyone = sum(study.confusion(one.run_ids[0]) for one in study.verdict().population.people)
    (matrix,) = classes.confusion(Evidence(study, None))["matrices"]
    assert matrix["windows"] == everyone.to_numpy().sum()
    assert matrix["measures"]["recall_macro"] == pytest.approx(1 - (2 / 3) / 6)
    luck = study.uncertainty_budget().set_index("source").loc["training randomness"]
    assert (luck["kind"], luck["half_width"]) == ("quantified", 0)  # though s6 scores far below the others
