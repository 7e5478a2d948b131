"""How many runs a second the driver can store on a tracking server.

It trains near-empty runs in its own process, and stores each with its weights, predictions and curves.
Runs wait in the outbox while the server is busy, so the clock stops when the server has the last one.
It leaves a new experiment on the server.

    python benchmarks/server.py http://127.0.0.1:5000 [--runs 200]
"""

import argparse
import secrets
import tempfile
import time
from dataclasses import replace

from trials import planned

from trueshift.orchestrator.cluster.jobs import Training
from trueshift.orchestrator.study.driving import driving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("uri")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config, (first, *runs) = planned(folder, options.runs + 1)
        tracking = replace(config.tracking, uri=options.uri, experiment=f"benchmark {secrets.token_hex(4)}")
        config = replace(config, tracking=tracking, cluster=replace(config.cluster, name="debug"))
        with driving(config) as (writer, dispatcher):
            dispatcher.run("warming up", [Training([first], writer)])
            writer.study.snapshot()  # waits for the server
            began, cpu = time.perf_counter(), time.process_time()
            dispatcher.run("runs", [Training([run], writer) for run in runs])
            stored = writer.study.snapshot().trainings
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    assert len(stored) == options.runs + 1
    print(
        f"{options.runs / seconds:.1f} runs a second; {1e3 * cpu / options.runs:.0f} ms of our CPU for each"
    )


if __name__ == "__main__":
    main()
