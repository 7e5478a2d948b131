"""Sentences against facts: a true one does not fail, and a false one does not pass."""

import pytest

from trueshift.analysis.answers import Answer, Rules, Vocabulary, extract_claims, score_answers

RUN = {"activity": "running", "duration_min": 22, "peak_hr": 168, "mean_hr": 140, "steps": 3000}
VOCABULARY = Vocabulary(("duration_s", "peak_hr", "mean_hr", "steps", "distance_km"), {})


def read(text):
    def short(claim):
        if isinstance(claim.value, str):
            return "!" * claim.negated + claim.value
        return "?" if claim.value is None else f"{claim.name}={claim.value:g}"

    return " ".join(map(short, extract_claims(text, VOCABULARY)))


def outcomes(text, facts, *others, rules=None):
    answers = [Answer("s", str(i), given, text=text) for i, given in enumerate([facts, *others])]
    claims = score_answers(answers, rules).claims
    return [f"{row.name} {row.outcome}" for row in claims[claims["id"] == "0"].itertuples()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You did not walk, run, or swim.", "!walking !running !swimming"),
        ("You didn't row, run, dance or swim.", "!running !swimming"),
        ("You never walked, ran or swam.", "!walking !running !swimming"),
        ("No walking, running or cycling was detected.", "!walking !running !cycling"),
        ("You neither walked nor ran.", "!walking !running"),
        ("There was no sign of walking.", "!walking"),
        ("Walking was not detected.", "!walking"),
        ("Walking wasn't detected in this recording.", "!walking"),
        ("Walking, cycling and swimming were not detected.", "!walking !cycling !swimming"),
        ("Walking: no. Running: yes.", "!walking running"),
        ("**Walking:** no, running: yes", "!walking running"),
        ("Did you walk? No, you ran.", "!walking running"),
        ("You did not walk, but ran.", "!walking running"),
        ("You did not walk, you ran.", "!walking running"),
        ("You did not walk and ran for 5 s.", "!walking running duration_s=5"),
        ("You did not walk, run, or swim, but cycled.", "!walking !running !swimming cycling"),
        ("No walking, just running.", "!walking running"),
        ("You ran, and walking was not detected.", "running !walking"),
        ("You were running and walking was not detected.", "running !walking"),
        ("Walking was not detected, running was.", "!walking running"),
        ("You walked, ran, and swam.", "walking running swimming"),
        ("Instead of walking you ran.", "!walking running"),
        ("None of the data shows walking.", "?"),
        ("You were sitting so there was no movement.", "sitting"),
        ("No, you ran.", "running"),
        ("There is no doubt that you ran.", "running"),
        ("You ran without stopping.", "running"),
        ("You didn't walk and run.", "!walking ?"),
        ("You did not walk, ran or swam.", "!walking ?"),
        ("Running, and walking was not detected.", "? !walking"),
        ("You walked, ran or swam.", "?"),
        ("You did not run, walking or standing instead.", "!running ?"),
        ("Walking was not detected, running or cycling was.", "!walking ?"),
        ("You did not stop running.", "?"),
        ("You did not run far.", "?"),
        ("You did not walk, run or swim for 20 s.", "? ?"),
        ("It is not true that you did not run.", "?"),
        ("Running was not easy.", "?"),
        ("Walking was not detected until noon.", "?"),
        ("Walking: no problem.", "?"),
        ("Did you walk?", "?"),
    ],
)
def test_negation(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("three thousand steps", "steps=3000"),
        ("3.2 thousand steps", "steps=3200"),
        ("3 000 steps", "steps=3000"),
        ("12\u202f345 steps", "steps=12345"),
        ("3k steps", "steps=3000"),
        ("a thousand steps", "steps=1000"),
        ("twelve hundred steps", "steps=1200"),
        ("three thousand, two hundred and five steps", "steps=3205"),
        ("a peak of one hundred sixty-eight bpm", "peak_hr=168"),
        ("a peak of a hundred and sixty eight bpm", "peak_hr=168"),
        ("four point two five km", "distance_km=4.25"),
        ("two and a half km", "distance_km=2.5"),
        ("1½ km", "distance_km=1.5"),
        ("1 hour, 5 minutes and 30 seconds", "duration_s=3930"),
        ("one hour, five minutes, and thirty seconds", "duration_s=3930"),
        ("2 hours and a half", "duration_s=9000"),
        ("1h05m30s", "duration_s=3930"),
        ("5 minutes and 10 minutes", "duration_s=300 duration_s=600"),
        ("between one hundred and two hundred steps", "?"),
        ("two to three thousand steps", "?"),
        ("one sixty-eight bpm", "? ?"),
        ("on day 3 500 steps", "? ?"),
        ("3/4 km", "? ?"),
        ("At one point your heart rate rose.", ""),
    ],
)
def test_numbers(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Your average heart rate was 140 bpm (peak 168 bpm).", "mean_hr=140 peak_hr=168"),
        ("Your peak heart rate was 168 bpm (average 140 bpm).", "peak_hr=168 mean_hr=140"),
        ("average 140 bpm peak 168 bpm", "mean_hr=140 peak_hr=168"),
        ("168 bpm max / 140 bpm avg", "peak_hr=168 mean_hr=140"),
        ("168 bpm (peak) 140 bpm (average)", "peak_hr=168 mean_hr=140"),
        ("140 bpm peaking at 168 bpm", "mean_hr=140 peak_hr=168"),
        ("Your peak heart rate (140 bpm) was fine.", "peak_hr=140"),
        ("Your heart rate was 140 bpm (peak).", "peak_hr=140"),
        ("The average was 140 bpm (well below your peak).", "mean_hr=140"),
        ("140 bpm peak 168 bpm", "? ?"),
        ("You ran at 5.5 minutes per kilometre.", "running ?"),
        ("5 minutes 30 seconds per km", "?"),
        ("an 8-minute mile", "?"),
        ("3,000 steps a day", "?"),
        ("After 5 minutes your heart rate peaked at 168 bpm.", "? peak_hr=168"),
        ("You ran 22 minutes ago.", "running ?"),
        ("You ran 4 km in 22 minutes.", "running distance_km=4 duration_s=1320"),
    ],
)
def test_what_a_number_is_about(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Your peak heart rate stands at 168 bpm.", "peak_hr=168"),
        ("The data lies within normal range; you ran.", "running"),
        ("It is 140 bpm and lies well within the normal range.", "mean_hr=140"),
        ("Your pulse was sitting around 140 bpm.", "mean_hr=140"),
        ("The recording ran for 5 s.", "duration_s=5"),
        ("The problem lies in the strap.", "?"),
        ("You stood at the window.", "standing"),
        ("The user lies in bed.", "lying"),
        ("She came home and sat in a chair.", "sitting"),
        ("Anna ran for 5 s.", "running duration_s=5"),
        ("You were standing at 140 bpm.", "standing mean_hr=140"),
    ],
)
def test_verbs_in_other_senses(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "You did not walk, run, or swim.",
        "You did not swim, but walked.",
        "You did not swim, you walked.",
        "Running was not detected.",
        "Walking and running were not detected.",
        "Running: no.",
        "Walking: yes.",
        "You walked, and swimming was not detected.",
        "Your average heart rate was 168 bpm (peak 140 bpm).",
        "Your peak heart rate stands at 140 bpm.",
        "You took three hundred steps.",
        "You took 3 000 000 steps.",
        "You took 3,000 thousand steps.",
        "It took 1 hour, 22 minutes and 5 seconds.",
        "You stood at the window.",
    ],
)
def test_a_false_statement_fails(text):
    assert any(outcome.endswith("failed") for outcome in outcomes(text, RUN))


