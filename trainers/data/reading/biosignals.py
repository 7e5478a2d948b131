"""WFDB records and EDF or BDF files: signals in physical units, each at its own rate, with annotations."""

import re
import shutil
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import FloatArray
from ...errors import InputError, Key, listed
from .. import table as limits
from ..clocks import nearest_rows
from ..spec import EVENTS, DataSpec
from ..table import ROLES
from .alignment import Sensor, align, note_left_out
from .events import onsets
from .files import File, parsing
from .header import Header, find_roles
from .journal import Journal
from .sheet import Annotations, Column, Sheet, recoded, spelled, words

EDF_ANNOTATIONS = "annotations"
_USUAL_ANNOTATORS = ("atr", "qrs", "ecg", "ann")
_DEFINITIONS = re.compile(
    rb"(## time resolution: [1-9][^#]*)?(## annotation type definitions## end of definitions)?"
)
_TRIGGER_BITS = 0xFFFF  # BioSemi keeps the amplifier's own state in the other bits of its Status channel


@dataclass(frozen=True)
class _Signal:
    name: str
    unit: str
    rate: float
    load: Callable[[], tuple[FloatArray, FloatArray]]  # seconds since the recording began, and values

    def codes_at(self, time: FloatArray) -> FloatArray:
        """A code between two others means nothing, so it is never interpolated."""
        own_time, values = self.load()
        return values[nearest_rows(time, own_time)].round(6)


def _library(name: str, file: File) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"Reading {file.name} needs {name}. Install trueshift with the extra [biosignals]."
        ) from None


def wfdb_parts(header: File) -> list[str]:
    """The names of the files that a WFDB header lists: its signal files, or the headers of its segments."""
    with header.open() as stream:
        lines = [line.split() for line in stream.read(1 << 24).decode("latin-1").splitlines()]
    names = [line[0] for line in lines if line and not line[0].startswith("#")]
    suffix = ".hea" if names and "/" in names[0] else ""
    return [name + suffix for name in dict.fromkeys(names[1:]) if re.fullmatch(r"[-\w][-\w.]*", name)]


def wfdb_files(header: File, annotator: str | None = None) -> list[File]:
    """The files that are read beside a WFDB header, as far as they exist."""
    names = wfdb_parts(header)
    segments = [segment for name in names if name.endswith(".hea") and (segment := header.beside(name))]
    names += [name for segment in segments for name in wfdb_parts(segment)]
    if annotator and annotator.isalnum():
        names.append(f"{PurePosixPath(header.name).stem}.{annotator}")
    return [file for name in names if (file := header.beside(name))]


@contextmanager
def _on_disk(header: File, files: Sequence[File]) -> Iterator[str]:
    """The record's path for wfdb, which reads no zip. From one, the header and these files are copied."""
    if not header.members:
        yield str(header.path.absolute().with_suffix(""))
        return
    with TemporaryDirectory() as folder:
        for file in (header, *files):
            with file.open() as stream, Path(folder, PurePosixPath(file.name).name).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        yield str(Path(folder, PurePosixPath(header.name).stem))


