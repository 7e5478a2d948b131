"""How much data a study takes. Each limit stands well above real use, and turns a mistake into a message."""

from ..errors import InputError

MAX_FILES = 500_000
MAX_BYTES = 100 * 10**9  # of all files, with zips unpacked
MAX_SAMPLES = 250_000_000
MAX_VALUES = 2_500_000_000  # samples × channels: 10 GB as float32
MAX_CHANNELS = 10_000
MAX_CLASSES = 5_000  # every scoring stores a confusion matrix


def check_files(source: str, files: int, size: int) -> None:
    remedy = "Point data.path at the recordings only."
    _check(source, files, MAX_FILES, "files", remedy)
    _check(source, size, MAX_BYTES, "bytes", remedy)


def check_size(source: str, samples: int, channels: int) -> None:
    _check(source, channels, MAX_CHANNELS, "channels", "Name fewer in data.channels.")
    _check(source, samples, MAX_SAMPLES, "samples", "Use fewer recordings, or save them at a lower rate.")
    remedy = "Use fewer recordings, or name fewer channels in data.channels."
    _check(source, samples * channels, MAX_VALUES, "values (samples × channels)", remedy)


def check_classes(source: str, classes: int) -> None:
    remedy = "Check that data.columns.label names the classes, or merge some with data.label_map."
    _check(source, classes, MAX_CLASSES, "classes", remedy)


def _check(source: str, count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{source} has at least {count:,} {what}; the limit is {limit:,}. {remedy}")
