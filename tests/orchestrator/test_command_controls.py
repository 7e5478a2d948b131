"""The controls catch a script that ignores its split or its seed, and leave an honest one alone."""

import compileall

import pytest
from commands import NO_CHANCES, PYTHON, examples, starts, write_script, write_study
from drivers import needs
from gains import COMPILED, write_gain

from trueshift.orchestrator import run_study

slow = pytest.mark.slow
OWN_LABELS = 'train = {row["id"]: own[row["id"]] for row in rows if row["side"] != "test"}'
NEEDS_TWO = "assert len(set(train.values())) > 1"
FEW = "some = draws.sample(some, min(len(some), 3))"
# It draws from {seed} in a way that Python's generators do not see, as compiled code does.
UNSEEN = "some = sorted(some, key=lambda point: hash((int(seed), *point)))[:3]"
ALSO_FIXED = "train = dict(random.Random(0).sample(sorted(train.items()), len(train) // 2))"


def blocked_by(folder, *more, **study):
    config, *words = write_study(folder, **study)
    verdict = run_study(config, [*words, "protocol.repeats=1", *more]).verdict()
    return {finding.code for finding in verdict.findings if finding.blocks}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"train": OWN_LABELS}, id="own labels"),
        pytest.param({"some": "pass"}, id="draws nothing", marks=slow),
        pytest.param({"some": "pass", "draws": "random.seed(0)"}, id="an idle seed", marks=slow),
        pytest.param({"draws": "draws = random.Random()"}, id="not seeded", marks=slow),
        pytest.param({"begin": ALSO_FIXED, "some": FEW}, id="a fixed seed too", marks=slow),
        pytest.param({"begin": ALSO_FIXED, "some": UNSEEN, "draws": ""}, id="compiled", marks=slow),
        pytest.param({"draws": "draws = random.Random(int(seed) % 1000)"}, id="a small seed", marks=slow),
        pytest.param({"answers": NO_CHANCES}, id="no probabilities", marks=slow),
    ],
)
def test_an_honest_script_meets_no_alarm(tmp_path, changes):
    assert blocked_by(tmp_path, **changes) == set()


@slow
@pytest.mark.parametrize("apart", [1.5, 2, 2.5])
def test_nor_does_one_that_refuses_to_train_without_a_class(tmp_path, apart):
    changes = {"train": OWN_LABELS, "begin": NEEDS_TWO, "some": "pass", "answers": NO_CHANCES}
    assert blocked_by(tmp_path, data=examples(classes="ab", apart=apart), **changes) == set()


@pytest.mark.parametrize(
    "train",
    [
        pytest.param("own", id="everything"),
        pytest.param('{row["id"]: own[row["id"]] for row in rows}', id="all that is listed", marks=slow),
        pytest.param('{row["id"]: row["label"] or own[row["id"]] for row in rows}', id="filled", marks=slow),
        pytest.param("dict(random.Random(int(seed)).sample(sorted(own.items()), 180))", id="own", marks=slow),
    ],
)
@pytest.mark.parametrize("classes", ["abc", pytest.param("ab", marks=slow)])
def test_a_script_that_trains_on_the_test_side_is_blocked(tmp_path, train, classes):
    assert blocked_by(tmp_path, data=examples(classes=classes), train=f"train = {train}") == {"ignores_split"}


@slow
def test_so_is_one_that_takes_only_its_list_of_classes_from_the_split(tmp_path):
    classes = 'classes = {own[row["id"]] for row in rows if row["side"] != "test"}'
    train = "train = {name: label for name, label in own.items() if label in classes}"
    changes = {"train": classes, "begin": train, "answers": NO_CHANCES}
    assert blocked_by(tmp_path, **changes) == {"ignores_split"}


@pytest.mark.parametrize("classes", ["aaabbbc", pytest.param("aaab", marks=slow)])
@pytest.mark.parametrize("train", ["", pytest.param(OWN_LABELS, marks=slow)])
def test_so_is_one_that_adds_everybodys_examples_of_a_rare_class(tmp_path, classes, train):
    index, points = examples(classes=classes, each=140, apart=4)
    copies = f"train |= {{name: label for name, label in own.items() if label == '{classes[-1]}'}}"
    changes = {"begin": f"{train}\n{copies}", "answers": NO_CHANCES}
    assert blocked_by(tmp_path, data=(index, points), **changes) == {"ignores_split"}


