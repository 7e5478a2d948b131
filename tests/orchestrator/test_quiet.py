"""The product contacts no other host, and its Ray lets no stranger in. strace sees every attempt."""

import re
import subprocess
import sys
from ipaddress import ip_address

import pytest
from drivers import TRUESHIFT, Process, Rig, namespace, needs

from trueshift.analysis import Study
from trueshift.analysis.store.server import QUIET_MLFLOW

OWN_HOST = "192.0.2.7"  # an address of the test's own namespace
AFTER_IMPORTS = (
    "import sys, os, ray; from trueshift.orchestrator import run_study; home = os.environ['HOME'];"
    "run_study(sys.argv[1], sys.argv[2:]); assert os.environ['HOME'] == home;"
    "assert 'RAY_AUTH_TOKEN' not in os.environ"
)
KNOCK = "import sys, ray; ray._raylet.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=60)"
# The test suite sets MLflow's switches for itself, which must not be what keeps the product quiet.
UNSET = ["env", *(f"--unset={name}" for name in (*QUIET_MLFLOW, "PYTEST_CURRENT_TEST", "CI"))]


def traced(trace):
    needs("strace", "ss")
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    return [*UNSET, "strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-esignal=none", "-o", trace]


def contacts(trace):
    """The addresses beyond loopback, and any name server's."""
    pattern = r'sin6?_port=htons\((\d+)\), [^"}]*"([^"]+)"'
    found = {
        (host.removeprefix("::ffff:"), int(port)) for port, host in re.findall(pattern, trace.read_text())
    }
    assert found, "strace saw no traffic at all"
    return {(host, port) for host, port in found if port == 53 or not ip_address(host).is_loopback}


def exposed(inside):
    table = subprocess.run([*inside, "ss", "-Hltun"], capture_output=True, text=True, check=True).stdout
    hosts = [line.split()[4].rpartition(":")[0].strip("[]") for line in table.splitlines()]
    assert hosts, "nothing listens"
    return [host for host in hosts if host.removeprefix("::ffff:") not in ("127.0.0.1", "::1")]


def test_the_detectors_notice_a_contact_and_an_open_port(tmp_path):
    script = (
        "import socket, time; server = socket.create_server(('', 8123));"
        f"socket.create_connection(('{OWN_HOST}', 8123));"
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('{OWN_HOST}', 8124));"
        "print('done', flush=True); time.sleep(600)"
    )
    trace = tmp_path / "trace"
    with (
        namespace(["ip", "address", "add", OWN_HOST, "dev", "lo"]) as inside,
        Process([*inside, *traced(trace), sys.executable, "-c", script], tmp_path / "log") as talker,
    ):
        talker.until(lambda: "done" in talker.output)
        assert exposed(inside) == ["0.0.0.0"]
        assert contacts(trace) == {(OWN_HOST, 8123), (OWN_HOST, 8124)}


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([*TRUESHIFT, "run"], id="command", marks=pytest.mark.slow),
        pytest.param([sys.executable, "-c", AFTER_IMPORTS], id="ray-imported-first", marks=pytest.mark.slow),
    ],
)
def test_a_study_stays_on_its_machine(tmp_path, command):
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    with namespace() as inside, Rig(tmp_path, "cluster.cpus=1") as rig:
        rig.hold(1)
        # Matplotlib keeps its list of fonts in the home folder, as it does for any program.
        variables = {"HOME": str(home), "MPLCONFIGDIR": str(tmp_path / "fonts")}
        variables["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        driver = rig.start(prefix=[*inside, *traced(trace)], env=variables, command=command)
        driver.until(rig.epochs)
        assert exposed(inside) == []

        raylet = next(process for process in driver.family() if process.name() == "raylet")
        head = next(word for word in raylet.cmdline() if word.startswith("--gcs-address=")).partition("=")[2]
        token = raylet.environ()["RAY_AUTH_TOKEN"]
        assert not any(token in word for process in driver.family() for word in process.cmdline())
        knock = [*inside, sys.executable, "-c", KNOCK, head]
        with Process(knock, tmp_path / "stranger", {"RAY_AUTH_MODE": "disabled"}) as stranger:
            assert "uthenticat" in stranger.ends_with(1)
        with Process(knock, tmp_path / "owner", {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}) as owner:
            owner.ends_with(0)

        rig.hold(None)
        driver.ends_with(0)
        assert contacts(trace) == set()
        assert list(home.rglob("*")) == []
        (cached,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
        assert cached.name.startswith("empty-store")
        assert {entry["home"] for entry in rig.epochs()} == {str(home)}
        assert driver.family() == []
        rig.assert_whole()


@pytest.mark.slow
def test_the_ui_stays_on_its_machine(tmp_path):
    import stores

    from trueshift.orchestrator.tracking.place import writing

    with writing(tmp_path / "study") as writer:
        stores.add_run(writer, stores.scoring(0.9, 0))
    experiment, trace = Study.open(tmp_path / "study").source.experiment_id, tmp_path / "trace"
    pages = ["", f"ajax-api/2.0/mlflow/experiments/get?experiment_id={experiment}"]
    browse = "import sys, urllib.request as web; browser = web.build_opener(web.HTTPCookieProcessor()); "
    browse += "[browser.open(page).read() for page in sys.argv[1:]]"
    with (
        namespace() as inside,
        Process([*inside, *traced(trace), *TRUESHIFT, "ui", tmp_path / "study"], tmp_path / "log") as ui,
    ):
        link = ui.until(lambda: re.search(r"MLflow UI: (http://127.0.0.1:5000/\S+)", ui.output))[1]
        addresses = [link, *(f"http://127.0.0.1:5000/{page}" for page in pages)]
        subprocess.run([*inside, "env", "no_proxy=*", sys.executable, "-c", browse, *addresses], check=True)
        assert exposed(inside) == []
        next(process for process in ui.family() if process.ppid() == ui.pid).terminate()
        ui.ends_with(130)
        assert contacts(trace) == set()
