"""Support sets: each person's first examples adapt the model, and the rest judge it."""

import zlib

import numpy as np
import pandas as pd
import pytest
import torch
from recordings import beats, pulses, tiny, walks
from torch import nn

from trueshift.analysis.report import render
from trueshift.orchestrator import ConfigError, develop, run_study
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.planning import overview
from trueshift.orchestrator.planning.support import Wearer
from trueshift.orchestrator.process import environment
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import adapt, export
from trueshift.orchestrator.study import rescore
from trueshift.trainers import Configuration, InputError, WindowSpec
from trueshift.trainers.arrays import seem_shuffled
from trueshift.trainers.configuration import SequenceRules
from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples, examples_of, prepare
from trueshift.trainers.data.splits import timelines, touching
from trueshift.trainers.engines.tuning import _last_layer

PULSE = (
    "data.columns.target=pulse",
    "protocol.ceiling=5",
    "model._target_=sklearn.linear_model.Ridge",
    "window.length=1",
)
OFFSET = (*PULSE, "train.adapt=offset", "protocol.support={recordings:1}")
OVER_PEOPLE = ("protocol.population=subject", "protocol.rotate_repeats=1", "protocol.share=0.3")


def shifted(subjects=3, **options):
    """Each person has a level of their own, further from the others' than the classes are apart."""
    frame = walks(subjects=subjects, devices=1, takes=3, length=40, **options)
    shift = 3.0 * frame["subject"].str[1:].astype(int)
    return frame.assign(x=frame["x"] + shift, y=frame["y"] - shift, z=frame["x"] - frame["y"] + 2 * shift)


def timeline(frame, length=8, step=4):
    samples = Samples.of(read_table(DataSpec(channels=("x",), columns={"target": "pulse"}), frame=frame))
    window = WindowSpec(length, step)
    return timelines(
        examples_of(samples, prepare(samples, Configuration(window=window)), window), ["subject"]
    )[("s1",)]


def test_a_support_is_first_in_time_whatever_the_names_and_rows():
    frame = pulses(subjects=1, takes=3)
    backwards = timeline(frame.assign(time=frame["time"] - 200 * frame["recording"].str[-1].astype(int)))
    assert set(backwards.examples.recording(backwards.first("recordings", 1))) == {2}
    assert backwards.first("recordings", 4) is None
    seconds = backwards.first("seconds", 8)
    assert len(seconds) == 14 + 4
    assert touching(backwards.windows, seconds, 8).sum() == len(seconds) + 1
    table = timeline(frame.assign(recording="all").sample(frac=1, random_state=0), length=1, step=1)
    assert sorted(table.first("examples", 10).targets) == pytest.approx(sorted(frame["pulse"][:10]))


def test_what_another_sensor_recorded_during_the_support_lies_beside_it():
    take = pulses(subjects=1, takes=1)
    take = take.assign(time=take["time"] + 1.7e9, pulse=np.linspace(60, 90, len(take)))
    other = take.assign(recording="z", x=-take["x"])
    both = timeline(pd.concat([take, other]))
    support = both.first("examples", 3)
    assert np.bincount(both.examples.recording(both.beside(support))).tolist() == [4, 4]
    assert len(Wearer("s1", both, both, False).left(support)) == len(both.windows) - 8
    apart = timeline(pd.concat([take, other.assign(pulse=other["pulse"].to_numpy()[::-1])]))
    assert not len(apart.beside(support))


@pytest.mark.slow
def test_the_verdict_is_after_the_support_and_a_later_campaign_keeps_it(tmp_path):
    words = tiny(tmp_path, pulses(takes=3, offset=15, campaign="1"), *OFFSET, *OVER_PEOPLE)
    study = run_study(None, words)
    verdict = study.verdict()
    assert verdict.status == "pass"
    assert "after 1 recording of their own" in verdict.headline
    assert verdict.baselines["unadapted"] > 10 > 5 > verdict.population.median_person
    assert f"{verdict.population.median_person:.3f} in mae, against" in verdict.comparison
    run_id = verdict.population.people[0].median_run
    assert set(study.predictions(run_id)["recording"].str.split("_").str[1]) == {"1", "2"}
    assert len(study.predictions(run_id, "heldout, unadapted")) == 1.5 * len(study.predictions(run_id))
    assert study.support_curve()["size"].tolist() == [0, 1, 2]
    assert "How long must the support be?" in render(study)
    assert study.verify().ok

    later = pulses(seed=1, offset=15, campaign="2")
    later.assign(pulse=later["pulse"] + 9).to_parquet(tmp_path / "later.parquet")
    aged = rescore(study.folder, tmp_path / "later.parquet", overrides=["cluster=debug"]).verdict()
    assert aged.later_populations[0].median_person == pytest.approx(9, abs=2)
    assert aged.status == "fail"
    losses = study.ageing().set_index("trained_under")["loss"]
    assert losses["cross_subject"] == pytest.approx(9 - verdict.population.median_person, abs=2)
    page = render(study)
    assert "Was the study copied" not in page
    assert "before any adaptation" in aged.random_split

    trainings = len(study.snapshot().trainings)
    longer = run_study(None, [*words, "protocol.support={recordings:2}"])
    assert (len(longer.snapshot().trainings), longer.verdict().population.attempt) == (trainings, 2)