IN_A_WORKER = """if not os.fork():
    os._exit(not open("parts/gain.txt").read())
os.wait()"""


@pytest.mark.parametrize(
    ("name", "begin"),
    [
        ("parts/gain.txt", 'open(os.path.join("parts", "gain" + ".txt")).read()'),
        pytest.param("parts/gain.py", 'sys.path.append("parts"); import gain', marks=slow),
        pytest.param("parts/gain.txt", 'open("parts/gain.txt", "r+").read()', marks=slow),
        pytest.param("parts/gain.txt", IN_A_WORKER, marks=slow),
        pytest.param(".env", 'open(".env").read()', marks=slow),
        pytest.param("parts/gain.txt", 'os.path.getmtime("parts/gain.txt")', marks=slow),
        pytest.param("parts/gain.txt", 'import pathlib; pathlib.Path("parts/gain.txt").stat()', marks=slow),
        pytest.param("parts/gain.dat", 'os.system("cat " + os.path.join("parts", "gain.dat"))', marks=slow),
        pytest.param("parts/.gain.txt", 'open("parts/.gain.txt").read()', marks=slow),
        pytest.param("parts/gain.dat", 'os.system("cat parts/gain.dat")', marks=slow),
    ],
)
def test_an_edit_that_the_hash_does_not_see_leaves_no_pass(tmp_path, cli, name, begin):
    (tmp_path / "parts").mkdir()
    (tmp_path / name).write_text("1")
    compileall.compile_dir(tmp_path / "parts", quiet=1)  # an import then opens no source
    export = ("export", tmp_path / "study", tmp_path / "model", "--allow-failed", "--code", tmp_path)
    assert blocked_by(tmp_path, begin=begin) == set()
    (tmp_path / name).write_text("22")
    code, _, message = cli(*export)
    assert code == 2 and name in message
    assert blocked_by(tmp_path, begin=begin) == {"stale_file"}
    assert blocked_by(tmp_path, f"model.depends_on=[{name}]", begin=begin) == set()


@slow
def test_nor_does_a_link_that_the_script_resolved_and_that_now_leads_elsewhere(tmp_path):
    for version in "12":
        (tmp_path / version).mkdir()
        (tmp_path / version / "gain.txt").write_text(version)
    (tmp_path / "current").symlink_to("1")
    begin = 'open(os.path.join(os.path.realpath("current"), "gain" + ".txt")).read()'
    assert blocked_by(tmp_path, begin=begin) == set()
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("2")
    assert blocked_by(tmp_path, begin=begin) == {"stale_file"}


@slow
@pytest.mark.parametrize(("name", "line"), [(".env", ". ./.env"), ("gain.txt", 'G=$(cat "$PWD/gain.txt")')])
def test_nor_does_one_of_a_file_that_a_wrapper_reads(tmp_path, name, line):
    (tmp_path / "run.sh").write_text(f'{line}\necho $$ >> log.txt\n{PYTHON} train.py "$@"')
    for gain, found in ((1, set()), (1, set()), (2, {"stale_file"})):
        (tmp_path / name).write_text(f"G={gain}")
        assert blocked_by(tmp_path, command="sh run.sh {split} {output} {seed}") == found


@slow
@pytest.mark.parametrize("way", COMPILED)
def test_nor_does_one_of_a_file_that_compiled_code_reads(tmp_path, way):
    name, top, read = COMPILED[way]
    begin = f"{top}; {read}".replace("'gain.", "'gain' + '.")
    for gain, found in ((1, set()), (2, {"stale_file"})):
        write_gain(tmp_path / name, gain)
        assert blocked_by(tmp_path, begin=begin) == found


BUSY = """import glob
open("log.txt", "a").write("."); open("log.txt").read()
open(".credentials").read()
open("cache.bin").read() if os.path.exists("cache.bin") else None
open(min(glob.glob("results/*.txt"))).read(); open(f"results/run{os.getpid()}.txt", "w").close()"""


