"""The report and MLflow's UI as Chromium shows them: wide, on a phone, dark and printed."""

import re
import shutil

import pandas as pd
import pytest
import reported
from drivers import TRUESHIFT, Process, free_port
from playwright.sync_api import expect, sync_playwright
from recordings import pulses, tiny, walks

from trueshift.analysis import Study
from trueshift.analysis.report import render
from trueshift.orchestrator import run_study
from trueshift.orchestrator.conformal import run_conformal
from trueshift.orchestrator.shipping import export, register

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH"),
]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PEOPLE = ("protocol.population=subject", "protocol.rotate_repeats=2", "protocol.axes=[subject]")
LONG = "a participant of the northern site with the number "
JUDGED = ("stages", "people", "target")
# What lies beyond the right edge, or beyond that of a box which would clip it.
CLIPPED = """() => [...document.querySelectorAll("body *")].filter(element =>
    element.getBoundingClientRect().right > innerWidth + 0.5
    || (getComputedStyle(element).overflowX != "visible" && element.scrollWidth > element.clientWidth + 1)
).map(element => element.outerHTML.slice(0, 100))"""


def over_people(folder):
    """With a search and long names. In the later campaign, most have two classes the other way round."""
    sizes = {"subjects": 10, "devices": 1, "takes": 1, "noise": 4}
    later = walks(**sizes, seed=1, campaign="2026")
    swapped = later["label"].replace({"a": "b", "b": "a"})
    later["label"] = swapped.where(later["subject"].isin(["s3", "s4", "s5", "s6"]), later["label"])
    frame = pd.concat([walks(**sizes, campaign="2025"), later])
    frame["subject"] = LONG + frame["subject"]
    return run_study(None, tiny(folder, frame, *PEOPLE, "search.space.model.name=[naive_bayes,knn]"))


def of_a_target(folder):
    frame = pd.concat([pulses(takes=3, offset=15, campaign="1"), pulses(seed=1, offset=25, campaign="2")])
    target = ("data.columns.target=pulse", "protocol.ceiling=5", "model=knn", "window.length=1")
    support = ("train.adapt=offset", "protocol.support={recordings:1}")
    return run_study(None, tiny(folder, frame, *target, *support, *PEOPLE))


def of_prediction_sets(folder):
    settings = ("model=naive_bayes", "conformal.iterations=2", "conformal.min_examples=1")
    return run_conformal(None, tiny(folder, walks(noise=3), *settings))


@pytest.fixture(scope="module")
def studies(tmp_path_factory, drawing):
    with drawing():
        people = over_people(tmp_path_factory.mktemp("people"))
    return {
        "stages": Study.open(reported.build(tmp_path_factory.mktemp("stages") / "walks <b>")),
        "people": people,
        "target": of_a_target(tmp_path_factory.mktemp("target")),
        "sets": of_prediction_sets(tmp_path_factory.mktemp("sets")),
    }


@pytest.fixture(scope="module")
def reports(studies):
    return {kind: render(study) for kind, study in studies.items()}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.set_default_timeout(120_000)
        yield page


def sheets(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True)))


def unfold(page):
    for box in page.get_by_label("Unfold everything").all():
        box.check()


@pytest.mark.parametrize("kind", JUDGED)
def test_the_first_screen_is_the_whole_answer_and_prints_as_one_page(page, studies, reports, kind):
    page.set_content(reports[kind])
    study = studies[kind]
    verdict = study.verdict()
    answer = page.locator("#verdict")
    for text in (study.declaration.candidate_name, study.declaration.data_name, verdict.headline):
        assert text in answer.inner_text()
    assert verdict.deciding.title in answer.locator("figcaption").inner_text()
    assert page.locator(".answer").evaluate("part => part.getBoundingClientRect().bottom") < 900
    folded = sheets(page)
    unfold(page)
    assert sheets(page) >= 2 * folded
    page.evaluate("document.querySelectorAll('main > :not(#verdict)').forEach(part => part.remove())")
    page.emulate_media(media="print")
    expect(page.get_by_text("Signature")).to_be_visible()
    assert sheets(page) == 1


@pytest.mark.parametrize("kind", [*JUDGED, "sets"])
def test_nothing_is_clipped_or_too_small_on_a_phone(page, reports, kind):
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(reports[kind])
    unfold(page)
    assert page.evaluate(CLIPPED) == []
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert len(scales) > 2 and min(scales) > 0.75  # 9 points are then 9 pixels
    assert page.evaluate("document.scripts.length") == 0


def test_a_number_on_a_phone_keeps_its_header(page, reports):
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(reports["people"])
    cell = page.locator("#verdict tbody td").nth(1)
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"Counted"'
    assert cell.inner_text() == "8"  # two of the ten chose the candidate


def test_the_page_follows_a_dark_theme_but_prints_light(page, reports):
    def lightness(name):
        colour = page.evaluate(f"getComputedStyle(document.documentElement).{name}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    page.emulate_media(color_scheme="dark")
    page.set_content(reports["people"])
    assert lightness("backgroundColor") < 40 and lightness("color") > 200
    page.emulate_media(media="print")
    assert lightness("backgroundColor") == 255


def test_the_worst_person_comes_first_and_opens_to_their_matrix_and_causes(page, studies, reports):
    page.set_content(reports["people"])
    worst = studies["people"].verdict().deciding.cells[0]
    row = page.locator("#people tbody tr").first
    assert worst.name in row.inner_text() and worst.missed_on[0] in row.inner_text()
    more = page.locator("#people .more").first
    expect(more).to_be_hidden()
    row.get_by_text("Matrix and causes").click()
    expect(more.locator(".matrix")).to_be_visible()
    assert "Most often it mistakes" in more.inner_text()
    assert "the candidate" in page.locator("#ranking tbody tr").first.text_content()


def test_mlflow_opens_on_the_choice_and_shows_the_report_and_the_model(page, studies, tmp_path):
    study = studies["people"]
    model = export(study.folder, tmp_path / "model", allow_failed=True)
    register(study, "walks", tmp_path / "model", model)
    with Process([*TRUESHIFT, "ui", study.folder, "--port", free_port()], tmp_path / "log") as ui:
        ui.until(lambda: "Ctrl-C" in ui.output)
        links = dict(re.findall(r"(?m)^([\w ]+): +(http\S+)", ui.output))
        page.goto(links["MLflow UI"])
        page.get_by_text("winner", exact=True).wait_for()
        names = page.locator("[col-id*='Run Name'][role=gridcell]")
        assert names.count() == 2 and "random" not in " ".join(names.all_inner_texts())
        assert study.declaration.candidate_name in " ".join(page.locator("[row-index='0']").all_inner_texts())

        page.goto(links["Report"])
        report = page.frame_locator("iframe")
        report.get_by_text("How was the candidate chosen?").click()
        expect(report.get_by_text("The search chose by")).to_be_visible()

        page.goto(links["MLflow UI"].replace("/runs?", "/models?").partition("&")[0])
        page.get_by_text("fail at export").wait_for()
        page.get_by_text("Failed", exact=True).wait_for()
        page.get_by_role("link", name=re.compile("walks")).wait_for()
