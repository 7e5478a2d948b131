"""The manual names all that there is, links to what exists, and its tutorial runs."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml
from recordings import pockets, walks

from trueshift.analysis.store.findings import ACCEPTABLE
from trueshift.orchestrator.cli import COMMANDS
from trueshift.orchestrator.config.composing import options
from trueshift.orchestrator.config.schema import KEYS

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
}
PAGE_OF = {
    "data": "data",
    "model": "models",
    "features": "models",
    "search": "search",
    "cluster": "cluster",
    "tracking": "cluster",
    "conformal": "conformal",
}


def page(name):
    (text,) = [text for path, text in PAGES.items() if path.stem == name]
    return text


def test_every_command_example_and_key_is_documented():
    assert [name for name in COMMANDS if f"trueshift {name}" not in page("config")] == []
    assert [name for name in options("example") if f"`{name}`" not in page("config")] == []

    def documented(key):
        section, name = key.split(".")[0], key.split(".")[-1]
        own = (
            "config"
            if key.startswith(("data.simulation", "data.builtin"))
            else PAGE_OF.get(section, "config")
        )
        return re.search(rf"[`. ]{re.escape(name)}[`:=]", page(own))

    assert [key for key in KEYS if not documented(key)] == []


def test_every_link_leads_somewhere():
    def anchors(text):
        return {
            re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", text, re.M)
        }

    broken = []
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            place = (path.parent / target).resolve() if target else path
            if not place.exists() or (anchor and anchor not in anchors(PAGES[place])):
                broken.append((path.name, target, anchor))
    assert broken == []
    assert [
        path.name
        for path in PAGES
        if ROOT / "docs" in path.parents and path.name not in PAGES[ROOT / "README.md"]
    ] == []


def test_every_finding_that_can_be_accepted_is_documented():
    assert [code for code in ACCEPTABLE if f"| `{code}` |" not in page("verdict")] == []


def test_the_search_page_plans(cli, tmp_path):
    walks().to_csv(tmp_path / "walks.csv", index=False)
    (tmp_path / "search.yaml").write_text(re.search(r"```yaml\n(.*?)```", page("search"), re.S)[1])
    assert json.loads(cli("plan", tmp_path / "search.yaml", "--json")[1])["runs"] == 40 * 4 + 2 * 59


@pytest.mark.slow
def test_the_tutorial_runs(cli, tmp_path, monkeypatch):
    """On eight people, who can show a claim about half of new ones, and not on the page's 24."""
    monkeypatch.chdir(tmp_path)
    upright = [1, 2, 3]
    pockets(
        "walks", [upright] * 2 + [[-1, 2, -3], [1, -2, -3], [2, -1, 3], [1, 3, -2], [3, 2, -1], [-2, 1, 3]]
    )
    pockets("new", [upright] * 3, first=31)
    for path in Path("new/p33").iterdir():
        pd.read_csv(path).assign(acc_z=0).to_csv(path, index=False)
    small = ["cluster=debug", "protocol.share=0.5", "protocol.rotate_repeats=2", "train.batch_size=48"]
    more = {"plan": small, "run": small, "rescore": small[:1]}

    names, printed = {}, []
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page("tutorial"), re.S | re.M):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            if kind == "yaml":  # the page shows what `init` wrote, with the reader's changes
                written, shown = yaml.safe_load(Path(file[1]).read_text()), yaml.safe_load(text)
                assert {key for key in written if written[key] != shown[key]} == {
                    "model",
                    "train",
                    "protocol",
                }
            Path(file[1]).write_text(text)
        elif kind == "python":
            exec(text, names)
        for line in text.splitlines() if kind == "sh" else ():
            _, command, *words = shlex.split(line)
            place = 2 if command == "rescore" else len(words)
            code, out, err = cli(command, *words[:place], *more.get(command, ()), *words[place:])
            assert code == {"verdict": 4, "drift": 3}.get(command, 0), (line, out, err)
            printed.append(" ".join(out.split()))

    _, _, failed, _, passed, compared, _, _, drifted, rescored = printed
    assert "Verdict: FAIL" in failed and "are swapped" in failed and "Verdict: PASS" in passed
    assert "B (walks) wins 0" in compared and "A is not worse by 0.05 or more: shown" in compared
    predicted = pd.read_csv("predictions.csv")
    assert set(predicted["predicted"]) == {"walking"}
    assert names["probabilities"][0] == pytest.approx(predicted.filter(like="p(").iloc[0].tolist(), abs=1e-4)
    assert "in 1 of 3 groups" in drifted and "subject p33, acc_z is dead" in drifted
    assert "each subject in 2027" in rescored