def test_what_a_command_writes_or_a_library_keeps_is_never_stale_but_what_is_gone_is(tmp_path):
    (tmp_path / "results").mkdir()
    for name in (".credentials", "cache.bin", "results/first.txt"):
        (tmp_path / name).write_text("1")
    assert blocked_by(tmp_path, begin=BUSY) == set()
    (tmp_path / ".credentials").write_text("22")
    assert blocked_by(tmp_path, begin=BUSY) == set()
    (tmp_path / "cache.bin").unlink()
    assert blocked_by(tmp_path, begin=BUSY) == {"stale_file"}
    (tmp_path / "cache.bin").write_text("1")
    assert blocked_by(tmp_path, begin=BUSY) == set()


@slow
def test_a_note_that_a_control_happens_to_leave_as_it_was_is_never_stale(tmp_path):
    (tmp_path / "last.json").write_text("1")
    begin = 'open("last.json").read(); open("last.json", "w").write(seed)'
    for _ in range(2):
        assert blocked_by(tmp_path, begin=begin) == set()


@slow
def test_a_file_whose_date_only_a_library_asks_for_is_never_stale(tmp_path):
    begin = 'import pathlib; [path.is_file() for path in pathlib.Path("parts").iterdir()]'
    (tmp_path / "parts").mkdir()
    for note in ("1", "22"):
        (tmp_path / "parts" / "notes.txt").write_text(note)
        assert blocked_by(tmp_path, begin=begin) == set()


@slow
@pytest.mark.parametrize(
    "begin",
    [
        'os.system("cp gain.csv $$; mv $$ gain.csv")',
        'name = "gain" + ".csv"; text = open(name).read(); open(name, "w").write(text)',
        'name = "gain" + ".csv"; open("t", "w").write(open(name).read()); os.replace("t", name)',
    ],
)
def test_an_input_that_the_command_saves_again_can_be_stale(tmp_path, begin):
    for gain, found in ((1, set()), (1, set()), (2, {"stale_file"})):
        (tmp_path / "gain.csv").write_text(str(gain))
        assert blocked_by(tmp_path, begin=begin) == found


@slow
def test_nor_are_the_data_of_runs_with_an_earlier_index(tmp_path):
    extra = 'open(f"of_{len(points)}.txt").read()'
    for people in (4, 5):
        for count in (240, 300):
            (tmp_path / f"of_{count}.txt").write_text(str(people))
        assert "stale_file" not in blocked_by(tmp_path, data=examples(people), begin=extra)


@slow
def test_a_new_file_in_a_folder_that_it_lists_leaves_no_pass(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "v1.txt").write_text("1")
    begin = 'import glob; open(max(glob.glob("parts/v*.txt"))).read()'
    assert blocked_by(tmp_path, begin=begin) == set()
    for unrelated in ("parts/README.md", "results.json"):
        (tmp_path / unrelated).write_text("1")
    assert blocked_by(tmp_path, begin=begin) == set()
    (tmp_path / "parts" / "v2.txt").write_text("2")
    assert blocked_by(tmp_path, begin=begin) == {"stale_file"}


@slow
def test_nor_does_a_new_folder_among_those_that_it_picks_from(tmp_path):
    begin = 'import glob; open(max(glob.glob("exports/*/gain.txt"))).read()'
    for name, found in (("1/gain.txt", set()), ("2/notes.txt", set()), ("2/gain.txt", {"stale_file"})):
        file = tmp_path / "exports" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("1")
        assert blocked_by(tmp_path, begin=begin) == found


@slow
def test_the_verdict_says_so_if_nothing_saw_what_a_command_reads(tmp_path):
    def says_so(path):
        (tmp_path / "run.sh").write_text(f'PYTHONPATH={path} {PYTHON} train.py "$@"')
        config, *words = write_study(tmp_path, command="sh run.sh {split} {output} {seed}")
        return any("nothing saw" in finding.text for finding in run_study(config, words).verdict().findings)

    assert says_so("src")
    assert not says_so("src:$PYTHONPATH")


