"""Development: ideas are tried on some people for free, and one is judged on the others."""

import json

import pytest
from recordings import tiny, walks

from trueshift.analysis import AnalysisError, Study, compare
from trueshift.orchestrator import ConfigError, develop, run_study
from trueshift.orchestrator.study import replay

DEVELOPERS = ("s2", "s5", "s7")
COUNTED = {"s1", "s3", "s4", "s6"}
OVER_PEOPLE = [
    "model=naive_bayes",
    "protocol.population=subject",
    "protocol.rotate_repeats=1",
    "protocol.share=0.3",
]
ASIDE = "protocol.develop_on=[s2,s5,s7]"
BLIND = ("features.sets={one:[z]}", "features.name=one")


def people(count=7, **more):
    return walks(**{"subjects": count, "devices": 1, "takes": 1, "length": 40} | more)


def words(folder, *more, frame=None):
    return tiny(folder, people() if frame is None else frame, *OVER_PEOPLE, *more)


def test_development_people_are_not_counted_under_other_names(tmp_path):
    develop(None, words(tmp_path, ASIDE))
    swapped = people().replace({"subject": {"s2": "s3", "s3": "s2"}})
    with pytest.raises(ConfigError, match=r"Ideas were tried on the recording .*subject s3"):
        run_study(None, words(tmp_path, frame=swapped))
    swapped["x"] *= 9.81
    with pytest.raises(ConfigError, match=r"Ideas were tried on the recording .*subject s3"):
        run_study(None, words(tmp_path, "data.channels=[x]", frame=swapped))


@pytest.mark.parametrize("length", [40, 24])
def test_a_development_person_may_withdraw(tmp_path, length):
    develop(None, words(tmp_path, "protocol.develop_on=[s2,s3,s4]", frame=people(length=length)))
    rest = people(length=length).query("subject != 's3'")
    study = run_study(None, words(tmp_path, frame=rest))
    counted = {person.name for person in study.verdict().population.people}
    assert counted == set(rest["subject"]) - {"s2", "s4"}
    assert len(develop(None, words(tmp_path, *BLIND, frame=rest)).ideas()) == 2


def test_ideas_are_free_listed_compared_and_then_one_is_judged_on_the_others(tmp_path, cli):
    develop(None, words(tmp_path, ASIDE, *BLIND))
    code, printed, errors = cli("develop", *words(tmp_path, ASIDE), "--json")
    assert code == 0, errors
    blind, seeing = json.loads(printed)["ideas"]
    assert seeing["scores"] == dict.fromkeys(DEVELOPERS, 1.0)
    assert max(blind["scores"].values()) < 1
    assert "features.name=raw" in seeing["title"]

    study = Study.open(tmp_path / "study")
    assert len(study.runs) == 6
    shown = cli("develop", *words(tmp_path))[1]
    assert len(study.runs) == 6
    assert all(name in shown for name in (blind["id"], seeing["id"], *DEVELOPERS))
    found = compare(f"{study.folder}:{seeing['id']}", f"{study.folder}:{blind['id']}")
    assert (found.people, found.wins_a) == (3, 3)
    with pytest.raises(AnalysisError, match=blind["id"]):
        compare(study, study)
    assert replay(study, study.runs["run_id"].iloc[0]).agrees

    planned = json.loads(cli("plan", *words(tmp_path), "--json")[1])["population"]
    assert (planned["counted"], planned["developed_on"]) == (4, list(DEVELOPERS))
    assert planned["at_best"] == pytest.approx(0.025 ** (1 / 4))
    claim = run_study(None, words(tmp_path)).verdict().population  # the study remembers who is set aside
    assert (claim.status, claim.attempt, claim.not_counted) == ("pass", 1, DEVELOPERS)
    assert {person.name for person in claim.people} == COUNTED
    assert study.declaration.candidate == seeing["config_hash"]
    assert study.verify().ok

    judged = run_study(None, words(tmp_path, *BLIND)).verdict()
    assert judged.population.attempt == 2
    found = compare(f"{study.folder}:{seeing['id']}", f"{study.folder}:{blind['id']}")
    assert set(found.scores) == COUNTED


def test_nothing_about_the_counted_people_bears_on_an_idea(tmp_path):
    frame = people(noise=2.0)
    study = develop(None, words(tmp_path, ASIDE, frame=frame))
    before = study.ideas()
    frame.loc[frame["subject"].isin(COUNTED), ["x", "y", "z"]] *= -100
    assert develop(None, words(tmp_path, ASIDE, frame=frame)).ideas() == before
    assert len(study.runs) == 3

    frame.loc[frame["subject"] == "s2", "x"] += 1
    first, second = develop(None, words(tmp_path, ASIDE, frame=frame)).ideas()
    assert first.config_hash == second.config_hash
    assert set(compare(f"{study.folder}:{first.id}", f"{study.folder}:{second.id}").scores) == set(DEVELOPERS)
    assert compare(f"{study.folder}:{first.id}", f"{study.folder}:{second.id}").scores["s2"] == (
        first.scores["s2"],
        second.scores["s2"],
    )


def test_no_stage_and_no_search_judges_or_chooses_on_the_wrong_side(tmp_path):
    search = "search.space.train.normalisation=[standard,minmax]"
    study = run_study(None, words(tmp_path, ASIDE, search, frame=people(devices=2)))
    assert study.declaration.chosen_on == {"subject": DEVELOPERS}
    verdict = study.verdict()
    assert verdict.population.counted == 4
    assert len(verdict.stages) == 2
    for stage in verdict.stages:
        assert set(study.predictions(stage.run_ids[0])["subject"]) <= COUNTED


def test_people_are_set_aside_once_and_before_anything_is_scored(tmp_path):
    develop(None, words(tmp_path, ASIDE))
    renamed = people().replace({"subject": {"s2": "t2"}})
    for change, frame, cause in (
        (["protocol.develop_on=[s2,s5]"], None, "done once"),
        ([], renamed, "lacks s2"),
        (["protocol.population=recording"], None, "needs protocol.population=subject"),
    ):
        with pytest.raises(ConfigError, match=cause):
            run_study(None, words(tmp_path, *change, frame=frame))

    other = tmp_path / "other"
    other.mkdir()
    run_study(None, words(other))
    for command in (develop, run_study):
        with pytest.raises(ConfigError, match="scored its people already"):
            command(None, words(other, ASIDE))


def test_a_share_sets_a_like_mix_aside(tmp_path):
    frame = people(12, classes=2)
    patients = frame["subject"].isin([f"s{number}" for number in range(1, 7)])
    frame = frame[patients == (frame["label"] == "a")]
    study = develop(None, words(tmp_path, "protocol.develop_on=0.34", frame=frame))
    assert study.snapshot().developed_on == {"subject": ("s2", "s5", "s8", "s11")}


@pytest.mark.parametrize(
    ("value", "cause"),
    [("[s1,s9]", 'names "s9"'), ("25%", "such as 0.25"), ("0.1", "at least 2"), ("[]", "Nobody")],
)
def test_a_bad_choice_is_refused(tmp_path, value, cause):
    with pytest.raises(ConfigError, match=cause):
        develop(None, words(tmp_path, f"protocol.develop_on={value}"))
    assert not (tmp_path / "study").exists()
