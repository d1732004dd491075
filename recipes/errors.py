"""The error that commands print as one message, without a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the remedy."""
