"""Writes the report into the study's folder, and into the store for the MLflow UI."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ...analysis import AnalysisError, Study, side_by_side, write_csv
from ...analysis.conformal import CONFORMAL
from ...analysis.report import has_stages, has_strategies, render
from ...analysis.store import format as fmt
from ...analysis.store import pack_known
from ...analysis.verdict import Candidate, judge
from ...analysis.why import comparisons
from ...analysis.writing import write_output
from ...trainers import Configuration
from ...trainers.data.signals import Samples
from ..errors import ConfigError
from ..tracking import Writer, write_files
from ..work import sample_signals
from .showing import show_results

_TABLES = (
    "descent", "optimism_gaps", "rank_transfer", "feature_set_transfer", "distributions", "effects",
    "importance", "ageing", "ageing_trend", "ageing_by_stage", "rotation", "learning_curve", "support_curve",
    "uncertainty_budget", "compute",
)  # fmt: skip


def publish_report(writer: Writer) -> Path:
    """Writes the report, and gives its path. MLflow shows it on the study's run and on its declaration."""
    study = writer.study
    assert study.folder is not None  # a writer holds a folder's lock
    page = render(study).encode()
    write_files(study.folder, {fmt.REPORT: page})
    if run_id := _declaration_run(study):
        writer.put(run_id, {fmt.REPORT: page})
    show_results(writer, page)
    return study.folder / fmt.REPORT


def store_signals(
    writer: Writer,
    candidate: Configuration,
    training: Samples | None,
    later: Mapping[str, Samples],
    shared: bool = False,
) -> None:
    """Keeps some of the candidate's windows, so that the report and an export need no recordings.

    The store gets only figures of them, unless the user wants them `shared`.
    """
    if candidate.model.command:  # it alone sees them
        return
    study = writer.study
    run_id = _declaration_run(study)
    declaration = study.declaration
    assert declaration and declaration.candidate and run_id
    files = {}
    for samples in (*filter(None, [training]), *later.values()):
        signals = sample_signals(samples, candidate, later=samples is not training)
        name = fmt.signals_file(samples.fingerprint, declaration.candidate)
        windows = {name: signals.to_bytes()}
        writer.keep_private(windows)
        if shared:
            files |= windows
        if samples is training:
            with suppress(AnalysisError):  # too few windows, as `export` will say
                known = pack_known(signals.known())
                files[fmt.known_file(samples.fingerprint, declaration.candidate)] = known

    # A stored file may be damaged, or a column may have been added.
    snapshot = study.snapshot()
    files = {name: data for name, data in files.items() if snapshot.shared_file(name) != data}
    files |= comparisons(Candidate(snapshot, declaration), judge(snapshot))
    if files:
        writer.put(run_id, files)


def report_run(study: Study) -> str | None:
    """The id of the MLflow run that holds the report or says when it comes; None if none does."""
    views = [run.run_id for run in study.snapshot().views if run.kind == fmt.STUDY]
    run_id = next(iter(views), None) or _declaration_run(study)
    return run_id if run_id and study.source.artifact(run_id, fmt.REPORT) else None


def _declaration_run(study: Study) -> str | None:
    snapshot = study.snapshot()
    declarations = snapshot.document_runs(fmt.DECLARATION) or snapshot.document_runs(CONFORMAL)
    return declarations[-1].run_id if declarations else None


def write_report(
    study: Study, path: Path | None = None, beside: Study | None = None, windows: bool = False
) -> Path:
    """Writes the report to a file, and gives its path. The store is not changed.

    With `windows` it draws a few raw windows, and only its owner can read it.
    """
    path = (path or study.folder or Path()).absolute()
    if path.is_dir():
        path /= fmt.REPORT
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(
            f"The report is a web page, but {path} does not end in .html. A browser prints it to PDF."
        )
    page = render(study, beside, windows)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_output(path, page.encode(), private=windows)
    return path


def write_tables(study: Study, folder: Path, beside: Study | None = None) -> list[Path]:
    """Writes every table of the report into the folder as CSV, and gives their paths."""
    tables = {"runs": study.runs}
    if has_strategies(study):
        tables |= {f"conformal_{name}": table for name, table in study.conformal().tables().items()}
    if study.declaration is not None or not has_strategies(study):
        tables |= study.verdict().tables()
        tables["configurations"] = pd.concat([study.configurations(), study.scores()], axis=1).reset_index()
        tables |= {name: getattr(study, name)() for name in _TABLES}
    if has_stages(study):
        tables["stage_sets"] = study.stage_sets()
    if beside is not None:
        tables["side_by_side"] = side_by_side(study, beside)
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    return [folder.absolute() / f"{name}.csv" for name in tables]
