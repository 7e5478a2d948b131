"""What is decided, shown or refused before anything trains."""

import json

import numpy as np
import pandas as pd
import pytest
from recordings import shared, tiny, walks

from trueshift.orchestrator import run_study
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.planning import Outline, overview
from trueshift.orchestrator.search import Space
from trueshift.orchestrator.work.dataset import Dataset, load_table
from trueshift.trainers.recipes import trainer_for

BROKEN = """
from torch import nn

class Raises(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, windows):
        return 1 / 0

class WrongShape(nn.Linear):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)

def short(samples):
    return samples[1:]
"""


def test_plan_shows_the_study_and_writes_nothing(cli, tmp_path):
    settings = tiny(tmp_path, pd.concat([walks(campaign="9"), walks(seed=1, campaign="10")]))
    code, out, _ = cli("plan", *settings, "--json", "search.space.model.hidden=[4,8]")
    plan = json.loads(out)
    assert code == 0 and [path.name for path in tmp_path.iterdir()] == ["walks.parquet"]
    assert (plan["samples"], plan["sequences"], plan["runs"]) == (4320, 72, 2 * 4 + 2 * 3)
    assert (plan["training_samples"], plan["training_sequences"]) == (2160, 36)
    assert (plan["channels"], plan["classes"]) == (["x", "y", "z"], ["a", "b", "c"])
    assert plan["groups"] == {"device": ["d1", "d2"], "subject": ["s1", "s2", "s3"], "campaign": ["9", "10"]}
    assert plan["stages"] == ["random", "cross_device", "cross_subject", "cross_time"]


