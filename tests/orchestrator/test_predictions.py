"""A table of predictions, with a store and without one; and a table of scores with a column of people."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, roc_auc_score
from sklearn.model_selection import train_test_split

from trueshift.analysis import AnalysisError, Study, assess_predictions, compare
from trueshift.analysis.predictions.table import PredictionTable
from trueshift.analysis.report import render
from trueshift.common.spellings import alike

GIVEN = "This is about the models that made these predictions, and not about a fresh training."


def predictions(people=17, right=0.95, each=60, seed=0):
    """Each person is a fold. `right` is the share of answers that are not guesses, or one for each person."""
    generator = np.random.default_rng(seed)
    person = np.arange(people).repeat(each)
    label = np.arange(len(person)) % 3
    knows = generator.random(len(person)) < np.broadcast_to(right, people)[person]
    predicted = np.where(knows, label, generator.integers(3, size=len(person)))
    classes = np.array(["sit", "walk", "=run"])
    return pd.DataFrame(
        {"subject": [f"s{n}" for n in person], "fold": person, "label": classes[label]}
        | {"predicted": classes[predicted]}
    )


TABLE = predictions()


def blocks(verdict):
    return {finding.code for finding in verdict.findings if finding.blocks}


@pytest.fixture
def imported(cli, tmp_path, monkeypatch):
    """Imports a frame into the folder `study`, without drawing, and gives the verdict."""
    monkeypatch.chdir(tmp_path)
    for module in ("predictions", "importing"):
        monkeypatch.setattr(f"trueshift.orchestrator.importing.{module}.publish_report", lambda writer: None)

    def run(frame, *flags):
        frame.to_csv("table.csv", index=False)
        code, _, errors = cli("import", "table.csv", "study", *flags)
        if code:
            raise ValueError(errors)
        return Study.open("study").verdict()

    return run


def test_each_person_scores_as_by_scikit_learn_and_seventeen_pass():
    verdict = assess_predictions(TABLE.sample(frac=1, random_state=0), floor=0.8)
    expected = {
        name: precision_score(own["label"], own["predicted"], average="macro")
        for name, own in TABLE.groupby("subject")
    }
    assert {person.name: person.median for person in verdict.population.people} == pytest.approx(expected)
    assert verdict.status == "pass"
    assert verdict.population.bound == pytest.approx(0.025 ** (1 / 17))
    assert verdict.headline.endswith(
        "A fresh training works for at least 80% of new people, judged on 17 of them."
    )
    assert {row.label: row.examples for row in verdict.population.classes} == dict.fromkeys(
        TABLE["label"], 340
    )
    assert assess_predictions(TABLE, floor=0.8, earlier_attempts=1).status == "provisional"
    assert assess_predictions(TABLE, floor=0.99).status == "fail"


@pytest.mark.parametrize(
    "frame",
    [
        TABLE.drop(columns="fold"),
        TABLE.assign(fold=TABLE["fold"] % 5),
        # Nine folds of two, dealt anew in the second repeat: everyone is linked with everyone.
        pd.concat([TABLE.assign(repeat=n, fold=(TABLE["fold"] + n) // 2) for n in (0, 1)]),
    ],
)
def test_with_too_few_folds_the_claim_is_about_the_given_models(frame):
    verdict = assess_predictions(frame)
    assert (verdict.status, verdict.population.given_models) == ("pass", True)
    assert verdict.headline.endswith(
        f"These models work for at least 80% of new people, judged on 17 of them. {GIVEN}"
    )
    assert assess_predictions(frame, floor=0.99).headline.endswith(GIVEN)


def test_people_who_share_one_of_enough_folds_count_once():
    frame = predictions(people=34)
    population = assess_predictions(frame.assign(fold=frame["fold"] // 2)).population
    assert (population.given_models, population.counted) == (False, 34)
    assert population.bound == pytest.approx(0.025 ** (1 / 17))


def test_repeats_probabilities_and_other_names():
    frame = pd.concat([predictions(3, 0.6, seed=seed).assign(seed=seed) for seed in (7, 8)])
    noise = np.random.default_rng(0).random(len(frame))
    frame = frame.assign(label=(frame["label"] == "sit") * 1.0, predicted=(frame["predicted"] == "sit") * 1)
    frame["p(1)"] = (frame["predicted"] + noise) / 2
    frame["P(0)"] = 1 - frame["p(1)"]
    first = frame.query("subject == 's0'").groupby("seed")
    expected = [roc_auc_score(own["label"], own["p(1)"]) for _, own in first]
    renamed = frame.rename(columns={"subject": "Pump", "label": "y_true", "predicted": "y_pred"})
    population = assess_predictions(renamed, measure="auroc", people="Pump").population
    assert population.axis == "pump"
    assert {person.name: person.scores for person in population.people}["s0"] == pytest.approx(expected)


def test_a_header_in_capitals_names_the_same_classes():
    chances = pd.get_dummies(TABLE["label"], dtype=float).rename(columns="p\uff08{}\uff09".format)
    verdict = assess_predictions(TABLE.join(chances).rename(columns=str.upper), measure="auroc")
    assert verdict.population.shown == 1


def test_a_class_that_is_never_found_blocks_and_a_diagnosis_has_a_bound_for_each_class():
    frame = predictions(people=30)
    frame.loc[:29, "label"] = "fall"
    assert blocks(assess_predictions(frame)) == {"missed_on_class"}
    ill = np.where(frame["fold"] < 4, "ill", "well")
    population = assess_predictions(frame.assign(label=ill, predicted=ill)).population
    assert {label: own.status for label, own in population.by_label.items()} == {
        "ill": "provisional",
        "well": "pass",
    }


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (TABLE.assign(fold=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.drop(columns="fold").assign(kfold=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.drop(columns="fold").assign(split=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.drop(columns="fold").assign(outer_fold=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.drop(columns="fold").assign(split_idx=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.drop(columns="fold").assign(cv_iter=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.assign(in_sample=TABLE.index % 5 > 0), 'in_sample is "True"'),
        (TABLE.assign(heldout=TABLE.index % 5 == 0), 'heldout is "False"'),
        (TABLE.assign(type=["train_set", "test_set"] * 510), 'type is "train_set"'),
        (TABLE.drop(columns="fold").assign(model_id=TABLE.index % 5), "verdict is about one"),
        (pd.concat(TABLE.assign(seed=n, id=TABLE.index + 3 * n) for n in (0, 1)), "answer different ids"),
        (TABLE.assign(model=np.where(TABLE["fold"] < 9, "a", "b")), "verdict is about one"),
        (pd.concat([TABLE.assign(seed=0), TABLE.assign(seed=1 + TABLE["fold"] % 2)]), "Each repeat must"),
        (TABLE.drop(columns="fold").assign(fold_size=204, fold_id=TABLE.index % 5), "s0 stands in 5 folds"),
        (TABLE.assign(fold=np.where(TABLE["fold"] < 4, "test", "train")), 'fold is "train"'),
        (TABLE.assign(fold=np.where(TABLE["fold"] < 4, 0, -1)), 'fold is "-1"'),
        (TABLE.assign(is_valid=TABLE["fold"] < 4), 'is_valid is "False"'),
        (TABLE.assign(test=TABLE["fold"] < 4), 'test is "False"'),
        (TABLE.assign(is_train=True), 'is_train is "True"'),
        (TABLE.assign(patient_id=TABLE["fold"] // 5), "patient_id shows them to be 4 people"),
        (TABLE.assign(split=["train", "test"] * 510), 'split is "train"'),
        (TABLE.assign(split=["val", "test"] * 510), 'split is "val"'),
        (pd.concat(TABLE.assign(run_id=run) for run in "abc"), "under every run_id"),
        (pd.concat(TABLE.reset_index(names="id").assign(epoch=n) for n in (1, 2)), "under every epoch"),
        (pd.concat(TABLE.assign(run=TABLE["fold"] * 9 + n) for n in (1, 2)), "under every run"),
        (TABLE.assign(model=["a", "b"] * 510), "verdict is about one"),
        (TABLE.assign(predicted=TABLE["predicted"].mask(TABLE.index == 4)), "row 4 has no predicted"),
        (TABLE.replace("s3", "#N/A"), "row 180 has no subject"),
        (TABLE.replace({"s3": "Jos\u00e9", "s4": "Jose\u0301"}), "use one spelling"),
        (TABLE.assign(predicted=TABLE.index % 3), "must name the same classes"),
        (TABLE.assign(predicted=TABLE["predicted"].replace("sit", "Sit")), '"Sit" and "sit"'),
        (TABLE.assign(subject=TABLE["subject"].mask(TABLE.index == 70, "S01")), '"s1" and "S01"'),
        (pd.concat([TABLE.assign(repeat=0), TABLE[1:].assign(repeat=1)]), "but 19 in repeat 1"),
        (pd.concat([TABLE, TABLE[3:4]]).reset_index(names="id"), 'row 1020 answers the id "3" again'),
        (TABLE.assign(**{"p(sit)": 0.5}), r"but not p\(=run\)"),
        (TABLE.assign(**{"p(sit)": 2}), "must be from 0 to 1"),
        (TABLE.drop(columns="subject"), "must name the people"),
        (TABLE.drop(columns="label"), 'no column "label"'),
        (TABLE.assign(Label="x"), 'several columns named "label"'),
        (TABLE[:60], "has 1 of subject"),
        (TABLE[:0], "no rows"),
    ],
)
def test_a_table_that_would_mislead_is_refused(frame, message):
    with pytest.raises(AnalysisError, match=message):
        assess_predictions(frame)


@pytest.mark.parametrize(
    "two",
    [
        *("S9R01 S9R02", "p0_2024-03-01 p0_2024-03-08", "P1_V1 P1_V2", "P1_L P1_R", "P01a P01b", "A01T A01E"),
        *("s2_session1 s2_session2", "day1/x1 day2/x1", "2022-07-11_x1 2022-07-12_x1", "s3 03"),
    ],
)
def test_two_sessions_of_one_person_block_until_that_is_accepted(two):
    table = TABLE.replace(dict(zip(["s3", "s4"], two.split(), strict=True)))
    assert blocks(assess_predictions(table)) == {"two_spellings"}
    assert assess_predictions(table, accept={"two_spellings": "They are twins."}).status == "pass"


def test_a_person_may_be_called_nan():
    assert assess_predictions(TABLE.replace("s3", "Nan")).status == "pass"


def test_columns_that_only_sound_like_sides_are_kept():
    assert (
        assess_predictions(TABLE.assign(mode=["bus", "train"] * 510, test=TABLE.index % 3)).status == "pass"
    )


@pytest.mark.parametrize("spellings", [("José", "Jose"), ("p-7", "p7")])
def test_a_person_in_two_spellings_is_refused_as_in_recordings(spellings):
    table = TABLE.astype({"subject": str})
    for person, spelling in zip(table["subject"].unique(), spellings, strict=False):
        table.loc[table["subject"] == person, "subject"] = spelling
    with pytest.raises(AnalysisError, match="use one spelling"):
        assess_predictions(table)


@pytest.mark.parametrize(
    ("form", "firsts", "each", "found"),
    [
        ("{}_{}", ["anna", "ben", "cleo"], 2, 3),
        ("{}-{}", ["s01", "s02", "s03", "s04"], 3, 4),
        ("{}{}", ["s"], 30, 0),
        ("{}{}", ["control", "patient"], 2, 0),
        ("{}_{}", ["rome", "oslo", "bern"], 6, 0),
        ("{}-00{}", ["01", "02", "03", "04"], 2, 0),
    ],
)
def test_a_digit_numbers_sessions_only_where_many_names_share_it(form, firsts, each, found):
    people = [form.format(first, number + 1) for first in firsts for number in range(each)]
    assert len(alike(people, people=True)) == found


@pytest.mark.parametrize("form", ["{1:02}_{0}", "{0}_{1:02}", "{0}{1:03}", "{1}-{0}"])
@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("anna anna ben ben cleo cleo dan", 3),
        ("anna ben cleo dan " * 3, 4),
        ("JS AB JS KL MN", 0),
        ("rome oslo bern " * 6, 0),
        ("siteA siteB siteC " * 2, 0),
    ],
)
def test_a_number_beside_a_name_may_count_the_sessions_of_all(form, words, found):
    people = [form.format(word, number) for number, word in enumerate(words.split(), 1)]
    assert len(alike(people, people=True)) == found


@pytest.mark.parametrize(
    ("form", "endings", "found"),
    [
        ("s{:02}_{}", ["phone", "watch"], 6),
        ("{1}_s{0:02}", ["phone", "watch"], 6),
        ("s{:02}_{}", [f"{take:02}_sp" for take in range(20)], 6),
        ("lab_sub-{}_{}", [f"{take:02}" for take in range(20)], 6),
        ("sub-pd{}_{}", ["ses-on", "ses-off", "ses-on_task-rest", "task-walk"], 6),
        ("{:03}-{}", ["indoors", "outdoors"], 6),
        ("{1}_user{0:02}", ["exp1", "exp2"], 6),
        ("site{}_{}", ["p01", "p02"], 0),
        ("family{}_{}", ["person1", "person2", "person3"], 0),
        ("S{:02}-{}", ["001", "002"], 0),
        ("{1}_s{0:02}", ["rome", "oslo"], 0),
        ("{1}_{0:02}", ["control", "patient"], 0),
        ("s{:02}_{}", ["male"], 0),
        ("{:02}_{}", ["PD", "HC"], 0),
        ("{:02}_{}", ["siteA", "siteB"], 0),
    ],
)
def test_a_person_is_known_under_the_names_of_their_devices_and_takes(form, endings, found):
    people = [form.format(number, ending) for number in range(6) for ending in endings]
    assert len(alike(people, people=True)) == found


@pytest.mark.parametrize("form", ["Fold{}", "preds_fold_{}.csv", "version_{}"])
def test_the_folds_of_a_random_split_may_be_text(form):
    folds = [form.format(fold) for fold in np.random.default_rng(0).permutation(TABLE.index % 5)]
    with pytest.raises(AnalysisError, match="Hold out whole people"):
        assess_predictions(TABLE.drop(columns="fold").assign(made_by=folds))
    assert assess_predictions(TABLE.assign(made_by=TABLE["fold"].map(form.format))).status == "pass"


def test_one_column_of_folds_does_not_hide_another():
    with pytest.raises(AnalysisError, match="5 folds by the column cv_fold"):
        assess_predictions(TABLE.assign(cv_fold=TABLE.index % 5))


def test_the_folds_of_a_random_split_are_known_under_any_name():
    table = TABLE.drop(columns="fold")
    with pytest.raises(AnalysisError, match="z parts the rows evenly"):
        assess_predictions(table.assign(z=np.random.default_rng(0).permutation(table.index % 5)))
    uneven = table.assign(label=np.random.default_rng(0).permutation(table["label"]))
    for honest in (
        table.assign(z=table.index % 60 // 12),
        table.assign(z=table.index // 340),
        uneven.assign(z=pd.factorize(uneven["label"])[0]),
    ):
        assert assess_predictions(honest).population.given_models


def test_a_column_k_holds_folds_even_if_each_person_has_equal_parts():
    table = TABLE.drop(columns="fold")
    with pytest.raises(AnalysisError, match="5 folds by the column k"):
        assess_predictions(table.assign(k=table.index % 5))
    assert assess_predictions(table.assign(k=TABLE["fold"] % 5)).population.given_models


def test_a_table_without_one_error_blocks_until_that_is_accepted():
    flawless = TABLE.assign(predicted=TABLE["label"])
    assert blocks(assess_predictions(flawless)) == {"too_exact"}
    assert assess_predictions(flawless, accept={"too_exact": "The task is easy."}).status == "pass"
    assert assess_predictions(flawless[flawless.index % 60 < 27]).status == "pass"


def test_a_code_for_no_reading_is_no_target():
    generator = np.random.default_rng(0)
    target = np.where(TABLE.index % 4, generator.normal(70, 5, len(TABLE)), -999)
    table = TABLE.assign(target=target, predicted=np.where(target < 0, -999, 70))
    assert blocks(assess_predictions(table, ceiling=6)) == {"blank_label"}


def test_a_seed_for_each_fold_is_no_repeat():
    assert assess_predictions(TABLE.assign(seed=100 + TABLE["fold"])).status == "pass"


@pytest.mark.parametrize("column", ["seed", "random_state"])
@pytest.mark.parametrize("of_each_fold", [0, 10])
def test_a_bad_training_among_good_ones_is_not_pooled_away(column, of_each_fold):
    trainings = [predictions(right=right, seed=seed) for seed, right in enumerate([1, 1, 1, 0.1])]
    seeded = (one.assign(**{column: of_each_fold * one["fold"] + n}) for n, one in enumerate(trainings))
    assert assess_predictions(pd.concat(seeded), floor=0.8).population.mean == 0.75


def test_a_repeat_may_stand_beside_its_seed():
    table = pd.concat(TABLE.assign(repeat=n, seed=100 + n, run_id=f"r{n}") for n in range(3))
    assert assess_predictions(table).status == "pass"


def test_a_target_is_judged_beside_a_label_and_its_site_blocks():
    generator = np.random.default_rng(0)
    target = 15 + 30 * (TABLE["fold"] % 2) + generator.normal(0, 2, len(TABLE))
    table = TABLE.assign(target=target, predicted=target + generator.normal(0, 1, len(TABLE)))
    assert assess_predictions(table.assign(site=TABLE["fold"] % 3), ceiling=2).status == "pass"
    assert blocks(assess_predictions(table.assign(site=TABLE["fold"] % 2), ceiling=2)) == {"group_by_class"}


def test_a_model_column_may_name_each_folds_checkpoint():
    assert assess_predictions(TABLE.assign(model="fold" + TABLE["fold"].astype(str))).status == "pass"


def test_takes_and_a_held_out_side_called_validation_are_taken():
    uneven = TABLE.index % 60 < 25
    assert assess_predictions(TABLE.assign(split="val", trial=uneven, take=TABLE.index % 2)).status == "pass"


def test_two_classes_as_truth_values_with_one_probability():
    label = TABLE["label"] == "sit"
    chance = np.where(TABLE["predicted"] == "sit", 0.9, 0.2)
    short = TABLE.assign(label=label.astype(int), predicted=chance > 0.5, **{"p(1)": chance})
    whole = short.assign(predicted=(chance > 0.5).astype(int), **{"p(0)": 1 - chance})
    people = [assess_predictions(table, measure="auroc").population.people for table in (short, whole)]
    assert [person.scores for person in people[0]] == [person.scores for person in people[1]]
    assert min(person.median for person in people[0]) > 0.9


def test_a_great_gain_on_a_few_people_beats_the_constant():
    generator = np.random.default_rng(0)
    person = np.arange(20).repeat(30)
    target = 45.0 * (person < 2) + generator.normal(0, 0.1, 600)
    table = pd.DataFrame({"subject": person, "fold": person, "target": target})
    assert (
        assess_predictions(table.assign(predicted=target + generator.normal(0, 0.1, 600)), ceiling=1).status
        == "pass"
    )


def test_a_site_that_tells_the_class_blocks_as_in_recordings():
    assert blocks(assess_predictions(TABLE.assign(site=TABLE["label"]))) == {"group_by_class"}
    assert assess_predictions(TABLE.assign(site=TABLE["fold"] % 2, is_train=False)).status == "pass"


@pytest.mark.parametrize("measure", ["mae", "rmse"])
def test_no_constant_passes_though_it_beats_the_training_sides(measure):
    """One long recording draws the training side's median and mean away from everyone else."""
    generator = np.random.default_rng(0)
    sizes = [1500, *[30] * 23]
    person = np.arange(24).repeat(sizes)
    target = np.append(76, generator.normal(70, 2, 23))[person] + generator.normal(0, 1, len(person))
    table = pd.DataFrame({"subject": person, "fold": person, "target": target})
    verdict = assess_predictions(table.assign(predicted=70.0), ceiling=16, measure=measure)
    assert verdict.population.median_person < verdict.baselines["constant"] / 2
    assert blocks(verdict) == {"no_better_than_constant"}
    useful = table.assign(predicted=target + generator.normal(0, 1, len(person)))
    assert assess_predictions(useful, ceiling=16, measure=measure).status == "pass"
    as_times = useful.assign(target=target + 1.7e9, predicted=useful["predicted"] + 1.7e9)
    assert assess_predictions(as_times, ceiling=16, measure=measure).status == "pass"
    with pytest.raises(AnalysisError, match="is a copy of"):
        assess_predictions(table.assign(predicted=target.round(2)), ceiling=16)