def open_wfdb(file: File, spec: DataSpec, journal: Journal) -> list[Sheet]:
    """`file` is the record's header."""
    wfdb = _library("wfdb", file)
    stem = PurePosixPath(file.name).stem
    parts = wfdb_files(file)
    segments = [part for part in parts if part.suffix == ".hea"]
    with parsing(file.name, "WFDB"), _on_disk(file, segments) as path:
        record = wfdb.rdheader(path, rd_segments=True)
        layout = next(filter(None, record.segments)) if isinstance(record, wfdb.MultiRecord) else record
        if not record.n_sig:
            return []
        rates = [float(record.fs) * count for count in layout.samps_per_frame]
        described = list(zip(layout.sig_name, layout.units, rates, strict=True))
        if not min(rates) > 0:
            raise ValueError("its rate is not above 0")

    def load(number: int) -> tuple[FloatArray, FloatArray]:
        limits.check_size(file.name, (record.sig_len or 0) * layout.samps_per_frame[number], 1)
        with parsing(file.name, "WFDB"), _on_disk(file, parts) as path:
            values = wfdb.rdrecord(path, channels=[number], smooth_frames=False).e_p_signal[0]
        return np.arange(len(values)) / rates[number], values

    def annotations(annotator: str) -> Annotations:
        name = f"{stem}.{annotator}"
        if not annotator.isalnum() or (marks := file.beside(name)) is None:
            raise InputError(EVENTS, f' is "{annotator}", but there is no {name} beside {file.name}.')
        with parsing(marks.name, "WFDB"), _on_disk(file, [marks]) as path:
            _check_annotations(Path(f"{path}.{annotator}").read_bytes())
            read = wfdb.rdann(path, annotator)
            return _annotations(read.sample / float(read.fs or record.fs), read.symbol)

    signals = [
        _Signal(name or "", unit or "", rate, partial(load, number))
        for number, (name, unit, rate) in enumerate(described)
    ]
    annotators = tuple(name for name in _USUAL_ANNOTATORS if file.beside(f"{stem}.{name}"))
    sheet = _sheet(file.name, signals, "", annotations, spec, journal)
    return [replace(sheet, rows=record.sig_len or 0, annotators=annotators)]


def _check_annotations(content: bytes) -> None:
    """wfdb reads a file that was cut short without a word, and never returns from a damaged first note."""
    if not content.endswith(b"\0\0"):
        raise ValueError("it has no end mark, so it was cut short")
    # A note follows its length and its code.
    starts = [match.start() for match in re.finditer(rb"(?s)(?<=.[\xfc-\xff])## ", content)]
    notes = b"".join(content[start : start + content[start - 2]] for start in starts)
    if not _DEFINITIONS.fullmatch(notes):
        raise ValueError('a note that begins with "## " is not one of the format\'s')


def open_edf(file: File, kind: str, spec: DataSpec, journal: Journal) -> list[Sheet]:
    """`kind` is EDF or BDF, with or without its plus."""
    edfio = _library("edfio", file)
    with parsing(file.name, kind), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        read = edfio.read_bdf if kind == "BDF" else edfio.read_edf
        edf = read(file.seekable(), header_encoding="latin-1")
        if not edf.signals or not edf.num_data_records:
            return []
        starts = _record_starts(edf)
        is_plus = edf.reserved.startswith(f"{kind}+")
        patient = edf.patient.code if is_plus and edf.patient.code != "X" else ""
        described = [(s.label, s.physical_dimension, s.sampling_frequency) for s in edf.signals]
        if not all(0 < rate < np.inf for _, _, rate in described):
            raise ValueError("a signal's rate is not above 0")
    for warning in warned:
        if "-1 data records" not in str(warning.message):  # which means that the number is not known
            journal.note(f"may have been cut short. {warning.message}", file.name)

    def load(signal: Any) -> tuple[FloatArray, FloatArray]:
        with parsing(file.name, kind):
            if kind == "BDF" and signal.label == "Status":
                values = (signal.digital & _TRIGGER_BITS).astype(np.float64)
            elif signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
                raise ValueError(f"{signal.label} has no range, and so no physical values")
            else:
                values = signal.data
        within = np.arange(signal.samples_per_data_record) / signal.sampling_frequency
        return (starts[:, None] + within).ravel(), values

    def annotations(name: str) -> Annotations:
        if name != EDF_ANNOTATIONS or not is_plus:
            has = f"{listed(signal.name for signal in signals)}, and {'' if is_plus else 'no '}annotations"
            raise InputError(EVENTS, f' is "{name}", but {file.name} has the channels {has}.')
        with parsing(file.name, kind):
            read = edf.annotations
        return _annotations(np.array([entry.onset for entry in read]), [entry.text for entry in read])

    signals = [
        _Signal(name, unit, rate, partial(load, signal))
        for signal, (name, unit, rate) in zip(edf.signals, described, strict=True)
    ]
    sheet = _sheet(file.name, signals, patient, annotations, spec, journal)
    return [replace(sheet, annotators=(EDF_ANNOTATIONS,) if is_plus else ())]


