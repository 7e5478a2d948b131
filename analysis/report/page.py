"""Puts the page together. A new section is a function here in `SECTIONS`, and a template of its name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from .. import plots
from ..errors import AnalysisError, StoreError
from ..study import Study
from . import classes, conformal, judgement, opening, record, search, shortfalls
from .evidence import Evidence
from .formats import FILTERS


@dataclass(frozen=True)
class Section:
    name: str  # its anchor, and its template's
    title: str
    # Gives the template's variables. It raises `AnalysisError` if it has nothing to say.
    gather: Callable[[Evidence], dict[str, Any]]
    applies: Callable[[Study], bool] = lambda study: True
    unfolded: bool = False


SECTIONS = (
    Section("beside", "Two studies side by side", judgement.beside, unfolded=True),
    Section("people", "Each person, the worst first", shortfalls.people, unfolded=True),
    Section("classes", "Each class, the weakest first", classes.class_table, unfolded=True),
    Section("why", "Why it falls short", shortfalls.why, unfolded=True),
    Section("limits", "What limits this verdict?", opening.limits),
    Section("ranking", "How was the candidate chosen?", search.ranking),
    Section("descent", "How does the score hold up on new data?", judgement.descent),
    Section("ensembles", "How much do trainings differ?", judgement.ensembles, judgement.has_ensembles),
    Section("risk", "Can one training be relied on?", judgement.risk, judgement.has_chance),
    Section("support", "How long must the support be?", judgement.support, judgement.has_support),
    Section("learning", "Would more people help?", judgement.learning, judgement.has_learning),
    Section("features", "Which inputs work best?", search.features),
    Section("gaps", "How much does a random split overstate?", search.gaps),
    Section("ranks", "Would a random split choose the right model?", search.ranks),
    Section("overlap", "Do overlapping windows flatter the score?", search.overlap),
    Section("hyperparameters", "Which settings matter?", search.hyperparameters),
    Section("confusion", "Which classes are confused?", classes.confusion, classes.has_classes),
    Section("agreement", "How close are the answers?", classes.agreement, classes.has_target),
    Section("activity", "Which events are found?", classes.activity, classes.has_records),
    Section("ageing", "Does the model age?", judgement.ageing),
    Section("rotation", "Each group held out in turn", judgement.rotation),
    Section("sets", "Prediction sets at each stage", conformal.stages, conformal.has_stages),
    Section("conformal", conformal.TITLE, conformal.users, conformal.has_strategies),
    Section("budget", "What else could move the scores?", judgement.budget),
    Section("compute", "What did it cost?", record.compute),
    Section("provenance", "What exactly was run?", record.provenance),
    Section("regulation", "The EU AI Act", record.regulation),
)


def render(study: Study, beside: Study | None = None, windows: bool = False) -> str:
    """The page for the study as it is now. `beside` adds a second study, such as another site.

    With `windows` it draws a few raw windows, and is then as private as the recordings.
    """
    with plots.narrow():
        if study.declaration is None and conformal.has_strategies(study):
            return _template("conformal_page", **conformal.alone(study))
        evidence = Evidence(study, beside, windows)
        shared = {"evidence": evidence, "verdict": evidence.verdict, "declaration": evidence.declaration}
        sections = list(_filled(evidence, shared))
        return _template("page", sections=sections, **shared, **opening.opening(evidence))


def _filled(evidence: Evidence, shared: dict[str, Any]) -> Iterator[tuple[Section, Markup]]:
    """The sections that have something to say. A damaged store is such a thing."""
    for section in SECTIONS:
        if not section.applies(evidence.study):
            continue
        try:
            yield section, Markup(_template(section.name, **shared, **section.gather(evidence)))
        except StoreError as error:
            yield replace(section, unfolded=True), Markup('<p class="empty">{}</p>').format(str(error))
        except AnalysisError:
            continue


def _template(name: str, /, **variables: Any) -> str:
    return _environment().get_template(f"{name}.html.j2").render(variables)


@cache
def _environment() -> Environment:
    loader = FunctionLoader(
        lambda name: (files(__name__.rpartition(".")[0]) / "templates" / name).read_text(encoding="utf-8")
    )
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(FILTERS)
    return environment
