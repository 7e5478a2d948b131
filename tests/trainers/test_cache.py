"""The cache never changes a result, and whatever happens to it costs only time."""

import errno
import gc
import os
import shutil
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import wfdb
from caching import as_large, files_read, write_each
from recordings import beats, walks

from trueshift.trainers import (
    Configuration,
    FeatureSpec,
    InputError,
    SequenceRules,
    TrainSpec,
    UserCode,
    WindowSpec,
)
from trueshift.trainers.data import Cache, DataSpec, cache, holder_of, remembering, room
from trueshift.trainers.data.checks import (
    Sketch,
    Stretches,
    content_hashes,
    cue_concerns,
    fold_concerns,
    sorted_content,
)
from trueshift.trainers.data.reading import keeping, read_table
from trueshift.trainers.data.signals import Samples, examples_of, prepare
from trueshift.trainers.data.splits import design_stages

PLAIN = Configuration(window=WindowSpec(8, 4))


@pytest.fixture
def read(monkeypatch):
    as_large(monkeypatch)
    return files_read(monkeypatch)


@pytest.fixture
def spec(tmp_path):
    folder = write_each(walks(takes=1), tmp_path / "data")
    return DataSpec(folder, channels=("x", "y", "z"), cache=tmp_path / "cache")


def folder_of(spec):
    return Cache.at(spec.cache, 1).folder


def prepared(spec, configuration=PLAIN, **options):
    """All that a study takes from the data, as a new command would see it."""
    table = read_table(spec, **options)
    samples = Samples.of(table)
    sequences = prepare(samples, configuration)
    windows = examples_of(samples, sequences, configuration.window).answered
    fold = design_stages(samples).stages[-1]
    arrays = (
        sequences.values,
        sequences.time,
        sequences.labels,
        windows.starts,
        windows.labels,
        windows.targets,
    )
    return {
        "told": (table.notes, table.counts, sequences.counts),
        "hashes": (samples.fingerprint, content_hashes(samples), sorted_content(samples)),
        "sketches": (Stretches.of(samples).to_text(), Sketch.of(samples, False).to_text()),
        "concerns": (cue_concerns(samples, True), list(fold_concerns(samples, fold, False))),
        "arrays": [None if array is None else array.tobytes() for array in arrays],
    }