def _record_starts(edf: Any) -> FloatArray:
    """Seconds from the first data record to each. EDF+D may pause between two."""
    if edf.is_continuous or edf.reserved[3:5] != "+D":
        return np.arange(edf.num_data_records) * edf.data_record_duration
    # edfio joins the records across their pauses, and has no public name for the signal that times them.
    records = edf._timekeeping_signal.digital.reshape(edf.num_data_records, -1)
    starts = np.array([float(record.tobytes().partition(b"\x14")[0]) for record in records])
    return starts - starts[0]


def _annotations(time: FloatArray, texts: Sequence[object]) -> Annotations:
    return Annotations(time, recoded(np.arange(len(texts)), [spelled(text) for text in texts]))


def _sheet(
    name: str,
    signals: Sequence[_Signal],
    patient: str,
    annotations: Callable[[str], Annotations],
    spec: DataSpec,
    journal: Journal,
) -> Sheet:
    """The columns are the time, the signals, and the patient if the file names one."""
    written = ["time", *(signal.name for signal in signals), *(["patient"] if patient else [])]
    header = Header(name, written)
    header.units[1 : len(signals) + 1] = [signal.unit.strip().lower() for signal in signals]
    numbered = dict(enumerate(signals, start=1))

    def read(wanted: Collection[int]) -> dict[int, Column]:
        roles = find_roles(header, dict.fromkeys(["label", *ROLES, *spec.columns]), spec, Journal())
        codes = [index for index in wanted if index in numbered and index in roles.values()]
        channels = [index for index in wanted if index in numbered and index not in codes]
        used = [numbered[index] for index in channels] or signals[:1]
        label = None if spec.target else numbered.get(roles.get("label", 0))
        time, values = _on_one_clock(name, used, label, spec, journal)
        cells = {index: pa.array(column) for index, column in zip(channels, values, strict=False)}
        for index in codes:
            cells[index] = pa.array(numbered[index].codes_at(time))
        cells[0] = pa.array(np.round(time * 1e6).astype(np.int64), pa.duration("us"))
        if len(signals) + 1 in wanted:
            cells[len(signals) + 1] = pa.repeat(patient, len(time))
        rows = range(len(time))
        return {i: Column(name, written[i], pa.chunked_array([cells[i]]), rows) for i in wanted}

    def events(source: str) -> Annotations:
        if (index := header.find(source)) not in numbered:
            return annotations(source)
        time, values = numbered[index].load()
        codes = words(Column(name, source, pa.chunked_array([values.round()]), range(len(values))))
        begins = onsets(codes)
        return Annotations(time[begins], codes[begins])

    return Sheet(header, read, numeric=numbered.keys(), events=events)


def _on_one_clock(
    name: str, signals: Sequence[_Signal], label: _Signal | None, spec: DataSpec, journal: Journal
) -> tuple[FloatArray, list[FloatArray]]:
    """Signals of one rate keep their samples. Others are brought to the fastest one's clock."""
    rate = spec.align_rate or max(signal.rate for signal in signals)
    if all(signal.rate == rate for signal in signals):
        time, first = signals[0].load()
        limits.check_size(name, len(time), len(signals))
        return time, [first, *(signal.load()[1] for signal in signals[1:])]
    sensors = []
    for signal in signals:
        time, values = signal.load()
        known = np.isfinite(values)
        if not known.any():
            return time[:0], [values[:0] for _ in signals]
        sensors.append(Sensor(time[known], values[known, None], [signal.name.lower()]))
    aligned = align(name, sensors, rate)
    journal.note(f"signals aligned to one clock at {rate:g} Hz.", name, Key("data.align_rate"))
    if len(aligned.time):  # or the whole file counts as lost
        classes = [label.codes_at(sensor.time) if label else None for sensor in sensors]
        note_left_out(name, aligned.left_out, any(map(aligned.loses_most_of, sensors, classes)), journal)
    return aligned.time, list(aligned.values.T)