def test_plan_warns_of_a_class_on_one_side_and_keeps_names_as_text(cli, tmp_path):
    frame = walks().replace({"label": {"c": "[bold]c"}}).query("not (device == 'd1' and label == '[bold]c')")
    code, out, _ = cli("plan", *tiny(tmp_path, frame))
    assert code == 0 and "Only the training side has the classes [bold]c" in out


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["train.lrr=1"], ["train.lrr", "train.lr?"]),
        (["data.channels=[x,w]"], ['"w"']),
        (["data.path=absent.csv"], ["absent.csv"]),
        (["protocol.axes=[site]"], ["site"]),
        (["protocol.holdout.subject=[s4]"], ['"s4"', "s1, s2 and s3"]),
        (["protocol.holdout.subject=[s1,s2,s3]"], ["not all"]),
        (["protocol.holdout.campaign=[1]"], ["no campaign column"]),
        (["window.length=61"], ["61", "60 samples"]),
        (["search.space.window.length=[8,61]"], ["61"]),
        (["data.label_map.*={b:a,c:a}"], ['only the class "a"']),
        (["protocol.k=5"], ["k is 5", "between 1 and 3"]),
        (["protocol.select_on=random"], ["never selects"]),
        (["protocol.repeats=150000"], ["limit is 200,000"]),
        (["protocol.neighbours.order=[a,q]"], ["names q"]),
        (["cluster.gpus=99"], ["cluster.gpus is 99"]),
        (["model._target_=absent.Net"], ["no absent.py"]),
        (["model._target_=os.getcwd"], ["neither a torch.nn.Module"]),
        (["model._target_=broken.Raises"], ['/broken.py", line 9', "return 1 / 0", "ZeroDivisionError"]),
        (["model._target_=broken.WrongShape"], ["(32, 8, 3)", "(32, 3)"]),
        (["features._target_=broken.short"], ["a row for each sample"]),
    ],
    ids=lambda value: value[0],
)
def test_bad_input_gets_one_message_and_no_study(cli, tmp_path, monkeypatch, settings, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.py").write_text(BROKEN)
    code, out, err = cli("run", *tiny(tmp_path), *settings)
    progress, _, message = err.partition("error: ")
    assert (code, out) == (2, "") and "error: " not in message
    assert "Reading the recordings.\nChecking the splits and the models.\n".startswith(progress), err
    assert all(word in message for word in words), err
    assert not (tmp_path / "study").exists()


def test_a_rotated_group_or_a_campaign_without_a_window_is_refused_before_training(cli, tmp_path):
    short = walks().query("subject != 's3' or time < 0.5")
    code, _, err = cli("run", *tiny(tmp_path, short, "protocol.axes=[device]", "protocol.rotate=[subject]"))
    assert code == 2 and "cannot hold out subject s3" in err
    code, _, err = cli(
        "run", *tiny(tmp_path, pd.concat([walks(campaign="1"), walks(length=5, campaign="2")]))
    )
    assert code == 2 and "campaign 2 has 5 samples" in err
    assert not (tmp_path / "study").exists()


def test_a_rotation_meets_the_leak_guards(cli, tmp_path):
    """The one stage holds out a device, so only the rotation sets these two people against each other."""
    frame, only = walks(length=200), ["protocol.axes=[device]", "protocol.holdout.device=[d1]"]
    excerpt = frame.query("recording == 's2_d2_a_0' and time > 0").assign(subject="s3", recording="again")
    settings = tiny(tmp_path, pd.concat([frame, excerpt]), *only)
    assert cli("plan", *settings)[0] == 0
    code, _, err = cli("run", *settings, "protocol.rotate=[subject]")
    assert code == 2 and "again" in err and "s2_d2_a_0" in err and not (tmp_path / "study").exists()

    settings = tiny(tmp_path, frame.replace({"subject": {"s2": "S1"}}), *only, "protocol.rotate=[subject]")
    config = compose(None, settings)
    found = {
        fold.held_out["subject"]: "two_spellings" in {one.code for one in fold.findings}
        for fold in Outline.of(config, load_table(config)).declaration.rotations
    }
    assert found == {("S1",): True, ("s1",): True, ("s3",): False}


def searched(tmp_path, *settings):
    config = compose(None, tiny(tmp_path, None, *settings))
    found = Space(config, Dataset.of(config, load_table(config)))
    return [trainer_for(configuration).hyperparameters() for _, configuration in found]


def test_a_grid_over_families_has_each_configuration_once(tmp_path):
    found = searched(tmp_path, "search.space={model.name:[lstm,forest],model.hidden:[4,8],model.trees:[5]}")
    assert sorted((one["model.name"], one.get("model.hidden", 0)) for one in found) == [
        ("forest", 0),
        ("lstm", 4),
        ("lstm", 8),
    ]


def test_a_condition_limits_a_key(tmp_path):
    found = searched(
        tmp_path, "search.space={model.layers:[1,2],model.dropout:{values:[0.1,0.2],when:{model.layers:2}}}"
    )
    assert [(one["model.layers"], one["model.dropout"]) for one in found] == [(1, 0), (2, 0.1), (2, 0.2)]


def test_a_larger_budget_extends_a_random_search(tmp_path):
    space = [
        "search=random",
        "search.space={train.lr:{low:1e-4,high:0.1,log:true},model.hidden:{low:4,high:6}}",
    ]
    few, many = (searched(tmp_path, *space, f"search.budget={budget}") for budget in (5, 60))
    assert many[:5] == few != searched(tmp_path, *space, "search.budget=5", "search.seed=1")
    assert {one["model.hidden"] for one in many} == {4, 5, 6}
    assert 10 < sum(one["train.lr"] < 1e-3 for one in many) < 30  # a third, on a log scale
    assert len(searched(tmp_path, "search=random", "search.space.model.hidden=[4,8]")) == 2


def test_tpe_plans_no_more_than_its_space_holds(cli, tmp_path):
    settings = tiny(tmp_path, None, "search=tpe", "search.space.model.hidden=[4,8]", "protocol.repeats=0")
    assert json.loads(cli("plan", *settings, "--json")[1])["runs"] == 2 * 4


def test_the_demo_reads_the_watch_recordings(cli, tmp_path):
    plan = json.loads(cli("plan", "example=watch", f"study={tmp_path}", "--json")[1])
    assert (plan["samples"], len(plan["classes"]), plan["runs"]) == (244_102, 7, 8 * 3 + 2 * 59)
    assert (plan["stages"], plan["select_on"]) == (["random", "cross_subject", "cross_side"], "cross_subject")
    assert [one for one in plan["findings"] if one["blocks"]] == []


@pytest.mark.parametrize(
    ("example", "data"), [("phones", "tyrex_phones"), ("corridors", "uji_mag"), ("emg", "emg_30days")]
)
@pytest.mark.slow
def test_the_examples_on_public_recordings_plan(cli, tmp_path, example, data):
    code, out, _ = cli(
        "plan", f"example={example}", f"data.path={shared(data)}", f"study={tmp_path}", "--json"
    )
    assert code == 0 and json.loads(out)["configurations"] == 24
    assert [one for one in json.loads(out)["findings"] if one["blocks"]] == []


def test_doubts_and_give_aways_reach_the_declaration(tmp_path, cli):
    frame = walks(devices=1, takes=4).replace({"subject": {"s2": "S1"}})
    settings = tiny(tmp_path, frame, "protocol.holdout.subject=[s1]")
    assert any("cannot pass" in one for one in json.loads(cli("plan", *settings, "--json")[1])["warnings"])
    config = compose(None, settings)
    declared = Outline.of(config, load_table(config)).declaration
    assert [one.code for one in declared.structural[0].findings if one.blocks] == ["two_spellings"]
    assert ("telling_channel", False) in [(one.code, one.blocks) for one in declared.findings]


def test_copied_rows_are_sought_where_only_some_models_get_longer_windows(tmp_path):
    frame = walks(devices=1).drop(columns="time")
    copies = frame.query("subject == 's2'").sample(40, random_state=0).assign(subject="s1")
    space = {
        "model.name": ["forest", "lstm"],
        "window.length": {"values": [8], "when": {"model.name": "lstm"}},
    }
    settings = tiny(tmp_path, pd.concat([frame, copies]))[:3]
    config = compose({"window": {"length": 1}, "search": {"space": space}}, settings)
    declared = Outline.of(config, load_table(config)).declaration
    assert any("exact copies" in one.text and one.blocks for one in declared.structural[0].findings)


def test_the_default_split_trains_on_half_unless_a_study_has_declared_another(tmp_path):
    sizes = {"p1": 220, "p2": 90, "p3": 12, "p4": 4, "p5": 4, "p6": 3, "p7": 3}
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(336, 3)), columns=["x", "y", "z"])
    frame["device"] = np.repeat(list(sizes), list(sizes.values()))
    frame["label"] = np.where(frame.index < 310, frame.index % 4, frame.index % 2)
    settings = tiny(tmp_path, frame, "window.length=1", "window.step=1")
    settings = [one for one in settings if not one.startswith("train.")] + ["model=naive_bayes"]
    fair = overview(compose(None, settings)).splits[-1]
    assert (fair.held_out, fair.windows["train"]) == ({"device": ("p2",)}, 234)
    with pytest.MonkeyPatch.context() as patch:  # as the earlier release chose
        patch.setattr("trueshift.trainers.data.splits.design._FAIR", 0)
        run_study(None, settings)
    kept = overview(compose(None, settings))
    assert (kept.splits[-1].held_out, kept.splits[-1].windows["train"], kept.runs) == (
        {"device": ("p1",)},
        104,
        0,
    )
