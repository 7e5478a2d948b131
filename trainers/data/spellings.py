"""Names that may be one name, typed in two ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def folded(name: str, zeros: bool = False) -> str:
    """Without case, spaces and punctuation. With `zeros`, also without those that spreadsheets change."""
    name = unicodedata.normalize("NFKC", name).casefold()
    if zeros:
        name = re.sub(r"^(\D*?)0*(\d+)(?:[.,]0+)?$", r"\1\2", name)
    return re.sub(r"(?<!\d)[\s_]|[\s_](?!\d)|(?<=[^\W\d])-|\.$", "", name)


def alike(names: Iterable[str], zeros: bool = True) -> list[list[str]]:
    spellings = defaultdict(list)
    for name in names:
        spellings[folded(name, zeros)].append(name)
    return [found for found in spellings.values() if len(found) > 1]
