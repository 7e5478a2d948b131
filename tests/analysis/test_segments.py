import io
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from trueshift.analysis.errors import AnalysisError
from trueshift.analysis.plots import timeline
from trueshift.analysis.segments import (
    COLUMNS,
    Decoder,
    count_segments,
    decode,
    records_from_labels,
    score_segments,
    tune_decoder,
)

HAPT = Path(__file__).parents[3] / "shared" / "data" / "hapt"


def table(*rows, recording="r", subject="s"):
    return pd.DataFrame([(recording, subject, *row) for row in rows], columns=COLUMNS)


def spans(records):
    return list(zip(records["label"], records["start"], records["end"], strict=True))


def test_99_7_and_15_give_090():
    events = [("a", 10 * i, 10 * i + 5) for i in range(121)]
    scores = score_segments(table(*events[:106]), table(*events[:99], *events[106:]))
    assert (scores.tp, scores.fp, scores.fn, scores.micro_f1) == (99, 7, 15, pytest.approx(0.9))
    assert scores.false_alarms_per_hour is None
    assert scores.intervals["micro_f1"] is None


@pytest.mark.parametrize("origin", [0, 0.1, 0.7, 1_700_000_000.1])
def test_an_iou_of_exactly_half_is_no_match(origin):
    reference = table(("a", origin, origin + 0.6))
    assert count_segments(table(("a", origin + 0.3, origin + 0.6)), reference).tp == 0
    assert count_segments(table(("a", origin + 0.299, origin + 0.6)), reference).tp == 1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6))
def test_matches_equal_an_exact_assignment_in_any_order(seed):
    random = np.random.default_rng(seed)
    truth = [
        (recording, "s", label, start, end)
        for recording in "xy"
        for label in "ab"
        for start, end in np.sort(random.choice(20, 6, replace=False)).reshape(3, 2).tolist()
    ]
    starts = random.integers(0, 15, 40).tolist()
    found = [(*random.choice(["xsa", "xsb", "ysa"]), at, at + int(random.integers(9))) for at in starts]
    eligible = np.array(
        [
            [
                p[:3] == g[:3]
                and Fraction(min(p[4], g[4]) - max(p[3], g[3]), max(p[4], g[4]) - min(p[3], g[3])) > 0.5
                for g in truth
            ]
            for p in found
        ]
    )
    best = eligible[linear_sum_assignment(eligible, maximize=True)].sum()
    frames = [
        pd.DataFrame(rows, columns=COLUMNS).sample(frac=1, random_state=seed) for rows in (found, truth)
    ]
    assert count_segments(*frames).tp == best


def test_boundary_errors_come_from_the_best_of_two_predictions():
    for rows in ([("a", 1, 13), ("a", 4, 10)], [("a", 4, 10), ("a", 1, 13)]):
        s = score_segments(table(*rows), table(("a", 0, 10)))
        assert (s.tp, s.fp, s.start_error, s.end_error, s.duration_error) == (1, 1, 1, 3, 2)
        assert s.matched_iou == pytest.approx(9 / 13)


def test_each_kind_of_error():
    reference = table(*[("a", start, start + 10) for start in (0, 40, 60, 72, 100, 130)])
    predicted = table(
        ("a", 20, 30), ("a", 40, 44), ("a", 46, 50), ("a", 60, 82), ("a", 106, 116), ("b", 130, 140)
    )
    scores = score_segments(predicted, reference)
    assert {kind: (n["fp"], n["fn"]) for kind, n in scores.errors.items()} == {
        "missed": (0, 1),
        "false": (1, 0),
        "fragmented": (2, 1),
        "merged": (1, 2),
        "shifted": (1, 1),
        "wrong_class": (1, 1),
    }


def test_users_weigh_equally_and_quiet_recordings_count_as_time():
    busy = table(*[("a", 10 * i, 10 * i + 5) for i in range(9)])
    reference = pd.concat([busy, table(("a", 0, 5), subject="t")])
    predicted = pd.concat([busy, table(("b", 50, 55), subject="t")])
    lengths = pd.DataFrame({"recording": ["r", "quiet"], "seconds": [1800, 3600]})
    scores = score_segments(predicted, reference, lengths)
    assert (scores.micro_f1, scores.mean_user_f1, scores.false_alarms_per_hour) == (0.9, 0.5, 0.5)
    assert scores.intervals["mean_user_f1"] == (0, 1)
    assert list(scores.classes["false_alarms_per_hour"]) == [0, 0.5]
    assert any('"quiet"' in note for note in scores.notes)


def test_recordings_in_one_table_count_and_are_named():
    scores = score_segments(table(("a", 0, 5), recording="007"), table(("a", 0, 5), recording="7"))
    assert (scores.tp, scores.fp, scores.fn) == (0, 1, 1)
    assert '"007"' in scores.notes[0]
    assert score_segments(table(), table(("a", 0, 5))).micro_f1 == 0
    assert score_segments(table(), table()).micro_f1 is None


