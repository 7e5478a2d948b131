"""The decomposition of ageing on the simulated mine, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from recordings import pulses, tiny, walks

from trueshift.analysis import AnalysisError, plots
from trueshift.orchestrator import ConfigError, run_study
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.study import rescore
from trueshift.trainers import InputError
from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.examples.mine import MineSpec, simulate_mine
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.table import Flaw

pytestmark = pytest.mark.slow
HERE = ["cluster=debug"]  # or each rescore would start a Ray of its own

PEOPLE = ("protocol.population=subject", "protocol.rotate_repeats=1")
STILL = {
    "phone_bias": 0,
    "later_share": 1,
    "boundary_shift": 0,
    "change": 0,
    "phones": 2,
    "walkers": 2,
    "rate": 5,
}
CAUSES = {
    "none": {},
    "removed": {"later_share": 0.5},
    "shifted": {"boundary_shift": 9},
    "changed": {"change": 0.6},
}
TERMS = ["inventory", "composition", "boundary", "residual"]


@pytest.fixture(scope="module")
def terms(tmp_path_factory):
    """One training campaign, and a later one for each cause alone."""
    frames = [simulate_mine(MineSpec(**STILL)).query("campaign == 'year0'")]
    for number, (cause, settings) in enumerate(CAUSES.items()):
        later = simulate_mine(MineSpec(**STILL | settings)).query("campaign == 'year3'")
        # Campaigns with the very same values would be refused as one.
        later["mag_x"] += np.random.default_rng(number).normal(0, 0.01, len(later))
        frames.append(later.assign(campaign=cause, time=later["time"] + number * 1e7))
    settings = ["example=mine", f"study={tmp_path_factory.mktemp('mine')}", "features=vector", "model=forest"]
    settings += [
        "model.trees=30",
        "window.length=8",
        "window.step=2",
        "protocol.axes=[device]",
        "protocol.repeats=3",
        "cluster=debug",
    ]
    study = run_study(None, [*settings, "protocol.campaign_order=[year0]"], data=pd.concat(frames))
    return study.ageing().query("trained_under == 'cross_device'").set_index("campaign")


def test_no_change_gives_four_terms_near_zero(terms):
    assert (terms.loc["none", TERMS].abs() < 0.03).all()


def test_removed_classes_move_only_inventory_and_composition(terms):
    assert terms.loc["removed", "inventory"] > 0.3
    assert (terms.loc["removed", ["boundary", "residual"]].abs() < 0.03).all()


def test_shifted_boundaries_go_mostly_to_boundary(terms):
    assert terms.loc["shifted", "boundary"] > max(0.1, 3 * abs(terms.loc["shifted", "residual"]))


def test_a_changed_field_shows_in_boundary_plus_residual(terms):
    changed = terms.loc["changed"]
    assert (
        changed["boundary"] + changed["residual"] > 0.2
        and abs(changed["inventory"]) + abs(changed["composition"]) < 0.03
    )


def test_run_judges_each_later_campaign_and_adding_one_trains_nothing(tmp_path):
    first = run_study(None, tiny(tmp_path, walks(campaign="1"), "protocol.axes=[subject]")).runs
    later = [
        walks(seed=1, campaign="2", classes=4).query("label != 'a'"),
        walks(seed=2, campaign="3").query("subject != 's1'").eval("time = time / 2"),
        walks(seed=3, campaign="10", classes=1),
    ]
    study = run_study(
        None, tiny(tmp_path, pd.concat([walks(campaign="1"), *later]), "protocol.axes=[subject]")
    )
    verdict = study.verdict()
    assert set(study.runs["run_id"]) == set(first["run_id"])
    _, second, third = verdict.stages
    assert (second.campaign, second.classes, second.oops_ceiling) == ("2", 2, pytest.approx(1 / 6))
    assert study.runs.query("scored_on == '2'")["unknown_share"].tolist() == pytest.approx([1 / 3] * 5)
    assert third.oops_ceiling is None and any("Known groups flatter" in note for note in third.notes)
    assert [any("have 20 Hz" in note for note in one.notes) for one in (second, third)] == [False, True]
    assert "two classes" in verdict.not_run["cross_time 10 (cross_subject)"]
    raised = run_study(None, tiny(tmp_path, None, "protocol.axes=[subject]", "protocol.k=2.5")).verdict()
    assert [one.threshold for one in raised.stages[:2]] == pytest.approx([2.5 / 3, second.threshold])


@pytest.mark.parametrize("length", [60, 24])
def test_a_campaign_may_not_hold_an_earlier_one_beside_its_own_recordings(tmp_path, length):
    study = run_study(None, tiny(tmp_path, walks(), "protocol.axes=[subject]")).folder
    may = walks(seed=1, length=length, month="may")
    june = walks(seed=2, length=length, month="june")
    files = {"may": may, "inbox": pd.concat([may, june]), "june": june, "part": may.query("device == 'd1'")}
    for name, frame in files.items():
        frame.drop(columns="month").to_csv(tmp_path / f"{name}.csv", index=False)
    rescore(study, tmp_path / "may.csv", overrides=HERE)
    with pytest.raises(ConfigError, match='"inbox" also holds recordings of campaign may'):
        rescore(study, tmp_path / "inbox.csv")
    rescore(study, tmp_path / "june.csv", overrides=HERE)
    stages = rescore(study, tmp_path / "part.csv", overrides=HERE).verdict().stages
    assert {stage.campaign for stage in stages} == {None, "may", "june", "part"}


def hums(rate, seed, **constants):
    """Only the pitch tells the classes apart. Read at twice the rate, each sounds like the one before."""
    frame = walks(devices=1, length=12 * rate, seed=seed, **constants)
    frame["time"] *= 10 / rate
    pitch = frame["label"].map({"a": 0.5, "b": 1, "c": 2})
    noise = np.random.default_rng(seed).normal(0, 0.05, (len(frame), 3))
    frame[["x", "y", "z"]] = noise + np.sin(2 * np.pi * pitch * frame["time"]).to_numpy()[:, None]
    return frame


@pytest.mark.parametrize("rescored", [False, True])
def test_a_campaign_at_another_rate_is_resampled_as_the_shipped_model_does(tmp_path, rescored):
    first = hums(10, 0, campaign="1")
    later = hums(20, 1, campaign="2")
    words = ("protocol.axes=[subject]", "model=forest", "window.length=20")
    study = run_study(None, tiny(tmp_path, first if rescored else pd.concat([first, later]), *words))
    if rescored:
        later.to_csv(tmp_path / "later.csv", index=False)
        study = rescore(study.folder, tmp_path / "later.csv", overrides=HERE)
    campaign = study.verdict().stages[-1]
    assert campaign.campaign == "2"
    assert campaign.median > 0.9
    assert any("resampled to 10 Hz" in note for note in campaign.notes)


def test_a_later_clock_is_not_overruled_by_the_rate_at_which_the_study_counted(tmp_path, cli):
    words = ("protocol.axes=[subject]", "model=forest", "window.length=20", "data.row_rate=10")
    study = run_study(None, tiny(tmp_path, hums(10, 0).drop(columns="time"), *words)).folder
    assert cli("export", study, tmp_path / "model", "--allow-failed")[0] == 0
    fast = tmp_path / "fast.csv"
    hums(20, 1).to_csv(fast, index=False)
    for command in (("rescore", study), ("predict", tmp_path / "model")):
        code, _, message = cli(*command, fast)
        assert code == 2 and "a clock that gives 20 Hz" in message
    assert cli("predict", tmp_path / "model", fast, "data.row_rate=10")[0] == 0
    assert rescore(study, fast, overrides=[*HERE, "data.row_rate=null"]).verdict().stages[-1].median > 0.9

    model = Model(tmp_path / "model")
    with pytest.raises(ConfigError, match="20 Hz"):
        model.predict(hums(20, 1))
    same = hums(10, 2)
    in_packets = same.assign(time=same["time"] // 0.3 * 0.3 + same["time"] / 100)
    for frame in (same, same.drop(columns="time"), in_packets):
        answers = model.predict(frame)
        assert (answers["label"] == answers["predicted"]).mean() > 0.9


def test_a_class_that_returns_under_another_name_blocks(tmp_path):
    later = walks(seed=1, campaign="2").replace({"label": {"c": "third"}})
    words = tiny(tmp_path, pd.concat([walks(campaign="1"), later]), "protocol.axes=[subject]", "model=forest")
    findings = run_study(None, words).verdict().findings
    assert [finding.key for finding in findings if finding.blocks] == ["label_spellings/third"]


def saved(folder, seed):
    folder.mkdir()
    for name, own in walks(4, devices=1, seed=seed).groupby("subject"):
        own.drop(columns="subject").to_csv(folder / f"{name}.csv", index=False)
    (folder / "ages.csv").write_text("who,age\ns1,30\ns2,40\n")
    return folder / "{subject}.csv"


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_persons_file_that_gives_no_samples_does_not_drop_out(tmp_path, is_empty):
    def spoil(file):
        file.write_text("" if is_empty else file.read_text().replace("x,y,z", "ax,ay,az"))

    def blocking():
        return [finding.key for finding in run_study(None, words).verdict().findings if finding.blocks]

    words = [word for word in tiny(tmp_path, None, "model=forest") if not word.startswith("data.path")]
    words.append(f"data.path={saved(tmp_path / 'first', 0)}")
    assert blocking() == []
    later = saved(tmp_path / "later", 1)
    spoil(later.with_name("s2.csv"))
    with pytest.raises(ConfigError, match=r"Nothing was read from s2\.csv"):
        rescore(tmp_path / "study", later)
    rescored = rescore(tmp_path / "study", later, overrides=[*HERE, "data.exclude=[s2.csv]"])
    assert rescored.verdict().stages[-1].campaign
    spoil(tmp_path / "first" / "s4.csv")
    assert "unscored_group/files" in blocking()


def test_someone_whom_the_study_excluded_is_not_left_out_of_a_later_campaign_unasked(tmp_path):
    words = [word for word in tiny(tmp_path, None, "model=forest") if not word.startswith("data.path")]
    study = run_study(
        None, [*words, f"data.path={saved(tmp_path / 'first', 0)}", "data.exclude=[s4.csv]", *PEOPLE]
    )
    later = saved(tmp_path / "later", 1)
    with pytest.raises(ConfigError, match="would leave s4 out"):
        rescore(study.folder, later)
    scored = rescore(
        study.folder, later, overrides=["data.exclude=[]", "cluster=debug"]
    ).declaration.population.campaigns
    assert [person.groups["subject"] for person in scored] == [("s1",), ("s2",), ("s3",), ("s4",)]


def test_a_new_group_map_adds_to_the_studys(tmp_path):
    words = ("model=forest", "data.group_map={subject:{s3:s2}}", "protocol.holdout.subject=[s1]")
    study = run_study(None, tiny(tmp_path, walks(subjects=4, devices=1), *words))
    later = walks(devices=1, seed=1).replace({"subject": {"s1": "bob", "s2": "zoe"}})
    later.to_csv(tmp_path / "may.csv", index=False)
    overrides = ["cluster=debug", "data.group_map={subject:{bob:s1,zoe:s3}}"]
    campaigns = rescore(study.folder, tmp_path / "may.csv", overrides=overrides).declaration.campaigns
    assert [one.groups["subject"] for one in campaigns if one.trained_under == "cross_subject"] == [("s1",)]


def test_a_later_campaign_whose_truth_is_missing_cannot_pass(tmp_path):
    words = ("model=forest", "data.columns.target=pulse", "protocol.ceiling=6", *PEOPLE)
    study = run_study(None, tiny(tmp_path, pulses(), *words)).folder
    later = pulses(seed=1)
    later.loc[later["subject"] == "s2", "pulse"] = np.nan
    later.loc[later["recording"] == "s3_1", "pulse"] = np.nan
    later.loc[later["time"] < 1, "pulse"] *= 0
    later.to_csv(tmp_path / "may.csv", index=False)
    findings = rescore(study, tmp_path / "may.csv", overrides=HERE).verdict().findings
    blocking = {finding.key for finding in findings if finding.blocks}
    assert {"unscored_group/subject s2 in may", "unscored_group/labels", "blank_label/0"} <= blocking


def test_one_log_of_many_that_has_other_columns_does_not_drop_out(tmp_path):
    for number, (_, own) in enumerate(walks().groupby("subject")):
        own.to_csv(tmp_path / f"log{number}.csv", index=False)
        own.rename(columns=str.upper).add_prefix("gyro_").to_csv(tmp_path / f"gyro{number}.csv", index=False)
    spec = DataSpec(path=tmp_path, channels=("x", "y", "z"))
    assert read_table(spec).having(Flaw.UNREAD) == ()
    (tmp_path / "gyro0.csv").rename(tmp_path / "log3.csv")
    assert read_table(spec).having(Flaw.UNREAD) == ("log3.csv",)


def test_a_campaign_of_development_people_is_shown_and_passes_nothing(tmp_path):
    over_people = ("protocol.population=subject", "protocol.rotate_repeats=1", "protocol.share=0.3")
    more = ("protocol.develop_on=[s1,s2]", "model=forest", "model.trees=5")
    study = run_study(None, tiny(tmp_path, walks(6, devices=1), *over_people, *more)).folder
    walks(1, devices=1, seed=1).to_csv(tmp_path / "later.csv", index=False)
    verdict = rescore(study, tmp_path / "later.csv").verdict()
    assert [later.status for later in verdict.later_populations] == ["provisional"]
    assert "served to choose the model" in verdict.later_populations[0].reasons[0]
    with pytest.raises(AnalysisError, match="no subject is scored"):
        plots.claims(verdict.later_populations)


def test_a_class_under_a_new_name_does_not_fall_under_the_star_of_a_label_map(tmp_path):
    def campaign(name, seed, **renamed):
        frame = walks(devices=1, classes=4, seed=seed, campaign=name)
        return frame.assign(label=frame["label"].replace({"c": "lying"} | renamed))

    mapped = ['data.label_map={"*": {a: a, b: b, lying: lie, "*": ""}}', "model=knn", "protocol.repeats=1"]
    first = campaign("1", 0)
    for name in ("lie", "flat"):
        with pytest.raises(InputError, match=f'"{name}", which may be that class'):
            run_study(None, tiny(tmp_path, pd.concat([first, campaign("2", 1, c=name)]), *mapped))
    folder = run_study(None, tiny(tmp_path, first, *mapped)).folder
    campaign("2", 1, c="flat").to_parquet(tmp_path / "later.parquet")
    with pytest.raises(ConfigError, match=r"lacks the class lie, .* stands for flat,"):
        rescore(folder, tmp_path / "later.parquet", overrides=HERE)
    campaign("2", 1).query("label != 'lying'").to_parquet(tmp_path / "later.parquet")
    assert rescore(folder, tmp_path / "later.parquet", overrides=HERE).declaration.campaigns


def test_a_bare_folder_is_refused_with_the_studys_pattern(tmp_path, cli):
    for seed, top in enumerate(["first", "later"]):
        for (person, label), rows in hums(10, seed).groupby(["subject", "label"]):
            (tmp_path / top / person).mkdir(parents=True, exist_ok=True)
            rows[["time", "x", "y", "z"]].to_csv(tmp_path / top / person / f"{label}.csv", index=False)
    path = f"data.path='{tmp_path}/first/{{subject}}/{{label}}.csv'"
    study = run_study(None, [*tiny(tmp_path, None, "protocol.axes=[subject]", "window.length=20"), path])
    pattern = f"{tmp_path}/later/{{subject}}/{{label}}.csv"
    assert f"give '{pattern}'" in cli("rescore", study.folder, tmp_path / "later", *HERE)[2]
    assert rescore(study.folder, pattern, overrides=HERE).verdict().stages[-1].campaign == "later"
