"""What trueshift uses of Ray, MLflow, Hydra and PyTorch beyond their public interfaces is still there, and
stands in one module for each. After an upgrade, a failure here names the module to mend."""

import ast
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from trueshift.analysis.store import private_mlflow
from trueshift.orchestrator.config.private_hydra import Heading, defaults_list
from trueshift.trainers.models.private_torch import onednn_has_bfloat16

ROOT = Path(__file__).parents[2]
SOURCES = [path for name in ("analysis", "orchestrator", "trainers") for path in (ROOT / name).rglob("*.py")]
PRIVATE = {
    "orchestrator/cluster/private_ray.py": r"ray(\.\w+)*\._",
    "orchestrator/config/private_hydra.py": r"(hydra|omegaconf)(\.\w+)*\._",
    "analysis/store/private_mlflow.py": r"mlflow\.(store|utils|server|db|(\w+\.)*_)",
}
# Each name, with the arguments that we pass to it.
TAKES = {
    "ray._private.node:Node": "head shutdown_at_exit",
    "ray._private.node:Node.dead_processes": "",
    "ray._private.node:Node.kill_all_processes": "check_alive allow_graceful",
    "ray._private.parameter:RayParams": "gcs_address node_ip_address temp_dir node_manager_port num_cpus "
    "num_gpus object_store_memory include_log_monitor dashboard_agent_listen_port",
    "ray._private.state:state.get_max_resources_from_cluster_config": "",
    "mlflow.store.artifact.artifact_repository_registry:get_artifact_repository": "tracking_uri",
    "mlflow.utils.workspace_context:get_request_workspace": "",
}
# To replace a name has an effect only while Ray looks it up in just this way.
READS = [
    ("ray._private.worker:init", "ray._private.utils.set_sigterm_handler("),
    ("ray._private.worker:init", 'kwargs.pop("_temp_dir"'),
    ("ray._private.worker:init", 'kwargs.pop("_node_ip_address"'),
    ("ray._private.worker:connect", "target=listen_error_messages"),
    ("ray._private.worker", "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
    ("ray._private.node", "ray._private.utils.set_sigterm_handler("),
    ("ray._private.node", "self.all_processes[ray_constants.PROCESS_TYPE_RAYLET] = [process_info]"),
    ("ray._private.services:start_raylet", "ray._private.utils.get_dashboard_dependency_error() is not None"),
    ("ray._private.services:get_node_ip_address", "ray_constants.ENABLE_RAY_CLUSTER"),
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_private_names_stand_in_one_module_for_each_library_and_nothing_is_mocked():
    imports = [(path.relative_to(ROOT).as_posix(), name) for path in SOURCES for name in imported(path)]
    for module, pattern in PRIVATE.items():
        assert {path for path, name in imports if re.match(pattern, name)} == {module}
    assert [path for path, name in imports if name.startswith("unittest")] == []


@pytest.mark.parametrize("name", TAKES)
def test_a_private_name_takes_what_we_pass(name):
    assert set(TAKES[name].split()) <= set(inspect.signature(resolve_name(name)).parameters)


@pytest.mark.parametrize(("reader", "text"), READS)
def test_ray_reads_what_private_ray_sets(reader, text):
    is_read = text in inspect.getsource(resolve_name(reader))
    assert is_read, f"{reader} no longer has `{text}`. Mend orchestrator/cluster/private_ray.py."


def test_ray_can_read_its_compiled_settings_again():
    assert callable(resolve_name("ray._raylet:Config.initialize"))


def test_mlflows_migrations_and_server_are_where_private_mlflow_looks():
    revisions = private_mlflow.schema_revisions()
    assert revisions[-1] == "451aebb31d03", "MLflow's first migration must come last, and its newest first."
    assert "upgrade" in resolve_name("mlflow.db:commands").commands
    server = Path(inspect.getfile(resolve_name("mlflow"))).with_name("server")  # it takes seconds to import
    assert "\napp = " in (server / "fastapi_app.py").read_text(encoding="utf-8")
    assert "def initialize_backend_stores(" in (server / "handlers.py").read_text(encoding="utf-8")


def test_hydra_works_out_a_defaults_list_from_headings_alone(tmp_path):
    (tmp_path / "model").mkdir()
    headings = {
        "root": Heading([{"model": "small"}, "_self_"], None),
        "model/small": Heading([], None),
        "model/wide": Heading([], "net"),
    }
    composed = defaults_list("root", ["model=wide"], [tmp_path], headings.get)
    assert composed == ([("model/wide", "net"), ("root", "")], {"model"})


def test_torch_still_tells_of_bfloat16_and_no_other_private_name_of_it_or_lightning_is_used():
    assert onednn_has_bfloat16() in (True, False), "Mend trainers/models/private_torch.py."
    private = re.compile(r"\b(torch|nn|lightning|trainer|numpy|np)(\.\w+)*\._[a-zA-Z]")
    users = [path.name for path in SOURCES if private.search(path.read_text(encoding="utf-8"))]
    assert users == ["private_torch.py"]


def test_mlflow_still_leaves_a_marked_signatures_input_to_the_model():
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    signature = ModelSignature(Schema([ColSpec("float", "x")]))
    private_mlflow.leave_input_to_model(signature)
    stored = Model.from_dict(Model(signature=signature).to_dict())
    assert stored._is_signature_from_type_hint(), "Mend analysis/store/private_mlflow.py."
    assert "_is_signature_from_type_hint()" in inspect.getsource(resolve_name("mlflow.pyfunc:PyFuncModel"))
