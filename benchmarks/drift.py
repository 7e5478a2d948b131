"""Sets the alarm of `trueshift drift` beside the true loss, and counts its false alarms on new people.

    python benchmarks/drift.py DATA_FOLDER [NAME ...]

The folder has the public recordings as NAME/NAME.parquet; docs/results.md says how to get them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from trueshift.analysis.stats import KnownSignals
from trueshift.orchestrator import run_study
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.work import raw_sequences, recording_rates
from trueshift.trainers import Configuration, SequenceRules, WindowSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples, every_window, gather, sensors_of
from trueshift.trainers.data.spec import DataSpec

CAMPAIGNS = {  # channels, window length, the axis that is held out
    "uji_mag": ("mag_*", 20, "recording"),
    "emg_30days": ("emg*", 40, "subject"),
    "uji_wifi_25months": ("ap*", 1, "recording"),
}
PEOPLE = {  # channels, rate, window length
    "emg_30days": (("emg*",), None, 40),
    "geotec_phone_watch": (("acc_*", "gyro_*"), 25, 25),
    "hapt": (("acc_*", "gyr*"), 25, 25),
}
KNOWN = 1600  # windows, about as many as a study stores


def campaigns(path: Path, channels: str, length: int, axis: str) -> None:
    """A forest is trained on the first campaign and exported. Each later one is given without labels."""
    (_, first), *later = pd.read_parquet(path).groupby("campaign")
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"study={folder}/study", f"data.channels=[{channels}]", f"protocol.axes=[{axis}]"]
        settings += [f"window.length={length}", f"window.step={length}", "model=forest", "model.trees=20"]
        study = run_study(overrides=[*settings, "protocol.repeats=1", "cluster=debug"], data=first)
        print(f"{path.stem}: held-out accuracy {study.errors()['accuracy'].iloc[0]:.2f}")
        export(f"{folder}/study", f"{folder}/model", allow_failed=True)
        model = Model(f"{folder}/model")
    for name, frame in later:
        found, answers = model.drift(frame.drop(columns="label")), model.predict(frame, {"any_units": True})
        answers = answers.dropna(subset="label")
        kinds = sorted({cause.kind for group in found.groups for cause in group.causes})
        print(
            f"  {name}: accuracy {(answers['label'] == answers['predicted']).mean():.2f}, distance "
            f"{max(group.distance for group in found.groups):.2f}, "
            f"alarm in {sum(group.unlike for group in found.groups)} of {len(found.groups)} {kinds}",
            flush=True,
        )


def people(path: Path, channels: tuple[str, ...], rate: float | None, length: int) -> None:
    """Each person in turn is new, and is set against all the others."""
    samples = Samples.of(read_table(DataSpec(path=path, channels=channels)))
    configuration = Configuration(rules=SequenceRules(rate=rate), window=WindowSpec(length, length))
    cut = raw_sequences(samples, configuration)
    every = every_window(samples, cut, configuration.window)
    every, alarms = every[every.labels >= 0], {}
    recording, windows = cut.recording_at(every.starts), gather(cut.values, every.starts, length)
    groups, rates = samples.recordings.iloc[recording], recording_rates(samples, cut, length)[recording]
    for person in samples.groups("subject"):
        new = (groups["subject"] == person).to_numpy()
        old = np.random.default_rng(0).permutation(np.flatnonzero(~new))[:KNOWN]
        names = (cut.channels, sensors_of(cut.channels))
        known = KnownSignals.of(windows[old], every.labels[old], groups.iloc[old], *names, rates[old])
        shifts = known.compare(windows[new], groups.loc[new], rates[new], explained=32)
        if any(shift.unlike for shift in shifts):
            alarms[person] = [(shift.distance, cause.text) for shift in shifts for cause in shift.causes]
    print(
        f"{path.stem}: alarm on {len(alarms)} of {len(samples.groups('subject'))} new people {alarms}",
        flush=True,
    )


if __name__ == "__main__":
    for measure, sets in ((campaigns, CAMPAIGNS), (people, PEOPLE)):
        for name in (name for name in sets if name in (sys.argv[2:] or sets)):
            measure(Path(sys.argv[1], name, f"{name}.parquet"), *sets[name])