def test_the_headline_says_when_the_support_alone_is_as_good(tmp_path):
    frame = pulses(offset=15)
    frame["pulse"] = frame.groupby("subject")["pulse"].transform("mean") + frame["z"] / 10
    verdict = run_study(None, tiny(tmp_path, frame, *OFFSET, "protocol.repeats=1")).verdict()
    assert verdict.baselines["support_only"] < 0.1
    assert "support alone, with no model from other people, is as good" in verdict.headline


def test_a_model_cannot_pass_on_the_level_that_the_support_tells_it(tmp_path):
    frame = pulses(takes=3, offset=40, learnable=False)
    verdict = run_study(None, tiny(tmp_path, frame, *OFFSET, *OVER_PEOPLE, "protocol.ceiling=30")).verdict()
    assert verdict.population.mean == 1
    assert verdict.population.median_person < verdict.baselines["constant"] / 2
    (finding,) = (finding for finding in verdict.findings if finding.blocks)
    assert (verdict.status, finding.code) == ("provisional", "no_better_than_constant")
    assert "each person's own support" in finding.text


def test_a_support_that_is_added_after_a_miss_changes_no_target(tmp_path):
    frame = pulses(offset=15)
    frame.loc[frame["recording"].str.endswith("_0"), ["pulse", "x"]] *= 1.5
    assert run_study(None, tiny(tmp_path, frame, *PULSE, *OVER_PEOPLE)).verdict().status == "fail"
    again = run_study(None, tiny(tmp_path, frame.assign(y=-frame["y"]), *OFFSET, *OVER_PEOPLE)).verdict()
    assert "split_changed" not in {finding.code for finding in again.findings}


BLEND = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

