"""Brings a study's database up to the installed MLflow. Only MLflow's own server and client need that."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ...analysis import StoreError
from ...analysis.store import format as fmt
from ...analysis.store.client import quieten_mlflow
from .change import write_files
from .database import connect, database_uri


def outdated(folder: Path) -> bool:
    quieten_mlflow()
    import mlflow
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    revision = _revision(folder)
    if revision not in {script.revision for script in scripts.walk_revisions()}:
        raise StoreError(
            f"{folder / fmt.DATABASE} was made by a newer MLflow than {mlflow.__version__}. "
            "Upgrade MLflow to use its UI; the other commands work as it is."
        )
    return revision != scripts.get_current_head()


def migrate(folder: Path) -> Path:
    """Gives the backup's path. MLflow's migrations cannot be undone halfway, so they run on a copy."""
    quieten_mlflow()
    import mlflow.db

    backup = folder / f"{fmt.DATABASE}.{_revision(folder)}.backup"
    with tempfile.TemporaryDirectory(prefix="trueshift-") as scratch:
        copy = Path(scratch) / fmt.DATABASE
        with closing(connect(folder)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        write_files(folder, {backup.name: copy.read_bytes()})
        mlflow.db.commands.main(["upgrade", database_uri(Path(scratch))], standalone_mode=False)
        write_files(folder, {fmt.DATABASE: copy.read_bytes()})
    return backup


def _revision(folder: Path) -> str:
    with closing(connect(folder)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]
