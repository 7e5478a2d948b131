"""Sets the alarm of `trueshift drift` beside the true loss, counts its false alarms on new people, and
counts how often a fault that is planted in their recordings is named.

    python benchmarks/drift.py DATA_FOLDER [NAME ...]

The folder has the public recordings as NAME/NAME.parquet; docs/methods/results.md says how to get them.
"""

import sys
import tempfile
from collections import Counter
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
from trueshift.trainers.data.signals import Samples, examples_of, gather, sensors_of
from trueshift.trainers.data.spec import DataSpec

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted import FAULTS, expected, named, planted

CAMPAIGNS = {  # channels, window length
    "uji_mag": ("mag_*", 20),
    "emg_30days": ("emg*", 40),
    "uji_wifi_25months": ("ap*", 1),
}
PEOPLE = {  # channels, rate, window length
    "tyrex_phones": (("acc_*", "gyr_*"), 25, 25),
    "emg_30days": (("emg*",), None, 40),
    "geotec_phone_watch": (("acc_*", "gyro_*"), 25, 25),
    "hapt": (("acc_*", "gyr*"), 25, 25),
}
KNOWN = 1600  # windows, about as many as a study stores
PLANTED = 3  # people


def campaigns(path: Path, channels: str, length: int) -> None:
    """A forest is trained on the first campaign and exported. Each later one is given without labels."""
    (_, first), *later = pd.read_parquet(path).groupby("campaign")
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"study={folder}/study", f"data.channels=[{channels}]", "protocol.axes=[recording]"]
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
    """Each person in turn is new, and is set against all the others. The first few also get each fault."""
    samples = Samples.of(read_table(DataSpec(path=path, channels=channels)))

    def cut_at(hertz: float | None) -> tuple[np.ndarray, np.ndarray, pd.DataFrame, np.ndarray]:
        configuration = Configuration(rules=SequenceRules(rate=hertz), window=WindowSpec(length, length))
        cut = raw_sequences(samples, configuration)
        every = examples_of(samples, cut, configuration.window).labelled
        recording, windows = cut.recording_at(every.starts), gather(cut.values, every.starts, length)
        rates = recording_rates(samples, cut, length)[recording]
        return windows, every.labels, samples.recordings.iloc[recording], rates

    (windows, labels, groups, rates), fast = cut_at(rate), rate and cut_at(2 * rate)
    names = (samples.channels, sensors_of(samples.channels))
    for by_class in (False, True):
        alarms, refused, counts = {}, Counter(), {fault: Counter() for fault in (*FAULTS, "clock")}
        for number, person in enumerate(samples.groups("subject")):
            new = (groups["subject"] == person).to_numpy()
            old = np.random.default_rng(0).permutation(np.flatnonzero(~new))[:KNOWN]
            known = KnownSignals.of(windows[old], labels[old], groups.iloc[old], *names, rates[old], by_class)
            own = (groups.loc[new], rates[new], labels[new] if by_class else None)
            shifts = known.compare(windows[new], *own, explained=32)
            if any(shift.unlike for shift in shifts):
                alarms[person] = [(one.distance, cause.text) for one in shifts for cause in one.causes]
            for what, given in (
                () if by_class else (("as", windows[new]), ("g", planted(windows[new], "units")))
            ):
                refused[what] += bool(known.other_units(given, own[0]))
            for fault in FAULTS if number < PLANTED else ():
                shifts = known.compare(planted(windows[new], fault), *own, explained=1)
                counts[fault][outcome(named(shifts), expected(fault, samples.channels))] += 1
            if fast and number < PLANTED:  # twice the rate, and no clock to say so
                new = (fast[2]["subject"] == person).to_numpy()
                own = (fast[2].loc[new], 0 * fast[3][new], fast[1][new] if by_class else None)
                shifts = known.compare(fast[0][new], *own, explained=1)
                counts["clock"][outcome(named(shifts), {("rate", frozenset())})] += 1
        print(
            f"{path.stem}, {'with' if by_class else 'without'} labels: alarm on {len(alarms)} of "
            f"{len(samples.groups('subject'))} new people {alarms}",
            *[f"  predict refuses {refused['as']} as they are, {refused['g']} in other units"]
            * (not by_class),
            *(f"  {fault}: {dict(count)}" for fault, count in counts.items() if count),
            sep="\n",
            flush=True,
        )


def outcome(found: set, planted: set) -> str:
    """What became of a planted fault."""
    causes = {one for one in found if one[0] != "other"}
    if causes:
        return "named" if causes == planted else "named with another" if causes > planted else "misnamed"
    return "alarm only" if found else "missed"


if __name__ == "__main__":
    for measure, sets in ((campaigns, CAMPAIGNS), (people, PEOPLE)):
        for name in (name for name in sets if name in (sys.argv[2:] or sets)):
            measure(Path(sys.argv[1], name, f"{name}.parquet"), *sets[name])
