"""The errors of this room."""


class InputError(ValueError):
    """The user's data, settings or code cannot be used. The message names the value and the remedy."""


class UserCodeError(InputError):
    """The user's own model or feature function failed. The message holds their traceback."""


class MissingGroup(InputError):
    """A group column that the settings name is not in the data."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role