@pytest.mark.slow
def test_an_import_gives_the_same_verdict_with_a_report(cli, tmp_path):
    frame = predictions(4, [0.3, 0.9, 0.9, 0.9]).assign(site=["x", "y"] * 120)
    frame.to_csv(tmp_path / "table.csv", index=False, sep=";")
    folder = tmp_path / "study"
    code, printed, errors = cli("import", tmp_path / "table.csv", folder, "--floor", "0.7", "--json")
    assert code == 0, errors
    expected = assess_predictions(frame, floor=0.7)
    assert json.loads(printed)["verdict"]["status"] == expected.status == "fail"
    study = Study.open(folder)
    assert study.verdict().tables()["people"].equals(expected.tables()["people"])
    page = (folder / "report.html").read_text()
    assert expected.headline in page
    assert "no predictions" not in page
    assert "trueshift run" not in page
    assert (study.verify().runs, study.verify().ok) == (4, True)
    wrong = (frame["label"] != frame["predicted"]).groupby(frame["site"]).sum()
    assert study.errors("site").set_index("site")["errors"].to_dict() == wrong.to_dict()
    assert cli("report", folder, "--csv", tmp_path / "tables")[0] == 0
    assert cli("export", folder, tmp_path / "model", "--allow-failed")[0] == 2


