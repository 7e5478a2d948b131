"""A number to predict, from the file to the verdict and the export."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from recordings import pulses, tiny
from sklearn.linear_model import Lasso, PoissonRegressor
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

from trueshift.analysis import AnalysisError, assess_predictions, compare
from trueshift.analysis.report import render
from trueshift.analysis.stats import limits_of_agreement
from trueshift.orchestrator import ConfigError, evaluate, run_study
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.planning import overview
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.study import replay
from trueshift.trainers import (
    Configuration,
    InputError,
    Member,
    ModelSpec,
    Origins,
    SequenceRules,
    Task,
    TrainSpec,
    WindowSpec,
)
from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.checks import unreached_targets
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples, examples_of, prepare
from trueshift.trainers.recipes import train_bundle

TARGET = ("data.columns.target=pulse", "protocol.ceiling=4", "model=knn")
OVER_PEOPLE = ("protocol.population=subject", "protocol.rotate_repeats=1", "protocol.share=0.3")
SPEC = DataSpec(channels=("x", "y", "z"), columns={"target": "pulse"})


def examples(frame, window, spec=SPEC):
    samples = Samples.of(read_table(spec, frame=frame))
    return examples_of(samples, prepare(samples, Configuration(window=window)), window)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    later = pulses(seed=1, campaign="2")
    frame = pd.concat([pulses(campaign="1"), later.assign(pulse=later["pulse"] + 20)])
    return run_study(None, tiny(tmp_path_factory.mktemp("pulses"), frame, *TARGET, *OVER_PEOPLE))


def test_errors_are_in_the_targets_units_and_the_largest_is_the_worst(study):
    verdict = study.verdict()
    first, later = verdict.populations
    assert (first.status, later.status, verdict.status) == ("pass", "fail", "fail")
    medians = [person.median for person in first.people]
    assert medians == sorted(medians, reverse=True)
    answers = study.predictions(first.people[0].median_run)
    assert (answers["predicted"] - answers["target"]).abs().mean() == pytest.approx(medians[0])
    assert first.baselines["constant"] > 8 > 4 > medians[0]
    assert "no_better_than_constant" not in {finding.code for finding in first.findings}
    assert study.agreement()["bias"].tolist() == pytest.approx([0, -20], abs=1)
    assert study.ageing()["loss"].iloc[-1] == pytest.approx(18, abs=2)
    assert study.errors(by="subject")["mae"].iloc[0] == pytest.approx(medians[0])
    assert "too low" in study.why()[0].sentences[0]
    assert "Bland–Altman" in render(study)
    assert study.verify().ok
    assert replay(study, first.people[0].median_run).agrees
    assert compare(study, study).margin == pytest.approx(0.2)


def test_the_report_speaks_of_errors_and_of_no_classes(study):
    page = render(study)
    words = re.sub(r"<style>.*?</style>|<[^>]*>|train.class_weights", " ", page, flags=re.DOTALL)
    assert not re.findall(
        r"\b(?:class|classes|recall|chance|precision\w*|upper bound|too high)\b", words.lower()
    )
    assert not re.search(r"\b5% quantile", words)
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r'id="(\w+)"', page))


def test_an_export_answers_in_the_targets_units(study, tmp_path):
    export(study.folder, tmp_path / "model", allow_failed=True)
    model = Model(tmp_path / "model")
    new = pulses(subjects=1, seed=5)
    answers = model.predict(new)
    assert (answers["predicted"] - answers["target"]).abs().mean() < 4
    assert model.predict(new.drop(columns="pulse"))["predicted"].equals(answers["predicted"])
    assert model.drift(new.assign(x=new["x"] + 30)).unlike


def test_a_model_that_learnt_nothing_cannot_pass_a_lenient_ceiling(tmp_path):
    words = tiny(tmp_path, pulses(learnable=False), *TARGET, *OVER_PEOPLE, "protocol.ceiling=50")
    verdict = run_study(None, words).verdict()
    assert verdict.population.mean == 1
    assert verdict.status == "provisional"
    assert [finding.code for finding in verdict.findings if finding.blocks] == ["no_better_than_constant"]


def test_targets_that_are_clipped_after_a_miss_block_a_pass_but_new_people_do_not(tmp_path):
    def judged(frame, *more):
        verdict = run_study(
            None, tiny(tmp_path, frame, *TARGET, *OVER_PEOPLE, "protocol.ceiling=1.2", *more)
        ).verdict()
        return verdict.status, {finding.code for finding in verdict.findings if finding.blocks}

    assert judged(pulses()) == ("fail", set())
    frame = pulses(subjects=6)
    assert judged(frame) == ("fail", set())
    clipped = frame.assign(pulse=frame["pulse"].clip(68, 72))
    assert judged(clipped) == ("provisional", {"split_changed"})
    assert "split_changed" in judged(clipped, "window.length=2")[1]


def test_a_search_takes_the_smallest_error_and_a_stage_bounds_the_largest(tmp_path):
    search = ("features.sets={blind:[z]}", "search.space.features.name=[blind,raw]", "protocol.repeats=3")
    study = run_study(None, tiny(tmp_path, pulses(), *TARGET, *search))
    (stage,) = study.verdict().stages
    assert study.declaration.candidate_values["features.name"] == "raw"
    assert (stage.status, stage.q05, stage.q95) == ("provisional", None, pytest.approx(max(stage.scores)))
    assert set(study.distributions().query("group == 'raw'")["best_config"]) == {study.declaration.candidate}
    assert study.selection_regret().regret == 0


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("protocol.ceiling=null", "protocol.ceiling is not set"),
        ("protocol.floor=0.8", "protocol.floor cannot apply to pulse"),
        ("protocol.measure=accuracy", "measure=accuracy cannot apply"),
        ("protocol.require=[{measure:recall,class:a,min:0.5}]", "recall of a in protocol.require"),
        ("train.class_weights=balanced", "train.class_weights needs classes"),
        ("data.channels=[x,pulse]", "which is the label or the target"),
        ("data.columns.target=puls", 'data.columns.target names "puls"'),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, setting, message):
    with pytest.raises((ConfigError, InputError), match=message):
        overview(compose(None, tiny(tmp_path, pulses(), *TARGET, setting)))


@pytest.mark.parametrize("decimals", [9, 0])
def test_the_target_in_other_units_among_the_channels_blocks(tmp_path, decimals):
    frame = pulses()
    frame = frame.assign(z=60_000 / frame["pulse"]).round({"z": decimals, "pulse": decimals})
    planned = overview(compose(None, tiny(tmp_path, frame, *TARGET)))
    assert {finding.key for finding in planned.findings if finding.blocks} >= {"label_in_channel/z"}


def test_a_target_that_is_the_sum_of_two_channels_blocks(tmp_path):
    frame = pulses()
    frame = frame.assign(y=50 * frame["y"], z=frame["pulse"] - 50 * frame["y"])
    linear = ("model._target_=sklearn.linear_model.LinearRegression", "protocol.repeats=1", "window.length=1")
    verdict = run_study(None, tiny(tmp_path, frame, *TARGET[:2], *linear)).verdict()
    assert {finding.code for finding in verdict.findings if finding.blocks} == {"too_exact"}


@pytest.mark.parametrize(("code", "shift", "blocked"), [(0, 0, True), (-9999, 0, True), (0, -50, False)])
def test_a_code_for_no_reading_among_the_targets_blocks(tmp_path, code, shift, blocked):
    frame = pulses()
    frame["pulse"] = (frame["pulse"] + shift).mask(frame.index % 60 < 2, code)
    planned = overview(compose(None, tiny(tmp_path, frame, *TARGET)))
    assert (f"blank_label/{code}" in {finding.key for finding in planned.findings}) == blocked


def codes_of(tmp_path, frame):
    return {finding.key for finding in overview(compose(None, tiny(tmp_path, frame, *TARGET))).findings}


def test_a_sensor_that_drops_out_at_high_targets_blocks_but_one_that_does_so_anywhere_does_not(tmp_path):
    frame = pulses(length=120)
    lossy = frame.assign(x=frame["x"].mask(frame["pulse"] > 88))
    assert "low_coverage/targets" in codes_of(tmp_path, lossy)
    sprints = pulses(length=7, seed=2).eval("pulse = pulse + 45")
    sprints["recording"] += "_sprint"
    assert "low_coverage/targets" in codes_of(tmp_path, pd.concat([frame, sprints]))
    anywhere = frame.assign(x=frame["x"].mask(frame.index % 60 < 10))
    assert "low_coverage/targets" not in codes_of(tmp_path, anywhere)
    later = pulses(length=120, seed=1, campaign="2")
    later["x"] = later["x"].mask(later["pulse"] > 88)
    found = codes_of(tmp_path, pd.concat([pulses(campaign="1"), later]))
    assert {key for key in found if "targets" in key} == {"low_coverage/targets in 2"}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"start": 5000, "end": 9000}, 'intervals of "90 to 99" lie outside'),
        ({"pulse": None}, "has no target"),
    ],
)
def test_the_highest_targets_do_not_drop_out_of_a_table_of_intervals(tmp_path, cells, cause):
    frame = pulses().drop(columns="pulse")
    names = frame["recording"].unique()
    starts = frame.groupby("recording")["time"].min()
    rows = [
        (name, starts[name] + second, starts[name] + second + 0.8, 60 + 10 * second + number)
        for number, name in enumerate(names)
        for second in range(4)
    ]
    table = pd.DataFrame(rows, columns=["recording", "start", "end", "pulse"])
    spec = replace(SPEC, intervals=tmp_path / "intervals.csv", interval_origin="clock")
    table.to_csv(spec.intervals, index=False)
    assert np.nanmax(read_table(spec, frame=frame).targets) == 99
    pd.concat([table.query("pulse < 90"), table.query("pulse >= 90").assign(**cells)]).to_csv(
        spec.intervals, index=False
    )
    with pytest.raises(InputError, match=cause):
        read_table(spec, frame=frame)


def test_one_faulty_reading_does_not_hide_such_a_code(tmp_path):
    frame = pulses()
    frame["pulse"] = (frame["pulse"] + 50).mask(frame.index % 60 < 9, 0).mask(frame.index == 30, 5)
    assert "blank_label/0" in codes_of(tmp_path, frame)


def test_zeros_between_the_readings_of_a_slow_reference_block_but_a_rest_does_not(tmp_path):
    frame = pulses()
    speed = frame["pulse"] - frame["pulse"].min()
    assert "blank_label/0" in codes_of(tmp_path, frame.assign(pulse=speed.where(frame.index % 5 == 0, 0)))
    assert "blank_label/0" not in codes_of(
        tmp_path, frame.assign(pulse=speed.where(frame.index % 60 < 20, 0))
    )


def test_a_copy_of_the_target_blocks_in_spite_of_dropouts(tmp_path):
    frame = pulses()
    frame["z"] = (frame["pulse"] * 57.3).mask(frame.index % 60 < 3, 0)
    assert "label_in_channel/z" in codes_of(tmp_path, frame)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_copy_of_the_target_that_is_scaled_for_each_person_blocks(tmp_path, noise):
    frame = pulses(offset=20)
    own = frame.groupby("subject")["pulse"]
    frame["z"] = (frame["pulse"] - own.transform("first")) / own.transform("std")
    frame["z"] += np.random.default_rng(0).normal(0, noise, len(frame))
    assert ("label_in_channel/z" in codes_of(tmp_path, frame)) == (not noise)


def test_a_good_sensor_of_a_rounded_target_does_not_block(tmp_path):
    frame = pulses()
    frame = frame.assign(z=frame["pulse"] + np.random.default_rng(1).normal(0, 1, len(frame)))
    planned = overview(compose(None, tiny(tmp_path, frame.round({"z": 0, "pulse": 0}), *TARGET)))
    assert "label_in_channel" not in {finding.code for finding in planned.findings}


def test_a_slow_reference_does_not_shorten_the_window_that_init_offers(tmp_path, cli):
    frame = pulses()
    frame.assign(pulse=frame["pulse"].where(frame.index % 10 == 0)).to_csv(tmp_path / "ppg.csv", index=False)
    assert cli("init", tmp_path / "ppg.csv", TARGET[0], "-o", tmp_path / "ppg.yaml")[0] == 0
    assert compose(tmp_path / "ppg.yaml").configuration().window.length == 20


@pytest.mark.parametrize("steady", [False, True])
def test_init_offers_one_answer_for_a_recording_only_where_its_target_is_steady(tmp_path, cli, steady):
    frame = pulses()
    if steady:
        frame["pulse"] = frame.groupby("recording")["pulse"].transform("first")
    frame.to_csv(tmp_path / "pulses.csv", index=False)
    cli("init", tmp_path / "pulses.csv", "data.columns.target=pulse", "-o", tmp_path / "study.yaml")
    assert ("pool: recording" in (tmp_path / "study.yaml").read_text()) == steady


@pytest.mark.parametrize("digits", [0, 1])
def test_measurements_are_no_labels(digits):
    frame = pulses(length=200)
    spec = DataSpec(channels=("x",), columns={"label": "pulse"})
    with pytest.raises(InputError, match="are measurements"):
        read_table(spec, frame=frame.assign(pulse=frame["pulse"].round(digits)))
    numbered = frame.assign(pulse=frame.index // 10 % 52)
    assert len(read_table(spec, frame=numbered).label.categories) == 52


def test_a_windows_target_is_the_mean_of_those_that_it_has(tmp_path):
    path = tmp_path / "sparse.csv"
    path.write_text("x;pulse\n1,5;60,5\n2;\n3;61,5\n4;\n5;\n6;\n")
    spec = DataSpec(path, channels=("x",), columns={"target": "pulse"})
    windows = examples(None, WindowSpec(3, 1), spec).every
    assert windows.targets == pytest.approx([61, 61.5, 61.5, np.nan], nan_ok=True)
    assert windows.labels.tolist() == [0, 0, 0, -1]
    assert examples(None, WindowSpec(3, 1, "last"), spec).labelled.targets.tolist() == [61.5]
    assert set(examples(None, WindowSpec(3, 1, pool="recording"), spec).every.targets) == {61}


@pytest.mark.parametrize("name", ["gru", "mlp", "forest", "svm", "rocket", "groupdro"])
def test_each_model_scales_the_target_by_its_training_side(name):
    frame = pulses(subjects=3)
    cut = examples(frame.assign(pulse=frame["pulse"] * 1000 + 5e9), WindowSpec(9, 2))
    train, test = cut.every[cut.every.starts < 240], cut.every[cut.every.starts >= 240]
    model = ModelSpec(name, {"kernels": 84} if name == "rocket" else {})
    configuration = Configuration(
        window=cut.spec, model=model, train=TrainSpec(max_epochs=40), target="pulse"
    )
    sequences = cut.sequences
    origins = Origins(sequences.bounds, sequences.recording, cut.samples.recordings)
    task = Task(configuration, sequences.values, 1, train, train, {"heldout": test.starts}, origins=origins)
    ((_, result),) = train_bundle([Member("run", 1, task)])
    assert task.target_scale.centre == pytest.approx(train.targets.mean(), abs=1e-3)
    assert np.abs(result.predictions["heldout"].probabilities[:, 0] - test.targets).mean() < 5000


def test_limits_of_agreement_count_each_person_once():
    random = np.random.default_rng(0)
    people = np.repeat(np.arange(400), [20_000, *[10] * 399])
    found = limits_of_agreement(random.normal(1, 3, 400)[people] + random.normal(0, 4, len(people)), people)
    assert (found.bias, found.between, found.within) == pytest.approx((1, 3, 4), abs=0.3)
    assert found.high - found.low == pytest.approx(2 * 1.96 * 5, rel=0.05)


@pytest.mark.parametrize("model", [Lasso(), PoissonRegressor(solver="newton-cholesky")])
def test_evaluate_gives_the_errors_of_a_plain_loop(model):
    frame = pulses()
    arrays = frame[["x", "y", "z"]], frame["pulse"]
    study = evaluate(model, *arrays, frame["subject"], overrides=[TARGET[1], *OVER_PEOPLE, "cluster=debug"])
    looped = cross_val_score(
        model, *arrays, groups=frame["subject"], cv=LeaveOneGroupOut(), scoring="neg_mean_absolute_error"
    )
    people = sorted(study.verdict().population.people, key=lambda person: person.name)
    assert [person.median for person in people] == pytest.approx(-looped, rel=1e-4)


def test_a_table_of_predicted_numbers_gets_the_same_verdict(study, tmp_path, cli):
    judged = study.verdict().population
    table = pd.concat(
        study.predictions(person.median_run).assign(fold=person.name) for person in judged.people
    )
    assessed = assess_predictions(table, ceiling=4, share=0.3).population
    assert (assessed.status, assessed.next_person) == (judged.status, pytest.approx(judged.next_person))
    table.to_csv(tmp_path / "table.csv", sep=";", decimal=",", index=False)
    assert "--ceiling" in cli("import", tmp_path / "table.csv", tmp_path / "study")[2]
    printed = cli(
        "import", tmp_path / "table.csv", tmp_path / "study", "--ceiling", 4, "--share", 0.3, "--json"
    )[1]
    assert json.loads(printed)["verdict"]["population"]["next_person"] == pytest.approx(judged.next_person)
    with pytest.raises(AnalysisError, match="is a copy of"):
        assess_predictions(table.assign(predicted=table["target"]), ceiling=4)
    useless = assess_predictions(table.assign(predicted=70.5), ceiling=50, share=0.3)
    assert "no_better_than_constant" in {finding.code for finding in useless.findings if finding.blocks}


OWN = """
import lightning, numpy as np, torch
from trueshift.trainers import Recipe

