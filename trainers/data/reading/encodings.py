"""The encoding of a text file."""

import codecs
import re
from collections.abc import Iterator

from ...errors import InputError
from .files import File
from .journal import Journal

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WINDOWS = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "cp950", "gb18030"]


def find_encoding(file: File, declared: str | None, journal: Journal) -> str:
    """`declared` is for the files that are not Unicode, so that a folder may hold both kinds."""
    with file.open() as stream:
        head = stream.read(4096)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if _is_utf8(file):
        return "utf-8-sig"
    if declared:
        try:
            "".encode(declared)
        except LookupError:
            raise InputError(f'data.encoding is "{declared}", which is unknown. Try "cp1252".') from None
        return declared
    encoding = _guess(file)
    journal.note(f"is not Unicode, and was read as {encoding} (data.encoding).", file.name)
    return encoding


def count_lines(file: File) -> int:
    """Of a UTF-8 file."""
    lines, last = 0, b"\n"
    for block in _blocks(file):
        lines += block.count(b"\n") or block.count(b"\r")
        last = block[-1:]
    return lines + (last not in b"\r\n")


def _blocks(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        while block := stream.read(1 << 22):
            yield block


def _is_utf8(file: File) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for block in _blocks(file):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def _guess(file: File) -> str:
    fields: dict[bytes, None] = {}
    for block in _blocks(file):
        if not block.isascii() and len(fields) < 1000:
            fields |= {field: None for field in re.split(rb"[,;\t\r\n]", block) if not field.isascii()}
    sample = b"\n".join(fields)
    # Accents stand alone or in pairs among plain letters. A detector is unreliable on so little evidence.
    if not re.search(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]", sample):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_WINDOWS).best()
    if best is None:
        raise InputError(
            f"{file.name} is not text in any usual encoding. Save it as UTF-8 CSV, or set data.encoding."
        )
    return best.encoding