def test_each_table_is_an_attempt_and_leaving_people_out_gains_nothing(imported):
    poor = predictions(6, [0.2] * 2 + [0.8] * 4)
    first = imported(poor, "--share", "0.4", "--floor", "0.7")
    assert (first.status, first.population.share) == ("provisional", 0.4)
    assert imported(poor[::-1]).population.attempt == 1
    assert len(Study.open("study").runs) == 6
    better = imported(predictions(6, 1))
    assert (better.population.attempt, better.population.people[0].threshold) == (2, 0.7)
    found = compare(f"study:{better.candidate}", f"study:{first.candidate}")
    assert (found.better, found.wins_a) == ("a", 6)
    assert blocks(imported(poor[120:])) == {"split_changed"}
    with pytest.raises(ValueError, match="holds imported predictions"):
        imported(scores())


def scores(people=17):
    subjects = [f"s{n}" for n in range(people)]
    frame = pd.DataFrame({"subject": subjects, "precision_macro": np.linspace(0.7, 0.9, people)})
    return frame.assign(stage="cross_subject", classes=3, lr=0.1)


def test_in_a_table_of_scores_people_are_a_group(imported, cli):
    verdict = imported(scores())
    assert verdict.candidate_values == {"lr": 0.1}
    assert (verdict.status, verdict.stages, verdict.population.shown) == ("pass", (), 0.7)
    assert verdict.headline.endswith(GIVEN)
    assert cli("report", "study")[0] == 0
    assert "subject s0" in Path("study/report.html").read_text()
    other = imported(scores(16).assign(lr=0.2, precision_macro=0.95), "--candidate", "lr=0.2")
    assert blocks(other) >= {"incomplete_import", "chosen_on_heldout"}


