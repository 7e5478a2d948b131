"""Fills a store with 7,003 short real runs of 95 classes, and times what a user then does with it.

The recordings are simulated. Each time is that of a whole command, start-up included.

    python benchmarks/scale.py FOLDER

A FOLDER that is already filled is only timed again.
"""

import json
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np

from trueshift.analysis import Study
from trueshift.trainers.data.examples.mine import MineSpec, simulate_mine

TRUESHIFT = [sys.executable, "-c", "import sys, trueshift.orchestrator.cli as cli; sys.exit(cli.main())"]
RUNS = 7003  # 2,295 configurations in three stages, and two ensembles of 59
CONFIG = {
    "study": "study",
    "data": {"path": "mine.parquet", "channels": ["mag_x", "mag_y", "mag_z"]},
    "features": {"sets": {"plane": ["mag_x", "mag_y"], "vertical": ["mag_z"]}},
    "train": {"max_epochs": 2},
    "search": {
        "space": {
            "features.name": ["raw", "plane", "vertical"],
            "window.length": [4, 6, 8],
            "window.step": [2, 3, 4],
            "model.hidden": [8, 12, 16, 24, 32],
            "train.lr": np.geomspace(0.002, 0.1, 17).round(4).tolist(),
        }
    },
    "protocol": {"stop_early": False},
}


def timed(folder: Path, title: str, *words: str) -> None:
    began = time.perf_counter()
    subprocess.run([*TRUESHIFT, *words], cwd=folder, stdout=sys.stderr, check=True)
    show(title, began)


def show(title: str, began: float) -> None:
    print(f"| {title} | {time.perf_counter() - began:.1f} s |", flush=True)


def time_ui(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(what: str, **query: Any) -> Any:
        address = f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/{what}/search"
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        request = urllib.request.Request(address, json.dumps({"max_results": 100, **query}).encode(), headers)
        return json.load(opener.open(request))[what]

    began = time.perf_counter()
    command = [*TRUESHIFT, "ui", "study", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            token = re.findall(r"token=(\w+)", server.stdout.readline())[0]
            ids = [experiment["experiment_id"] for experiment in ask("experiments")]
            show("`ui`, until it answers", began)
            for title, expected, query in (
                ("a page of 100 runs", 100, {}),
                ("sorting by precision", 100, {"order_by": ["metrics.precision_present DESC"]}),
                ("one ensemble", 59, {"filter": "tags.role = 'repeat' and tags.stage = 'cross_subject'"}),
            ):
                began = time.perf_counter()
                assert len(ask("runs", experiment_ids=ids, **query)) == expected
                show(f"the UI's query for {title}", began)
        finally:
            server.terminate()


def main(folder: Path) -> None:
    print("| what | takes |\n|---|---|")
    if not (folder / "study/report.html").exists():
        folder.mkdir(parents=True, exist_ok=True)
        walks = simulate_mine(MineSpec(segments=48, side_galleries=4, phones=2, walkers=2, walks=2, rate=1))
        walks.query("campaign == 'year0' and label != 'm01_out'").to_parquet(folder / "mine.parquet")
        (folder / "scale.yaml").write_text(json.dumps(CONFIG))
        timed(folder, "`run`, from nothing", "run", "scale.yaml")
    study = Study.open(folder / "study")
    assert len(study.snapshot().trainings) == RUNS and study.verdict().stages[0].classes == 95
    timed(folder, "`plan`", "plan", "scale.yaml")
    timed(folder, "`run` again, with its verdict and report", "run", "scale.yaml")
    timed(folder, "`report`", "report", "study")
    timed(folder, "`verify`", "verify", "study")
    time_ui(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
