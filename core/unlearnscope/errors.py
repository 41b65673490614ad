"""The one error that is shown to a user without a traceback."""


class UserError(Exception):
    """A mistake the user can mend. The message names the cause and the remedy."""
