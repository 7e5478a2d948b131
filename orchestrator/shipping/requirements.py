"""What an exported model needs to run elsewhere."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import distribution, packages_distributions
from importlib.resources import files
from pathlib import Path

_LIBRARIES = ("mlflow", "torch", "numpy", "pandas", "scipy", "scikit-learn", "safetensors", "skops")
_PACKAGES = ("conf", "common", "trainers", "analysis", "orchestrator")
_SOURCE = (".py", ".yaml", ".j2", ".css", ".typed")
_TAG = "py3-none-any"


def requirements(imports: Iterable[str]) -> tuple[list[str], list[str]]:
    """Pins for an index, and the libraries that did not come from one. `imports` are import names.

    Under the name of a library that was installed from a folder or a URL, an index could serve a stranger's.
    """
    imports = set(imports) - {"sklearn", *_LIBRARIES}
    known = packages_distributions() if imports else {}  # it reads every installed package's list of files
    others = [name for module in sorted(imports) for name in known.get(module, ())]
    pins, private = [], []
    for name in dict.fromkeys([*_LIBRARIES, *others]):
        installed = distribution(name)
        pin = f"{name}=={installed.version.partition('+')[0]}"
        if name in _LIBRARIES or installed.read_text("direct_url.json") is None:
            pins.append(pin)
        else:
            private.append(pin)
    return pins, [*private, *sorted(imports - set(known))]


def own_wheel() -> tuple[str, bytes]:
    """The path within a model, and the content, of a wheel of the trueshift that is running.

    trueshift is on no index, so a model carries it. The C kernel only trains, and is left out.
    """
    installed = distribution("trueshift")
    stem = f"trueshift-{installed.version}"
    about = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: trueshift\nRoot-Is-Purelib: true\nTag: {_TAG}\n",
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
    }
    content = dict(_sources()) | {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    buffer = io.BytesIO()
    record = []
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in content.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record.append(f"{name},sha256={digest},{len(data)}\n")
            wheel.writestr(name, data)
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join([*record, f"{stem}.dist-info/RECORD,,\n"]))
    return f"wheels/{stem}-{_TAG}.whl", buffer.getvalue()


def _sources() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        folder = Path(str(files(f"trueshift.{package}")))
        for path in sorted(folder.rglob("*")):
            if path.suffix in _SOURCE:
                yield f"trueshift/{package}/{path.relative_to(folder).as_posix()}", path.read_bytes()