@pytest.mark.parametrize(
    "text",
    [
        "You did not stop walking.",
        "Walking was not easy.",
        "It was 22 minutes per km.",
        "It was 22 minutes ago.",
    ],
)
def test_a_doubtful_statement_is_unchecked(text):
    (outcome,) = outcomes(text, RUN)
    assert outcome.endswith("unchecked")


def test_a_rate_goes_to_a_fact_that_is_one():
    facts = {"steps": 9, "steps_per_day": 3000}
    assert outcomes("You took 3,000 steps per day.", facts) == ["steps_per_day passed"]


OTHERS = [
    {"activity": "walking", "grade": "A", "fall": "no", "intensity": "high"},
    {"activity": "WALK", "posture": "walking", "mood": "problem"},
    {"activity": "sitting", "posture": "standing"},
    {"activity": "sitting", "posture": "standing"},
    {"activity": "nap"},
]


@pytest.mark.parametrize(
    ("text", "facts", "expected"),
    [
        ("You walked.", {"activity": "walk"}, ["activity passed"]),
        ("You walked.", {"activity": "run"}, ["activity failed"]),
        ("You did not walk.", {"activity": "walk"}, ["activity failed"]),
        ("You were sitting.", {"posture": "sitting"}, ["posture passed"]),
        ("You were standing.", {"activity": "sitting", "posture": "sitting"}, ["activity failed"]),
        ("You slept.", {"activity": "sleeping"}, ["activity passed"]),
        ("You took a walk.", {"activity": "walking", "grade": "B"}, ["activity passed"]),
        ("You took a walk.", {"activity": "walking", "grade": "A"}, ["activity passed"]),
        (
            "You walked, and there was no problem.",
            {"activity": "walking", "fall": "yes"},
            ["activity passed"],
        ),
        ("No problem.", {"fall": "no"}, []),
        ("You had a high heart rate.", {"intensity": "low"}, []),
        ("You got a grade of B.", {"grade": "B"}, ["grade passed"]),
        (
            "You walked.",
            {"activity": "running", "previous_activity": "walking"},
            ["previous_activity unchecked"],
        ),
    ],
)
def test_other_lines_do_not_change_an_outcome(text, facts, expected):
    assert outcomes(text, facts) == outcomes(text, facts, *OTHERS) == expected


