"""The rules of docs/architecture.md: who may import whom, and what an exported name owes its reader."""

import ast
import re
import subprocess
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"conf", "common", "trainers", "analysis", "orchestrator"}
FORBIDDEN = {
    "conf": {"ray", "mlflow", "hydra", "torch"} | PACKAGES - {"conf"},
    "common": {"ray", "mlflow", "hydra", "torch", "pandas"} | PACKAGES - {"common"},
    "trainers": {"ray", "mlflow", "hydra", "omegaconf"} | PACKAGES - {"trainers", "common"},
    "analysis": {"torch", "ray", "hydra", "omegaconf"} | PACKAGES - {"analysis", "common"},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


@cache
def tree(module):
    return ast.parse(MODULES[module].read_text(encoding="utf-8"))


def source(module, node):
    """The module that an import statement takes its names from."""
    package = MODULES[module].relative_to(ROOT).parent.parts
    base = package[: len(package) - node.level + 1] if node.level else ()
    return ".".join(filter(None, [*base, node.module])).removeprefix("trueshift.")


@cache
def imported(module):
    """The modules that this one imports, at its top or inside a function."""
    found = set()
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.Import):
            found |= {alias.name.removeprefix("trueshift.") for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = source(module, node)
            found |= {whole if (whole := f"{base}.{one.name}") in MODULES else base for one in node.names}
    return found


def within(module, room):
    return f"{module}.".startswith(f"{room}.")


def drawn(parent):
    """The rooms of a package as the manual draws them, from the top down and from left to right."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    lines = re.search(rf"^{parent.split('.')[0]}/\n((?:  .*\n)+)", page, re.MULTILINE)[1]
    rooms = [f"{parent}.{name}" for name in re.findall(r"(\w+)(?:/|\.py)", lines)]
    return [room for room in rooms if room in MODULES]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_imports_only_what_it_may(package):
    found = {(module, name) for module in MODULES if within(module, package) for name in imported(module)}
    assert not {(module, name) for module, name in found if name.split(".")[0] in FORBIDDEN[package]}


def test_the_import_check_sees_packages_rooms_and_lazy_imports():
    assert {"analysis", "trainers"} <= {name.split(".")[0] for name in imported("orchestrator.work.runs")}
    assert "orchestrator.config" in imported("orchestrator.planning.outline")
    assert any(within(name, "mlflow") for name in imported("orchestrator.shipping.exporting"))


@pytest.mark.parametrize("parent", ["orchestrator", "trainers", "trainers.data", "analysis"])
def test_a_room_imports_only_those_below_it(parent):
    rooms = drawn(parent)
    folders = (ROOT / parent.replace(".", "/")).glob("*/__init__.py")
    assert {f"{parent}.{path.parent.name}" for path in folders} <= set(rooms)
    upwards = {
        (module, name)
        for floor, room in enumerate(rooms)
        for module in MODULES
        if within(module, room)
        for name in imported(module)
        if any(within(name, above) for above in rooms[:floor])
    }
    assert not upwards


def test_no_modules_import_each_other_in_a_circle():
    order = list(TopologicalSorter({one: imported(one) & MODULES.keys() for one in MODULES}).static_order())
    assert order.index("analysis.store") < order.index("analysis.verdict")


def definition(module, name):
    """The class or function of this name, wherever the module has it from. None for a constant."""
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name and not node.col_offset:
            return node
        if isinstance(node, ast.ImportFrom) and (base := source(module, node)) in MODULES:
            for alias in node.names:
                if (alias.asname or alias.name) == name and base != module:
                    return definition(base, alias.name)
    return None


def test_every_exported_class_and_function_has_a_docstring():
    exported = {
        f"{module}.{name}": definition(module, name)
        for module in MODULES
        for node in tree(module).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        for name in ast.literal_eval(node.value)
    }
    assert exported["analysis.Study"] and exported["orchestrator.run_study"]
    assert [name for name, node in exported.items() if node and not ast.get_docstring(node)] == []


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
    found = [f"trueshift.{module}" for module, path in MODULES.items() if path.name == "__init__.py"]
    assert sorted(listed) == sorted(found)
