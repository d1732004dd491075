"""The errors that commands print as one message, without a traceback."""


class UserError(ValueError):
    """A problem that the user can fix. The message names the place, the cause and the remedy."""


class ExportError(UserError, RuntimeError):
    """The model could not be converted or written, or the result disagrees with it."""
