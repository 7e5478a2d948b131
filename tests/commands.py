"""An index of simulated examples, and scripts that train on it: one that starts fast, and the manual's."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd

PYTHON = shlex.quote(sys.executable)
MANUAL = (Path(__file__).parents[1] / "docs" / "guides" / "command.md").read_text("utf-8")
# Each class is the mean of a random half of its examples. `# NAME` marks where a test may change it.
SCRIPT = """
import csv, json, math, os, random, sys, time

split, output, seed, *values = sys.argv[1:]
rows = list(csv.DictReader(open(split, encoding="utf-8")))
points, own = json.load(open("points.json", encoding="utf-8"))
with open("starts", "a") as file:
    print(json.dumps({"values": values, "seed": int(seed), "output": output, "rows": rows,
                      "pid": os.getpid(), "env": dict(os.environ)}), file=file)
test = [row["id"] for row in rows if row["side"] == "test"]
train = {row["id"]: row["label"] for row in rows if row["side"] != "test"}  # train
draws = random.Random(int(seed))  # draws
print("training on", len(train))  # begin
means = {}
for label in sorted(set(train.values())):
    some = [points[name] for name in sorted(train) if train[name] == label]
    some = draws.sample(some, -(-len(some) // 2))  # some
    means[label] = [sum(values) / len(some) for values in zip(*some)]
answers = []
for name in test:
    near = {f"p({label})": math.exp(-math.dist(points[name], mean) ** 2) for label, mean in means.items()}
    chances = {column: value / sum(near.values()) for column, value in near.items()}
    answers.append({"id": name, "predicted": max(near, key=near.get)[2:-1], **chances})
pass  # answers
with open(output + "/predictions.csv", "w", newline="", encoding="utf-8") as file:
    writer = csv.DictWriter(file, list(answers[0]))
    writer.writeheader()
    writer.writerows(answers)
pass  # end
"""
COMMAND = f"{PYTHON} train.py {{split}} {{output}} {{seed}}"
NO_CHANCES = 'answers = [{key: row[key] for key in ("id", "predicted")} for row in answers]'


def examples(people=4, each=60, classes="abc", apart=2.0, devices=1):
    """The index, and a point for each row."""
    count = people * each
    codes = np.arange(count) % len(classes)
    points = np.random.default_rng(0).normal(size=(count, len(classes))) + apart * np.eye(len(classes))[codes]
    index = pd.DataFrame({"id": [f"{row:04}" for row in range(count)], "label": np.array([*classes])[codes]})
    index["subject"] = [f"s{row // each}" for row in range(count)]
    if devices > 1:
        index["device"] = [f"d{row % each * devices // each}" for row in range(count)]
    order = np.random.default_rng(0).permutation(count)
    return index.iloc[order].reset_index(drop=True), points[order]


def write_script(folder, **changes):
    """`changes` replace the marked lines."""
    text = SCRIPT
    for mark, lines in changes.items():
        line = re.search(rf"(?m)^( *).*# {mark}$", text)
        text = text.replace(line[0], line[1] + lines)
    (folder / "train.py").write_text(text, "utf-8")


def write_points(folder, index, points):
    """The script's own data."""
    own = [dict(zip(index["id"], values, strict=True)) for values in (points.tolist(), index["label"])]
    (folder / "points.json").write_text(json.dumps(own), "utf-8")


def write_study(folder, data=None, command=COMMAND, **changes):
    """Gives the words of a study with two screening runs, two repeats and the controls."""
    index, points = data or examples()
    index.to_csv(folder / "index.csv", index=False)
    write_points(folder, index, points)
    write_script(folder, **changes)
    config = {"study": "study", "data": {"examples": "index.csv"}, "model": {"command": command}}
    config["protocol"] = {"repeats": 2, "stop_early": False}
    (folder / "study.yaml").write_text(json.dumps(config))
    return [str(folder / "study.yaml"), "cluster=debug"]


def starts(folder):
    """What each start of the script was given."""
    log = folder / "starts"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def manuals_change():
    """The lines of the manual's script, each after its sign."""
    return re.search(r"```diff\n(.*?)```", MANUAL, re.S)[1].splitlines()


def write_manuals_example(folder):
    """Gives the words of its study."""
    (folder / "train.py").write_text("\n".join(line[1:] for line in manuals_change() if line[0] != "-"))
    (folder / "conf").mkdir()
    for text, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", MANUAL, re.S):
        (folder / name).write_text(text)
    index, points = examples(classes="NSV", apart=3.0)
    index.assign(id=range(len(index))).to_csv(folder / "beats.csv", index=False)
    np.save(folder / "beats.npy", points)
    return [str(folder / "study.yaml"), f"study={folder / 'study'}"]
