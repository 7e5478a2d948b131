"""The manual names all that there is, links to what exists, and its tutorial runs."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import yaml
from recordings import pockets, walks

from trueshift.analysis.store.findings import ACCEPTABLE
from trueshift.orchestrator.cli import COMMANDS, main
from trueshift.orchestrator.config.composing import options
from trueshift.orchestrator.config.schema import KEYS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.rglob("*.md")]
}
PAGE_OF = {"data": "data", "model": "built-in", "features": "built-in"}


def page(name):
    return PAGES[DOCS / f"{name}.md"]


def prose(text):
    """Without the blocks of code, in which a comment looks like a heading."""
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.S | re.M)


def anchors(text):
    titles = re.findall(r"^#+ (.*)", prose(text), re.M)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def links(path):
    """The file and the anchor of each relative link on the page."""
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", PAGES[path]):
        yield (path.parent / target).resolve() if target else path, anchor


def test_every_command_example_and_key_is_in_the_reference():
    assert [name for name in COMMANDS if f"trueshift {name}" not in page("reference/commands")] == []
    assert [name for name in options("example") if f"`{name}`" not in page("reference/config")] == []

    def documented(key):
        section, name = key.split(".")[0], key.split(".")[-1]
        own = PAGE_OF.get(section, "config")
        if key.startswith(("data.simulation", "data.builtin")):
            own = "config"
        return re.search(rf"[`. ]{re.escape(name)}[`:=]", page(f"reference/{own}"))

    assert [key for key in KEYS if not documented(key)] == []


@pytest.mark.parametrize("command", [*COMMANDS, "score segments", "score answers"])
def test_every_flag_is_in_the_reference(command, capsys):
    with suppress(SystemExit):
        main([*command.split(), "--help"])
    flags = set(re.findall(r"--[a-z][a-z-]*[a-z]\b(?!-)", capsys.readouterr().out))
    assert "--help" in flags
    assert flags - {"--help"} <= set(re.findall(r"--[a-z-]+", page("reference/commands")))


def test_every_link_leads_somewhere():
    broken = [
        (path.name, place.name, anchor)
        for path in PAGES
        for place, anchor in links(path)
        if not place.exists() or (anchor and anchor not in anchors(PAGES[place]))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {index} <= {place for place, _ in links(index)}


def test_the_pages_that_the_source_names_exist():
    folders = ("analysis", "benchmarks", "common", "conf", "orchestrator", "trainers")
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".yaml")]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_finding_that_can_be_accepted_is_documented():
    assert [code for code in ACCEPTABLE if f"| `{code}` |" not in page("reference/findings")] == []


def test_the_search_page_plans(cli, tmp_path):
    walks().to_csv(tmp_path / "walks.csv", index=False)
    (tmp_path / "search.yaml").write_text(re.search(r"```yaml\n(.*?)```", page("guides/search"), re.S)[1])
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