def uncached(spec, configuration=PLAIN, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trueshift.trainers.data.pieces.PIECE", 2**19)
        return prepared(replace(spec, cache=False), configuration, **options)


def untidy():
    """With a copy, a wild value, gaps, rows out of order, a row of nobody, and unlabelled rows."""
    frame = walks(takes=2)
    frame.loc[frame["recording"] == "s3_d2_c_1", ["x", "y", "z"]] = (
        frame.loc[:59, ["x", "y", "z"]].to_numpy() * 2
    )
    frame.loc[100, "x"] = 1e7
    frame.loc[200:205, "y"] = np.nan
    frame.loc[[300, 301], "time"] = frame.loc[[301, 300], "time"].to_numpy()
    frame.loc[400, "subject"] = ""
    frame.loc[500:510, "label"] = ""
    return frame


CASES = {
    "untidy": (untidy, {"bad_rows": "skip", "background": "rest", "label_map": {"*": {"a": "A"}}}, PLAIN),
    "resampled": (walks, {"row_rate": 20.0}, replace(PLAIN, rules=SequenceRules(rate=7.0))),
    "by subject": (walks, {}, replace(PLAIN, train=TrainSpec(normalisation="subject"))),
    "features": (walks, {}, replace(PLAIN, features=FeatureSpec("magnitude", {"field": ("x", "y", "z")}))),
    "pooled": (walks, {}, replace(PLAIN, window=WindowSpec(70, 35, pool="recording"))),
    "events": (
        lambda: beats(events=120),
        {"events": "marker"},
        replace(PLAIN, window=WindowSpec(5, before=1)),
    ),
    "target": (
        lambda: walks().assign(pulse=lambda rows: rows.index % 97 / 3),
        {"columns": {"target": "pulse"}},
        PLAIN,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cache_gives_what_memory_gives(tmp_path, read, case):
    rows, settings, configuration = CASES[case]
    folder = write_each(rows(), tmp_path / "data")
    spec = DataSpec(folder, channels=("x", "y", "z"), cache=tmp_path / "cache", **settings)
    expected = uncached(spec, configuration)
    assert prepared(spec, configuration) == expected
    read.clear()
    assert prepared(spec, configuration) == expected
    assert read == []
    assert holder_of(prepare(Samples.of(read_table(spec)), configuration).values) is not None


def test_a_new_person_is_all_that_is_read(spec, read):
    prepared(spec)
    read.clear()
    newcomer = walks(subjects=4, takes=1).query("subject == 's4'")
    write_each(newcomer, spec.path)
    assert prepared(spec) == uncached(spec)
    assert sorted(read) == sorted(f"{name[::-1]}.csv" for name in set(newcomer["recording"]))


def edit_unnoticed(path, old, new):
    before = path.stat()
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_an_edit_is_seen_though_size_and_time_stay(spec, read):
    before = prepared(spec)
    edit_unnoticed(spec.path / "0_a_1d_1s.csv", b",a\n", b",b\n")
    assert before != prepared(spec) == uncached(spec)


def test_an_edit_of_the_manifest_is_seen(spec, read, tmp_path):
    rows = "".join(f"{path.name},north\n" for path in sorted(spec.path.iterdir()))
    (tmp_path / "manifest.csv").write_text(f"file,site\n{rows}")
    spec = replace(spec, manifest=tmp_path / "manifest.csv")
    assert read_table(spec).names("site") == ["north"]
    edit_unnoticed(spec.manifest, b"north", b"south")
    assert read_table(spec).names("site") == ["north", "south"]


def test_a_table_that_needed_no_label_is_not_served_where_one_is_needed(tmp_path, read):
    folder = write_each(walks(takes=1).drop(columns="label"), tmp_path / "data")
    spec = DataSpec(folder, channels=("x", "y", "z"), cache=tmp_path / "cache")
    read_table(spec, labelled=False)
    with pytest.raises(InputError, match="There is no label"):
        read_table(spec)


def test_an_edit_of_the_intervals_is_seen(spec, read, tmp_path):
    (tmp_path / "intervals.csv").write_text("recording,start,end,label\ns1_d1_a_0,1,3,b\n")
    spec = replace(spec, intervals=tmp_path / "intervals.csv")
    before = prepared(spec)
    edit_unnoticed(spec.intervals, b"3,b", b"4,b")
    assert before != prepared(spec) == uncached(spec)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("suffix", ["dat", "atr"])
def test_an_edit_beside_a_wfdb_header_is_seen(tmp_path, read, suffix):
    def write(folder, last):
        folder.mkdir()
        signal = np.arange(400).reshape(-1, 1) % 7
        signal[[0, -1], 0] = [last, 5 - last]  # the header's sum stays
        options = {"fmt": ["16"], "adc_gain": [1], "baseline": [0], "write_dir": str(folder)}
        wfdb.wrsamp("r", 100, ["mV"], ["ii"], d_signal=signal, **options)
        wfdb.wrann("r", "atr", np.array([25, 50 + last]), ["N", "V"], write_dir=str(folder))

    write(tmp_path / "data", 1)
    write(tmp_path / "other", 2)
    spec = DataSpec(tmp_path / "data", channels=("ii",), events="atr", cache=tmp_path / "cache")
    before = Samples.of(read_table(spec)).fingerprint
    shutil.copyfile(tmp_path / "other" / f"r.{suffix}", spec.path / f"r.{suffix}")
    after = Samples.of(read_table(spec)).fingerprint
    assert before != after == Samples.of(read_table(replace(spec, cache=False))).fingerprint


def test_an_edit_of_the_common_rules_is_another_release(tmp_path, monkeypatch):
    monkeypatch.setattr(remembering.common, "__file__", str(tmp_path / "__init__.py"))
    before = remembering.release.__wrapped__()
    (tmp_path / "rules.py").write_text("LIMIT = 2")
    assert remembering.release.__wrapped__() != before


def test_another_setting_or_release_reads_anew(spec, read, monkeypatch):
    before = prepared(spec)
    fewer = replace(spec, channels=("x", "y"))
    assert before != prepared(fewer) == uncached(fewer)
    resampled = replace(PLAIN, rules=SequenceRules(rate=5.0))
    assert before != prepared(spec, resampled) == uncached(spec, resampled)
    read.clear()
    monkeypatch.setattr(remembering, "release", lambda: "the next")
    assert prepared(spec) == before
    assert len(read) == 18


def test_a_users_loader_always_runs_and_its_samples_are_mapped(spec, read, tmp_path):
    source = "import os, pandas\ndef load(path):\n    for file in sorted(path.iterdir()):\n"
    source += "        yield pandas.read_csv(file).eval('x = x * ' + os.environ['GAIN'])\n"
    (tmp_path / "mine.py").write_text(source)
    spec = replace(spec, _target_="mine.load")
    tables = []
    for gain in ("1", "2"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GAIN", gain)
            tables.append(read_table(spec, loader=UserCode.find("mine.load", tmp_path)))
    np.testing.assert_array_equal(tables[0].values[:, 0] * 2, tables[1].values[:, 0])
    assert holder_of(tables[1].values) is not None


def test_a_file_that_changes_while_it_is_read_is_not_kept(spec, read, monkeypatch):
    path = spec.path / "0_a_1d_1s.csv"
    original = path.read_bytes()
    expected = uncached(spec)
    read_source = keeping.read_source

    def edited_first(*arguments):
        path.write_bytes(original.replace(b",a\n", b",b\n", 1))
        return read_source(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(keeping, "read_source", edited_first)
        assert prepared(spec) != expected
    path.write_bytes(original)
    assert prepared(spec) == expected


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("kind", ["*.arrays", "*.entry"])
@pytest.mark.parametrize("harm", [flip, lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_damage_costs_only_time(spec, read, kind, harm):
    expected = prepared(spec)
    gc.collect()
    for path in folder_of(spec).glob(kind):
        harm(path)
    read.clear()
    assert prepared(spec) == expected
    assert read
    read.clear()
    assert prepared(spec) == expected
    assert not read


def test_a_cache_that_is_deleted_in_use_costs_only_time(spec, read):
    expected = uncached(spec)["arrays"][0]
    samples = Samples.of(read_table(spec))
    shutil.rmtree(spec.cache)
    assert prepare(samples, PLAIN).values.tobytes() == expected


@pytest.mark.parametrize("writes", [0, 1, 40, 150, 165, 200])
def test_a_full_disk_costs_only_time(spec, read, monkeypatch, writes):
    left = iter(range(writes))
    write = cache.Draft.write
    refused = []

    def until_full(draft, content):
        if next(left, None) is None:
            refused.append(draft._file.write(b"half"))
            raise OSError(errno.ENOSPC, "No space left on device")
        write(draft, content)

    monkeypatch.setattr(cache.Draft, "write", until_full)
    assert prepared(spec) == uncached(spec)
    assert refused
    assert not list(folder_of(spec).glob("*.partial"))


def test_only_its_owner_can_read_it_and_others_entries_are_not_opened(spec, read):
    folder_of(spec).mkdir(0o777, parents=True)
    prepared(spec)
    paths = [folder_of(spec), *folder_of(spec).iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
    for path in folder_of(spec).glob("*.entry"):
        path.chmod(0o666)
    read.clear()
    prepared(spec)
    assert len(read) == 18


def test_it_is_trimmed_to_its_limit_and_spares_other_files(spec, read):
    prepared(spec)
    own = Cache(folder_of(spec), limit=20_000)
    assert own.size() > own.limit
    (spec.cache / "mine.entry").write_text("not the cache's")
    (own.folder / "killed.partial").write_text("left over")
    os.utime(own.folder / "killed.partial", (0, 0))
    own.trim(spares_used=False)
    assert 0 < own.size() <= own.limit
    assert (spec.cache / "mine.entry").exists()
    assert not (own.folder / "killed.partial").exists()
    assert prepared(spec) == uncached(spec)


def test_small_data_and_frames_skip_it(spec, monkeypatch):
    prepared(spec)
    as_large(monkeypatch)
    prepared(spec, frame=walks())
    assert not spec.cache.exists()


def test_a_bad_file_is_named_every_time_and_the_others_are_kept(spec, read):
    (spec.path / "bad.csv").write_text("x,y,z,time\n1,2,3,0\n1,two,3,0.1\n1,2,3,0.2\n")
    for _ in range(2):
        read.clear()
        with pytest.raises(InputError, match=r'bad\.csv, column "y", row 3'):
            read_table(spec)
    assert read == ["bad.csv"]


def test_what_cannot_fit_is_refused_early_with_an_estimate(spec, read, monkeypatch):
    monkeypatch.setattr(room, "_WORTH_ASKING", 0)
    monkeypatch.setattr(room, "memory_left", lambda: 10_000)
    with pytest.raises(InputError, match=r"Without a cache, data takes at least .* GB of memory"):
        read_table(replace(spec, cache=False))
    assert len(read_table(spec).values) == 18 * 60
    pd.concat([walks()] * 2).to_csv(spec.path / "whole.csv", index=False)
    with pytest.raises(InputError, match=r"Reading whole\.csv takes at least .* a file of its own"):
        read_table(spec)