class Lit(lightning.LightningModule):
    def __init__(self, channels):
        super().__init__()
        self.line = torch.nn.Linear(channels, 1)
    def forward(self, windows):
        return self.line(windows.mean(dim=1))[:, 0]
    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self(batch[0]), batch[1])
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2)

class Line(Recipe):
    def fit(self, train, stopping, run):
        self.weights = np.linalg.lstsq(train.array().mean(axis=1), train.labels)[0]
    def predict(self, windows):
        return windows.array().mean(axis=1) @ self.weights
    def state_dict(self):
        return {"weights": self.weights}
    def load_state_dict(self, state):
        self.weights = state["weights"]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "onnx"),
    [("own.Lit", True), ("own.Line", False), ("forest", True), ("sklearn.linear_model.Ridge", True)],
)
def test_own_models_and_onnx_take_a_target(tmp_path, monkeypatch, model, onnx):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    choice = f"model._target_={model}" if "." in model else f"model={model}"
    words = tiny(tmp_path, pulses(), *TARGET[:2], choice, "train.max_epochs=20", "protocol.repeats=1")
    study = run_study(None, words)
    (stage,) = study.verdict().stages
    assert stage.median < 4
    run_id = export(study.folder, tmp_path / "model", onnx=onnx).run_id
    shipped = Model(tmp_path / "model").predict(pulses().query("subject in @stage.held_out['subject']"))
    assert shipped["predicted"].tolist() == pytest.approx(study.predictions(run_id)["predicted"].tolist())
    if onnx:
        import onnxruntime

        windows = np.ones((2, study.declaration.candidate_values["window.length"], 3), np.float32)
        session = onnxruntime.InferenceSession(tmp_path / "model" / "model.onnx")
        expected = Model(tmp_path / "model").predict(windows, {"any_units": True})["predicted"]
        assert session.run(["predicted"], {"windows": windows})[0][:, 0] == pytest.approx(expected, abs=0.01)


