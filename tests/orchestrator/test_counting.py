"""How a verdict over people counts: classes, pooled figures, shared folds, diagnoses and attempts."""

import json

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from sklearn.metrics import average_precision_score, roc_auc_score

from trueshift.analysis import Study
from trueshift.analysis.report import render
from trueshift.orchestrator import run_study
from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.study import rescore

CHANNELS = ["x", "y", "z"]
FIXED = ["data.channels=[x,y,z]", "window.length=4", "window.step=4", "model=naive_bayes", "cluster=debug"]
OVER_PEOPLE = ["protocol.population=subject", "protocol.rotate_repeats=1", "protocol.share=0.3"]


@pytest.fixture
def run(tmp_path):
    """Four people who all clear the rule are enough for the share that it claims."""

    def run(frame, *more, over=OVER_PEOPLE):
        return run_study(None, [f"study={tmp_path / 'study'}", *FIXED, *over, *more], data=frame)

    return run


def people(count, **more):
    return walks(**{"subjects": count, "devices": 1, "takes": 1, "length": 40} | more)


def confused(frame, who):
    """These people have the classes a and b the other way round."""
    swapped = frame["label"].replace({"a": "b", "b": "a"})
    return frame.assign(label=swapped.where(frame["subject"].isin(who), frame["label"]))


def blocking(verdict):
    return {finding.key for finding in verdict.findings if finding.blocks}


def require(**entry):
    return f"protocol.require=[{json.dumps(entry)}]"


def test_the_table_of_classes_and_what_can_be_claimed_follow_from_the_predictions(run):
    frame = people(6, noise=2.5, length=80)
    study = run(frame[(frame["label"] != "c") | (frame["subject"] > "s3")], "protocol.stop_early=false")
    verdict = study.verdict()
    claim = verdict.population
    answers = pd.concat(study.predictions(person.run_ids[0]) for person in claim.people)
    answers["right"] = answers["label"] == answers["predicted"]
    for row in claim.classes:
        own = answers[answers["label"] == row.label]
        assert (row.people, row.examples) == (own["subject"].nunique(), len(own))
        assert row.recall == pytest.approx(own["right"].mean())
        assert row.precision == pytest.approx(answers[answers["predicted"] == row.label]["right"].mean())
        assert row.mean_recall == pytest.approx(own.groupby("subject")["right"].mean().mean())
        assert 0 < row.mean_recall_bound < row.mean_recall
    assert [row.people for row in claim.classes] == [6, 6, 3]
    runs = study.runs.query("role == 'rotation'")
    scores = np.sort(np.minimum(runs["precision_present"], runs["recall_macro"]))
    # Of six, five show a share of 0.3. The next person is above the third best with a probability of 3/7.
    assert (claim.shown, claim.next_person) == (scores[1], scores[3])
    assert verdict.headline.startswith(
        f"30% of new people score at least {int(scores[1] * 100) / 100:.2f}. The next"
    )


def test_people_who_lack_a_required_class_neither_clear_nor_block(run):
    frame = people(7)
    frame = frame[(frame["label"] != "c") | (frame["subject"] > "s3")]
    recall = require(measure="recall", min=0.6, **{"class": "c"})
    verdict = run(frame, recall).verdict()
    assert (verdict.status, verdict.population.requirements[0].people) == ("pass", 4)
    # Seven show a half, but the four who have the class do not.
    verdict = run(frame, recall, "protocol.share=0.5").verdict()
    assert (verdict.status, blocking(verdict), verdict.population.more_needed) == ("provisional", set(), 2)
    assert verdict.population.bound > 0.5


@pytest.mark.parametrize(("limit", "status"), [(0.3, "pass"), (0.7, "provisional"), (0.95, "fail")])
def test_a_mean_over_people_is_judged_by_its_bound(run, limit, status):
    """One of six has c wrong half of the time. The others are always right."""
    frame = people(6)
    frame.loc[(frame["subject"] == "s1") & (frame["label"] == "c") & (frame["time"] < 2), CHANNELS] = 0
    verdict = run(frame, require(measure="recall", min=limit, over="mean", **{"class": "c"})).verdict()
    assert (verdict.status, verdict.population.mean) == (status, 1)
    assert verdict.population.requirements[0].mean == pytest.approx(5.5 / 6)


def test_false_alarms_are_pooled_over_all_hours(run):
    """Seven of eight have none, which clears the claimed share. One has 2 in the 96 seconds of all."""
    frame = people(8)
    odd = (frame["subject"] == "s1") & (frame["label"] == "a") & (frame["time"] < 0.8)
    frame.loc[odd, CHANNELS] += [2, -2, 2]
    verdict = run(frame, require(measure="false_alarms_per_hour", max=60, **{"class": "b"})).verdict()
    (rate,) = verdict.population.requirements
    assert (verdict.status, rate.mean, rate.pooled) == ("fail", 7 / 8, pytest.approx(2 * 3600 / 96))