@pytest.mark.parametrize(
    ("text", "fact", "named", "other"),
    [
        ("That is grade A work.", "grade", "A", "B"),
        ("Your grade was an A.", "grade", "A", "B"),
        ("A", "grade", "A", "B"),
        ("Fall: no.", "fall", "no", "yes"),
        ("There was no fall.", "fall", "no", "yes"),
        ("The intensity was high.", "intensity", "high", "low"),
        ("A high-intensity effort.", "intensity", "high", "low"),
        ("It was WALKING_UPSTAIRS.", "activity", "WALKING_UPSTAIRS", "WALKING_DOWNSTAIRS"),
        ("You were rowing.", "activity", "rowing", "ironing"),
        ("This looks like afib.", "rhythm", "afib", "sinus"),
    ],
)
def test_a_class_of_the_same_fact_is_seen_whether_right_or_wrong(text, fact, named, other):
    assert outcomes(text, {fact: named}, {fact: other}) == [f"{fact} passed"]
    assert outcomes(text, {fact: other}, {fact: named}) == [f"{fact} failed"]


def test_a_taxonomy_names_the_classes_of_its_fact():
    rules = Rules(taxonomy={"afib": "arrhythmia", "flutter": "arrhythmia"})
    assert outcomes("This is flutter.", {"rhythm": "afib"}, rules=rules) == ["rhythm failed"]
    assert outcomes("This is flutter.", RUN, {"rhythm": "afib"}, rules=rules) == ["rhythm unchecked"]


def test_a_code_in_a_text_must_match_exactly():
    assert outcomes("You were in room 101.", {"room": "110"}) == ["room failed"]
    assert outcomes("You were in room 110.", {"room": "110"}) == ["room passed"]
    assert outcomes("You took 1200 steps.", {"steps": "1,200"}) == ["steps passed"]
