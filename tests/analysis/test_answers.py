import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trueshift.analysis.answers import (
    Answer,
    Claim,
    Rules,
    Signal,
    Vocabulary,
    estimate_facts,
    extract_claims,
    parse_answer,
    score_answers,
)
from trueshift.analysis.errors import AnalysisError
from trueshift.analysis.plots import frontier

HAPT = Path(__file__).parents[3] / "shared" / "data" / "hapt"
ACC = ("acc_x", "acc_y", "acc_z")


def answer(claims, facts=None, system="s", id=0, **more):
    return parse_answer({"system": system, "id": id, "claims": claims, "facts": facts or {"x": 100}, **more})


def system(name, values, **more):
    return [
        answer({"x": value} if value else {}, system=name, id=i, **more) for i, value in enumerate(values)
    ]


@pytest.mark.parametrize(
    ("claimed", "true", "holds"),
    [
        (1.1, 1, True),
        (1.101, 1, False),
        (-95, -100, True),
        (0, 0, True),
        (0.001, 0, False),
        ("21", 22, True),
        (float("nan"), 1, False),
        ("many", 3, None),
        (1, None, None),
        ({"value": 105, "tolerance": 0.01}, 100, False),
        ({"value": 140, "tau": 0.5}, 100, True),
        (True, True, True),
        ("007", "008", False),
        ("Ｒｕｎ.", "run", True),
        ("Walking upstairs", "WALKING_UPSTAIRS", True),
        ("sitting", ["lying", "sitting"], True),
        ("gait", "run", True),
        ("moving", "run", True),
        ("walk", "run", False),
        ("run", "gait", None),
        ({"value": "gait", "negated": True}, "run", False),
        ({"value": "walk", "negated": True}, "run", True),
        ("walk", "WALKING", True),
        ("gait", "running", True),
        ({"value": "walk", "negated": True}, "walking", False),
        ("not still", "still", False),
        ("jog", "running", False),
        ("sleep", "nap", True),
        ("nap", "sleep", None),
        ("101", "110", False),
        (101, "110", False),
        ({"value": "11", "tolerance": 0.5}, "12", False),
        ({"value": "11", "negated": True}, "12", True),
        ("12", "12", True),
        (12.0, "12", True),
        (11, [12, 13], False),
        ("1_2", "1_3", False),
        ("1_2", 12, None),
        ("7", "007", False),
        ("1.1", "1.10", False),
        (1.1, "1.10", None),
        ("1e2", "100", False),
        ("Infinity", "Infinity", True),
        (1200, "1,200", True),
        (1190, "1,200", False),
        ("1,190", 1200, True),
    ],
)
def test_checking(claimed, true, holds):
    rules = Rules(taxonomy={"run": "gait", "walk": "gait", "gait": "moving"})
    given = answer({"x": claimed}, {"x": true})
    assert rules.check(given.claims[0], given) is holds


def test_a_quantity_written_as_text_is_pointed_out():
    (note,) = score_answers([answer({"steps": 1190}, {"steps": "1200"})]).notes
    assert "must match exactly: steps" in note


def test_any_form_of_an_activity_holds_against_a_recording():
    given = Answer("s", "1", {"activity": ["walking"]}, estimated=True)
    held = [Rules().check(Claim("activity", name), given) for name in ("walk", "run", "Upstairs")]
    assert held == [True, False, None]


def test_means_are_over_answers_and_vagueness_is_not_faithful():
    facts = {"a": 1, "b": 2, "c": 3}
    claims = [{"a": 1, "b": 2, "c": 9}, {"a": 1, "mood": "fine"}, {"mood": "fine"}, {}]
    scores = score_answers([answer(c, facts, id=i) for i, c in enumerate(claims)] + system("vague", [0]))
    first, vague = scores.systems
    assert (first.faithfulness, first.coverage) == pytest.approx((5 / 6, 3 / 8))
    assert first.strict_faithfulness == pytest.approx(5 / 12)
    assert (vague.faithfulness, vague.coverage, vague.on_frontier) == (None, 0, False)