@pytest.mark.parametrize(
    ("predicted", "reference", "lengths", "message"),
    [
        (table(("a", 5, 1)), table(), None, "from 5 to 1 s .* ends before"),
        (table(("a", 1, None)), table(), None, "lacks a value"),
        (table(), table(("a", 0, 5), ("b", 1, 2), ("a", 4, 9)), None, "from 4 to 9 .* overlaps"),
        (table(("a", 0, 5), subject="S"), table(("a", 0, 5)), None, 'subject "S"'),
        (table(), table(("a", 0, 5)), pd.DataFrame({"recording": ["x"], "seconds": [9]}), 'lack .* "r"'),
    ],
)
def test_bad_tables_are_refused(predicted, reference, lengths, message):
    with pytest.raises(AnalysisError, match=message):
        score_segments(predicted, reference, lengths)


def track(letters, sequence=0, length=1):
    start = np.arange(len(letters), dtype=float)
    windows = pd.DataFrame(
        {"recording": "r", "subject": "s", "sequence": sequence, "start": start, "end": start + length}
    )
    return windows, np.eye(3)[["ab-".index(letter) for letter in letters]], list("ab-")


@pytest.mark.parametrize(
    ("letters", "settings", "expected"),
    [
        ("aa-aab", {}, [("a", 0, 2), ("a", 3, 5), ("b", 5, 6)]),
        ("aa-aa--a", {"max_gap": 1}, [("a", 0, 5), ("a", 7, 8)]),
        ("aabaa--b", {"max_gap": 1, "min_length": 2}, [("a", 0, 5)]),
        ("aabaa---", {"smoothing": 2}, [("a", 0, 5)]),
        ("---", {"min_length": 1}, []),
        ("", {}, []),
    ],
)
def test_decoding(letters, settings, expected):
    assert spans(decode(*track(letters), Decoder(**settings, background="-"))) == expected


def test_overlapping_windows_in_any_order_meet_halfway():
    windows, probabilities, classes = track("aabb", length=3)
    assert spans(decode(windows[::-1], probabilities[::-1], classes, Decoder())) == [("a", 0, 3), ("b", 3, 6)]
    assert decode(windows, probabilities * np.nan, classes, Decoder()).empty


def test_nothing_crosses_a_sequence():
    decoded = decode(*track("aaabaa", sequence=[0, 0, 0, 1, 2, 3]), Decoder(smoothing=9, max_gap=9))
    assert spans(decoded) == [("a", 0, 3), ("b", 3, 4), ("a", 4, 5), ("a", 5, 6)]


def test_tuning_mends_flicker_on_data_it_has_not_seen():
    def noisy(seed):
        random = np.random.default_rng(seed)
        truth = [letter for letter in "a-b-" * 10 for _ in range(random.integers(15, 30))]
        seen = np.where(random.random(len(truth)) < 0.2, random.choice(list("ab-"), len(truth)), truth)
        n = len(truth)
        return track(seen), records_from_labels(truth, range(n), ["r"] * n, ["s"] * n, [0] * n, "-")

    (development, known), (heldout, reference) = noisy(0), noisy(1)
    decoder = tune_decoder(*development, known, "-")
    assert count_segments(decode(*heldout, Decoder(background="-")), reference).micro_f1 < 0.4
    assert count_segments(decode(*heldout, decoder), reference).micro_f1 > 0.9
    assert tune_decoder(*track("aaaa--"), table(("a", 0, 4)), "-") == Decoder(background="-")


def test_records_from_labels():
    labels, times = ["a", "a", None, "-", "b", "b"], [0, 1, 2, 3, 4, 9]
    records = records_from_labels(labels, times, ["r"] * 6, ["s"] * 6, [0, 0, 0, 0, 0, 1], "-")
    assert spans(records) == [("a", 0, 2), ("b", 4, 5), ("b", 9, 10)]


def test_the_timeline_keeps_names_literal():
    records = table((r"$\bad{$", 0, 10), recording=r"$\worse{$")
    figure = timeline(score_segments(records, records).records)
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.axes[0].texts] == [r"$\bad{$"] * 2


@pytest.mark.skipif(not HAPT.exists(), reason="the HAPT recordings are absent")
def test_hapt_reference_against_itself_and_its_samples():
    reference = pd.read_csv(HAPT / "segments.csv")
    assert count_segments(reference, reference).micro_f1 == 1
    rows = pd.read_parquet(HAPT / "hapt.parquet", columns=["timestamp", "recording", "subject", "label"])
    sequence = pd.factorize(rows["recording"])[0]
    made = records_from_labels(
        rows.label, rows.timestamp, rows.recording, rows.subject, sequence, "background"
    )
    assert count_segments(made, reference).micro_f1 == 1
