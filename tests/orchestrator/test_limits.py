"""A config that would fill the memory is refused at once. A cap keeps a failure from doing harm."""

import json
import subprocess
import sys

import pytest
from drivers import needs
from recordings import tiny, walks

SCRIPT = """
import contextlib, io, json, sys
from trueshift.orchestrator.cli import main
for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        code = main(["plan", *words])
    print(json.dumps([code, said.getvalue()]))
"""
OVERSIZED = [
    "data.rate=1e10",
    "data.rate=1e5",
    "search.space.data.rate=[10,1e10]",
    "model.hidden=300000000",
    "model.hidden=20000",
    "model.layers=300000000",
    "model.kernel=300000000 model=cnn",
    "model.filters=9000 model=deepconvlstm",
    "model.trees=300000000 model=forest",
    "model.kernels=300000000 model=rocket",
    "window.length=300000000",
    "window.step=300000000000000000000",
    "protocol.repeats=300000000",
    "protocol.rotate_repeats=300000000 protocol.rotate=[subject]",
    "search.budget=300000000 search.space.train.lr={low:0.001,high:0.1} search=random",
    "search.budget=199999 search.space.train.lr={low:0.001,high:0.1} search=random",
    "model.hidden=100000 window.length=800 model=mlp",
]


@pytest.mark.slow
def test_what_would_fill_the_memory_is_refused_by_its_key(tmp_path):
    needs("prlimit")
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12))]
    (tmp_path / "nested.yaml").write_text("\n".join(lines))
    cases = [("aliases", [str(tmp_path / "nested.yaml")])]
    for name, repeated in (("text", lambda one: one * 9), ("list", lambda one: [one] * 9)):
        chain = {f"a{n + 1}": repeated(f"${{a{n}}}") for n in range(12)}
        (file := tmp_path / f"{name}.yaml").write_text(json.dumps({"a0": "x", **chain, "study": "${a12}"}))
        cases.append(("1,000 references", [str(file)]))
    tiny(tmp_path, walks(length=1000, takes=1))
    cases += [
        ("data.simulation", ["example=mine", f"data.simulation.{key}=3e8"]) for key in ("rate", "walks")
    ]
    cases += [
        (one.partition("=")[0].removeprefix("search.space."), tiny(tmp_path, None, *one.split()[::-1]))
        for one in OVERSIZED
    ]
    capped = ["prlimit", f"--data={4 * 10**9}", "--cpu=60", sys.executable, "-c", SCRIPT]
    done = subprocess.run(
        [*capped, json.dumps([words for _, words in cases])], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for (key, _), line in zip(cases, done.stdout.splitlines(), strict=True):
        code, message = json.loads(line)
        assert code == 2 and key in message, (key, message)
