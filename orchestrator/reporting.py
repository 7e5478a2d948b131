"""Writes the report into the study's folder, and into the store for the MLflow UI."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.report import render
from ..analysis.store import format as fmt

if TYPE_CHECKING:
    from .tracking.writer import Writer


def publish_report(writer: "Writer") -> Path:
    """In the MLflow UI it is an artifact of the latest declaration's run."""
    study = writer.study
    assert study.folder is not None  # a writer holds a folder's lock
    page = render(study)
    write_page(study.folder / fmt.REPORT, page)
    if declarations := study.snapshot().document_runs(fmt.DECLARATION):
        writer.put(declarations[-1].run_id, {fmt.REPORT: page.encode()})
    return study.folder / fmt.REPORT


def write_page(path: Path, page: str) -> None:
    """A reader never sees half a page, even where `report` and a driver write at the same moment."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(page.encode())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
