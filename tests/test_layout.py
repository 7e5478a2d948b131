import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROOMS = {"conf", "trainers", "analysis", "orchestrator"}
FORBIDDEN = {
    "conf": {"ray", "mlflow", "hydra", "torch"} | ROOMS - {"conf"},
    "trainers": {"ray", "mlflow", "hydra", "omegaconf"} | ROOMS - {"trainers"},
    "analysis": {"torch", "ray", "hydra", "omegaconf"} | ROOMS - {"analysis"},
}


def imported(path):
    """The libraries and rooms that a file imports, at its top or inside a function."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if getattr(node, "level", 0) else ()
            for alias in node.names:
                dotted = ".".join(filter(None, [*base, getattr(node, "module", None), alias.name]))
                yield dotted.removeprefix("trueshift.").split(".")[0]


@pytest.mark.parametrize("room", FORBIDDEN)
def test_a_room_imports_only_what_it_may(room):
    found = {(str(path), name) for path in (ROOT / room).rglob("*.py") for name in imported(path)}
    assert not {(path, name) for path, name in found if name in FORBIDDEN[room]}


def test_the_import_check_sees_rooms_and_lazy_imports():
    assert {"analysis", "trainers"} <= set(imported(ROOT / "orchestrator/work/runs.py"))
    assert "mlflow" in set(imported(ROOT / "orchestrator/shipping/exporting.py"))


@pytest.mark.parametrize(
    ("statement", "heavy"),
    [
        ("import trueshift.analysis", ["torch", "ray", "hydra", "mlflow", "matplotlib"]),
        ("import trueshift.trainers.data.spec", ["torch", "sklearn", "trueshift.trainers.data.reading"]),
        ("import trueshift.orchestrator.cli", ["torch", "ray", "mlflow", "pandas", "numpy"]),
    ],
)
def test_light_imports_stay_light(statement, heavy):
    code = f"{statement}; import sys; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent.relative_to(ROOT).parts for room in ROOMS for path in (ROOT / room).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(".".join(["trueshift", *parts]) for parts in found)
