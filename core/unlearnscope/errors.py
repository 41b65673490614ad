"""Errors that are shown to a user without a traceback, and help in wording them."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake the user can mend. The message names the cause and the remedy."""


class Diverged(UserError):
    """Training left the finite numbers. A search goes on from there, and a plain run stops."""


class Unsuited(UserError):
    """A method cannot work on this model or these facts. Another may."""


class RunStopped(UserError):
    """By the user or by the home. It is no fault of one checkpoint, so a sweep does not go on without it."""


class NotForgotten(UserError):
    """No attempt at forgetting was good enough. The message says what each lacked."""


def reason(error: Exception) -> str:
    """For a note. An error that was not foreseen may say little without its class."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists them if none is near."""
    names = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(wrong.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]}?"
    return f"The choices are: {', '.join(names.values()) or 'none'}."
