"""Features that were filled in, clipped or scaled with the label's help, and the honest ways to do both."""

import numpy as np
import pandas as pd
import pytest

from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.checks import cue_concerns
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples

GENERATOR = np.random.default_rng(0)
LABEL = pd.Series(np.tile(np.repeat([0, 1, 2], 40), 5))
PERSON = pd.Series(np.repeat(range(5), 120))
WHOLE = LABEL + 0.3 * PERSON + GENERATOR.standard_normal(600)
HOLED = WHOLE.mask(GENERATOR.random(600) < 0.2)


def to_unit(values):
    return (values - values.min()) / (values.max() - values.min())


def standardised(values):
    return (values - values.mean()) / values.std()


def clipped(values):
    return values.clip(*values.quantile([0.1, 0.9]))


WAYS = {
    "class mean": (HOLED.fillna(HOLED.groupby(LABEL).transform("mean")), ["filled in"]),
    "class median": (HOLED.fillna(HOLED.groupby(LABEL).transform("median")), ["filled in"]),
    "class range": (WHOLE.groupby(LABEL).transform(to_unit), ["scaled"]),
    "class deviation": (WHOLE.groupby(LABEL).transform(standardised), ["scaled"]),
    "one mean": (HOLED.fillna(HOLED.mean()), []),
    "one range": (to_unit(WHOLE), []),
    "each recording's mean": (HOLED.fillna(HOLED.groupby([PERSON, LABEL]).transform("mean")), []),
    "each recording's range": (WHOLE.groupby([PERSON, LABEL]).transform(to_unit), []),
    "each recording's deviation": (WHOLE.groupby([PERSON, LABEL]).transform(standardised), []),
    "each person's mean": (HOLED.fillna(HOLED.groupby(PERSON).transform("mean")), []),
    "person's class mean": (HOLED.fillna(HOLED.groupby([PERSON, LABEL]).transform("mean")), ["filled in"]),
    "class quantiles": (WHOLE.groupby(LABEL).transform(clipped), ["clipped"]),
    "the same quantiles": (clipped(WHOLE), []),
    "each person's quantiles": (WHOLE.groupby(PERSON).transform(clipped), []),
    "coarse": (WHOLE.round(1), []),
    "saturated": (WHOLE.clip(0, 3), []),
}


@pytest.mark.parametrize("way", WAYS)
def test_only_what_goes_by_the_class_blocks(way):
    channel, cases = WAYS[way]
    frame = pd.DataFrame({"x": channel, "label": LABEL, "subject": PERSON})
    if way.startswith("each recording"):
        frame["recording"] = 3 * PERSON + LABEL
    samples = Samples.of(read_table(DataSpec(channels=("x",)), frame=frame))
    assert [one.case for one in cue_concerns(samples, False) if one.code == "label_in_channel"] == cases


@pytest.mark.parametrize(
    ("value", "motion", "cases"),
    [(1.0, 1, ["frozen"]), (1.0, 0.05, []), (-9.0, 1, [])],
    ids=["switched off", "at rest", "without a load"],
)
def test_a_channel_that_is_frozen_in_one_class_blocks_while_the_others_move(value, motion, cases):
    other = np.random.default_rng(1).standard_normal(600) * np.where(LABEL == 1, motion, 1)
    frame = pd.DataFrame({"x": WHOLE.mask(LABEL == 1, value), "y": other, "label": LABEL, "subject": PERSON})
    samples = Samples.of(read_table(DataSpec(channels=("x", "y")), frame=frame))
    assert [concern.case for concern in cue_concerns(samples, False)] == cases


@pytest.mark.parametrize(
    ("is_off", "blocks"),
    [((LABEL == 1) & (PERSON < 2), True), ((LABEL == 1) & (PERSON < 1), False), (PERSON < 2, False)],
    ids=["much of a class", "one recording", "all classes of some people"],
)
def test_so_does_one_that_is_frozen_in_much_of_a_class(is_off, blocks):
    other = np.random.default_rng(1).standard_normal(600)
    frame = pd.DataFrame({"x": WHOLE.mask(is_off, 1.0), "y": other, "label": LABEL, "subject": PERSON})
    samples = Samples.of(read_table(DataSpec(channels=("x", "y")), frame=frame))
    texts = [concern.text for concern in cue_concerns(samples, False) if concern.case == "frozen"]
    assert ["stand still in 1," in text for text in texts] == [True] * blocks


@pytest.mark.parametrize(
    ("sensor", "factor", "blocks"),
    [
        ("acc", np.where(LABEL == 1, 9.81, 1), True),
        ("acc", np.where((LABEL == 1) & (PERSON > 0), 1000, 9.81), True),
        ("acc", np.where(PERSON > 2, 9.81, 1), False),
        ("acc", np.where(LABEL == 1, 2, 1), False),
        ("gyro", np.where(LABEL == 1, 9.81, 1), False),
    ],
    ids=["one class", "most of one class", "some people", "more vigorous", "no gravity"],
)
def test_gravity_in_another_unit_blocks_where_it_goes_with_the_class(sensor, factor, blocks):
    axes = (np.random.default_rng(1).normal([0, 0, 1], 0.1, (600, 3))) * factor[:, None]
    channels = tuple(f"{sensor}_{axis}" for axis in "xyz")
    frame = pd.DataFrame(axes, columns=channels).assign(label=LABEL, subject=PERSON)
    samples = Samples.of(read_table(DataSpec(channels=channels), frame=frame))
    assert ("units" in [concern.case for concern in cue_concerns(samples, False)]) == blocks


NOISE = pd.Series(np.random.default_rng(2).standard_normal(600))


@pytest.mark.parametrize(
    ("channels", "cases"),
    [
        ({"x": NOISE.mask(LABEL == 1, 0.1)}, ["frozen"]),
        (
            {"x": NOISE.iloc[np.arange(600) // 2].reset_index(drop=True).mask(LABEL == 1, 0.1), "y": WHOLE},
            ["frozen"],
        ),
        ({"x": (NOISE * np.where(LABEL == 1, 0.22, 2)).round(), "y": WHOLE}, []),
    ],
    ids=["the only sensor", "one that is read twice", "a coarse one at rest"],
)
def test_so_does_a_dead_sensor_that_is_alone_or_slow(channels, cases):
    frame = pd.DataFrame({**channels, "label": LABEL, "subject": PERSON})
    samples = Samples.of(read_table(DataSpec(channels=tuple(channels)), frame=frame))
    assert [concern.case for concern in cue_concerns(samples, False) if concern.case == "frozen"] == cases
