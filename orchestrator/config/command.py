"""What goes with `model.command`, and what cannot: trueshift sees neither its signals nor its model."""

from ...trainers import listed, variables_in
from ..errors import ConfigError
from .choices import has_command
from .config import StudyConfig
from .layers import GROUP, Layers

_SECTIONS = ("features.", "window.", "train.")
_OF_SIGNALS = (
    *("path", "manifest", "builtin", "channels", "events", "intervals", "background", "primary_device"),
    *("rate", "max_gap", "min_length", "row_rate", "align_rate", "_target_"),
)


def check_command(config: StudyConfig, layers: Layers) -> None:
    """Refuses a command without an index, an index without a command, and keys that would have no effect."""
    if not has_command(layers):
        if config.data.examples:
            raise ConfigError("data.examples has no signals, so only a model.command can train on it.")
        if config.cluster.gpus_per_run is not None:
            raise ConfigError("cluster.gpus_per_run has no effect without model.command.")
        return
    if not config.data.examples:
        raise ConfigError("model.command needs data.examples: a table with an id, a label and the groups.")
    chosen = [key for key, setting in layers.settings.items() if setting.rank > GROUP and layers.raw(key)]
    idle = [
        key
        for key in (*chosen, *config.space)
        if key.startswith(_SECTIONS) or key.removeprefix("data.") in _OF_SIGNALS
    ]
    if idle:
        raise ConfigError(
            f"{listed(idle)} would have no effect on a command, which reads its own data and trains in its "
            "own way. To pass it a value, set model.NAME and write {NAME} in model.command."
        )
    if variables := variables_in([setting.raw for setting in layers.settings.values()]):
        raise ConfigError(
            f"The environment variable {next(iter(variables))} may be a secret, and a command's arguments "
            "show in its log and in the list of processes. The command inherits the environment, so let it "
            "read the variable. If it is no secret, give its value in an override."
        )
    if config.conformal.staged:
        raise ConfigError("conformal.staged needs stored models, and a command leaves none.")
