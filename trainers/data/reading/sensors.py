"""What a sensor measures, and what phone apps call it and which way they count it."""

import re
from collections.abc import Mapping

from ....common.spellings import plain
from .header import Header

ACCELERATION, LINEAR = "acceleration", "acceleration without gravity"
_BY_UNIT = {
    r"m ?/ ?\(?s(ec)?(\^?2|/s)\)?": ACCELERATION,
    r"(rad|deg|°) ?/ ?s(ec)?|dps": "rotation rate",
    r"[mμun]t|gauss": "magnetic field",
    r"hpa|m?bar": "pressure",
}
_BY_WORD = {
    "acc|acce|accel|accelerometer|acceleration": ACCELERATION,
    "gyr|gyro|gyroscope": "rotation rate",
    "mag|magn|magnet|magnetic|magnetometer": "magnetic field",
    "gravity": "gravity",
    "baro|barometer": "pressure",
}
OTHER_SENSOR = re.compile(
    r"s?emg|ecg|ekg|eeg|eog|ppg|bvp|eda|gsr|hr|heart_?rate|spo|resp(iration)?|temp(erature)?|imu|gps|fsr"
    r"|force|pressure|quat(ernion)?|orientation"
)
_NAMES = {
    ACCELERATION: "accelerometer",
    LINEAR: "linear_acceleration",
    "rotation rate": "gyroscope",
    "magnetic field": "magnetometer",
    "pressure": "barometer",
}
# From Sensor Logger's own CROSSPLATFORM.md: what its "Standardise Units & Frames" does on iOS.
_IOS_TO_ANDROID = {
    r"(accelerometer|totalacceleration|gravity)_[xyz]|orientation_(yaw|pitch)": -1.0,
    r"accelerometer_?uncalibrated_[xyz]": -9.80665,
}


def quantity(unit: str) -> str:
    """What a column with this unit measures. Empty where the unit does not tell."""
    return next((what for units, what in _BY_UNIT.items() if re.fullmatch(units, unit)), "")


def named_quantity(name: str) -> str:
    """What a sensor such as `TYPE_GYROSCOPE` measures. Empty unless the name shows exactly one."""
    words = plain(name).split("_")
    quantities = {what for names, what in _BY_WORD.items() if set(names.split("|")).intersection(words)}
    if quantities == {ACCELERATION} and "linear" in words:
        return LINEAR
    return quantities.pop() if len(quantities) == 1 else ""


def sensor_word(stem: str) -> re.Match[str] | None:
    """The one word that names a sensor in a file name such as `sit_acc_1`."""
    every = list(re.finditer(r"(?i)(linear[_ -]?|heart[_ -]?(?=rate))?[a-z]+", stem))
    words = [word for word in every if named_quantity(word[0])]
    words = words or [word for word in every if OTHER_SENSOR.fullmatch(plain(word[0]))]
    return words[0] if len(words) == 1 else None


def identify(stem: str, header: Header, metadata: Mapping[str, str]) -> tuple[str, tuple[str, ...]]:
    """What an export's file measures, and the names that its sensor answers to, the usual one first."""
    what = next(filter(None, map(quantity, header.units)), "")
    if stem == "accelerometer" and "device_name" in metadata:  # Sensor Logger's
        return LINEAR, (stem, _NAMES[LINEAR])
    if stem in ("linear_acceleration", "linear_accelerometer"):  # phyphox, on Android and on iOS
        return LINEAR, (_NAMES[LINEAR],)
    if what == ACCELERATION and any(name.startswith("linear") for name in header.names):
        what = LINEAR
    # Each of phyphox's experiments with a single sensor writes a `Raw Data.csv`.
    return what, (_NAMES.get(what, stem) if stem == "raw_data" else stem,)


def to_android(channel: str, metadata: Mapping[str, str]) -> float:
    """The factor that brings a channel of Sensor Logger, such as `gravity_x`, to Android's sign and unit."""
    if metadata.get("platform", "").lower() != "ios" or metadata.get("standardisation", "").lower() == "true":
        return 1.0
    return next((factor for names, factor in _IOS_TO_ANDROID.items() if re.fullmatch(names, channel)), 1.0)