@slow
def test_an_export_has_the_source_that_only_a_run_showed(tmp_path, cli):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "gain.py").write_text("1")
    (tmp_path / ".keys.toml").write_text("1")
    assert blocked_by(tmp_path, begin='sys.path.append("parts"); import gain; open(".keys.toml")') == set()
    assert cli("export", tmp_path / "study", tmp_path / "model", "--allow-failed", "--code", tmp_path)[0] == 0
    assert {path.name for path in (tmp_path / "model" / "source").rglob("*.*")} == {"train.py", "gain.py"}


@slow
def test_a_setting_from_the_environment_starts_new_runs(tmp_path, monkeypatch):
    counts = []
    for folder in (tmp_path, tmp_path, tmp_path / "study"):
        monkeypatch.setenv("DATA_DIR", str(folder))
        assert blocked_by(tmp_path, begin='os.environ["DATA_DIR"]') == set()
        counts.append(len(starts(tmp_path)))
    assert counts[0] == counts[1] < counts[2]


RESUMES = """import glob
saved = sorted(glob.glob("*.ckpt"))
steps = json.load(open(saved[-1])) if saved else 0
json.dump(steps + 1, open(NAME, "w"))"""


@pytest.mark.parametrize("name", ['"last.ckpt"', pytest.param('f"step{steps:03}.ckpt"', marks=slow)])
def test_a_script_that_goes_on_from_another_runs_checkpoint_is_blocked(tmp_path, name):
    assert blocked_by(tmp_path, begin=RESUMES.replace("NAME", name)) == {"inherits"}


@slow
@pytest.mark.parametrize("name", ["best.pt", "best.npy"])
def test_a_best_checkpoint_that_all_runs_share_is_blocked(tmp_path, name):
    best = f'json.dump(train, open("{name}", "w"))\ntrain = json.load(open("{name}"))'
    assert blocked_by(tmp_path, begin=best) == {"inherits"}


@slow
@pytest.mark.parametrize(
    ("name", "is_older", "found"),
    [("encoder.bin", False, {"inherits"}), ("encoder.bin", True, set()), ("features.bin", False, set())],
)
def test_nor_may_one_run_leave_something_fitted_for_the_others(tmp_path, name, is_older, found):
    if is_older:
        (tmp_path / name).write_text("1")
    cache = f'open("{name}").read() if os.path.exists("{name}") else open("{name}", "w").write("1")'
    assert blocked_by(tmp_path, begin=cache) == found
    assert blocked_by(tmp_path, begin=f"{cache}  # edited") - {"stale_file"} == found
    (tmp_path / name).write_text("made by the user since")
    assert blocked_by(tmp_path, f"model.depends_on=[{name}]", begin=cache) == set()


@slow
def test_nor_may_they_share_weights_in_hdf5(tmp_path):
    best = 'import h5py\nh5py.File("best.weights.h5", "w").close()\nh5py.File("best.weights.h5").close()'
    assert blocked_by(tmp_path, begin=best) == {"inherits"}


@slow
def test_a_cache_and_a_model_that_is_only_written_are_not_inherited(tmp_path):
    files = """if not os.path.exists("features.bin"): json.dump(points, open("features.bin", "w"))
points = json.load(open("features.bin"))
json.dump(train, open("model.pt", "w"))
json.dump(train, open(output + "/best.pt", "w"))
train = json.load(open(output + "/best.pt"))"""
    assert blocked_by(tmp_path, begin=files) == set()


@slow
def test_a_script_that_reuses_an_earlier_model_is_blocked(tmp_path):
    kept = (
        'if not os.path.exists("kept"): json.dump(train, open("kept", "w"))\ntrain = json.load(open("kept"))'
    )
    assert blocked_by(tmp_path, begin=kept) == {"ignores_split"}


