"""The typed config of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from ...trainers import Configuration, UserCode, concealed
from ...trainers.data import DataSpec
from ...trainers.data.examples import MineSpec
from ...trainers.data.reading import split_pattern
from ..errors import ConfigError
from .interpolation import escaped
from .layers import is_section
from .schema import KEYS, build, convert, default_values
from .sections import ClusterSpec, ConformalSpec, ProtocolSpec, SearchSpec, TrackingSpec
from .space import Dimension
from .text import Quoted
from .training import OwnCode, make_configuration, targets_in
from .trust import StoredCode, is_own_cache, is_stored, remember_cache, remember_code

_SHOWN_WHOLE = ("window.", "train.")  # a printed config has their defaults too


@dataclass(frozen=True)
class StudyConfig:
    """All the settings of a study, typed and checked. `configuration` gives one training's."""

    study: Path
    data: DataSpec
    builtin: str | None
    simulation: MineSpec
    search: SearchSpec
    protocol: ProtocolSpec
    conformal: ConformalSpec
    cluster: ClusterSpec
    tracking: TrackingSpec
    values: Mapping[str, Any] = field(repr=False)  # all of it, by dotted key
    code: OwnCode = field(repr=False)
    written: Mapping[str, Any] = field(default_factory=dict, repr=False)  # keys before their interpolation
    overridden: tuple[str, ...] = field(default=(), repr=False)  # of a stored one: the keys given anew
    jobs: tuple["StudyConfig", ...] = field(default=(), repr=False)  # of a sweep: they make its grid

    @classmethod
    def of(
        cls, values: Mapping[str, Any], code_folders: Sequence[Path], name: str | None = None
    ) -> "StudyConfig":
        data = build(DataSpec, "data", values)
        given = data.path or data.manifest or data.examples
        name = name or values.get("data.builtin") or (split_pattern(given)[0].stem if given else "study")
        if data.target:
            values = {"protocol.measure": "mae", **values}
        cluster = build(ClusterSpec, "cluster", values)
        if data.examples and cluster.trials_per_gpu is None:  # nothing is known of a command's needs
            cluster = replace(cluster, trials_per_gpu=1)
        study = values.get("study") or Path.cwd() / "studies" / str(name)
        if isinstance(data.cache, Path):
            if data.cache.resolve().is_relative_to(study.resolve()) or is_stored(data.cache.resolve()):
                raise ConfigError(
                    f"data.cache is {data.cache}, within a study or an export. It holds raw signals, and "
                    "those are passed on. Name a folder elsewhere."
                )
            remember_cache(data.cache)
        return cls(
            study=study,
            data=data,
            builtin=values.get("data.builtin"),
            simulation=build(MineSpec, "data.simulation", values),
            search=build(SearchSpec, "search", values),
            protocol=build(ProtocolSpec, "protocol", values),
            conformal=build(ConformalSpec, "conformal", values),
            cluster=cluster,
            tracking=build(TrackingSpec, "tracking", values),
            values=values,
            code=OwnCode(tuple(dict.fromkeys(code_folders))),
        )

    @classmethod
    def restore(
        cls, stored: Mapping[str, Any], changes: Mapping[str, Any], code: Path | None = None
    ) -> "StudyConfig":
        """From a declaration, as far as reading data and judging need it. `changes` are typed values.

        `code` is the folder of `--code`, by which the user trusts whatever the declaration names.
        """
        known = {
            key: raw for key, raw in stored.items() if key.startswith(("data.", "protocol.")) and key in KEYS
        }
        if not is_own_cache(known.get("data.cache", True)):
            del known["data.cache"]
        values = {key: convert(key, KEYS[key], _literal(raw), Path.cwd()) for key, raw in known.items()}
        finder = StoredCode((Path.cwd(),)) if code is None else OwnCode((code,))
        return replace(cls.of({**values, **changes}, ()), code=finder)

    @property
    def loader(self) -> UserCode | None:
        """The code of `data._target_`. A stored config takes only the very source that read its data."""
        if not self.data._target_:
            return None
        code = self.code.find(self.data._target_, self.values.get("data._source_"))
        if not code.sources:  # else a stranger's study could name any installed function, with any path
            raise ConfigError(f"data._target_ is {code.target}, but must be in a file beside the config.")
        return code

    @property
    def space(self) -> Mapping[str, Dimension]:
        return self.search.space

    def configuration(self, point: Mapping[str, Any] | None = None) -> Configuration:
        """The training at this point of the search space."""
        return make_configuration({**self.values, **(point or {})}, self.code)

    def require_targets(self) -> None:
        """Refuses any `_target_` that cannot be imported, even at a point that a search may never reach.

        The others are remembered as the user's own, so that their studies and exports need no `--code`.
        """
        for key, target in targets_in(self.stored()):
            code = self.code.find(str(target))
            if not callable(code.load()):
                raise ConfigError(f"{key} is {target}, which is neither a class nor a function.")
            remember_code(code)

    def to_yaml(self, resolve: bool) -> str:
        """A config file that gives the same study. Unless it may `resolve` them, interpolations stay."""
        usual = {key: value for key, value in default_values().items() if key.startswith(_SHOWN_WHOLE)}
        values = {key: value for key, value in usual.items() if value is not None}
        values |= {**self.values, "study": self.study}
        values["search.space"] = {key: dimension.plain() for key, dimension in self.space.items()}
        tree: dict[str, Any] = {}
        shown = escaped(to_jsonable_python(concealed(values)))
        if not resolve:
            shown |= to_jsonable_python(self.written)
        for key, value in sorted(shown.items()):
            section, dot, name = key.partition(".")
            if dot and is_section(section):
                tree.setdefault(section, {})[name] = value
            else:
                tree[key] = value
        return yaml.safe_dump(tree, allow_unicode=True, sort_keys=False)

    def stored(self) -> dict[str, Any]:
        """As a declaration keeps it: JSON's types, no secret, and nothing of where the study runs or lies."""
        kept = {
            key: value
            for key, value in self.values.items()
            if key.split(".")[0] not in ("study", "cluster", "tracking")
        }
        if self.loader:
            kept["data._source_"] = self.loader.digest
        kept["search.space"] = {key: dimension.plain() for key, dimension in self.space.items()}
        return to_jsonable_python(concealed(dict(sorted(kept.items()))))


def _literal(raw: Any) -> Any:
    return Quoted(raw) if isinstance(raw, str) else raw
