from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from trueshift.orchestrator import ConfigError
from trueshift.orchestrator.config import compose, options
from trueshift.orchestrator.config.config import StudyConfig
from trueshift.orchestrator.config.groups import CONF
from trueshift.orchestrator.work.identity import config_hash, run_key, salted_seed
from trueshift.trainers.configuration import FAMILIES, Configuration, TrainSpec
from trueshift.trainers.errors import InputError


def from_file(tmp_path, text, *overrides, name="config.yaml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return compose(tmp_path / name, overrides)


def hashed(*overrides):
    return config_hash(compose(None, overrides).configuration(), ["x"], {})


def test_the_groups_hold_the_codes_defaults():
    assert {
        name: yaml.safe_load((CONF / "model" / f"{name}.yaml").read_text()) for name in options("model")
    } == {name: {"name": name, **params} for name, params in FAMILIES.items()}
    assert compose().configuration() == Configuration()
    assert asdict(compose().configuration().train) == asdict(TrainSpec())


@pytest.mark.parametrize("group", ["example", "features", "search", "protocol", "train"])
def test_every_option_composes(group):
    configs = [compose(None, [f"{group}={option}"]) for option in options(group)]
    assert len({repr(config.values) for config in configs}) == len(configs) > 1


def test_text_stays_text_in_a_file(tmp_path):
    names = ["007", "010", "no", "12:30", "12e4567", "2014.10", "NA", "José", "$x", "null"]
    text = "protocol:\n  holdout:\n    subject:\n" + "".join(f"      - {name}\n" for name in names)
    assert list(from_file(tmp_path, text).protocol.holdout["subject"]) == names


def test_text_stays_text_on_the_command_line():
    config = compose(
        None,
        [
            "protocol.holdout.campaign=[2014.10]",
            "+protocol.holdout.subject=[José, 007,'a,b']",
            "protocol.holdout.device=iPhone 5",
            "data.path=my file (1), a=b.csv",
            "data.label_map.2014.10={old:new}",
            "data.channels=*_x,ap*",
        ],
    )
    assert config.protocol.holdout == {
        "campaign": ("2014.10",),
        "subject": ("José", "007", "a,b"),
        "device": ("iPhone 5",),
    }
    assert config.data.path == Path.cwd() / "my file (1), a=b.csv"
    assert (config.data.label_map, config.data.channels) == ({"2014.10": {"old": "new"}}, ("*_x", "ap*"))


def test_paths_are_relative_to_where_they_are_written(tmp_path):
    config = from_file(tmp_path, "study: out\ndata: {path: in.csv}", "study=here")
    assert (config.data.path, config.study) == (tmp_path / "in.csv", Path.cwd() / "here")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("protocol:\r\n  holdout: {subject: [José]}\r\n".encode(encoding))
    assert compose(tmp_path / "a.yaml").protocol.holdout == {"subject": ("José",)}


def test_a_file_in_a_legacy_encoding_is_refused_and_not_guessed(tmp_path):
    (tmp_path / "a.yaml").write_bytes("protocol:\r\n  holdout: {subject: [José]}\r\n".encode("cp1252"))
    with pytest.raises(ConfigError, match="Save a config as UTF-8"):
        compose(tmp_path / "a.yaml")


def test_a_name_selects_its_group_and_overrides_win(tmp_path):
    text = "model: {name: cnn, hidden: 8}"
    assert from_file(tmp_path, text).configuration().model.params == FAMILIES["cnn"] | {"hidden": 8}
    assert from_file(tmp_path, text, "model=gru").configuration().model.params == FAMILIES["gru"] | {
        "hidden": 8
    }
    assert from_file(tmp_path, text, "model=forest").configuration().model.params == FAMILIES["forest"]
    assert from_file(tmp_path, "protocol: {repeats: 7}", "protocol=estimate").protocol.repeats == 30


def test_a_mapping_replaces_and_an_override_pins(tmp_path):
    def space(*overrides):
        return {key: one.values for key, one in compose(None, ["example=watch", *overrides]).space.items()}

    assert space("search.space={train.lr:[1e-3]}") == {"train.lr": (0.001,)}
    assert space("model.hidden=8", "search.space.window.step=[1,2]") == {
        "train.lr": (0.003, 0.01),
        "window.step": (1, 2),
    }
    assert "model.hidden" not in space("model=forest")
    assert list(from_file(tmp_path, "model: {hidden: 8}\nsearch: {space: {model: {hidden: [4]}}}").space) == [
        "model.hidden"
    ]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.hiden=8", "model.hiden.*model.hidden"),
        ("repeats=8", "search.repeats or protocol.repeats"),
        ("search.space.train.lrr=[1]", "train.lr"),
        ("model=lsmt", "lsmt.*lstm"),
        ("model.name=lsmt", "lsmt.*lstm"),
        ("model.trees=5", "no effect"),
        ("model.hidden=1.5", "whole number"),
        ("model.hidden=[8,16]", "search.space.model.hidden"),
        ("train.lr=0", "above 0"),
        ("train.lr=nan", "a number"),
        ("train.schedule=linear", "static, plateau, onecycle and cosine"),
        ("search.space.protocol.k=[2,3]", "cannot be searched"),
        ("search.space.train.lr={low:0,high:1,log:true}", "above 0"),
        ("search.budget=5", "no effect on a grid"),
        ("protocol.holdout.subject=[s1", "brackets"),
        ("protocol.measure=segment_f1", "floor"),
        ("window=5", "section"),
        ("nonsense", "key=value"),
    ],
)
def test_bad_settings_name_the_cause(override, words):
    with pytest.raises((ConfigError, InputError), match=words):
        compose(None, [override]).configuration()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: [", "line 1"),
        ("train: {lr: 1}\ntrain: {lr: 2}", "twice"),
        ("- a", "not a YAML config"),
        ("a:\n\tb: 1", "spaces"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, text, words):
    with pytest.raises(ConfigError, match=words):
        from_file(tmp_path, text)


def test_the_hash_ignores_what_does_not_define_the_training():
    same = [
        "train.lr=0.001",
        "study=x",
        "data.path=y",
        "cluster.threads=2",
        "protocol.repeats=3",
        "train.momentum=0.5",
    ]
    assert hashed("train.lr=1e-3") == hashed(*same)
    assert hashed("model=forest", "train.lr=1") == hashed("model=forest")


def test_one_feature_and_all_features_are_two_models():
    forest = "model._target_=sklearn.ensemble.RandomForestClassifier"
    one, every, again = (hashed(forest, f"model.max_features={text}") for text in ("1", "1.0", "1e0"))
    assert one != every == again


def test_the_hash_follows_all_that_defines_the_training():
    changes = ["data.rate=5", "data.max_gap=1", "data.min_length=9", "window.length=9", "window.step=9"]
    changes += [
        "window.label=last",
        "model=gru",
        "model.hidden=9",
        "train.patience=9",
        "train.stop_on=heldout",
    ]
    hashes = {hashed(), *map(hashed, changes), config_hash(Configuration(), ["y"], {})}
    assert len(hashes | {config_hash(Configuration(), ["x"], {"background": "b"})}) == len(changes) + 3


def test_identities_never_change():
    """Stored studies resume by these."""
    assert (hashed(), run_key("c", "d", "s", "repeat", 3, 1), salted_seed(1, "k")) == (
        "1d6b956c6d46ccf5",
        "7a487121c7934553",
        2806485284550898858,
    )


def test_a_stored_config_comes_back():
    config = compose(
        None, ["example=mine_full", "protocol.holdout.subject=[007]", "data.columns.time=", "data.path=a"]
    )
    restored = StudyConfig.restore(config.stored(), {})
    assert (restored.data, restored.protocol, restored.simulation) == (
        config.data,
        config.protocol,
        config.simulation,
    )


@pytest.mark.parametrize("mean", ["precision_present", "precision_macro", "recall_macro", "f1_macro"])
def test_no_mean_over_windows_stands_in_for_the_classes_of_activity_records(mean):
    records = ["protocol.measure=segment_f1", "protocol.floor=0.6"]
    of_class = compose(None, [*records, "protocol.require=[{measure:recall,class:fall,min:0.9}]"])
    assert [wanted.label for wanted in of_class.protocol.requirements] == ["fall"]
    with pytest.raises(ConfigError, match=f"{mean} in protocol.require would count windows"):
        compose(None, [*records, f"protocol.require=[{{measure:{mean},min:0.9}}]"])
