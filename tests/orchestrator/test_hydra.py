"""The habits of a Hydra user: defaults lists, interpolation, `~key`, `--cfg` and sweeps."""

import json
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from recordings import tiny

from trueshift.orchestrator import ConfigError
from trueshift.orchestrator.config import StudyConfig, compose, escaped
from trueshift.orchestrator.search.points import _grid
from trueshift.trainers import FAMILIES

FILES = {
    "config": """
defaults:
  - model: wide
  - train: quick
  - people: first
  - optional local: mine
  - _self_
root: ${oc.env:WALKS,/data}
study: studies/${model.name}
data: {path: "${root}/walks.csv"}
window: {length: 20, step: "${.length}"}
""",
    "model/wide": "name: cnn\nhidden: 128",
    "model/narrow": "defaults: [gru]\nhidden: 4",
    "model/own": "_target_: nets.Net\nwidth: ${window.length}",
    "people/first": "# The first visit.\n# @package protocol.holdout\nsubject: [007, no, José]",
    "people/second": "# @package protocol.holdout\nsubject: [010]",
    "experiment/night": "# @package _global_\ndefaults: [{override /model: forest}]\nprotocol: {repeats: 7}",
}


@pytest.fixture
def conf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (path := tmp_path / "conf" / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return tmp_path / "conf" / "config.yaml"


def model(config):
    found = config.configuration().model
    return found.name, found.params


def test_a_defaults_list_takes_the_users_groups_and_ours(conf, monkeypatch):
    monkeypatch.setenv("WALKS", "/mnt/007")
    config = compose(conf)
    assert model(config) == ("cnn", FAMILIES["cnn"] | {"hidden": 128})
    assert config.protocol.holdout == {"subject": ("007", "no", "José")}
    assert (config.study, config.data.path) == (conf.parent / "studies/cnn", Path("/mnt/007/walks.csv"))
    assert (config.values["train.max_epochs"], config.values["window.step"]) == (30, 20)


def test_overrides_choose_and_remove_groups(conf):
    assert model(compose(conf, ["model=narrow"])) == ("gru", FAMILIES["gru"] | {"hidden": 4})
    assert model(compose(conf, ["model=lstm"])) == ("lstm", FAMILIES["lstm"])
    assert model(compose(conf, ["model.hidden=9", "model=narrow"]))[1]["hidden"] == 9
    night = compose(conf, ["+experiment=night", "people=second"])
    assert (model(night)[0], night.protocol.repeats) == ("forest", 7)
    assert night.protocol.holdout == {"subject": ("010",)} and night.study.name == "forest"
    assert compose(conf, ["~people"]).protocol.holdout == {}
    assert model(compose(None, ["model=wide"], config_dirs=[Path("conf")]))[0] == "cnn"


def test_a_target_is_found_in_the_working_directory(conf):
    Path("nets.py").write_text("class Net: ...")
    config = compose(conf, ["model=own"])
    assert model(config) == ("Net", {"width": 20}) and config.study.name == "Net"


def test_a_key_is_removed():
    config = compose(
        None, ["example=phones", "~data.rate", "~search.space.train.lr", "~protocol.holdout.device"]
    )
    assert config.configuration().rules.rate is None and config.protocol.holdout == {"subject": ("s3",)}
    assert "train.lr" not in config.space and "train.lr" in compose(None, ["example=phones"]).space
    assert not compose(None, ["example=phones", "~search.space"]).space


def test_an_interpolated_name_selects_its_group_and_an_overridden_one_is_not_expanded(monkeypatch):
    monkeypatch.setenv("KIND", "cnn")
    tree = {"model": {"name": "${oc.env:KIND}"}, "train": {"lr": "${oc.env:NOT_SET}"}}
    config = compose(
        tree, ["train.lr=${oc.env:NOT_SET,0.5}", "protocol.holdout.subject=[${protocol.seed},b]"]
    )
    assert model(config) == ("cnn", FAMILIES["cnn"]) and config.values["train.lr"] == 0.5
    assert config.protocol.holdout == {"subject": ("0", "b")}


@pytest.mark.parametrize("name", ["${oc.env:HOME}", "a\\${b}", "${"])
def test_escaped_text_stays_text_and_a_stored_config_is_never_expanded(name):
    config = compose({"protocol": {"holdout": {"subject": [escaped(name)]}}})
    assert StudyConfig.restore(config.stored(), {}).protocol.holdout == {"subject": (name,)}


def test_a_dict_config_may_be_part_of_the_callers():
    whole = OmegaConf.create({"rate": 0.5, "ours": {"train": {"lr": "${rate}"}, "data": {"channels": ["x"]}}})
    assert (compose(whole.ours).values["train.lr"], compose(whole.ours).data.channels) == (0.5, ("x",))
    assert compose(OmegaConf.create({"study": "a/${model.name}"}), ["model=gru"]).study.name == "gru"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["model=tall"], "tall.*wide"),
        (["model=wide,narrow"], "--multirun"),
        (["study=${nothing}"], "study cannot be interpolated.*nothing"),
        (["study=${study}"], "study cannot be interpolated"),
        (["search.space.window.length=[8,16]"], "window.step refers to a key that is searched"),
        (["data.path=???"], "must be given"),
        (["unused=1"], "not a config key"),
        (["~train.clip"], "nothing to remove"),
        (["~model.name"], "no model.name"),
        (["hydra.run.dir=out"], "Set study"),
        (["train.lr=0.1,0.2"], "--multirun"),
    ],
)
def test_bad_habits_name_the_cause(conf, overrides, words):
    with pytest.raises(ConfigError, match=words):
        compose(conf, overrides)