def test_scores_without_a_recall_do_not_pass_where_their_f1_is_at_chance(imported):
    for name in ("recall", "test_recall_macro", "sensitivity"):
        with pytest.raises(ValueError, match="call it recall_macro"):
            imported(scores().assign(**{name: 0.3}))
    assert blocks(imported(scores().assign(f1_macro=0.33))) == {"incomplete_import"}


def test_the_report_names_no_rule_that_a_table_of_scores_was_not_held_to(imported):
    imported(scores(), "--floor", "0.6")
    assert "<dt>Rule</dt><dd>precision_present above 0.6</dd>" in render(Study.open("study"))


def test_the_report_of_a_diagnosis_names_the_measure_that_it_shows(imported):
    ill = np.where(TABLE["fold"] < 4, "ill", "well")
    imported(TABLE.assign(label=ill, predicted=ill))
    page = render(Study.open("study"))
    assert "Scores are accuracy" in page
    assert "<dt>Rule</dt><dd>the commonest answer is right</dd>" in page
    assert "signals are compared" not in page


def test_scores_of_own_folds_are_about_a_fresh_training(imported):
    frame = scores(5).assign(fold=range(5), precision_macro=[0.99, 0.5, 0.5, 0.5, 0.5])
    for faulty, message in (
        (frame.assign(stage="cross_device"), "only those of one stage"),
        (frame.replace("s4", "Mean"), "row 6 names no person"),
        (frame.assign(age=range(5)), "describe people"),
    ):
        with pytest.raises(ValueError, match=message):
            imported(faulty)
    verdict = imported(frame)
    assert verdict.status == "fail"
    assert (
        "A fresh training cannot be relied on for 80% of new people: it missed the rule on 4 of 5"
        in verdict.headline
    )


def falls(fallers, others, right):
    """Everybody has 200 quiet examples, and the fallers 20 falls. A share of each class is answered right."""
    rows = []
    for person in range(fallers + others):
        for label, wrong, count in (("quiet", "fall", 200), ("fall", "quiet", 20 * (person < fallers))):
            hits = round(right(person, label) * count)
            answers = [label] * hits + [wrong] * (count - hits)
            rows += [(f"s{person}", person, label, answer) for answer in answers]
    return pd.DataFrame(rows, columns=["subject", "fold", "label", "predicted"])


def test_a_class_that_comes_and_goes_gets_no_vote_although_most_people_lack_it():
    verdict = assess_predictions(falls(20, 30, lambda *_: 0.8))
    assert verdict.status == "fail"
    assert "it missed the rule on 20 of 20 of class fall" in verdict.headline


def test_people_who_lack_a_class_do_not_hide_those_who_have_it():
    verdict = assess_predictions(falls(6, 60, lambda person, label: 0.6 if person < 6 else 1))
    assert verdict.status == "fail"
    assert verdict.population.mean == pytest.approx(60 / 66)
    easy = {"too_exact": "The answers are made up."}
    assert assess_predictions(falls(6, 60, lambda *_: 1), accept=easy).status == "provisional"
    assert assess_predictions(falls(17, 30, lambda *_: 1), measure="f1_macro", accept=easy).status == "pass"


def test_a_person_with_one_class_is_scored_by_recall_and_not_by_a_precision_of_1():
    people = assess_predictions(falls(20, 5, lambda *_: 0.6)).population.people
    assert [person.scores for person in people if person.classes == ("quiet",)] == [(0.6,)] * 5


def test_the_rule_is_named_where_people_differ_in_their_classes():
    lacking = (TABLE["fold"] % 3 > 0) & (TABLE["label"] == "sit")
    lacking |= (TABLE["fold"] % 3 > 1) & (TABLE["label"] == "walk")
    (rule,) = assess_predictions(TABLE[~lacking]).rule
    assert "each person's number of classes" in rule


def test_a_count_may_be_right_every_time():
    counts = np.random.default_rng(0).integers(12, size=len(TABLE))
    assert assess_predictions(TABLE.assign(target=counts, predicted=counts), ceiling=1).status == "pass"


def stacked_splits():
    """Five random splits, each stratified by person and class, of 51 examples of each."""
    whole = predictions(each=153).drop(columns="fold").rename_axis("id").reset_index()
    strata = whole["subject"] + whole["label"]
    tested = [train_test_split(whole, test_size=0.3, random_state=n, stratify=strata)[1] for n in range(5)]
    return pd.concat(rows.assign(run=number) for number, rows in enumerate(tested))


def test_a_column_id_may_name_the_people():
    assert assess_predictions(TABLE.rename(columns={"subject": "ID"}), people="ID").status == "pass"
    assert assess_predictions(TABLE.assign(id=TABLE["fold"] + 100)).status == "pass"


def test_stacked_random_splits_are_refused():
    with pytest.raises(AnalysisError, match="as the folds of a random split"):
        assess_predictions(stacked_splits().drop(columns="id"))
    with pytest.raises(AnalysisError, match=r"answers the id .* again"):
        assess_predictions(stacked_splits().rename(columns={"run": "take"}))


def test_a_person_is_known_behind_the_number_of_a_file():
    assert len(alike([f"acc_{file}_user{file // 2}.txt" for file in range(12)], people=True)) == 6


def test_people_who_were_not_collected_with_their_answers_block():
    table = predictions(right=np.linspace(0.6, 1, 17)).drop(columns="fold")
    shuffled = table.sample(frac=1, random_state=0)
    misplaced = table.assign(subject=shuffled["subject"].to_numpy())
    assert blocks(assess_predictions(misplaced)) == {"people_alike"}
    assert not blocks(assess_predictions(shuffled))
    worst_first = shuffled.iloc[np.argsort(shuffled["label"] == shuffled["predicted"], kind="stable")]
    assert not blocks(assess_predictions(worst_first))
    assert not blocks(assess_predictions(TABLE.sample(frac=1, random_state=0).sort_values("label")))


def test_a_split_of_0_and_1_may_mark_the_training_rows():
    table = TABLE.drop(columns="fold")
    with pytest.raises(AnalysisError, match="If one marks the rows that trained"):
        assess_predictions(table.assign(split=(TABLE["fold"] > 12).astype(int)))
    assert assess_predictions(table.assign(split=TABLE["fold"] % 3)).status == "pass"


def test_a_flag_of_patients_names_nobody():
    assert assess_predictions(TABLE.assign(patient=TABLE["fold"] % 2 == 0)).status == "pass"


def test_two_devices_may_answer_one_id():
    tables = (predictions(seed=seed).assign(id=TABLE.index, device=name) for seed, name in enumerate("ab"))
    assert assess_predictions(pd.concat(tables)).status == "pass"


