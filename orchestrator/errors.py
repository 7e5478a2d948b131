"""The errors of this room."""


class ConfigError(ValueError):
    """The config or the command line cannot be used. The message names the value and the remedy."""


class RunsLost(RuntimeError):
    """The machine lost work that the study needs. What finished is stored, and the same command resumes."""

    def __init__(self, message: str, judged: bool = False) -> None:
        """`judged`: the study went on to its end, so there is a verdict to show."""
        super().__init__(message)
        self.judged = judged
