"""Reads the data that a config names."""

from dataclasses import replace

import pandas as pd

from ..trainers.data.mine import simulate_mine
from ..trainers.data.reading import read_table
from ..trainers.data.samples import BLOCK
from ..trainers.data.table import Table
from ..trainers.data.watch import watch_frame
from ..trainers.errors import MissingGroup
from ..trainers.wording import listed
from .config.config import Config
from .errors import ConfigError


def load_table(config: Config, frame: pd.DataFrame | None = None, labelled: bool = True) -> Table:
    """`frame` stands in for `data.path`."""
    named = (*(config.protocol.axes or ()), *config.protocol.rotate)
    axes = [axis for axis in dict.fromkeys(named) if axis not in ("recording", BLOCK)]
    if frame is None and config.builtin is not None:
        simulated = config.builtin == "mine"
        table = read_table(
            config.data, axes, simulate_mine(config.simulation) if simulated else watch_frame()
        )
        source = "the simulated mine" if simulated else "the watch recordings"
        return replace(table, source=source, simulated=simulated, notes=())
    if frame is None and config.data.path is None and config.data.manifest is None:
        raise ConfigError("data.path is not set. Name your recordings, or try `trueshift run example=watch`.")
    if not config.data.channels:
        raise ConfigError(
            "data.channels is not set. List the sensor columns, or let `trueshift init DATA` guess."
        )
    return read_table(config.data, axes, frame, labelled=labelled)


def load_like(
    config: Config, channels: tuple[str, ...], labelled: bool = True, frame: pd.DataFrame | None = None
) -> Table:
    """Other recordings, with the channels that a model was trained on and in their order.

    `data.channels` may be overridden with this file's own names for them. A group column may be lacking.
    """
    config = config if config.data.channels else replace(config, data=replace(config.data, channels=channels))
    try:
        table = load_table(config, frame, labelled)
    except MissingGroup as error:
        if error.role == "label":
            raise
        columns = {role: name for role, name in config.data.columns.items() if role != error.role}
        axes = tuple(axis for axis in config.protocol.axes or () if axis != error.role)
        protocol = replace(config.protocol, axes=axes or None, rotate=())
        fewer = replace(config, protocol=protocol, data=replace(config.data, columns=columns))
        return load_like(fewer, channels, labelled, frame)
    if len(table.channels) != len(channels):
        raise ConfigError(
            f"data.channels gives {listed(table.channels)}, but the model needs {listed(channels)}."
        )
    return replace(table, channels=channels)