def test_ids_may_begin_anew_in_each_take():
    table = TABLE.assign(take=TABLE.index % 60 // 20, id=TABLE["subject"] + (TABLE.index % 20).astype(str))
    assert assess_predictions(table).status == "pass"


@pytest.mark.parametrize(
    ("column", "values", "blocked"),
    [
        ("sampling_rate", (256, 500), True),
        ("year", (2015, 2021), True),
        ("room", ("attic", "cellar"), True),
        ("diagnosis", ("tremor", "unaffected"), False),
        ("folder", ("PD", "HC"), False),
        ("updrs", (30, 0), False),
        ("majority_vote", ("ill", "well"), False),
    ],
)
def test_a_column_that_tells_a_diagnosis_blocks_unless_it_describes_it(column, values, blocked):
    table = predictions(people=44, each=10)
    table["label"] = table["predicted"] = np.where(table["fold"] % 2, "PD", "HC")
    table[column] = np.where(table["fold"] % 2, *values)
    assert ("group_by_class" in blocks(assess_predictions(table))) == blocked


def test_a_gap_in_the_folds_blocks_unless_they_bear_the_peoples_numbers():
    table = predictions(people=19).query("fold != 4")
    assert assess_predictions(table).status == "pass"
    assert blocks(assess_predictions(table.assign(fold=table["fold"] + 1))) == {"incomplete_import"}


@pytest.mark.parametrize("times", [1, 3])
def test_rows_that_a_merge_has_multiplied_block(times):
    table = TABLE.query("label != '=run' and predicted != '=run'")
    chances = np.random.default_rng(0).integers(6, 11, len(table)) / 10
    table = table.assign(**{"p(sit)": np.where(table["predicted"] == "sit", chances, 1 - chances)})
    assert ("copied_rows" in blocks(assess_predictions(pd.concat([table] * times)))) == (times > 1)


@pytest.mark.parametrize("times", [1, 2, 3])
def test_so_do_multiplied_rows_without_probabilities(times):
    table = predictions(right=0.85)
    merged = table.merge(pd.DataFrame({"subject": table["subject"].unique().repeat(times)}))
    assert ("copied_rows" in blocks(assess_predictions(merged))) == (times > 1)


def test_people_who_all_make_the_same_two_errors_are_not_multiplied():
    table = predictions(right=1)
    is_wrong = table.groupby(["subject", "label"]).cumcount() < 2
    table.loc[is_wrong & (table["label"] == "sit"), "predicted"] = "walk"
    assert assess_predictions(table).status == "pass"


@pytest.mark.parametrize("of_numbers", [False, True])
def test_the_rows_of_a_list_that_was_never_emptied_block(of_numbers):
    table = predictions(right=0.85)
    options = {"ceiling": 2} if of_numbers else {}
    if of_numbers:
        table[["label", "predicted"]] = np.random.default_rng(0).normal(size=(len(table), 2))
    grown = [table[table["fold"] <= fold].assign(subject=f"s{fold}", fold=fold) for fold in range(17)]
    assert "copied_rows" in blocks(assess_predictions(pd.concat(grown), **options))
    assert "copied_rows" not in blocks(assess_predictions(table, **options))


def test_flawless_people_on_one_protocol_may_begin_alike():
    table = predictions(right=[1] * 14 + [0.9] * 3)
    assert not blocks(assess_predictions(table[table.index % 60 >= table["fold"] * 3])) & {"copied_rows"}


def test_recordings_that_bear_another_persons_name_block():
    assert blocks(assess_predictions(TABLE.assign(recording="s1_" + TABLE["label"]))) == {"copied_rows"}
    assert not blocks(assess_predictions(TABLE.assign(recording=TABLE["subject"] + "_with_s1")))
    assert not blocks(assess_predictions(TABLE.assign(subject=TABLE["fold"], recording="trial_1")))


def told_of_targets():
    """Estimates of 20 people's targets, by name, with the cases of `too_exact` that each should give."""
    generator = np.random.default_rng(0)
    person = pd.Series(np.repeat(range(20), 100))
    level, offset = generator.normal(0, [[10], [3]], (2, 20))[:, person]
    target = pd.Series(level + generator.normal(0, 3, len(person)))
    noise = generator.normal(0, 1, len(person))
    honest = target + offset + noise
    swing = pd.Series(9 * np.sin(np.arange(len(person)) * np.pi / 10))
    centred = noise - pd.Series(noise).groupby(person).transform("mean")
    mid_range = (target.groupby(person).transform("min") + target.groupby(person).transform("max")) / 2
    ways = {
        "honest": (target, honest, []),
        "follows closely": (target, target + noise, []),
        "whole numbers": (target.round(), honest.round(), []),
        "own mean": (target, target.groupby(person).transform("mean") + noise, ["levels"]),
        "around 0": (swing, swing + centred, []),
        "own bias under one protocol": (swing + 50, swing + 50 + centred, ["levels"]),
        "own range": (target, mid_range + noise, ["levels"]),
        "a trait with noisy readings": (target, level + offset + noise, []),
        "a trait that hardly varies": (
            pd.Series(level + noise / 10),
            level + offset / 3 + np.roll(noise, 1),
            [],
        ),
        "own bias": (target, honest - (honest - target).groupby(person).transform("mean"), ["levels"]),
        "own median": (target, honest - (honest - target).groupby(person).transform("median"), ["levels"]),
        "filled in": (target, honest.mask(noise > 1, target), ["hits"]),
    }
    for name, (truth, estimate, cases) in ways.items():
        table = pd.DataFrame({"subject": person, "fold": person, "target": truth, "predicted": estimate})
        yield pytest.param(table, cases, id=name)


@pytest.mark.parametrize(("table", "cases"), list(told_of_targets()))
def test_estimates_that_the_targets_have_reached_block(table, cases):
    findings = assess_predictions(table, ceiling=9).findings
    assert [finding.case for finding in findings if finding.code == "too_exact"] == cases


@pytest.mark.parametrize("least", [0, 0.7])
def test_a_table_without_its_unsure_answers_blocks(least):
    table = TABLE.assign(confidence=np.random.default_rng(0).beta(4, 1, len(TABLE)) * 0.4 + 0.6)
    table = table.assign(confidence=table["confidence"] ** 2).query("confidence > @least") if least else table
    assert ("incomplete_import" in blocks(assess_predictions(table))) == bool(least)


@pytest.mark.parametrize("least", [0, 0.7, 0.9])
def test_so_does_one_of_a_forests_votes(least):
    generator = np.random.default_rng(0)
    chances = generator.dirichlet([3, 0.5, 0.5], len(TABLE))
    votes = np.array([generator.multinomial(40, own) for own in chances]) / 40
    table = TABLE.join(pd.DataFrame(votes, columns=["p(sit)", "p(walk)", "p(=run)"]))
    verdict = assess_predictions(table.loc[votes.max(axis=1) >= least])
    assert ("incomplete_import" in blocks(verdict)) == bool(least)


def test_a_gap_in_named_folds_blocks_and_so_in_a_table_of_scores(imported):
    table = TABLE.assign(subject="of" + TABLE["fold"].map(lambda fold: chr(97 + fold)))
    table["fold"] = table["fold"].map("Fold{:02}".format)
    assert not blocks(assess_predictions(table))
    assert blocks(assess_predictions(table.query("fold != 'Fold09'"))) == {"incomplete_import"}
    assert blocks(imported(scores(18).assign(fold=range(17, -1, -1)).drop(index=9))) == {"incomplete_import"}


def test_a_folds_score_is_not_taken_for_each_of_its_people(imported):
    table = scores(20).assign(fold=np.arange(20) % 5)
    means = table.groupby("fold")["precision_macro"].transform("mean")
    with pytest.raises(ValueError, match="seems to be the fold's"):
        imported(table.assign(precision_macro=means))
    assert imported(table).status == "pass"


@pytest.mark.parametrize(("name", "is_uneven"), [("feature_set", False), ("sensors", True)])
def test_two_models_in_one_table_are_refused_under_any_name(name, is_uneven):
    rows = TABLE.sample(frac=0.8 if is_uneven else 1, random_state=0).index
    stacked = pd.concat(predictions(seed=seed).loc[rows].assign(**{name: "ab"[seed]}) for seed in (0, 1))
    with pytest.raises(AnalysisError, match="a verdict is about one model"):
        assess_predictions(stacked)
    assert assess_predictions(stacked.rename(columns={name: "position"})).status == "pass"


def test_a_column_that_numbers_or_measures_the_rows_is_no_model():
    generator = np.random.default_rng(0)
    table = TABLE[["subject", "fold"]].sample(frac=0.5, random_state=0).sort_index()
    table["target"] = generator.normal(70, 10, len(table))
    table["predicted"] = table["target"] + generator.normal(size=len(table)) + table["fold"] / 9
    table["error"] = table["predicted"] - table["target"]
    table["window"] = table.groupby("subject").cumcount()
    assert assess_predictions(table.reset_index(), ceiling=9).status == "pass"
    diagnoses = table[["subject", "fold", "window"]].assign(label=table["fold"] % 2)
    diagnoses["predicted"] = diagnoses["label"].mask(diagnoses["window"] == 0, 0)
    assert assess_predictions(diagnoses).population.counted == 17


@pytest.mark.parametrize("name", ["foldNumber", "cvFold", "iteration"])
def test_uneven_random_folds_are_refused(name):
    folds = np.random.default_rng(0).integers(5, size=len(TABLE))
    with pytest.raises(AnalysisError, match="stands in 5 folds"):
        assess_predictions(TABLE.drop(columns="fold").assign(**{name: folds}))


def test_of_two_columns_for_one_role_the_wrong_one_is_never_judged():
    bad = predictions(right=0.3)
    paired = bad.rename(columns={"label": "y_true", "predicted": "y_pred"}).assign(label=bad["predicted"])
    assert assess_predictions(paired, floor=0.8).status == "fail"
    with pytest.raises(AnalysisError, match="label and truth, which differ"):
        assess_predictions(bad.assign(truth=bad["label"], label=bad["predicted"]))
    with pytest.raises(AnalysisError, match="predicted and pred, which differ"):
        assess_predictions(TABLE.assign(pred=bad["predicted"]))
    assert assess_predictions(TABLE.assign(y_true=pd.factorize(TABLE["label"])[0])).status == "pass"


def pulse_table():
    generator = np.random.default_rng(0)
    table = TABLE[["subject", "fold", "label"]].assign(target=generator.normal(70, 10, len(TABLE)))
    return table.assign(predicted=table["target"] + generator.normal(size=len(table)))


def test_of_two_columns_of_numbers_the_wrong_one_is_never_judged():
    table = pulse_table()
    assert assess_predictions(table.assign(actual=table["target"]), ceiling=5).status == "pass"
    paired = table.rename(columns={"predicted": "y_pred"}).assign(y_true=table["target"] + 30)
    assert assess_predictions(paired, ceiling=5).status == "fail"
    for rival in ("actual", "prediction"):
        with pytest.raises(AnalysisError, match=f"and {rival}, which differ"):
            assess_predictions(table.assign(**{rival: table["target"] + 30}), ceiling=5)


@pytest.mark.parametrize("within", [None, "subject"])
def test_columns_that_were_each_sorted_by_themselves_do_not_pass(within):
    table = pulse_table()
    table["predicted"] = np.random.default_rng(1).normal(70, 10, len(table))
    assert assess_predictions(table.sort_values("target"), ceiling=5).status == "fail"
    for name in ("target", "predicted"):
        table[name] = table.groupby(within or np.zeros(len(table)))[name].transform(np.sort)
    findings = assess_predictions(table, ceiling=5).findings
    assert any(one.blocks and "very order" in one.text for one in findings)


@pytest.mark.parametrize(("most", "blocked"), [(0.2, {"incomplete_import"}), (np.inf, set())])
def test_errors_may_not_end_at_a_share_of_the_target(most, blocked):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.arange(20).repeat(200), "target": generator.normal(90, 20, 4000)})
    error = generator.normal(size=4000) * generator.choice([2.5, 35], 4000, p=[0.85, 0.15])
    table["predicted"] = table["target"] + error
    assert blocks(assess_predictions(table[abs(error) < most * table["target"]], ceiling=9)) == blocked