class Blind(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.level_ = float(np.median(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.level_)

def halfway(estimator, X, y):
    estimator.level_ = float(estimator.level_ + np.mean(y)) / 2
"""


def test_a_blend_of_the_two_constants_cannot_pass(tmp_path, monkeypatch):
    """The support's mean is noisy, so halfway to the training side's median is better than either."""
    generator = np.random.default_rng(0)
    frame = pulses(subjects=8, takes=1, learnable=False)
    level = np.tile([66, 74], 4).repeat(60)
    support_error = np.tile([-4, -4, 4, 4], 2).repeat(60) * (frame.index % 60 < 3)
    frame["pulse"] = level + support_error + generator.normal(0, 0.5, len(frame))
    (tmp_path / "blend.py").write_text(BLEND)
    monkeypatch.chdir(tmp_path)
    own = (
        "model._target_=blend.Blind",
        "train.adapt={_target_:blend.halfway}",
        "protocol.support={examples:3}",
    )
    verdict = run_study(
        None, tiny(tmp_path, frame, *PULSE, *OVER_PEOPLE, *own, "protocol.ceiling=30")
    ).verdict()
    (finding,) = (finding for finding in verdict.findings if finding.blocks)
    assert "the best blend" in finding.text


@pytest.mark.parametrize(
    ("takes", "files", "blocked"), [(1, "recording", True), (1, "subject", True), (2, "recording", False)]
)
def test_a_support_from_the_very_bouts_that_judge_it_blocks(tmp_path, takes, files, blocked):
    frame = walks(devices=1, takes=takes)
    frame = frame.assign(recording=frame[files], time=frame.index / 10 + frame.index // 60 * 100)
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}")
    plan = overview(compose(None, tiny(tmp_path, frame, *settings)))
    assert ("no_new_recording" in {finding.code for finding in plan.findings if finding.blocks}) == blocked


def in_clips(frame):
    """Each take of 6 s is saved as three files, with a short pause after each."""
    pauses = frame.index // 20 * 3 + frame.index // 60 * 100
    clip = (frame.index % 60 // 20).astype(str)
    return frame.assign(recording=frame["recording"] + clip, time=frame.index / 10 + pauses)


def in_clips_named_by_their_start(frame):
    """Each file's own clock begins at 0."""
    clips = in_clips(frame)
    starts = clips.groupby("recording")["time"].transform("min")
    names = pd.to_datetime(starts + 1.7e9, unit="s").dt.strftime("%Y-%m-%d_%H-%M-%S")
    return clips.assign(recording=names, time=clips["time"] - starts)


def in_clips_named_by_milliseconds(frame):
    clips = in_clips_named_by_their_start(frame)
    starts = pd.to_datetime(clips["recording"], format="%Y-%m-%d_%H-%M-%S").dt.as_unit("ms")
    return clips.assign(recording="log_" + starts.astype("int64").astype(str))


def with_rests(frame):
    return frame.assign(label=frame["label"].mask(frame.index % 60 // 12 % 2 == 1, "rest"))


def two_classes_to_a_take(frame):
    """Each take has its own two classes in turns, so that recognising it halves the choice."""
    label = np.array([*"abcdef"])[frame.index % 180 // 60 * 2 + frame.index % 60 // 10 % 2]
    return frame.assign(label=label)


def in_one_session(frame):
    return frame.assign(recording=frame["subject"], time=frame.index / 10)


def with_gaps_in_one_session(frame):
    return in_one_session(frame).assign(label=frame["label"].mask(frame.index % 60 == 30))


def with_rests_in_one_session(frame):
    return with_rests(in_one_session(frame))


def with_one_date(frame):
    return frame.assign(time=frame["time"] + 1.7e9)


def on_both_wrists(frame):
    frame = frame.assign(time=frame["time"] + 1.7e9 + 1000 * (frame.index // 60))
    noise = np.random.default_rng(0).normal(0, 0.2, (len(frame), 3))
    other = frame.assign(recording=frame["recording"] + "_left", time=frame["time"] + 0.01)
    other[["x", "y", "z"]] = frame.groupby("recording")[["x", "y", "z"]].transform("mean") + noise
    return pd.concat([frame, other], ignore_index=True)


def as_shuffled_rows(frame):
    return frame.drop(columns="time").assign(recording=frame["subject"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("saved", "takes", "blocked"),
    [
        (in_clips, 1, True),
        (in_clips, 2, False),
        (in_clips_named_by_their_start, 1, True),
        (in_clips_named_by_their_start, 2, False),
        (in_clips_named_by_milliseconds, 1, True),
        (with_rests, 1, True),
        (with_rests, 2, False),
        (with_gaps_in_one_session, 1, True),
        (with_rests_in_one_session, 1, True),
        (two_classes_to_a_take, 1, True),
        (as_shuffled_rows, 1, True),
        (on_both_wrists, 1, True),
        (on_both_wrists, 2, False),
        (with_one_date, 2, False),
    ],
)
def test_one_take_is_one_bout_however_it_is_saved(tmp_path, saved, takes, blocked):
    frame = saved(walks(devices=1, takes=takes))
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}", "window.length=1")
    plan = overview(compose(None, tiny(tmp_path, frame, *settings, "window.step=1")))
    assert ("no_new_recording" in {finding.code for finding in plan.findings if finding.blocks}) == blocked


@pytest.mark.parametrize("column", ["recording", "walk"])
@pytest.mark.parametrize(("takes", "blocked"), [(1, True), (2, False)])
def test_so_are_two_files_without_dates_that_a_manifest_gives_one_name(tmp_path, column, takes, blocked):
    frame = on_both_wrists(walks(devices=1, takes=takes))
    rows = []
    for name, take in frame.groupby("recording"):
        take[["x", "y", "z"]].assign(time=np.arange(len(take)) / 10).to_csv(tmp_path / f"{name}.csv")
        names = {"file": f"{name}.csv", column: name.removesuffix("_left")}
        rows.append(names | take[["subject", "label"]].iloc[0].to_dict())
    pd.DataFrame(rows).to_csv(tmp_path / "files.csv", index=False)
    settings = ["model=forest", "train.adapt=refit", "protocol.support={per_class:3}"]
    settings += ["data.path=null", f"data.manifest={tmp_path / 'files.csv'}"]
    plan = overview(compose(None, tiny(tmp_path, frame, *settings)))
    assert ("no_new_recording" in {finding.code for finding in plan.findings if finding.blocks}) == blocked


@pytest.mark.parametrize("saved", [with_gaps_in_one_session, with_rests_in_one_session])
def test_classes_that_take_turns_have_several_bouts(tmp_path, saved):
    frame = walks(devices=1)
    turns = frame.assign(take=frame["recording"].str[-1]).sort_values(["subject", "take"], kind="stable")
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}")
    plan = overview(compose(None, tiny(tmp_path, saved(turns.reset_index(drop=True)), *settings)))
    assert "no_new_recording" not in {finding.code for finding in plan.findings}


@pytest.mark.parametrize(
    ("markers", "blocked"), [([1, 3] * 10 + [2, 3] * 10, True), ([3, 3, 3, 1] * 5 + [3, 3, 3, 2] * 5, False)]
)
def test_a_marker_after_each_trial_ends_no_bout_but_normal_beats_do(tmp_path, markers, blocked):
    frame = beats()
    frame.loc[frame["marker"] > 0, "marker"] = markers * 3
    events = ("data.events=marker", "window.before=2", "window.length=6")
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:2}")
    words = [word for word in tiny(tmp_path, frame, *events, *settings) if word != "window.step=4"]
    plan = overview(compose(None, words))
    assert ("no_new_recording" in {finding.code for finding in plan.findings if finding.blocks}) == blocked


@pytest.mark.parametrize(
    ("support", "lost", "missed"),
    [
        ("recordings:1", {"a": [1, 2, 39], "b": [0, 20]}, 2),
        ("examples:20", {"a": [1, 2, 30, 39]}, 2),
        ("per_class:5", {"a": [0, 1, 30]}, 1),
    ],
)
def test_an_event_without_a_window_is_a_miss_only_after_the_support(tmp_path, support, lost, missed):
    takes = []
    for number, name in enumerate("ab"):
        take = beats(seed=number, take=name).drop(columns="take")
        for _, own in take.groupby("subject"):
            take.loc[own.index[own["marker"] > 0][lost.get(name, [])] + 2, "x"] = np.nan
        takes.append(take)
    events = ("data.events=marker", "data.max_gap=0.15", "window.before=0", "window.length=3")
    settings = ("model=knn", "train.adapt=refit", f"protocol.support={{{support}}}", *OVER_PEOPLE)
    words = tiny(tmp_path, pd.concat(takes), *events, *settings)
    study = run_study(None, [word for word in words if word != "window.step=4"])
    for run in study.runs.query("role == 'rotation'")["run_id"].unique():
        assert study.predictions(run)["start"].isna().sum() == missed


def test_the_head_is_the_last_layer_on_the_way_to_the_answer_and_no_normalisation():
    class TwoHeads(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head, self.domain = (nn.Linear(2, 2) for _ in range(3))
            self.scale = nn.BatchNorm1d(2)

        def forward(self, windows):
            hidden = self.body(windows)
            return (self.scale(self.head(hidden)), self.domain(hidden))[0]

    network = TwoHeads().eval().requires_grad_(False)
    assert _last_layer(network, torch.ones(1, 2)) is network.head
    assert not network.domain.weight.requires_grad


def test_a_support_spares_only_its_own_class_in_its_own_recording_and_campaign():
    def take(name, labels):
        """An event that is negative here has no window."""
        frame = pd.DataFrame({"marker": np.kron(np.abs(labels), [1, 0, 0, 0]), "x": 1.0})
        frame.loc[4 * np.flatnonzero(np.array(labels) < 0) + 1, "x"] = np.nan
        return frame.assign(time=frame.index / 10, subject="s1", recording=name)

    frame = pd.concat([take("a", [-1, 1, -1, 1]), take("b", [-1, 1, 1, 1, -2, 2, 2])])
    samples = Samples.of(read_table(DataSpec(channels=("x",), events="marker"), frame=frame))
    window = WindowSpec(3, before=0)
    sequences = prepare(samples, Configuration(SequenceRules(max_gap=0.15), window=window))
    examples = examples_of(samples, sequences, window)
    missed = examples.missed(np.ones(2, bool))
    own, earlier = (timelines(examples, ["subject"])[("s1",)] for _ in range(2))

    def spared(first, *size):
        return Wearer("s1", own, first, False).spared(missed, own.first(*size)).tolist()

    assert spared(own, "per_class", 1) == [True, False, False, True]
    assert spared(earlier, "per_class", 1) == [False] * 4
    assert not Wearer("s1", own, own, False).spared(missed, own.windows[np.array([4])])[:2].any()


@pytest.mark.parametrize(("with_plenty", "blocked"), [(["s1"], True), (["s1", "s2"], False)])
def test_a_rare_class_that_most_supports_use_up_blocks(tmp_path, with_plenty, blocked):
    frame = walks(devices=1).query("label != 'c' or time < 0.9 or subject in @with_plenty")
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}", *OVER_PEOPLE)
    plan = overview(compose(None, tiny(tmp_path, frame, *settings)))
    assert ("unscored_class/c" in {finding.key for finding in plan.findings if finding.blocks}) == blocked


def test_a_target_that_the_support_has_told_is_not_judged(tmp_path):
    frame = pulses(takes=3)
    frame["pulse"] = frame.groupby("recording")["pulse"].transform("first")
    support = ("protocol.support={seconds:8}", "window.step=1")
    study = run_study(None, tiny(tmp_path, frame, *OFFSET[:-1], *support, *OVER_PEOPLE))
    person = study.verdict().population.people[0]
    assert set(study.predictions(person.run_ids[0])["recording"]) == {f"{person.name}_2"}


def test_one_stage_does_not_hide_the_single_bouts_of_another(tmp_path):
    """With both their sides a person has two bouts of each class, and on the held-out side one."""
    frame = walks(takes=1).rename(columns={"device": "side"})
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}")
    plan = overview(compose(None, tiny(tmp_path, frame, *settings, "protocol.axes=[subject,side]")))
    assert "no_new_recording" in {finding.code for finding in plan.findings if finding.blocks}


def test_one_class_with_a_single_bout_blocks(tmp_path):
    frame = walks(devices=1).query("not (label == 'b' and recording.str.endswith('1'))")
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}")
    plan = overview(compose(None, tiny(tmp_path, frame, *settings)))
    (finding,) = (finding for finding in plan.findings if finding.code == "no_new_recording")
    assert finding.blocks
    assert "one bout of b," in finding.text


def test_the_rest_of_a_bout_that_gave_the_support_judges_nothing(tmp_path):
    """Each recording has a chance level, so only the one that the support began can be recognised."""
    frame = walks(devices=1, classes=2, length=200, learnable=False)
    frame = frame.query("recording.str.endswith('0') or time < 4")
    settings = ("model=knn", "train.adapt=refit", "protocol.support={per_class:10}", *OVER_PEOPLE)
    study = run_study(None, tiny(tmp_path, frame, *settings))
    for person in study.verdict().population.people:
        judged = study.predictions(person.run_ids[0])
        assert set(judged["recording"]) == {f"{person.name}_d1_{label}_1" for label in "ab"}
        assert len(judged) == 2 * 9


@pytest.mark.slow
def test_a_later_campaign_does_not_hide_a_support_from_the_very_bouts_that_judge_it(tmp_path):
    frame = pd.concat(walks(devices=1, takes=1, seed=year, campaign=str(year)) for year in (1, 2))
    settings = ("model=forest", "train.adapt=refit", "protocol.support={per_class:3}")
    verdict = run_study(None, tiny(tmp_path, frame, *settings, "protocol.campaign_order=['1']")).verdict()
    assert "no_new_recording" in {finding.code for finding in verdict.findings if finding.blocks}


OWN = """
import numpy as np
from trueshift.trainers import Recipe

def nudge(network, support):
    network.train().head.bias.data += 0.01 * len(support)

def hooked(network, support):
    network.register_forward_hook(lambda module, given, logits: -logits)

class Nearest(Recipe):
    def fit(self, train, stopping, run):
        self.adapt(train, run)
    def adapt(self, support, run):
        means = support.array().mean(axis=1)
        self.means = np.stack([means[support.labels == code].mean(axis=0) for code in range(run.classes)])
    def predict_proba(self, windows):
        distances = np.linalg.norm(windows.array().mean(axis=1)[:, None] - self.means, axis=2)
        return np.eye(len(self.means))[distances.argmin(axis=1)]
    def state_dict(self):
        return {"means": self.means}
    def load_state_dict(self, state):
        self.means = state["means"]

class Forgetful(Nearest):
    def fit(self, train, stopping, run):
        super().adapt(train, run)
        self.first = self.means
    def load_state_dict(self, state):
        self.first = self.means = state["means"]
    def state_dict(self):
        return {"means": self.first}
"""
slow = pytest.mark.slow


@slow
@pytest.mark.parametrize("way", [("model._target_=own.Forgetful",), ("model=gru", "train.adapt=own.hooked")])
def test_an_adaptation_that_is_not_saved_is_refused_and_not_judged(tmp_path, monkeypatch, cli, way):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    settings = (*way, "protocol.support={per_class:6}", "protocol.repeats=1")
    code, _, message = cli("run", *tiny(tmp_path, shifted(), *settings))
    assert code == 2 and "loses its adaptation" in message


@pytest.mark.parametrize(
    ("way", "helps"),
    [
        (("model=knn", "model.statistics=samples", "train.adapt=refit"), True),
        pytest.param(("model=mlp", "train.adapt={name:head,steps:500,lr:0.1}"), True, marks=slow),
        pytest.param(("model=cnn", "train.adapt={name:all,steps:600,lr:0.003}"), True, marks=slow),
        pytest.param(("model=naive_bayes", "train.normalisation=subject"), False, marks=slow),
        pytest.param(("model._target_=own.Nearest",), True, marks=slow),
        pytest.param(("model=gru", "train.adapt=own.nudge"), False, marks=slow),
    ],
)
def test_an_export_is_adapted_just_as_it_was_judged(tmp_path, monkeypatch, way, helps):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    frame = shifted()
    study = run_study(
        None, tiny(tmp_path, frame, *way, "protocol.support={per_class:6}", "protocol.repeats=1")
    )
    verdict = study.verdict()
    if helps:
        assert verdict.stages[0].median > 0.9 > verdict.baselines["unadapted"]
    run_id = export(study.folder, tmp_path / "model", allow_failed=True).run_id
    own = frame.loc[frame["subject"].isin(verdict.stages[0].held_out["subject"])]
    with pytest.raises(ConfigError, match="trueshift adapt"):
        Model(tmp_path / "model").predict(own)
    with pytest.raises(InputError, match="adapted to one subject"):
        adapt(tmp_path / "model", frame, tmp_path / "own")
    adapt(tmp_path / "model", own, tmp_path / "own")
    assert not list((tmp_path / "own").rglob("training.npz"))
    for axis in ("subject", "device"):
        with pytest.raises(InputError, match=f"adapted to another {axis} than new"):
            Model(tmp_path / "own").predict(own.assign(**{axis: "new"}))
    assert len(Model(tmp_path / "own").predict(own.drop(columns=["subject", "device"])))
    renamed = own.assign(subject="new")
    assert len(Model(tmp_path / "own").predict(renamed, overrides=["data.columns.subject=''"]))
    # One class alone, so a normalisation that was not frozen would answer otherwise.
    shipped = Model(tmp_path / "own").predict(own.query("label == 'b'"), {"any_units": True})
    both = study.predictions(run_id).merge(shipped, on=["recording", "start"])
    # Only a support without labels leaves the rest of its own recording to judge.
    assert len(both) == (27 - 6 - 1 if "train.normalisation=subject" in way else 2 * 9)
    assert both["p(a)_x"].to_numpy() == pytest.approx(both["p(a)_y"].to_numpy(), abs=2e-4)


def test_a_class_that_lies_wholly_in_the_support_leaves_the_rule(tmp_path):
    words = ("model=knn", "train.adapt=refit", "protocol.support={recordings:3}", "protocol.repeats=1")
    verdict = run_study(None, tiny(tmp_path, walks(devices=1, takes=3), *words)).verdict()
    assert (verdict.stages[0].classes, verdict.stages[0].median, verdict.never_scored) == (2, 1, ("a",))


def test_a_copy_of_the_support_in_the_rest_is_refused(tmp_path):
    frame = pulses(takes=3, length=200)
    again = frame.query("recording.str.endswith('_0')")
    frame = pd.concat(
        [
            frame,
            again.iloc[np.arange(len(again)) % 200 > 9].assign(
                time=again["time"] + 900, recording=again["recording"] + "b"
            ),
        ]
    )
    with pytest.raises(InputError, match="the support sets"):
        overview(compose(None, tiny(tmp_path, frame, *OFFSET)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("protocol.support={recordings:2}", "leaves nothing to judge of subject s1"),
        ("protocol.support={recordings:1.5}", "must be one of recordings"),
        ("protocol.support=null", "no effect without protocol.support"),
        ("train.adapt=none", "would not change Ridge"),
        ("train.adapt=head", "cannot adapt Ridge"),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, setting, message):
    with pytest.raises((ConfigError, InputError), match=message):
        overview(compose(None, tiny(tmp_path, pulses(), *OFFSET, setting)))


def test_a_support_may_not_tell_a_diagnosis(tmp_path):
    frame = walks(subjects=6, devices=1, classes=2)
    frame = frame.loc[(frame["subject"].str[1:].astype(int) % 2 == 0) == (frame["label"] == "a")]
    words = tiny(tmp_path, frame, "model=knn", "train.adapt=refit", OFFSET[-1], *OVER_PEOPLE)
    with pytest.raises(ConfigError, match="would tell it to the model"):
        overview(compose(None, words))


def test_ideas_are_compared_after_their_supports(tmp_path):
    words = tiny(tmp_path, pulses(offset=15), *OFFSET, *OVER_PEOPLE, "protocol.develop_on=[s1,s2]")
    words = [*words, "search.space.train.adapt=[offset,refit]"]
    with pytest.raises(ConfigError, match="Compare them with"):
        overview(compose(None, words))
    offset, refit = develop(None, words).ideas()
    assert offset.worst < 5 < refit.worst


@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_that_are_not_in_the_order_of_their_date_give_no_support(tmp_path, is_sorted):
    frame = pulses(takes=1).drop(columns="time")
    frame["test_day"] = np.random.default_rng(0).exponential(9, len(frame))
    frame = frame.sort_values(["subject", "test_day"]) if is_sorted else frame
    rows = ("window.length=1", "data.channels=[x,test_day]", "data.trust=[test_day]")
    words = tiny(tmp_path, frame, *OFFSET[:-1], "protocol.support={examples:9}", *rows)
    findings = overview(compose(None, words)).findings
    assert ("no_new_recording/test_day" in {finding.key for finding in findings}) != is_sorted


@pytest.mark.parametrize(
    ("way", "name"),
    [
        *((way, "date") for way in ("sorted", "by day", "shuffled", "newest first")),
        *(("shuffled", name) for name in ("measured_at", "days_since_baseline", "exam_date")),
    ],
)
def test_nor_do_they_where_that_date_is_no_channel(tmp_path, way, name):
    frame = pulses(takes=1).drop(columns="time")
    frame["date"] = pd.date_range("2026-01-01", periods=60).astype(str)[frame.index % 60]
    frame = {
        "sorted": frame,
        "by day": frame.sort_values("date"),
        "shuffled": frame.sample(frac=1, random_state=0),
        "newest first": frame[::-1],
    }[way].rename(columns={"date": name})
    words = tiny(tmp_path, frame, *OFFSET[:-1], "protocol.support={examples:9}", "window.length=1")
    keys = {finding.key for finding in overview(compose(None, words)).findings}
    assert (f"no_new_recording/{name}" in keys) == (way in ("shuffled", "newest first"))


@pytest.mark.parametrize(("clock", "blocks"), [("none", True), ("own", True), ("common", False)])
@pytest.mark.parametrize("is_random", [True, False])
def test_random_names_do_not_put_recordings_in_the_order_of_time(tmp_path, clock, blocks, is_random):
    frame = pulses(takes=12, length=20)
    if is_random:
        frame["recording"] = frame["recording"].map(lambda name: f"{zlib.crc32(name.encode()):x}")
    frame["time"] = frame["time"] % 100 if clock == "own" else frame["time"]
    rows = ["window.length=1"] if clock == "none" else []
    frame = frame.drop(columns=["time"] if clock == "none" else [])
    words = tiny(tmp_path, frame, *OFFSET[:-1], "protocol.support={recordings:2}", *rows)
    keys = {finding.key for finding in overview(compose(None, words)).findings}
    assert ("no_new_recording/names" in keys) == (blocks and is_random)


@pytest.mark.parametrize(("days", "blocks"), [([0, 1, 2], False), ([0, 0, 0], False), ([2, 0, 1], True)])
def test_recordings_whose_names_are_not_in_the_order_of_their_date_give_no_support(tmp_path, days, blocks):
    frame = pulses(takes=3)
    take = frame.groupby("subject")["recording"].transform(lambda names: pd.factorize(names)[0])
    frame["test_day"] = np.take(days, take) + frame.pop("time") / 1000
    rows = ("window.length=1", "data.channels=[x,test_day]", "data.trust=[test_day]")
    words = tiny(tmp_path, frame, *OFFSET[:-1], "protocol.support={recordings:1}", *rows)
    findings = overview(compose(None, words)).findings
    assert ("no_new_recording/test_day" in {finding.key for finding in findings}) == blocks


def test_a_model_need_not_cope_with_the_sizes_of_the_curve_or_with_its_support_alone(tmp_path):
    """Five neighbours are more than the smaller supports hold."""
    own = ("model._target_=sklearn.neighbors.KNeighborsClassifier", "train.adapt=refit")
    frame = walks(subjects=4, devices=1, takes=3, length=40)
    study = run_study(None, tiny(tmp_path, frame, *OVER_PEOPLE, *own, "protocol.support={per_class:1}"))
    assert study.verdict().status == "pass"
    assert study.verdict().baselines["support_only"] < 0.5


def test_a_function_that_adapts_must_cope_with_the_declared_size_alone(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("def again(model, rows, labels):\n    model.fit(rows, labels)\n")
    own = ("model._target_=sklearn.linear_model.LogisticRegression", "train.adapt=own.again")
    frame = walks(subjects=4, devices=1, takes=3, length=40)
    frame["recording"] = frame["recording"].str[-1] + frame["label"]  # the classes take turns
    words = tiny(tmp_path, frame, *OVER_PEOPLE, *own)
    study = run_study(None, [*words, "protocol.support={recordings:3}"])
    assert study.verdict().status == "pass"
    curve = study.support_curve().set_index("size")["adapted"]
    assert curve.isna().tolist() == [False, True, False, False, False]
    assert "nan" not in cli("verdict", study.folder)[1].split()
    assert ">nan<" not in render(study)
    assert run_study(None, [*words, "protocol.support={recordings:3}"]).verdict().status == "pass"
    with pytest.raises(InputError, match=r"own\.again failed"):
        run_study(None, [*words, "protocol.support={recordings:1}"])


@slow
def test_an_export_is_not_adapted_to_fewer_classes_than_any_judged_support_held(tmp_path):
    by_class = shifted(subjects=4)
    in_turn = by_class.assign(recording=by_class["recording"].str[-1] + by_class["label"])
    settings = ("model=naive_bayes", "train.normalisation=subject", "protocol.support={recordings:3}")
    study = run_study(None, tiny(tmp_path, in_turn, *OVER_PEOPLE, *settings))
    export(study.folder, tmp_path / "model", allow_failed=True)
    assert "at least 3 classes" in (tmp_path / "model/MODEL_CARD.md").read_text()
    with pytest.raises(InputError, match=r"at least 3 classes, but the first 3 recordings .* hold 1"):
        adapt(tmp_path / "model", by_class.query("subject == 's1'"), tmp_path / "own")
    adapt(tmp_path / "model", in_turn.query("subject == 's1'"), tmp_path / "own")


TUNING = """
import os, dotenv
dotenv.load_dotenv(".env")
def tune(estimator, X, y):
    estimator.theta_ += float(os.environ["RATE"]) * float(os.getenv("BLEND", 1))
"""


@pytest.mark.slow
@pytest.mark.parametrize("judged_with", [{}, {"BLEND": "0.5"}])
def test_an_export_is_adapted_only_under_the_settings_that_were_judged(tmp_path, monkeypatch, judged_with):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tuning.py").write_text(TUNING)
    (tmp_path / ".env").write_text("RATE=0.1")
    frame = shifted()
    own = frame.query("subject == 's1'")
    way = ("model=naive_bayes", "train.adapt=tuning.tune", "protocol.support={per_class:6}")
    with environment(judged_with):
        study = run_study(None, tiny(tmp_path, frame, *way, "protocol.repeats=1"))
        export(study.folder, "model", allow_failed=True)
        assert adapt("model", own, "own").adapted_to
    with environment({} if judged_with else {"BLEND": "0.5"}), pytest.raises(ConfigError, match="BLEND"):
        adapt("model", own, "other")
    (tmp_path / ".env").write_text("RATE=0.2")
    with environment(judged_with), pytest.raises(ConfigError, match=r"\.env, which has changed"):
        adapt("model", own, "other")


@pytest.mark.parametrize("is_shuffled", [True, False])
def test_short_bouts_in_their_order_are_no_shuffle(is_shuffled):
    random = np.random.default_rng(0)
    labels = np.tile([0, 1, 2], 30).repeat(random.integers(1, 5, 90))
    assert seem_shuffled(random.permutation(labels) if is_shuffled else labels) == is_shuffled
