"""The report: one HTML file that needs nothing else."""

from html import escape

from ..study import Study


def render(study: Study) -> str:
    verdict = study.verdict()
    return f"<!doctype html><meta charset=utf-8><h1>{escape(study.name)}</h1>{verdict._repr_html_()}"