def test_intervals_resample_subjects():
    answers = system("s", [100] * 30 + [1] * 30)
    low, high = score_answers(answers).systems[0].intervals["faithfulness"]
    assert 0.35 < low < 0.5 < high < 0.65
    grouped = [replace(given, subject=str(i // 30)) for i, given in enumerate(answers)]
    assert score_answers(grouped).systems[0].intervals["faithfulness"] == (0, 1)


@pytest.mark.parametrize(
    ("good", "more", "reason"),
    [
        ([100] * 20, {}, "above all others"),
        ([100] * 10 + [1] * 10, {}, "not wholly above"),
        ([100] * 6 + [0] * 14, {}, "strict faithfulness"),
        ([100] * 10, {}, "same ids"),
        ([100] * 20, {"split": "random"}, "split policies"),
        ([100] * 20, {"subject": "one"}, "fewer than 5 subjects"),
    ],
)
def test_a_winner_needs_a_clear_and_fair_lead(good, more, reason):
    scores = score_answers(system("good", good, **more) + system("poor", [100] * 6 + [1] * 14))
    assert reason in scores.reason
    assert scores.winner == ("good" if reason == "above all others" else None)


def test_frontier_and_calibration():
    scores = score_answers(
        system("_slow", [100, 100], latency=9, confidence=1, cost=1)
        + system(r"$\fast{$", [100, 1], latency=1, confidence=0.9)
        + system("beaten", [100, 1], latency=2, confidence=0.9)
    )
    assert scores.frontier == ("_slow", r"$\fast{$")
    assert scores.frontier_axes == ("faithfulness", "coverage", "calibration_error", "latency")
    assert [s.calibration_error for s in scores.systems] == pytest.approx([0, 0.4, 0.4])
    figure = frontier(scores)
    figure.savefig(io.BytesIO())
    assert len(figure.legends[0].texts) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: answer({}, confidence=80), "from 0 to 1"),
        (lambda: answer([{"name": "x", "value": 1, "unit": "min"}]), "nothing else"),
        (lambda: answer(None), 'neither "claims" nor "text"'),
        (lambda: score_answers([answer({}), answer({})]), "twice"),
        (lambda: Rules(taxonomy={"a": "b", "b": "a"}), "circle"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(AnalysisError, match=message):
        make()


VOCABULARY = Vocabulary(
    ("duration_min", "peak_hr", "mean_hr", "hr_min", "distance_km", "steps", "mean_acc_x", "sleep"),
    {"running": "activity", "LAYING": "activity", "SIT_TO_STAND": "activity", "zone 2": "effort"},
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You ran for 22 minutes with a peak heart rate of 168 bpm.", "running duration_min=22 peak_hr=168"),
        ("A 1 h 30 min run of 5,000 m.", "running duration_min=90 distance_km=5"),
        ("It took half an hour, 1,200 steps.", "duration_min=30 steps=1200"),
        ("twenty-two minutes at a peak of 168 beats per minute", "duration_min=22 peak_hr=168"),
        (
            "HR averaged 140 and peaked at 170 bpm; the lowest pulse was 61.",
            "mean_hr=140 peak_hr=170 hr_min=61",
        ),
        ("The mean of acc_x was −0.98 g", "mean_acc_x=-0.98"),
        ("**22**\u00a0minutes", "duration_min=22"),
        ("1. Resting HR was 60 bpm.\n2. It rose by 30 bpm, from 61 bpm to 91 bpm.", "? ? ? ?"),
        ("2,5 km", "distance_km=2.5"),
        ("She didn't run or swim, but lay down.", "!running !swimming LAYING"),
        ("He walked rather than ran", "walking !running"),
        ("He was still running", "running"),
        ("He was not still", "!still"),
        ("A sit-to-stand in zone 2", "SIT_TO_STAND zone_2"),
        ("She was walking upstairs at 10:30", "walking_upstairs"),
        ("No more than 20 minutes of running", "running ?"),
        ("between 10 and 20 minutes, 3-4 km", "? ?"),
        ("You walked or ran", "?"),
        ("It was 21 °C and the median heart rate was 90 bpm", "? ?"),
        ("You slept 7 hours", "sleeping duration_min=420"),
        ("Things happened.", ""),
    ],
)
def test_extraction(text, expected):
    def short(claim):
        if isinstance(claim.value, str):
            return "!" * claim.negated + claim.value.replace(" ", "_")
        return "?" if claim.value is None else f"{claim.name}={claim.value:g}"

    assert " ".join(map(short, extract_claims(text, VOCABULARY))) == expected


def test_a_duration_without_a_unit_is_not_guessed():
    assert extract_claims("22 seconds", Vocabulary(("duration",), {})) == [Claim("(22 seconds)", None)]


def test_the_extractor_is_replaceable():
    given = Answer("s", "1", {"x": 3}, text="drei")
    assert score_answers([given], extractor=lambda text, _: [Claim("x", 3)]).systems[0].faithfulness == 1


def simulated(scale=1.0, rate=40):
    """20 s still, 30 s of walking at 1.8 steps a second, 10 s of running at 2.8."""
    time = np.arange(60 * rate) / rate
    bounce = np.select(
        [time < 20, time < 50], [0, 0.3 * np.sin(3.6 * np.pi * time)], np.sin(5.6 * np.pi * time)
    )
    values = np.random.default_rng(0).normal(0, 0.005, (len(time), 3)) + np.outer(1 + bounce, [0.6, 0, 0.8])
    return Signal(time, values * scale, ACC)


@pytest.mark.parametrize("scale", [1, 9.81])
def test_estimators(scale):
    facts = estimate_facts(simulated(scale))
    assert facts["activity"] == ["running", "still", "walking"]
    assert facts["steps"] == pytest.approx(82, abs=2)
    assert facts["duration_s"] == pytest.approx(60)
    assert facts["walking_duration_s"] == pytest.approx(30, abs=2.5)
    assert facts["mean_acc_z"] == pytest.approx(0.8 * scale, rel=0.01)


def test_what_the_signal_cannot_tell_is_left_out():
    signal = simulated()
    holed = Signal(signal.time + 5 * (signal.time > 30), signal.values, ACC)
    weightless = Signal(signal.time, 9.81 * (signal.values - [0.6, 0, 0.8]), ACC)
    for blind in (holed, weightless, simulated(rate=2), replace(signal, channels=("a", "b", "c"))):
        assert not {"activity", "steps"} & set(estimate_facts(blind))


def test_text_against_estimates():
    text = "You sat for 20 s, walked for 30 s and ran twice. That made 82 steps in 1 minute. You swam."
    claims = score_answers([Answer("s", "1", estimate_facts(simulated()), text=text, estimated=True)]).claims
    assert list(zip(claims["name"], claims["outcome"], strict=True)) == [
        ("activity", "unchecked"),
        ("(20 s)", "unchecked"),
        ("activity", "passed"),
        ("walking_duration_s", "passed"),
        ("activity", "passed"),
        ("running_bouts", "failed"),
        ("steps", "passed"),
        ("duration_s", "passed"),
        ("activity", "failed"),
    ]


@pytest.mark.skipif(not HAPT.exists(), reason="the HAPT recordings are absent")
def test_activities_on_hapt():
    rows = dict(list(pd.read_parquet(HAPT / "hapt.parquet").groupby("recording")))
    segments = pd.read_csv(HAPT / "segments.csv").query("not label.str.contains('_TO_')")[::5]
    right = []
    for segment in segments.itertuples():
        part = rows[segment.recording]
        part = part[part["timestamp"].between(segment.start, segment.end, inclusive="left")]
        facts = estimate_facts(Signal(part["timestamp"].to_numpy(), part[list(ACC)].to_numpy(), ACC))
        right.append(facts.get("activity") == ["walking" if "WALK" in segment.label else "still"])
    assert np.mean(right) > 0.95
