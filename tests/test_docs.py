"""The manual names all that there is, links to what exists, and its tutorial runs."""

import json
import re
import shlex
from pathlib import Path

import pytest
from recordings import walks

from trueshift.orchestrator.cli import COMMANDS
from trueshift.orchestrator.config.composing import options
from trueshift.orchestrator.config.schema import KEYS

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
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
    return PAGES[ROOT / "docs" / f"{name}.md"]


def test_every_command_example_and_key_is_documented():
    assert [name for name in COMMANDS if f"trueshift {name}" not in page("reference")] == []
    assert [name for name in options("example") if f"`{name}`" not in page("reference")] == []

    def documented(key):
        section, name = key.split(".")[0], key.split(".")[-1]
        own = (
            "reference"
            if key.startswith(("data.simulation", "data.builtin"))
            else PAGE_OF.get(section, "reference")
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
        if path.parent.name == "docs" and path.name not in PAGES[ROOT / "README.md"]
    ] == []


def test_the_search_page_plans(cli, tmp_path):
    walks().to_csv(tmp_path / "walks.csv", index=False)
    (tmp_path / "search.yaml").write_text(re.search(r"```yaml\n(.*?)```", page("search"), re.S)[1])
    assert json.loads(cli("plan", tmp_path / "search.yaml", "--json")[1])["runs"] == 40 * 4 + 2 * 59


@pytest.mark.slow
def test_the_tutorial_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "subject": {"s1": "anna"},
        "device": {"d1": "pixel", "d2": "iphone"},
        "label": {"a": "stairs", "b": "sitting"},
    }
    for seed, folder in enumerate(["walks", "later"]):
        frame = walks(length=300, seed=seed, noise=1)  # without noise, `init` takes x for the label
        for name, rows in frame.replace(names).groupby("recording"):
            path = Path(
                folder,
                *rows.iloc[0][["subject", "device"]],
                f"{rows['label'].iloc[0]}_{int(name[-1]) + 1}.csv",
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            rows[["time", "x", "y", "z"]].to_csv(path, index=False)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page("tutorial"), re.S)).splitlines()
    assert len(lines) == 9
    for line in lines:
        code, out, err = cli(*shlex.split(line)[1:])
        assert code == 0, (line, out, err)
    assert "cross_time 2027" in out and Path("predictions.csv").read_text().count("stairs") > 1