@pytest.mark.parametrize(("name", "values"), [("variable", ["pulse", "breaths"]), ("type", ["SBP", "DBP"])])
def test_two_quantities_are_not_judged_as_one(name, values):
    table = pulse_table()
    assert assess_predictions(table.assign(**{name: values[0]}), ceiling=5).status == "pass"
    assert assess_predictions(table.assign(**{name: table["predicted"] / 10}), ceiling=5).status == "pass"
    with pytest.raises(AnalysisError, match="about one quantity"):
        assess_predictions(table.assign(**{name: np.resize(values, len(table))}), ceiling=5)


def test_a_table_of_numbers_keeps_its_classes_as_a_group():
    assert "label" in PredictionTable.of(pulse_table(), of_numbers=True).groups


def test_runs_that_answer_as_many_other_examples_are_not_pooled():
    table = pulse_table()
    runs = pd.concat(table.assign(run=run, target=table["target"] + run / 10) for run in range(2))
    with pytest.raises(AnalysisError, match="under every run"):
        assess_predictions(runs, ceiling=5)


def test_training_rows_are_known_by_their_short_name():
    with pytest.raises(AnalysisError, match='whose data is "tr"'):
        assess_predictions(TABLE.assign(data=np.where(TABLE.index % 2, "tr", "te")))


def test_a_header_in_camel_case_is_read_by_its_words():
    with pytest.raises(AnalysisError, match="whose is_train is"):
        assess_predictions(TABLE.assign(isTrain=TABLE.index % 2))
    renamed = TABLE.rename(columns={"subject": "pumpNumber", "label": "yTrue", "predicted": "yPred"})
    assert assess_predictions(renamed, people="pumpNumber").status == "pass"


def test_the_cells_of_a_confusion_matrix_are_refused():
    with pytest.raises(AnalysisError, match="count seems to count examples"):
        assess_predictions(TABLE.value_counts().reset_index())
    assert assess_predictions(TABLE.assign(count=50)).status == "pass"


@pytest.mark.parametrize(
    "sides",
    [
        ("train_loader", "test_loader"),
        ("train_dataset", "test_dataset"),
        ("df_train", "df_test"),
        ("train_eval", "test"),
        ("fold0_train", "fold0_test"),
        ("val_ds", "test_ds"),
        ("support", "query"),
        ("trainval", "test"),
        ("fit", "predict"),
        ("train", "val"),
        ("training", "dev"),
        ("train", "oof"),
        ("Train-Val", "test"),
        ("full_train_final", "test"),
        ("train.csv", "test.csv"),
        ("seen", "unseen"),
    ],
)
def test_sides_that_are_named_like_variables_are_refused(sides):
    with pytest.raises(AnalysisError, match=f'whose mode is "{sides[0]}"'):
        assess_predictions(TABLE.assign(mode=np.where(TABLE.index % 2, *sides)))


def test_rows_that_all_trained_or_come_from_several_loaders_are_refused():
    fold = pd.factorize(TABLE["subject"])[0].astype(str).astype(object)
    with pytest.raises(AnalysisError, match='whose split is "fold0_train"'):
        assess_predictions(TABLE.assign(split="fold" + fold + "_train"))
    with pytest.raises(AnalysisError, match="has the dataloader_idx 0, 1"):
        assess_predictions(TABLE.assign(dataloader_idx=TABLE.index % 2))
    for further in ({"split": "fold" + fold + "_val"}, {"dataloader_idx": 0}, {"dataloader_idx": fold}):
        assert assess_predictions(TABLE.assign(**further)).status == "pass"


@pytest.mark.parametrize(
    ("form", "found"),
    [
        ("chb{:02}_{:02}", 6),
        ("SC4{:02}{}E0", 6),
        ("ST7{:02}{}J0-PSG", 6),
        ("site{}_{:02}", 0),
        ("center{:02}-{:02}", 0),
        ("wave{}_{:02}", 0),
        ("A{}_{:02}", 0),
    ],
)
def test_a_persons_files_may_be_numbered_after_them(form, found):
    names = [form.format(person, file) for person in range(6) for file in (1, 2)]
    assert len(alike(names, people=True)) == found