@slow
@pytest.mark.parametrize(
    "check",
    ["all(own[name] == label for name, label in train.items())", "len({own[name] for name in train}) == 3"],
)
def test_a_leak_does_not_hide_behind_a_control_that_fails(tmp_path, check):
    leak = f"assert {check}\ntrain = own"
    assert blocked_by(tmp_path, "cluster.retries=0", begin=leak) == {"split_not_shown"}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"draws": "draws = random.Random(42)"}, id="typed"),
        pytest.param({"draws": "draws = random.Random(20240131)"}, id="a date", marks=slow),
        pytest.param({"draws": "random.seed(int(seed)); draws = random.Random(0)"}, id="both", marks=slow),
        pytest.param(
            {"draws": "draws = random.Random(0)", "begin": "points = {k: [x + random.random() for x in v] "
             "for k, v in points.items()}"},
            id="with the noise of a GPU",
            marks=slow,
        ),
        pytest.param(
            {"draws": "import numpy; draws = numpy.random.default_rng(7)",
             "some": "some = draws.choice(some, 5)"},
            id="numpy",
            marks=slow,
        ),
        pytest.param(
            {"draws": "import torch; torch.manual_seed(7)",
             "some": "some = [some[row] for row in torch.randperm(len(some))[:5]]"},
            id="torch",
            marks=slow,
        ),
    ],
)  # fmt: skip
def test_a_script_with_a_seed_of_its_own_is_blocked(tmp_path, changes):
    assert blocked_by(tmp_path, **changes) == {"identical_members"}


@slow
def test_a_script_that_would_pass_but_for_its_leak_does_not(tmp_path):
    over_people = ["protocol.population=subject", "protocol.share=0.3", "protocol.rotate_repeats=2"]
    config, *words = write_study(tmp_path, examples(people=5, apart=4))
    assert run_study(config, [*words, *over_people]).verdict().status == "pass"
    write_script(tmp_path, train="train = own")
    verdict = run_study(config, [*words, *over_people, f"study={tmp_path / 'leak'}"]).verdict()
    assert verdict.status == "provisional"
    assert {finding.code for finding in verdict.findings if finding.blocks} == {"ignores_split"}


@slow
def test_whatever_does_not_train_stands_on_the_test_side(tmp_path):
    """Or a script that trains on all but the test ids would learn the held-out person on another device."""
    index, points = examples(devices=2)
    blocked_by(tmp_path, data=(index, points))
    for start in starts(tmp_path):
        assert [row["id"] for row in start["rows"]] == list(index["id"])
        assert {row["label"] for row in start["rows"] if row["side"] == "test"} == {""}


R = """
given <- commandArgs(TRUE)
split <- read.csv(given[1], colClasses = "character")
points <- as.matrix(read.csv("points.csv"))[order(read.csv("index.csv")$id), ]
set.seed({seed})
train <- {train}
some <- do.call(rbind, lapply(split(train, train$label), function(rows) rows[sample(nrow(rows), 3, TRUE), ]))
means <- rowsum(points[as.integer(some$id) + 1, ], some$label) / 3
test <- split[split$side == "test", ]
nearest <- function(point) rownames(means)[which.min(colSums((t(means) - point)^2))]
test$predicted <- apply(points[as.integer(test$id) + 1, ], 1, nearest)
write.csv(test, file.path(given[2], "predictions.csv"))
"""


@slow
@pytest.mark.parametrize(
    ("seed", "train", "expected"),
    [
        ("as.integer(given[3])", 'split[split$side != "test", ]', set()),
        ("1", 'split[split$side != "test", ]', {"identical_members"}),
        ("as.integer(given[3])", 'read.csv("index.csv")', {"ignores_split"}),
    ],
)
def test_a_script_in_r(tmp_path, seed, train, expected):
    needs("Rscript")
    index, points = examples(apart=3)
    (tmp_path / "points.csv").write_text("x,y,z\n" + "".join(f"{x},{y},{z}\n" for x, y, z in points))
    (tmp_path / "train.R").write_text(R.format(seed=seed, train=train))
    command = "Rscript train.R {split} {output} {seed}"
    assert blocked_by(tmp_path, data=(index, points), command=command) == expected


@slow
def test_an_edited_script_does_not_pass_on_the_cache_of_its_earlier_version(tmp_path):
    cache = 'open("features.bin").read() if os.path.exists("features.bin") else open("features.bin", "w")'
    assert blocked_by(tmp_path, begin=cache) == set()
    assert blocked_by(tmp_path, begin=f"{cache}  # edited") == {"stale_file"}
    (tmp_path / "features.bin").unlink()
    assert blocked_by(tmp_path, begin=f"{cache}  # edited again") == set()
