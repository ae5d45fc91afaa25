"""The errors that tell a user's mistake from a fault of ours."""


class InputError(ValueError):
    """An argument or a file is wrong. The message is one line, and names the cause.

    An argument's name in backticks is shown by the commands as the flag that sets it.
    """


class NotFittedError(InputError, AttributeError):
    """A receiver was used before it had seen pilots."""