def test_a_missing_default_is_named(conf):
    conf.write_text("defaults: [{model: tall}]")
    with pytest.raises(ConfigError, match="model/tall"):
        compose(conf)


def test_the_printed_config_composes_to_the_same(conf, cli):
    words = ["run", "--config-dir", "conf", "--config-name", "config", "~train.patience", "--cfg", "job"]
    for flags in ([], ["--resolve"]):
        code, out, _ = cli(*words, *flags)
        assert code == 0 and ("${model.name}" in out) == (not flags)
        conf.with_name("printed.yaml").write_text(out, encoding="utf-8")
        printed, meant = compose(conf.with_name("printed.yaml")), compose(conf, ["~train.patience"])
        assert printed.values.items() >= meant.values.items() and "patience: 10" in out
        assert (printed.configuration(), printed.protocol) == (meant.configuration(), meant.protocol)


def test_the_help_lists_groups_and_keys(cli, capsys):
    with pytest.raises(SystemExit):
        cli("run", "--help")
    out = capsys.readouterr().out
    assert "naive_bayes" in out and "rotate_repeats" in out


def test_a_sweep_has_exactly_its_jobs(conf):
    swept = compose(
        conf, ["study=one", "model=glob([wide,lstm])", "window.length=range(8,17,8)"], multirun=True
    )
    alone = [
        compose(conf, [f"model={name}", f"window.length={length}"]).configuration()
        for name in ("lstm", "wide")
        for length in (8, 16)
    ]
    assert [swept.configuration(point) for point in _grid(swept)] == alone
    assert {one.window.step for one in alone} == {8, 16} and swept.space["model.name"].values == (
        "lstm",
        "cnn",
    )
    for sweep, words in (("model=lstm,gru", "differ in study"), ("people=first,second", "protocol.holdout")):
        with pytest.raises(ConfigError, match=words):
            compose(conf, [sweep], multirun=True)


def test_a_swept_key_need_only_have_an_effect_on_one_model():
    for hidden in ("model.hidden=4,8", "search.space.model.hidden=[4,8]"):
        swept = compose(None, ["model=forest,gru", hidden], multirun=True)
        found = [swept.configuration(point).model for point in _grid(swept)]
        assert {(one.name, one.params.get("hidden")) for one in found} == {
            ("forest", None),
            ("gru", 4),
            ("gru", 8),
        }
    with pytest.raises(ConfigError, match=r"hidden has no effect on model\.name=forest and knn"):
        compose(None, ["model=forest,knn", "model.hidden=4"], multirun=True)


def test_a_sweep_may_mix_the_users_model_with_ours(conf):
    Path("nets.py").write_text("class Net: ...")
    swept = compose(conf, ["study=one", "model=own,narrow,knn"], multirun=True)
    alone = [compose(conf, [f"model={name}"]).configuration().model for name in ("own", "narrow", "knn")]
    assert [swept.configuration(point).model for point in _grid(swept)] == alone


def test_a_sweep_is_one_study(tmp_path, cli):
    settings = [word for word in tiny(tmp_path, None, "protocol.axes=[subject]") if "train." not in word]
    code, out, said = cli("run", *settings, "-m", "model=naive_bayes,knn", "window.step=4,8", "--json")
    assert code == 0 and "The best of 4 configurations" in said and json.loads(out)["candidate"]
    winner = said.split("configurations")[1].splitlines()[1].split(maxsplit=2)[2]
    assert " step=" in winner and f"Model: {winner}\n" in cli("verdict", tmp_path / "study")[1]
    assert json.loads(cli("plan", *settings, "-m", "model=knn", "window.step=8,4", "--json")[1])[
        "stored_runs"
    ]


def test_a_reference_keeps_its_kind_and_its_place():
    tree = {"axes": ["x", "y"], "both": "${axes}", "data": {"channels": "${oc.select:none,${both}}"}}
    tree |= {"window": {"length": 20, "step": "${.length}"}, "study": "${both.0}-{${window.step}}"}
    config = compose(tree)
    assert config.data.channels == ("x", "y")
    assert config.study.name == "x-{20}"


@pytest.mark.parametrize("repeated", [lambda text: text * 6, lambda text: [text] * 6], ids=["text", "list"])
def test_references_to_references_are_counted(repeated):
    chain = {f"a{n + 1}": repeated(f"${{a{n}}}") for n in range(5)}
    with pytest.raises(ConfigError, match="over 1,000 references"):
        compose({"a0": "x", **chain, "study": "${a5}"})
    assert not OmegaConf.has_resolver("trueshift.counted")
