"""Runs the examples of docs/reference/data.md."""

import dataclasses
import re
from pathlib import Path

import pytest

from trueshift.orchestrator.config.composing import compose
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.reading.header import SYNONYMS
from trueshift.trainers.data.spec import DataSpec

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "data.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```$', PAGE, re.MULTILINE)
CONFIGS = [text for kind, _, text in BLOCKS if kind == "yaml"]
LABELS = [
    ["walk", "walk", "sit"],
    ["walk"],
    ["sit_down", "sit_down"],
    ["sit", "sit"],
    ["walk", "walk"],
    ["walk", "walk"],
    ["other", "stairs", ""],
    ["walking", "walking", ""],
    ["walk", "walk", "walk"],
]


@pytest.mark.parametrize(
    ("config", "labels"), list(zip(CONFIGS, LABELS, strict=True)), ids=range(len(LABELS))
)
def test_a_config_reads_the_files_on_the_page(tmp_path, config, labels):
    for _, name, text in BLOCKS:
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "study.yaml").write_text(config, encoding="utf-8")
    table = read_table(compose(tmp_path / "study.yaml").data)
    assert list(table.label.add_categories("").fillna("")) == labels


def test_the_python_example():
    (code,) = [text for kind, name, text in BLOCKS if kind == "python" and not name]
    names = {}
    exec(code, names)
    assert len(names["table"].values) == 2


def test_every_setting_and_synonym_is_on_the_page():
    assert [f.name for f in dataclasses.fields(DataSpec) if not re.search(rf"\b{f.name}[`:]", PAGE)] == []
    assert [
        name for role in SYNONYMS.keys() - {"time"} for name in SYNONYMS[role] if f"`{name}`" not in PAGE
    ] == []
