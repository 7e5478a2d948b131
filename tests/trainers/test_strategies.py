from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import walks
from tables import samples_of

from trueshift.trainers.configuration import WindowSpec
from trueshift.trainers.data.signals.windows import cut_windows
from trueshift.trainers.data.splits.strategies import UserFold, UserWindows, shortfalls

USERS = ("ann", "bo", "cy")
SAMPLES = samples_of(walks(length=1).replace({"subject": dict(zip(("s1", "s2", "s3"), USERS, strict=True))}))
TRAININGS = ("mixed", "user_dependent", "user_independent", "user_adaptive")


def population(sizes, length=1, step=1, label="pure"):
    """Each user has one sequence, with `sizes[user][class]` samples of each class in turn."""
    sizes = np.array(sizes)
    labels = np.concatenate([np.repeat(np.arange(len(row)), row) for row in sizes])
    bounds = np.concatenate([[0], np.cumsum(sizes.sum(axis=1))])
    windows = cut_windows(bounds, labels, WindowSpec(length, step, label))
    windows = windows[windows.labels >= 0]
    user = np.searchsorted(bounds, windows.starts, side="right") - 1
    return UserWindows.of(windows, length, USERS, user, sizes.shape[1])


def dealt(people, training, seed=(0, 0), users=USERS):
    fold = UserFold.of(SAMPLES, training, "subject", users, None if training == "mixed" else "bo", *seed)
    train, scored = fold.deal(people)
    return {"train": train, "test": scored.pop("heldout"), **scored}


@pytest.mark.parametrize(
    ("training", "shares"),  # of the others' windows and of the user's
    [
        ("user_dependent", {"train": (0, 0.6), "calibration": (0, 0.2), "test": (0, 0.2)}),
        (
            "user_independent",
            {"train": (0.6, 0), "calibration": (0.4, 0), "test": (0, 0.5), "user_calibration": (0, 0.5)},
        ),
        ("user_adaptive", {"train": (0.6, 0.25), "calibration": (0, 0.25), "test": (0, 0.5)}),
    ],
)
def test_each_side_has_its_share_of_each_class(training, shares):
    people = population([[20, 100]] * 3)
    sides, own = dealt(people, training), people.having(["bo"])
    assert set(sides) == set(shares)
    for name, mask in sides.items():
        for who, share in zip((~own, own), shares[name], strict=True):
            for code in (0, 1):
                assert mask[who & (people.windows.labels == code)].mean() == pytest.approx(share)


def test_mixed_is_60_20_20_of_those_who_take_part():
    people = population([[20, 100]] * 3)
    sides = dealt(people, "mixed", users=USERS[:2])
    counts = [np.bincount(people.windows.labels[mask]).tolist() for mask in sides.values()]
    assert counts == [[24, 120], [8, 40], [8, 40]]
    assert not any(mask[people.having(["cy"])].any() for mask in sides.values())


def test_adapting_keeps_the_test_half_and_the_others_windows():
    people = population([[200, 300]] * 3, 10, 3)
    plain, adapted = dealt(people, "user_independent"), dealt(people, "user_adaptive")
    assert np.array_equal(plain["test"], adapted["test"])
    assert np.array_equal(plain["train"], adapted["train"] & ~people.having(["bo"]))
    assert not np.array_equal(plain["test"], dealt(people, "user_independent", (0, 1))["test"])


@given(
    st.integers(1, 12),
    st.integers(1, 14),
    st.sampled_from(["pure", "last", "majority"]),
    st.lists(st.integers(15, 200), min_size=9, max_size=9),
    st.integers(0, 99),
)
def test_no_sample_is_on_two_sides_and_five_examples_fill_every_side(length, step, label, sizes, seed):
    people = population(np.reshape(sizes, (3, 3)), length, step, label)
    enough = label == "pure" and not shortfalls(people, "abc", 5)
    for training in TRAININGS:
        sides = dealt(people, training, (seed, 0)).values()
        samples = [
            {at for start in people.windows.starts[m] for at in range(start, start + length)} for m in sides
        ]
        assert not any(one & other for one, other in combinations(samples, 2))
        assert not enough or all(set(people.windows.labels[mask]) == {0, 1, 2} for mask in sides)


def test_heavy_overlap_keeps_most_windows():
    people = population([[2000, 2000]] * 3, 50, 1)
    assert sum(mask.mean() for mask in dealt(people, "mixed").values()) > 0.8


def test_examples_are_counted_without_overlap():
    people = population([[50, 50], [50, 49], [50, 0]], 10, 1)
    assert shortfalls(people, ["a", "b"], 5) == {"bo": {"b": 4}, "cy": {"b": 0}}
    assert shortfalls(people, ["a", "b"], 0) == {}
