"""A command's folder is cleared up after a worker's death, but only once the command has ended."""

import subprocess
import sys
from pathlib import Path

from drivers import until

# Told to end, it takes its time, notes whether its folder is still there, and writes into it.
COMMAND = """
import os, signal, sys, time
folder, note = sys.argv[1:]
def end(*_):
    time.sleep(0.5)
    was_there = os.path.isdir(folder)
    os.makedirs(folder + "/checkpoints", exist_ok=True)
    with open(note, "w") as file:
        file.write(str(was_there))
    sys.exit()
signal.signal(signal.SIGTERM, end)
open(folder + "/ready", "w").close()
time.sleep(600)
"""
WORKER = """
import os, sys, time
from trueshift.trainers.recipes.command.process import scratch_folder, started
with scratch_folder() as scratch:
    print(scratch.folder, flush=True)
    arguments = [sys.executable, "-c", sys.argv[1], str(scratch.folder), sys.argv[2]]
    with started(arguments, scratch.folder, dict(os.environ), scratch, scratch.folder / "log"):
        while not (scratch.folder / "ready").exists():
            time.sleep(0.05)
        os._exit(1)
"""


def test_the_folder_of_a_dead_worker_goes_after_its_command(tmp_path):
    note = tmp_path / "note"
    arguments = [sys.executable, "-c", WORKER, COMMAND, str(note)]
    folder = Path(subprocess.run(arguments, capture_output=True, text=True, timeout=300).stdout.strip())
    assert until(lambda: note.exists() and note.read_text(), 60) == "True"
    until(lambda: not folder.exists(), 60)