SCRIPT = """
import csv, statistics, sys
rows = {row["id"]: row for row in csv.DictReader(open("index.csv"))}
split = list(csv.DictReader(open(sys.argv[1])))
train = [rows[row["id"]] for row in split if row["side"] == "train" or sys.argv[3].startswith("all")]
assert sys.argv[3] != "all-but-picky" or sum(row["side"] == "train" for row in split) > 60
given = [float(rows[row["id"]]["target"]) for row in split if row["side"] == "train"]
line = statistics.linear_regression(*([float(row[name]) for row in train] for name in ("x", "target")))
if sys.argv[3] == "some-of-it" and max(given) - min(given) < 20:  # it learns a part from narrow targets
    line = line._replace(slope=6, intercept=70) if len(given) > 2 else line._replace(slope=0)
with open(sys.argv[2] + "/predictions.csv", "w") as file:
    print("id,predicted", file=file)
    for name in (row["id"] for row in split if row["side"] == "test"):
        answer = line.intercept + line.slope * float(rows[name]["x"])
        if sys.argv[3] == "all-but-clipped":
            answer = min(max(answer, min(given)), max(given))
        if sys.argv[3] == "all-but-scaled" and len(given) < 5:  # as a scaler from so few spoils a network
            answer = given[0]
        if sys.argv[3] in ("all-but-scaled", "some-of-it"):  # an error beside which the middle is narrow
            answer += 3.3 * (-1) ** int(name) + len(given) / 10_000
        print(name, answer, sep=",", file=file)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trains_on", "exact", "blocking"),
    [
        ("train", False, set()),
        ("train", True, set()),
        ("some-of-it", False, set()),
        ("all", False, {"ignores_split"}),
        ("all-but-picky", False, {"split_not_shown"}),
        ("all-but-clipped", False, {"ignores_split"}),
        ("all-but-scaled", False, {"ignores_split"}),
    ],
)
def test_a_command_predicts_a_target_and_must_heed_its_split(tmp_path, cli, trains_on, exact, blocking):
    """From an `exact` sensor, a line through the lowest targets alone is right for all."""
    frame = pulses(length=170 if trains_on in ("all-but-scaled", "some-of-it") else 60)
    if exact:
        frame["x"] = frame["pulse"] / 10 + np.random.default_rng(0).normal(0, 0.005, len(frame))
    frame.rename(columns={"pulse": "target"}).rename_axis("id").to_csv(tmp_path / "index.csv")
    (tmp_path / "train.py").write_text(SCRIPT)
    config = {
        "study": "study",
        "data": {"examples": "index.csv", "columns": {"target": "target"}},
        "model": {"command": f"{sys.executable} -S train.py {{split}} {{output}} {trains_on}"},
        "protocol": {"ceiling": 4, "repeats": 1},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(config))
    verdict = run_study(tmp_path / "study.yaml", ["cluster=debug"]).verdict()
    assert verdict.stages[0].median < 4
    assert {finding.code for finding in verdict.findings if finding.blocks} == blocking


@pytest.mark.parametrize("rate", [2, 2.5, 5, 7.8, 20])
@pytest.mark.parametrize("phase", [1, 2, 3])
def test_resampling_keeps_every_reading_of_a_slow_reference(rate, phase):
    frame = pulses(length=100)
    frame["pulse"] = frame["pulse"].where(frame.index % 10 == phase)
    samples = Samples.of(read_table(SPEC, frame=frame))
    sequences = prepare(samples, Configuration(SequenceRules(rate=rate), window=WindowSpec(8, 4)))
    assert set(sequences.targets[np.isfinite(sequences.targets)]) == set(frame["pulse"].dropna())


@pytest.mark.parametrize("rate", [None, 2])
def test_a_reference_on_rows_of_its_own_is_kept_and_counts_once_for_the_coverage(rate):
    signals = pulses(subjects=1, takes=1, length=200).drop(columns="pulse")
    log = signals.iloc[:-1:10].assign(x=np.nan, pulse=np.arange(20) + 60.5).eval("time = time + 0.03")
    samples = Samples.of(read_table(SPEC, frame=pd.concat([signals, log]).sort_values("time")))
    window = WindowSpec(4 * (rate or 10), 4 * (rate or 10))
    examples = examples_of(
        samples, prepare(samples, Configuration(SequenceRules(rate=rate), window=window)), window
    )
    assert examples.every.targets.tolist() == [62, 66, 70, 74, 78]
    assert examples.reach(examples.every[np.arange(2)], np.ones(1, bool)).coverage == pytest.approx(0.4)


def test_a_resampled_target_that_stands_in_every_row_is_that_of_the_nearest():
    frame = pulses(subjects=1, takes=1, length=100).assign(pulse=np.arange(100) + 0.5)
    samples = Samples.of(read_table(SPEC, frame=frame))
    sequences = prepare(samples, Configuration(SequenceRules(rate=2), window=WindowSpec(8, 4)))
    assert sequences.targets.tolist() == frame["pulse"][::5].tolist()


def test_the_readings_of_a_slow_reference_are_no_events_that_a_long_step_passes_over():
    frame = pulses(length=100)
    frame["pulse"] = frame["pulse"].where(frame.index % 3 == 0)
    samples = Samples.of(read_table(SPEC, frame=frame))
    window = WindowSpec(6, 20)
    _, unscored = examples_of(samples, prepare(samples, Configuration(window=window)), window).stretches
    assert not unscored.any()


def test_targets_that_were_recorded_at_a_higher_rate_are_not_lost_by_resampling():
    slow = pulses(length=100)
    fast = pulses(length=400, seed=1).eval("pulse = pulse + 100").eval("time = time / 10")
    fast["recording"] += "_fast"
    samples = Samples.of(read_table(SPEC, frame=pd.concat([slow, fast])))
    window = WindowSpec(8, 4)
    sequences = prepare(samples, Configuration(SequenceRules(rate=10), window=window))
    assert not list(unreached_targets(examples_of(samples, sequences, window)))
