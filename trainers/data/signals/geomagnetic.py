"""The eight geomagnetic feature sets. The world frame has z up."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ...errors import InputError, listed

_HELP = {
    "field": "the three channels of the magnetic field",
    "gravity": "the three channels of gravity",
    "gravity_points": "down where a phone lying flat reads a negative z (iOS), up where a positive (Android)",
    "attitude": "the channels of roll, pitch and yaw",
    "angles": "radians or degrees",
    "rotation": "the axes about which yaw, pitch and roll turn: ZXY for iOS, -Z-XY for Android",
}


def settings_of(name: str) -> tuple[str, ...]:
    """The `features` keys that this set reads. Conventions differ between systems, so none is guessed."""
    base = name.removesuffix("+attitude")
    keys = ["field", *{"gravity": ("gravity", "gravity_points"), "world": ("rotation",)}.get(base, ())]
    return (*keys, "attitude", "angles") if base == "world" or base != name else tuple(keys)


def angle_periods(params: Mapping[str, Any], channels: Sequence[str]) -> tuple[tuple[int, float], ...]:
    if "attitude" not in params:
        return ()
    period = 360.0 if params.get("angles") == "degrees" else 2 * np.pi
    return tuple((column, period) for column in _columns("attitude", params, channels))


def geomagnetic(
    name: str, params: Mapping[str, Any], values: FloatArray, channels: Sequence[str]
) -> dict[str, FloatArray]:
    """The set's channels by name, angles in radians."""
    for key in settings_of(name):
        if key not in params:
            raise InputError(f"features.name={name} needs features.{key}: {_HELP[key]}.")

    def read(key: str) -> FloatArray:
        scale = np.pi / 180 if key == "attitude" and params["angles"] == "degrees" else 1
        return values[:, _columns(key, params, channels)].astype(np.float64) * scale

    base = name.removesuffix("+attitude")
    field = read("field")
    features: dict[str, FloatArray]
    if base == "magnitude":
        features = {"magnitude": np.linalg.norm(field, axis=1)}
    elif base == "vector":
        features = dict(zip(("bx", "by", "bz"), field.T, strict=True))
    elif base == "gravity":
        down = read("gravity") * (1 if params["gravity_points"] == "down" else -1)
        angle = np.arctan2(np.linalg.norm(np.cross(field, down), axis=1), (field * down).sum(axis=1))
        features = {"magnitude": np.linalg.norm(field, axis=1), "angle": angle}
    else:
        x, y, up = to_world(field, read("attitude"), params["rotation"]).T
        flat = np.hypot(x, y)
        features = {"horizontal": flat, "vertical": -up, "azimuth": np.arctan2(y, x)}
        features["inclination"] = np.arctan2(-up, flat)
    if base != name:
        features |= dict(zip(("roll", "pitch", "yaw"), read("attitude").T, strict=True))
    return features


def to_world(vectors: FloatArray, attitude: FloatArray, rotation: str) -> FloatArray:
    """Turns [n, 3] from the device's frame. `attitude` is roll, pitch and yaw; `rotation` names the
    intrinsic axes of yaw, pitch and roll, each with a minus where the angle runs clockwise."""
    from scipy.spatial.transform import Rotation

    turns = re.findall(r"(-?)([XYZ])", rotation.upper())
    axes = "".join(axis for _, axis in turns)
    if sorted(axes) != ["X", "Y", "Z"] or not re.fullmatch(r"(-?[XYZ]){3}", rotation.upper()):
        raise InputError(f'features.rotation is "{rotation}", but must name {_HELP["rotation"]}.')
    signs = np.array([-1 if minus else 1 for minus, _ in turns])
    return np.asarray(Rotation.from_euler(axes, attitude[:, ::-1] * signs).apply(vectors))


def _columns(key: str, params: Mapping[str, Any], channels: Sequence[str]) -> list[int]:
    names = [name.strip().lower() for name in params[key]]
    known = [channel.lower() for channel in channels]
    if len(names) != 3 or not set(names) <= set(known):
        raise InputError(
            f"features.{key} is {listed(params[key])}, but must be {_HELP[key]}, among {listed(channels)}."
        )
    return [known.index(name) for name in names]
