"""In one control, a command's Python notes the files through which its runs may inherit from each other.

Such a file was there before the run, which both reads it and writes it anew. A run may resume from it, or
load it as its best checkpoint just when another run has written it. This needs no library, since any Python
may import it.
"""

import atexit
import glob
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# A log or a table of results is read and added to, and holds no model.
_NO_MODELS = (".py", ".pyc", ".log", ".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".lock")
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pkl", ".joblib", ".keras", ".h5", ".hdf5")
# Only its name tells a cache of features from one of something that was fitted.
FITTED = re.compile(
    r"(?i)best|model|encod|backbone|pretrain|weight|checkpoint|ckpt|project|select|scaler|classifier|regressor"
    r"|(?<![a-z])(enc|net|clf|proj|pca|lda|ica|csp)(?![a-z])"
)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/")


def watch(notes: Path, own: Path) -> None:
    """Writes a line for each such file to `notes` when the process ends. The folder `own` is this run's."""
    began = (own / "split.csv").stat().st_mtime_ns  # by the disk's own clock
    nearby = (path for pattern in ("*", "*/*", "*/*/*") for path in Path.cwd().glob(pattern))
    checkpoints = {path for path in nearby if path.suffix in _CHECKPOINTS or FITTED.search(path.name)}
    taken_over: set[Path] = set()

    def opened(event: str, arguments: Any) -> None:
        if event != "open" or not isinstance(arguments[0], (str, os.PathLike)):
            return
        name, _, flags = arguments
        path = Path(os.fsdecode(name)).absolute()
        if flags & (os.O_WRONLY | os.O_TRUNC) or path.suffix in _NO_MODELS:
            return
        if str(path).startswith((*_SYSTEM, str(own))):
            return
        with suppress(OSError):
            if path in checkpoints or path.stat().st_mtime_ns < began:
                taken_over.add(path)

    def note() -> None:
        renewed = [path for path in list(taken_over) if _is_renewed(path, began)]
        with notes.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{path.name}\n" for path in renewed)

    sys.addaudithook(opened)
    atexit.register(note)


def _is_renewed(path: Path, began: int) -> bool:
    """Whether the run has written it anew, or its successor, such as `epoch_20.pt` for `epoch_10.pt`."""
    top = Path.cwd() if Path.cwd() in path.parents else path.parent
    pattern = re.sub(r"\d+", "[0-9]*", glob.escape(str(path.relative_to(top))))
    return any(kin.is_file() and kin.stat().st_mtime_ns >= began for kin in top.glob(pattern))