@pytest.mark.parametrize("name", ["is_support", "support", "is_calibration", "used_for_training"])
def test_rows_that_a_flag_gives_as_taught_are_refused(name):
    with pytest.raises(AnalysisError, match=f'whose {name} is "True"'):
        assess_predictions(TABLE.assign(**{name: TABLE.index % 2 == 0}))
    assert assess_predictions(TABLE.assign(**{name: False})).status == "pass"


@pytest.mark.parametrize(
    ("name", "value", "refused"),
    [
        ("stage", "random", (True, False)),
        ("cv", "StratifiedKFold", (True, False)),
        ("split_type", "intra-patient", (True, True)),
        ("cv", "GroupKFold", (False, False)),
        ("order", "random", (False, False)),
    ],
)
def test_a_table_that_names_a_random_split_is_refused(name, value, refused):
    for table, is_refused in zip((TABLE.drop(columns="fold"), TABLE), refused, strict=True):
        if is_refused:
            with pytest.raises(AnalysisError, match="says nothing of new people"):
                assess_predictions(table.assign(**{name: value}))
        else:
            assert assess_predictions(table.assign(**{name: value})).status == "pass"


@pytest.mark.parametrize("name", ["held_out", "test_subject", "train_subjects"])
def test_a_model_that_is_scored_on_another_than_it_held_out_is_refused(name):
    people = TABLE["subject"].unique().tolist()

    def table(slip):
        held_out = TABLE["subject"].map(dict(zip(people, np.roll(people, slip).tolist(), strict=True)))
        trained_on = held_out.map(lambda own: str([person for person in people if person != own]))
        return TABLE.assign(**{name: trained_on if name == "train_subjects" else held_out})

    assert assess_predictions(table(0)).status == "pass"
    with pytest.raises(AnalysisError, match="so the model knew them"):
        assess_predictions(table(1))


def coded_table():
    """Labels from 1 to 3, nine in ten found."""
    generator = np.random.default_rng(0)
    people = np.arange(24).repeat(90)
    labels = np.tile([1, 2, 3], 720)
    is_found = generator.random(len(labels)) < generator.uniform(0.88, 0.96, 24)[people]
    predicted = np.where(is_found, labels, labels % 3 + 1)
    return pd.DataFrame({"subject": people, "fold": people, "label": labels, "predicted": predicted})


@pytest.mark.parametrize("codes", [{1: 0, 2: 1, 3: 2}, {1: -1, 2: 2, 3: 3}])
def test_answers_in_other_codes_than_the_labels_are_refused_and_not_failed(codes):
    table = coded_table()
    with pytest.raises(AnalysisError, match=f'label "1" is mostly answered as "{codes[1]}"'):
        assess_predictions(table.assign(predicted=table["predicted"].map(codes)), floor=0.7)


def test_a_model_that_misses_a_class_and_sometimes_abstains_fails():
    table = coded_table()
    predicted = table["predicted"].replace(3, 2).mask(table.index % 20 == 0, 0)
    assert assess_predictions(table.assign(predicted=predicted), floor=0.7).status == "fail"


def test_a_probability_of_the_other_class_is_refused_but_a_low_threshold_is_not():
    table = coded_table().query("label < 3").reset_index(drop=True)
    noise = np.random.default_rng(1).normal(size=len(table))
    chance = 1 / (1 + np.exp(-3 * (table["label"] - 2.5) - noise))
    table["predicted"] = np.where(chance > 0.05, 2, 1)
    assert assess_predictions(table.assign(**{"p(2)": chance}), floor=0.7, measure="auroc").status == "pass"
    with pytest.raises(AnalysisError, match=r"p\(1\) is lower where"):
        assess_predictions(table.assign(**{"p(2)": 1 - chance}), floor=0.7, measure="auroc")


def test_a_model_that_answers_other_for_two_classes_fails():
    table = coded_table()
    predicted = table["predicted"].mask(table["label"] > 1, 0)
    assert assess_predictions(table.assign(predicted=predicted), floor=0.7).status == "fail"


def test_probabilities_show_that_an_answer_is_a_class_of_its_own():
    table = coded_table()
    table["predicted"] = table["predicted"].replace(1, 0)
    chances = {f"p({name})": (table["predicted"] == name).astype(float) for name in range(4)}
    assert assess_predictions(table.assign(**chances), floor=0.7).status == "fail"


def test_the_leaves_of_each_folds_tree_are_no_cut_by_confidence():
    table = coded_table().query("label < 3 and predicted < 3").reset_index(drop=True)
    leaves = np.random.default_rng(0).uniform(0.7, 1, (24, 6))
    sure = leaves[table["subject"], table.index % 6]
    table["p(2)"] = np.where(table["predicted"] == 2, sure, 1 - sure)
    assert "incomplete_import" not in [one.code for one in assess_predictions(table, floor=0.7).findings]


@pytest.mark.parametrize("name", ["val_", "training_"])
def test_numbered_folds_are_no_sides(name):
    table = coded_table()
    assert assess_predictions(table.assign(fold=name + table["fold"].astype(str)), floor=0.7).status == "pass"


@pytest.mark.parametrize(("follows", "found"), [(1, set()), (0, {"too_exact"})])
def test_a_noisy_instrument_is_not_taken_for_one_that_was_told_each_persons_level(follows, found):
    generator = np.random.default_rng(0)
    people = np.arange(30).repeat(140)
    level = generator.normal(60, 20, 30)[people]
    change = generator.normal(0, 2.5, len(people))
    predicted = level + follows * change + generator.normal(0, 8, len(people))
    table = pd.DataFrame(
        {"subject": people, "fold": people, "target": level + change, "predicted": predicted}
    )
    assert blocks(assess_predictions(table, ceiling=10)) == found


def test_a_count_or_a_flag_names_none_of_the_people_who_bear_numbers():
    numbered = TABLE.assign(subject=TABLE["fold"], train_subjects=16, held_out=1)
    assert assess_predictions(numbered).status == "pass"


def test_a_loaders_counter_of_batches_is_no_way_of_recording():
    number = pd.factorize(TABLE["label"])[0]
    assert blocks(assess_predictions(TABLE.assign(batch=number))) == {"group_by_class"}
    assert assess_predictions(TABLE.assign(batch_idx=number)).status == "pass"


@pytest.mark.parametrize("form", ["prob_{}", "{}_proba", "p_{}", "{}"])
@pytest.mark.parametrize("least", [0, 0.8])
def test_a_cut_by_confidence_shows_in_probabilities_under_other_names(form, least):
    chances = np.random.default_rng(0).dirichlet([3, 0.5, 0.5], len(TABLE))
    table = TABLE.join(pd.DataFrame(chances, columns=[form.format(name) for name in ("sit", "walk", "=run")]))
    verdict = assess_predictions(table.loc[chances.max(axis=1) >= least])
    assert ("incomplete_import" in blocks(verdict)) == bool(least)


@pytest.mark.parametrize(("seeds", "has_gap"), [((0, 1, 3), True), ((1, 2, 3), False), ((0, 1, 42), False)])
def test_a_gap_in_the_repeats_of_predictions_blocks(seeds, has_gap):
    table = pd.concat(predictions(seed=seed).assign(seed=seed) for seed in seeds)
    assert blocks(assess_predictions(table)) == ({"incomplete_import"} if has_gap else set())


def test_the_inner_rows_of_a_nested_validation_are_refused():
    with pytest.raises(AnalysisError, match='whose split is "inner"'):
        assess_predictions(TABLE.assign(split=np.where(TABLE.index % 2, "inner", "outer")))


