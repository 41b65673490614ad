"""Whatever the command line prints passes through here, as it may quote a user's file or a model."""

import re
from typing import TextIO

# Control codes, and the marks that reverse the direction of what follows.
_OBEYED = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_text(text: object) -> str:
    return _OBEYED.sub("\ufffd", str(text))


def say(text: object, file: TextIO | None = None) -> None:
    print(as_text(text), file=file, flush=True)
