import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from trueshift.trainers.configuration import GEOMAGNETIC
from trueshift.trainers.data.examples.mine import MineSpec, simulate_mine
from trueshift.trainers.data.signals.geomagnetic import geomagnetic
from trueshift.trainers.data.splits.campaigns import tolerated_sets
from trueshift.trainers.errors import InputError

CHANNELS = ["bx", "by", "bz", "gx", "gy", "gz", "roll", "pitch", "yaw"]
COLUMNS = {"field": CHANNELS[:3], "gravity": CHANNELS[3:6], "attitude": CHANNELS[6:]}
IOS = COLUMNS | {"gravity_points": "down", "angles": "radians", "rotation": "ZXY"}
ANDROID = COLUMNS | {"gravity_points": "up", "angles": "degrees", "rotation": "-Z-XY"}


def held_anyhow(params):
    """One field, of 20 µT level and 45 µT down, as a phone in many attitudes reads it."""
    roll, pitch, yaw = np.random.default_rng(0).uniform(-1.4, 1.4, (3, 50, 1))
    back = (
        Rotation.from_euler("z", yaw) * Rotation.from_euler("x", pitch) * Rotation.from_euler("y", roll)
    ).inv()
    field, gravity = back.apply([12.0, 16.0, -45.0]), back.apply([0.0, 0.0, -1.0])
    if params is ANDROID:
        return np.hstack([field, -9.81 * gravity, *np.degrees([roll, -pitch, -yaw])])
    return np.hstack([field, gravity, roll, pitch, yaw])


@pytest.mark.parametrize("params", [IOS, ANDROID], ids=["ios", "android"])
def test_the_invariant_sets_do_not_depend_on_how_the_phone_is_held(params):
    expected = {
        "magnitude": [np.hypot(20, 45)],
        "gravity": [np.hypot(20, 45), np.arctan2(20, 45)],
        "world": [20, 45, np.arctan2(16, 12), np.arctan2(45, 20)],
    }
    for name, values in expected.items():
        assert np.allclose(
            np.column_stack(list(geomagnetic(name, params, held_anyhow(params), CHANNELS).values())), values
        )


def test_the_eight_sets_and_their_widths():
    assert [len(geomagnetic(name, IOS, held_anyhow(IOS), CHANNELS)) for name in GEOMAGNETIC] == [
        1,
        4,
        3,
        6,
        2,
        5,
        4,
        7,
    ]


def test_conventions_are_declared_not_guessed():
    with pytest.raises(InputError, match=r"features\.gravity_points"):
        geomagnetic("gravity", COLUMNS, held_anyhow(IOS), CHANNELS)


def test_the_simulated_mine():
    frame = simulate_mine(MineSpec(walks=1))
    size = np.linalg.norm(frame[["mag_x", "mag_y", "mag_z"]], axis=1)
    assert size.mean() == pytest.approx(49, abs=1) and 0.6 < size.std() < 1.5
    assert frame.groupby("campaign")["label"].nunique().tolist() == [24, 12]


def test_the_opposite_direction_is_no_neighbour():
    spec = MineSpec()
    near = tolerated_sets(list(spec.segment_of), (), spec.edges, spec.segment_of)
    assert set(near["m12_in"]) == {"m11_in", "m11_out"}
    assert tolerated_sets("abc", ["a", "b", "c"], (), {}) == {"a": ("b",), "b": ("a", "c"), "c": ("b",)}