@pytest.mark.parametrize("least", [0, 0.8])
def test_and_in_the_one_probability_of_two_classes(least):
    table = TABLE.replace({"=run": "walk"}).assign(y_prob=np.random.default_rng(0).beta(0.5, 0.5, len(TABLE)))
    verdict = assess_predictions(table.query("y_prob >= @least or y_prob <= 1 - @least"))
    assert ("incomplete_import" in blocks(verdict)) == bool(least)


def test_examples_that_were_made_up_are_refused():
    is_copy = TABLE.index % 3 == 0
    with pytest.raises(AnalysisError, match='whose is_augmented is "True"'):
        assess_predictions(TABLE.assign(is_augmented=is_copy))
    with pytest.raises(AnalysisError, match='whose origin is "SMOTE"'):
        assess_predictions(TABLE.assign(origin=np.where(is_copy, "SMOTE", "real")))
    assert assess_predictions(TABLE.assign(augmentation=True)).status == "pass"  # how the model trained


@pytest.mark.parametrize(
    "form",
    [
        "{0}_202403{1}_09{1}14",
        "{0}-2024-03-{1}_10-{1}-00",
        "202403{1}_10{1}_{0}",
        "{0}_17092{1}000",
        "{0} {1}.03.2024",
    ],
)
def test_a_person_is_known_beside_the_date_and_time_of_a_session(form):
    people = ["anna", "ben", "cleo"] * 2
    assert len(alike([form.format(name, 10 + day) for day, name in enumerate(people)], people=True)) == 3


@pytest.mark.parametrize("padding", ["-100", "<pad>", "-1"])
def test_padding_is_no_class_that_lifts_the_score(padding):
    padded = TABLE.iloc[::3].assign(label=padding, predicted=padding)
    assert blocks(assess_predictions(pd.concat([TABLE, padded]))) == {"blank_label"}


def test_a_class_called_minus_one_is_a_class_if_it_is_ever_missed():
    further = TABLE.iloc[::3].assign(label="-1", predicted="-1")
    further.loc[further.index[0], "predicted"] = "sit"
    assert assess_predictions(pd.concat([TABLE, further])).status == "pass"


def test_minus_one_among_three_signs_is_a_class_that_may_be_never_missed():
    signs = predictions(right=1).replace({"sit": "-1", "walk": "0", "=run": "1"})
    assert "blank_label" not in blocks(assess_predictions(signs))


def test_long_numbers_of_patients_are_no_times():
    assert not alike([f"mrn_17092800{number}" for number in range(10, 30)], people=True)
    clinics = ["bonn", "lyon", "oslo"] * 7
    assert not alike([f"{clinic}_40092800{10 + at}" for at, clinic in enumerate(clinics)], people=True)


@pytest.mark.parametrize(
    ("draw", "most", "blocked"),
    [
        (lambda random, size: random.normal(0, 8, size), 10, {"incomplete_import"}),
        (
            lambda random, size: random.normal(np.linspace(-2, 2, size), 5).round(),
            10.5,
            {"incomplete_import"},
        ),
        (lambda random, size: random.normal(0, 3, size), np.inf, set()),
        (lambda random, size: random.standard_t(3, size), np.inf, set()),
        (lambda random, size: random.uniform(-5, 5, size), np.inf, set()),
    ],
)
def test_errors_that_end_at_an_edge_were_cut_there(draw, most, blocked):
    random = np.random.default_rng(0)
    person = np.arange(20).repeat(200)
    target = random.normal(random.normal(75, 8, 20)[person], 12).round()
    errors = draw(random, len(person))
    table = pd.DataFrame({"subject": person, "fold": person, "target": target, "predicted": target + errors})
    assert blocks(assess_predictions(table[np.abs(errors) < most], ceiling=9)) == blocked


@pytest.mark.parametrize(("way", "blocked"), [("padded", {"blank_label"}), ("clipped", set())])
def test_padded_targets_block_but_real_zeros_do_not(way, blocked):
    random = np.random.default_rng(0)
    person = np.arange(20).repeat(100)
    target = random.normal(10, 8, len(person))
    estimate = target + random.normal(0, 2, len(person)) + random.normal(0, 1, 20)[person]
    table = pd.DataFrame({"subject": person, "fold": person, "target": target, "predicted": estimate})
    numbers = ["target", "predicted"]
    if way == "padded":
        table.loc[table.index % 100 > 70 + person, numbers] = 0
    else:
        table[numbers] = table[numbers].clip(lower=0)
    assert blocks(assess_predictions(table, ceiling=9)) == blocked


@pytest.mark.parametrize(
    ("saved", "times", "blocked"),
    [
        (np.float64, 3, True),
        (np.float32, 1, False),
        (lambda chances: chances.round(2), 1, False),
        (lambda chances: chances.round(4), 1, False),
        (lambda chances: chances.round(6), 1, False),
    ],
)
def test_an_oversampled_class_shows_in_its_probabilities(saved, times, blocked):
    random = np.random.default_rng(0)
    person = np.arange(20).repeat(640)
    is_rare = np.arange(len(person)) % 16 == 0
    chances = saved(1 / (1 + np.exp(-3 * random.normal(2.3 * is_rare - 2.0, 0.5))))
    answers = {"label": np.where(is_rare, "V", "N"), "predicted": np.where(chances > 0.5, "V", "N")}
    table = pd.DataFrame({"subject": person, "fold": person, **answers, "p(V)": chances})
    table = pd.concat([table, table[is_rare].sample(frac=times - 1, replace=True, random_state=0)])
    assert ("oversampled" in blocks(assess_predictions(table, floor=0.6))) == blocked


@pytest.mark.parametrize("word", ["resub", "insample", "In-Sample"])
def test_answers_on_the_training_rows_are_refused_under_any_header(word):
    with pytest.raises(AnalysisError, match=word):
        assess_predictions(TABLE.assign(kind=np.where(TABLE.index % 2, word, "loso")))


@pytest.mark.parametrize(
    "visits",
    [(" 1.3.24", " 15.3.24"), ("_01Mar2024", "_15Mar2024"), (" 1 March", " 2 April"), ("_tue", "_Friday")],
)
def test_a_person_is_known_beside_a_date_as_people_write_it(visits):
    assert alike([f"anna{visit}" for visit in visits], people=True)
    assert not alike(["anna_may", "anna_sun", "anna_marchetti", "anna_monti"], people=True)


FIRST_NAMES = ["anna", "ben", "cleo", "dan", "eva"]


@pytest.mark.parametrize(
    "forms", ["{};{} (2)", "{} (1);{} (2)", "{};{} - Copy", "am_{};pm_{}", "sit {};run {}"]
)
def test_a_person_is_known_in_a_second_folder_and_after_an_occasion(forms):
    pairs = [[form.format(name) for form in forms.split(";")] for name in FIRST_NAMES]
    assert alike(np.ravel(pairs), people=True) == pairs


def test_also_if_only_one_came_twice():
    assert alike([*FIRST_NAMES, "ben (2)"], people=True) == [["ben", "ben (2)"]]
    assert alike(["on_1", "on_2", "off_1"], people=True) == [["on_1", "off_1"]]


@pytest.mark.parametrize("forms", ["mr_{};mrs_{}", "siteA_{};siteB_{}", "control_{};stroke_{}"])
def test_but_namesakes_of_two_kinds_are_two(forms):
    assert not alike([form.format(name) for form in forms.split(";") for name in FIRST_NAMES], people=True)
    assert not alike([f"subject ({number})" for number in range(1, 9)], people=True)


@pytest.mark.parametrize("form", ["cage{}_mouse{}", "team{}_player{}", "school{}-child{}"])
def test_and_so_are_those_who_are_numbered_within_a_group(form):
    for groups, members in (("12345", "1234"), ("ABCDE", "12")):
        assert not alike([form.format(group, one) for group in groups for one in members], people=True)
    assert not alike([f"S01-{number:03}" for number in range(20)], people=True)
