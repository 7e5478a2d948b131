"""Which column is the time, the label, each group and each channel."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from ...errors import InputError, listed
from ..spec import DataSpec
from .journal import Journal
from .names import SYNONYMS, Header, plain


def check_role_keys(spec: DataSpec, roles: Collection[str]) -> None:
    """Any other key may be an axis of another command, but one so near a role is a slip."""
    for setting, keys in (("columns", spec.columns), ("constants", spec.constants)):
        for key in keys:
            close = get_close_matches(key.lower(), [*roles, "time", "label"], n=1, cutoff=0.8)
            meant = next((role for role, names in SYNONYMS.items() if plain(key) in names), None)
            if key not in (*roles, "time", "label") and (meant or close):
                raise InputError(
                    f"data.{setting}.{key} is unknown. Write data.{setting}.{meant or close[0]}."
                )


def find_roles(header: Header, roles: Sequence[str], spec: DataSpec, journal: Journal) -> dict[str, int]:
    """The roles that have a column. An empty name in `spec.columns` turns a role off."""
    found = {role: header.find(spec.columns[role]) for role in roles if spec.columns.get(role)}
    found |= {role: header.find(role) for role in roles if role not in spec.columns and role not in SYNONYMS}
    channels = {plain(name) for name in spec.channels}
    for role in roles:
        if role in spec.columns or role not in SYNONYMS:
            continue
        names = [name for name in SYNONYMS[role] if name == role or name not in channels]
        hits = [index for name in names if (index := header.find(name)) is not None]
        hits = [i for i in dict.fromkeys(hits) if header.names[i] == role or i not in found.values()]
        if not hits:
            continue
        found[role] = hits[0]
        rivals = [index for index in hits[1:] if header.names[index] != "seconds_elapsed"]
        if rivals or header.names[hits[0]] not in (role, "timestamp"):
            taken = header.written[hits[0]]
            journal.note(f'took "{taken}" as the {role} (data.columns.{role}).', header.file)
    return {role: index for role, index in found.items() if index is not None}


def find_channels(
    header: Header, requests: Iterable[str], taken: Collection[int]
) -> tuple[dict[str, int], list[str]]:
    """The channels in the order asked for, and the requests that nothing matches."""
    channels: dict[int, str] = {}
    unmatched = []
    for request in requests:
        selected = header.select(request, taken)
        if not selected:
            unmatched.append(request)
        for name, index in selected.items():
            channels.setdefault(index, name)
    return {name: index for index, name in channels.items()}, unmatched


def no_such_channels(header: Header, unmatched: Sequence[str]) -> InputError:
    close = get_close_matches(plain(unmatched[0]), header.names, n=1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    names = listed(f'"{name}"' for name in unmatched)
    return InputError(f"data.channels names {names}, but {header.file} has {header.describe()}.{hint}")