def test_a_class_that_is_never_found_blocks_and_can_be_accepted_alone(run):
    frame = people(8, classes=4)
    frame = frame[frame["label"].isin(["a", "b"]) | frame["subject"].isin(["s1", "s2"])]
    frame.loc[frame["label"].isin(["c", "d"]) & (frame["subject"] == "s1"), CHANNELS] *= -1
    assert blocking(run(frame).verdict()) == {"missed_on_class/c", "missed_on_class/d"}
    verdict = run(frame, "protocol.accept.missed_on_class/c=Nobody needs it").verdict()
    assert blocking(verdict) == {"missed_on_class/d"}


def test_events_that_no_window_bears_block_a_recall(run):
    """Two of three events of b last one sample."""
    labels = np.tile(np.repeat([0, 1, 0, 1, 0, 1], [16, 16, 7, 1, 7, 1]), 4)
    random = np.random.default_rng(0)
    frame = pd.concat(
        pd.DataFrame(
            random.normal(0, 0.2, (len(labels), 3)) + 2 * (np.arange(len(labels)) % 48 // 16 == 1)[:, None]
        )
        .set_axis(CHANNELS, axis=1)
        .assign(
            label=np.array(["a", "b"])[labels], time=np.arange(len(labels)) / 10, subject=name, recording=name
        )
        for name in ("s1", "s2", "s3", "s4")
    )
    verdict = run(frame, "window.label=majority").verdict()
    assert (verdict.population.classes[1].recall, blocking(verdict)) == (1, {"low_coverage/class b"})
    assert "32 of 48 events of b" in verdict.findings[0].text


def test_newcomers_who_all_miss_fail_however_many_others_returned(run):
    later = confused(people(9, seed=1, campaign="2026"), ["s7", "s8", "s9"])
    study = run(pd.concat([people(6, campaign="2025"), later]))
    verdict = study.verdict()
    (claim,) = verdict.later_populations
    assert (verdict.status, claim.counted, claim.mean, claim.bound > 0.3) == ("fail", 9, 0.75, True)
    newcomers = [study.record(person.run_ids[0]).split for person in claim.people[:3]]
    assert len(set(newcomers)) == 3
    page = render(study)
    assert "The scores in each subject in 2026" in page and "not judged" not in page
    assert study.descent().set_index("campaign").loc["2026"].iloc[-1]["q05"] == pytest.approx(1 / 3)


def diagnosed(count=12):
    frame = people(count, classes=2)
    ill = frame["subject"].isin(["s1", "s2", "s3", "s4"])
    return frame[(frame["label"] == "b") == ill], frame


def test_one_person_with_two_labels_leaves_each_class_its_bound(run):
    frame, everything = diagnosed()
    frame.loc[frame["subject"].isin(["s1", "s2"]), CHANNELS] -= [2, -2, 2]  # they look well
    converted = everything[(everything["subject"] == "s9") & (everything["label"] == "b")]
    claim = run(pd.concat([frame, converted]), "model=knn", "protocol.share=0.7", "protocol.stop_early=false")
    by_label = claim.verdict().population.by_label
    assert (by_label["b"].counted, by_label["b"].status, by_label["a"].counted) == (5, "fail", 8)


def test_a_class_that_few_people_have_beside_another_is_no_diagnosis(run):
    frame = people(9, classes=2)
    frame = frame[(frame["label"] == "a") | (frame["subject"] < "s5")]
    claim = run(frame, "protocol.measure=auroc").verdict().population
    assert (claim.status, claim.measure) == ("pass", "auroc")
    assert {label: own.counted for label, own in claim.by_label.items()} == {"a": 9, "b": 4}


def test_a_person_without_labels_is_not_counted_and_blocks_until_that_is_accepted(run):
    frame = people(6)
    frame["label"] = frame["label"].mask(frame["subject"] == "s5")
    verdict = run(frame).verdict()
    assert (verdict.status, blocking(verdict)) == ("provisional", {"unscored_group/subject s5"})
    assert (verdict.population.counted, verdict.population.not_counted) == (5, ())
    assert run(frame, "protocol.accept.unscored_group=They withdrew").verdict().status == "pass"


def test_a_person_with_an_empty_channel_is_refused_for_that(run):
    frame = people(6)
    frame["z"] = frame["z"].mask(frame["subject"] == "s5")
    with pytest.raises(ConfigError, match=r"subject s5: .* an empty channel"):
        run(frame)


def test_a_floor_binds_a_diagnosis(run):
    frame, _ = diagnosed()
    frame.loc[(frame["label"] == "b") & (frame["time"] < 1.2), CHANNELS] -= [2, -2, 2]
    assert run(frame).verdict().status == "pass"
    verdict = run(frame, "protocol.floor=0.9").verdict()
    assert (verdict.status, verdict.population.people[0].missed_on) == ("fail", ("accuracy",))


def test_many_people_share_folds_and_a_fold_gives_one_value(run):
    frame = confused(people(12), ["s1"])
    frame = frame[(frame["label"] != "c") | frame["subject"].isin(["s2", "s6", "s10", "s11"])]
    study = run(frame, "protocol.folds=4")
    folds = [fold.held_out["subject"] for fold in study.declaration.population.folds]
    assert [len({"s2", "s6", "s10", "s11"}.intersection(fold)) for fold in folds] == [1] * 4
    assert sorted(name for fold in folds for name in fold) == sorted(set(frame["subject"]))
    claim = study.verdict().population
    assert (claim.counted, claim.missed, claim.mean) == (12, ("s1",), pytest.approx(11 / 12))
    assert claim.bound < 0.025 ** (1 / 4)  # that of four who all clear the rule
    runs = set(study.runs["run_id"])
    assert set(run(frame, "protocol.folds=6").runs["run_id"]) == runs


def test_those_who_missed_in_a_rotation_cannot_be_left_out(run):
    frame = confused(people(7), ["s7"])
    rotation = ["protocol.rotate=[subject]", "protocol.rotate_repeats=1", "protocol.repeats=2"]
    verdict = run(frame, over=rotation).verdict()
    assert "The next person scores at least 0.33, four times in five." in verdict.headline
    assert run(frame).verdict().population.attempt == 1
    verdict = run(frame[frame["subject"] != "s7"]).verdict()
    assert blocking(verdict) == {"split_changed"} and "subject s7" in verdict.findings[0].text


@pytest.mark.parametrize("over", [OVER_PEOPLE, ["protocol.repeats=2"]], ids=["people", "split"])
def test_hard_stretches_cannot_be_trimmed_after_a_miss(run, over):
    frame = people(4)
    hard = (frame["subject"] == "s1") & (frame["time"] >= 2.4)
    frame.loc[hard, CHANNELS] *= -1
    assert run(frame, "protocol.floor=0.9", over=over).verdict().status != "pass"
    assert "split_changed" in blocking(run(frame[~hard], "protocol.floor=0.9", over=over).verdict())


def test_candidates_of_a_pilot_are_attempts_and_a_pass_keeps_its_alpha(run):
    frame = people(6)

    def attempt(count, *more):
        claim = run(frame[frame["subject"] <= f"s{count}"], *more).verdict().population
        return claim.attempt, claim.status

    assert attempt(3, "model.statistics=triaxial") == (1, "provisional")
    assert attempt(3) == (2, "provisional")
    assert attempt(5) == attempt(6) == (2, "pass")


def test_one_who_withdraws_after_a_pass_costs_no_attempt(run):
    assert run(people(6)).verdict().status == "pass"
    assert run(people(6).query("subject != 's2'")).verdict().population.attempt == 1


def test_people_under_new_names_have_still_judged_the_earlier_candidates(run):
    frame = people(5)
    run(frame, "data.channels=[x]")
    renamed = frame.assign(subject=frame["subject"].str.replace("s", "P"))
    assert run(renamed).verdict().population.attempt == 2


def test_rankings_and_specificity_are_those_of_scikit_learn(run):
    wanted = [{"measure": name, "class": "b", "min": 0.1} for name in ("specificity", "average_precision")]
    settings = [
        "protocol.measure=auroc",
        f"protocol.require={json.dumps(wanted)}",
        "protocol.stop_early=false",
    ]
    study = run(people(4, noise=4, length=120), *settings)
    claim = study.verdict().population
    answers = {person.name: study.predictions(person.run_ids[0]) for person in claim.people}
    for person in claim.people:
        own = answers[person.name]
        each = [roc_auc_score(own["label"] == label, own[f"p({label})"]) for label in "abc"]
        assert person.scores[0] == pytest.approx(np.mean(each)) and person.threshold == 0.75
    together = pd.concat(answers.values())
    specificity, precision = (result.pooled for result in claim.requirements)
    assert specificity == pytest.approx((together[together["label"] != "b"]["predicted"] != "b").mean())
    assert precision == pytest.approx(average_precision_score(together["label"] == "b", together["p(b)"]))
    assert study.verify().ok and study.runs["auroc"].notna().all()


def test_a_pass_names_the_class_that_it_never_scored(run, tmp_path):
    frame = people(3, length=80)
    frame = frame[(frame["subject"] != "s1") | (frame["label"] != "c")]
    verdict = run(frame, over=["protocol.holdout.subject=[s1]"]).verdict()
    assert verdict.status == "pass" and "nothing of the class c," in verdict.headline
    assert Study.open(tmp_path / "study").verdict().never_scored == ("c",)


def test_a_pass_names_the_class_that_a_later_campaign_lacks(run):
    later = people(6, seed=1, campaign="2026").query("label != 'c'")
    verdict = run(pd.concat([people(6, campaign="2025"), later])).verdict()
    assert verdict.status == "pass"
    assert verdict.headline.endswith("It says nothing of the class c in campaign 2026.")


@pytest.mark.parametrize(("prefix", "blocked"), [("0", {"two_spellings/2026"}), ("n", set())])
def test_people_who_return_under_their_bare_numbers_are_no_newcomers(run, prefix, blocked):
    later = people(6, seed=1, campaign="2026")
    later["subject"] = later["subject"].str.replace("s", prefix)
    assert blocking(run(pd.concat([people(6, campaign="2025"), later])).verdict()) == blocked


def test_a_newcomer_may_bear_the_number_of_someone_who_returned_too(run):
    later = people(7, seed=1, campaign="2026").replace({"subject": {"s7": "1"}})
    assert blocking(run(pd.concat([people(6, campaign="2025"), later])).verdict()) == set()


def test_hours_are_not_taken_from_a_time_that_may_count_the_samples(run):
    frame = people(3)
    frame["time"] = frame.groupby("recording").cumcount()
    rule = require(measure="false_alarms_per_hour", max=60, **{"class": "b"})
    with pytest.raises(ConfigError, match="goes up by 1 a row"):
        run(frame, rule)
    assert run(frame, rule, "data.time_unit=s").verdict().population.requirements[0].pooled == 0


FEW_ALARMS = require(measure="false_alarms_per_hour", max=400, **{"class": "b"})


def beats(gaps):
    """Five people with an event after each of these gaps, in samples. Every fifth `a` looks like a `b`."""
    random = np.random.default_rng(0)
    places = np.cumsum(gaps)
    number = np.arange(len(places))
    frames = []
    for subject in range(5):
        frame = pd.DataFrame(random.normal(0, 0.1, (places[-1] + 10, 3)), columns=CHANNELS)
        frame.loc[places, "marker"] = np.where(number % 2, "b", "a")
        frame.loc[places[(number % 2 == 1) | (number % 10 == 0)], "x"] += 5
        frames.append(frame.assign(time=frame.index / 10, subject=f"s{subject}", recording="take"))
    return pd.concat(frames, ignore_index=True)


def events_verdict(run, frame):
    return run(frame, "data.events=marker", "window.before=2", "protocol.floor=0.6", FEW_ALARMS).verdict()


def test_time_in_which_nobody_marked_the_beats_does_not_thin_out_false_alarms(run):
    frame = beats([5] * 400)
    verdict = events_verdict(run, frame.assign(marker=frame["marker"].where(frame["time"] < 50)))
    assert (verdict.status, blocking(verdict)) == ("provisional", {"low_coverage/hours"})


def test_nor_does_time_in_which_only_a_few_of_them_were_marked(run):
    frame = beats([5] * 400)
    is_marked = (frame["time"] < 40) | (frame["marker"].notna().cumsum() % 16 == 1)
    verdict = events_verdict(run, frame.assign(marker=frame["marker"].where(is_marked)))
    assert (verdict.status, blocking(verdict)) == ("provisional", {"low_coverage/hours"})


def test_but_events_may_come_in_bursts(run):
    assert events_verdict(run, beats([5, 9, 5, 150, 6] * 20)).status == "pass"


def test_events_without_a_label_do_not_thin_them_out_either(run):
    frame = beats([5] * 400)
    frame.loc[frame["marker"].notna() & (frame["time"] % 10 >= 5), "marker"] = "q"
    rule = ("data.events=marker", "window.before=2", "protocol.floor=0.6", FEW_ALARMS)
    verdict = run(frame, *rule, "data.label_map={'*':{q:''}}").verdict()
    assert (verdict.status, verdict.population.requirements[0].pooled) == ("fail", pytest.approx(720, 0.02))


def test_clips_of_one_window_each_have_hours(run):
    frame = people(8)
    odd = (frame["subject"] == "s1") & (frame["label"] == "a") & (frame["time"] < 0.8)
    frame.loc[odd, CHANNELS] += [2, -2, 2]
    frame["recording"] = frame.index // 4
    assert run(frame, FEW_ALARMS).verdict().population.requirements[0].pooled == pytest.approx(2 * 3600 / 96)


SEARCH = "search.space.model.statistics=[full,triaxial]"


def test_people_who_missed_the_rule_do_not_become_choosers_when_others_join(run):
    frame = confused(people(10), ["s3"])
    first = run(frame[frame["subject"].isin(["s1", "s2", "s3", "s4", "s5"])], SEARCH).verdict().population
    grown = run(frame, SEARCH).verdict().population
    assert first.not_counted == grown.not_counted == ("s2",)
    assert first.missed == grown.missed == ("s3",)


def test_the_people_who_chose_the_candidate_do_not_judge_it_under_new_names(run):
    frame = people(6)
    winner = run(frame, SEARCH).declaration.candidate_values["model.statistics"]
    renamed = frame.assign(subject=frame["subject"].str.replace("s", "P"))
    assert blocking(run(renamed, f"model.statistics={winner}").verdict()) == {"chosen_on_heldout"}
    assert blocking(run(renamed, SEARCH).verdict()) == set()


def test_a_campaign_that_is_not_at_hand_is_awaited_when_a_person_joins(run):
    run(pd.concat([people(5, campaign="2025"), people(5, seed=1, campaign="2026")]))
    assert run(people(6, campaign="2025")).verdict().status == "provisional"


@pytest.mark.parametrize(("missed", "blocked"), [(["s1", "s2"], {"campaign_replaced/2026"}), ([], set())])
def test_a_missed_campaign_is_not_cleared_by_training_on_its_other_people(run, missed, blocked):
    later = confused(people(7, seed=1, campaign="2026", length=80), missed)
    frame = pd.concat([people(7, campaign="2025"), later])
    run(frame, "protocol.each_group=true")
    part = frame[(frame["campaign"] == "2025") | (frame["subject"] > "s2")]
    assert (
        blocking(run(part, "protocol.each_group=true", "protocol.holdout.campaign=[]").verdict()) == blocked
    )


@pytest.mark.parametrize(("least", "blocked"), [(0.9, {"low_coverage/class b"}), (0.6, set())])
def test_bouts_whose_channel_is_empty_count_against_a_recall(run, least, blocked):
    frame = people(5, takes=4)
    frame.loc[frame["recording"].str.endswith("b_0"), "x"] = np.nan
    frame["recording"] = frame["subject"]
    frame = frame.iloc[np.lexsort((frame.index // 40 % 4, frame["subject"]))]  # the classes take turns
    frame["time"] = frame.groupby("subject").cumcount() / 10
    rule = require(measure="recall", min=least, **{"class": "b"})
    assert blocking(run(frame, rule).verdict()) == blocked


def test_who_chose_a_winner_does_not_judge_it_with_one_key_changed(run):
    choosers = run(people(6), SEARCH).verdict().population.not_counted
    assert run(people(6), "window.step=3").verdict().population.not_counted == choosers != ()


@pytest.mark.parametrize(("suffix", "blocked"), [("_again", {"split_changed"}), ("", set())])
def test_a_missed_recording_may_be_corrected_but_not_swapped_for_a_new_one(run, suffix, blocked):
    frame = people(6)
    is_hard = frame["recording"] == "s1_d1_a_0"
    run(frame.assign(x=frame["x"] + 4 * is_hard, y=frame["y"] - 4 * is_hard), "protocol.each_group=true")
    frame.loc[is_hard, "recording"] += suffix
    assert blocking(run(frame, "protocol.each_group=true").verdict()) == blocked


@pytest.mark.parametrize("is_named", [True, False])
def test_a_campaign_that_is_trained_on_does_not_come_back_with_other_channels(run, is_named):
    frame = pd.concat([people(6, campaign="2025"), people(6, seed=1, campaign="2026")])
    run(frame)
    merged = "protocol.holdout.campaign=[]"
    if not is_named:
        frame = frame.drop(columns="campaign")
        run(frame, merged)
    assert run(frame, merged, "data.channels=[x,y]").verdict().status == "pass"


@pytest.mark.parametrize("way", ["trimmed", "emptied", "untouched"])
def test_neither_new_recordings_nor_a_new_channel_hide_that_a_missed_one_lost_samples(run, way):
    frame = people(6).assign(w=lambda frame: np.random.default_rng(0).normal(size=len(frame)))
    is_hard = (frame["recording"] == "s1_d1_a_0") & (frame["time"] < 1.6)
    frame.loc[is_hard, ["x", "y"]] += [4, -4]
    rule = ("protocol.each_group=true", "protocol.floor=0.95")
    assert run(frame, *rule).verdict().status == "fail"
    more = people(6, seed=1).assign(w=frame["w"] / 2, recording=frame["recording"] + "_again")
    frame = {
        "trimmed": pd.concat([frame[~is_hard], more]),
        "emptied": frame.assign(w=frame["w"].mask(is_hard)),
        "untouched": pd.concat([frame, more]),
    }[way]
    verdict = run(frame, *rule, "data.channels=[x,y,z,w]").verdict()
    assert ("split_changed" in blocking(verdict)) == (way != "untouched")


@pytest.mark.parametrize(("missed", "blocked"), [(["s3", "s4"], True), (["s4", "s9"], False)])
def test_a_search_does_not_uncount_most_of_those_who_missed(run, missed, blocked):
    frame = confused(people(10), missed)
    run(frame, "protocol.share=0.8")
    verdict = run(frame, "protocol.share=0.8", "search.space.window.step=[2,3]").verdict()
    assert verdict.population.not_counted == ("s3", "s4")
    assert ("split_changed" in blocking(verdict)) == blocked


@pytest.mark.parametrize(("missed", "blocked"), [(["s3", "s4"], True), (["s4", "s9"], False)])
def test_nor_most_of_those_who_missed_in_a_later_campaign(run, missed, blocked):
    frame = pd.concat([people(10, campaign="2025"), confused(people(10, seed=1, campaign="2026"), missed)])
    run(frame, "protocol.share=0.8")
    verdict = run(frame, "protocol.share=0.8", "search.space.window.step=[2,3]").verdict()
    assert ("split_changed" in blocking(verdict)) == blocked


def with_short_bouts(who, count=6, apart=True, **more):
    """Two of five bouts of these people are brief, and look like another class."""
    frame = people(count, takes=5, **more)
    take = frame["recording"].str.extract(r"_[abc]_(\d)")[0].astype(int)
    is_hard = frame["subject"].isin(who) & (take < 2)
    frame.loc[is_hard, CHANNELS] = frame.loc[is_hard, CHANNELS] * -1 + [4, -4, 1]
    frame = frame.assign(w=frame["z"].mask(is_hard))
    frame = frame[~is_hard | (frame["time"] < 1.85)]
    if apart:
        return frame
    return frame.assign(time=frame["time"] + 20 * take, recording=frame["subject"] + frame["label"])


@pytest.mark.parametrize("folds", [6, 3])
@pytest.mark.parametrize(("who", "blocked"), [(["s1", "s2", "s3"], True), (["s1"], False)])
def test_unscored_events_block_where_the_pass_needs_the_people_who_have_them(run, who, blocked, folds):
    share = f"protocol.share={0.3 if folds == 6 else 0.2}"
    frame = with_short_bouts(who)
    verdict = run(frame, "window.length=20", "protocol.floor=0.7", share, f"protocol.folds={folds}").verdict()
    assert ("low_coverage/class a" in blocking(verdict), verdict.status == "pass") == (blocked, not blocked)


@pytest.mark.slow
@pytest.mark.parametrize("each", [True, False])
def test_unscored_events_count_in_each_group_that_is_judged_alone(run, each):
    split = ["protocol.holdout.subject=[s1,s2,s3]", f"protocol.each_group={each}", "protocol.floor=0.7"]
    verdict = run(with_short_bouts(["s1"]), "window.length=20", over=split).verdict()
    assert ("low_coverage/class a" in blocking(verdict)) == each


@pytest.mark.parametrize(
    ("change", "blocked"),
    [("window.length=20", True), ("data.min_length=25", True), ("window.length=15", False)],
)
def test_the_pieces_on_which_the_rule_was_missed_must_keep_their_windows(run, change, blocked):
    frame = with_short_bouts(["s1"], apart=False)
    rule = ("protocol.floor=0.9", "protocol.each_group=true", "protocol.folds=3", "protocol.share=0.2")
    assert run(frame, *rule).verdict().status == "fail"
    assert ("split_changed" in blocking(run(frame, *rule, change).verdict())) == blocked


@pytest.mark.parametrize(("channels", "blocked"), [("[x,y,z,w]", True), ("[x,y]", False)])
def test_nor_may_a_new_channel_empty_them_in_a_later_campaign(run, channels, blocked):
    later = with_short_bouts(["s1"], apart=False, seed=1, campaign="2026")
    frame = pd.concat([with_short_bouts([], campaign="2025"), later])
    frame["w"] += np.random.default_rng(0).normal(size=len(frame))
    rule = ("protocol.floor=0.9", "protocol.each_group=true")
    assert run(frame, *rule).verdict().status == "fail"
    assert ("split_changed" in blocking(run(frame, *rule, f"data.channels={channels}").verdict())) == blocked


@pytest.mark.parametrize(("step", "blocked"), [(21, True), (14, False)])
def test_nor_may_a_larger_step_pass_over_the_hard_end_of_each_clip(run, step, blocked):
    frame = people(4, takes=3)
    is_hard = (frame["subject"] == "s1") & (frame["time"] > 2.05)
    frame.loc[is_hard, CHANNELS] = frame.loc[is_hard, CHANNELS] * -1 + [4, -4, 1]
    rule = ("protocol.floor=0.9", "protocol.each_group=true", "window.length=20")
    assert run(frame, *rule, "window.step=2").verdict().status == "fail"
    assert ("split_changed" in blocking(run(frame, *rule, f"window.step={step}").verdict())) == blocked


@pytest.mark.slow
@pytest.mark.parametrize("way", ["longer window", "deleted", "untouched"])
def test_the_selection_groups_keep_the_pieces_on_which_they_missed(run, way):
    frame = with_short_bouts(["s3", "s4"], count=10, apart=False)
    split = ["protocol.floor=0.9", SEARCH]
    assert "missed_on_selection" in blocking(run(frame, over=split).verdict())
    frame = frame.dropna(subset="w") if way == "deleted" else frame
    verdict = run(frame, f"window.length={20 if way == 'longer window' else 5}", over=split).verdict()
    assert ("split_changed" in blocking(verdict)) == (way != "untouched")


@pytest.mark.parametrize(("length", "blocked"), [(20, False), (30, True)])
def test_people_who_shared_a_split_are_each_held_to_their_own_windows(run, length, blocked):
    frame = with_short_bouts(["s1"], apart=False)
    frame = frame[(frame["subject"] != "s2") | (frame["time"] % 100 < 82.45)]
    split = ["protocol.holdout.subject=[s1,s2]", "protocol.repeats=1", "protocol.floor=0.9"]
    assert run(confused(frame, ["s2"]), "window.length=20", over=split).verdict().status == "fail"
    verdict = run(confused(frame, ["s2"]), f"window.length={length}", "protocol.floor=0.9").verdict()
    assert any("lost their windows" in one.text and one.blocks for one in verdict.findings) == blocked


def test_where_nobody_may_miss_one_persons_unscored_events_block(run):
    rule = ("window.length=20", "protocol.floor=0.7", "protocol.each_group=true")
    assert "low_coverage/class a" in blocking(run(with_short_bouts(["s1"]), *rule).verdict())


@pytest.mark.slow
def test_selection_groups_that_missed_may_be_held_out_beside_smaller_ones(run):
    frame = with_short_bouts(["s3", "s4"], count=10, apart=False)
    frame = frame[frame["subject"].isin(["s3", "s4"]) | (frame["time"] < 50)]
    split = ["protocol.floor=0.9", SEARCH]
    assert "missed_on_selection" in blocking(run(frame, over=split).verdict())
    verdict = run(frame, "protocol.holdout.subject=[s1,s2,s3,s4]", over=split).verdict()
    assert not any("less of their data" in finding.text for finding in verdict.findings)


MOODY = """
import numpy as np
from sklearn.base import BaseEstimator

class Moody(BaseEstimator):
    def fit(self, windows, labels):
        self.classes_ = np.unique(labels)
        self.is_wary_ = np.random.random() < 0.5
        return self

    def predict(self, windows):
        x, y, _ = windows.max(axis=1).T
        return self.classes_[((x > 2.5) & ~(self.is_wary_ & (y > 2.5))).astype(int)]
"""


@pytest.mark.slow
def test_unmarked_time_is_held_against_the_training_with_the_most_alarms(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "moody.py").write_text(MOODY)
    frame = beats([5] * 400)
    frame.loc[(frame["marker"] == "a") & (frame["time"] > 2), "y"] += 5  # a wary one raises one alarm
    frame["marker"] = frame["marker"].where(frame["time"] < 50)
    model = ("model._target_=moody.Moody", "model.statistics=windows", "train.normalisation=none")
    rule = ("data.events=marker", "window.before=2", "protocol.floor=0.6", FEW_ALARMS)
    assert "low_coverage/hours" in blocking(run(frame, *rule, *model, over=[]).verdict())


def test_beats_that_are_marked_in_short_strips_do_not_thin_out_false_alarms(run):
    frame = beats([5] * 600)
    verdict = events_verdict(run, frame.assign(marker=frame["marker"].where(frame["time"] % 30 < 5.6)))
    assert (verdict.status, blocking(verdict)) == ("provisional", {"low_coverage/hours"})


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "blocked"), [("", {"unused_people/2027"}), ("/{subject}/*.csv", set())])
def test_a_later_folder_needs_the_pattern_that_named_the_people(tmp_path, pattern, blocked):
    for year, seed in (("2026", 0), ("2027", 1)):
        for (person, name), rows in people(4, seed=seed).groupby(["subject", "recording"]):
            (tmp_path / year / person).mkdir(parents=True, exist_ok=True)
            rows[[*CHANNELS, "time", "label"]].to_csv(tmp_path / year / person / f"{name}.csv", index=False)
    study = tmp_path / "study"
    run_study(None, [f"study={study}", f"data.path='{tmp_path}/2026/{{subject}}/*.csv'", *FIXED])
    rescore(study, f"{tmp_path}/2027{pattern}", campaign="2027", overrides=["cluster=debug"])
    assert blocking(Study.open(study).verdict()) == blocked


@pytest.mark.parametrize(("most", "blocked"), [(30, {"low_coverage/hours"}), (60, set())])
def test_only_the_marked_time_shows_that_alarms_are_rare(run, most, blocked):
    frame = beats([5] * 400)
    frame.loc[frame["marker"] == "a", "x"] %= 1
    frame["marker"] = frame["marker"].where(frame["time"] < 50)
    rule = require(measure="false_alarms_per_hour", max=most, **{"class": "b"})
    assert blocking(run(frame, "data.events=marker", "window.before=2", rule).verdict()) == blocked


@pytest.mark.slow
@pytest.mark.parametrize("each", [True, False])
def test_unmarked_time_counts_in_each_group_that_is_judged_alone(run, each):
    frame = beats([5] * 1200)
    frame.loc[(frame["marker"] == "a") & (frame["subject"] != "s0"), "x"] %= 1
    frame["marker"] = frame["marker"].mask((frame["subject"] == "s0") & (frame["time"] > 150))
    split = ["protocol.holdout.subject=[s0,s1,s2]", f"protocol.each_group={each}", "protocol.floor=0.6"]
    verdict = run(frame, "data.events=marker", "window.before=2", FEW_ALARMS, over=split).verdict()
    assert blocking(verdict) == ({"low_coverage/hours"} if each else set())


def test_what_no_window_holds_is_counted_for_each_of_many_people(run):
    frame = people(506, length=24)
    is_short = (frame["subject"] == "s7") & (frame["label"] == "a") & (frame["time"] % 100 > 0.25)
    held = ",".join(f"s{number}" for number in range(5, 507))
    study = run(frame[~is_short], f"protocol.holdout.subject=[{held}]", "protocol.repeats=1", over=[])
    unheld = study.declaration.stages[-1].unheld["subject"]
    assert {name: own.unscored_events for name, own in unheld.items()} == {"s7": {"a": 1}}


@pytest.mark.slow
@pytest.mark.parametrize(("sides", "blocked"), [(1, True), (2, True), (3, False)])
def test_a_missed_campaign_of_those_who_never_train_is_not_trained_on_by_pooling(run, sides, blocked):
    first = people(6, takes=4, campaign="2025")
    split = ["protocol.holdout.subject=[s1]", "protocol.floor=0.7"]
    stage = run(first, over=split).declaration.stages[-1]
    who = [stage.held_out, stage.selection, stage.seen][:sides]
    later = people(6, seed=1, campaign="2026")
    later = later[later["subject"].isin([name for side in who for name in side["subject"]])]
    frame = pd.concat([first, confused(later, ["s1"])])
    assert run(frame, over=split).verdict().status == "fail"
    verdict = run(frame, "protocol.holdout.campaign=[]", "protocol.repeats=94", over=split).verdict()
    assert ("campaign_replaced/2026" in blocking(verdict), verdict.status == "pass") == (blocked, not blocked)


@pytest.mark.parametrize(("wrong", "attempt"), [(True, 2), (False, 1)])
def test_pooling_a_campaign_that_failed_is_another_attempt(run, wrong, attempt):
    later = people(4, seed=1, campaign="2026")
    later = confused(later, set(later["subject"]) if wrong else [])
    frame = pd.concat([people(4, takes=4, campaign="2025"), later])
    assert run(frame).verdict().status == ("fail" if wrong else "pass")
    assert run(frame, "protocol.holdout.campaign=[]").verdict().population.attempt == attempt


@pytest.mark.slow
@pytest.mark.parametrize(("who", "blocked"), [("s1", True), ("s7", False)])
def test_a_held_out_person_who_missed_in_a_pooled_campaign_stays_held_out(run, who, blocked):
    later = people(7, seed=1, campaign="2026").query("subject in [@who, 's3', 's4']")
    frame = pd.concat([people(6, takes=4, campaign="2025"), confused(later, [who])])
    assert run(frame, "protocol.holdout.subject=[s1]", over=["protocol.floor=0.7"]).verdict().status == "fail"
    pooled = run(frame, "protocol.holdout={campaign:[],subject:[s2]}", over=["protocol.floor=0.7"])
    assert ("split_changed" in blocking(pooled.verdict())) == blocked
