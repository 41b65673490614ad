"""What people type into JSON and its parsers refuse: comments, and a comma before a closing bracket."""

import re

# Each pattern consumes what it starts on, closed or not, so no text is scanned twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<drop>(?://|#)[^\r\n]*+|/\*.*?\*/)|/\*.*", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(?P<drop>,(?=\s*+[\]}}]))", re.DOTALL)


def strict_json(text: str) -> str:
    """With spaces in their place, so that every line and column keeps its number."""
    return _LAST_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found["drop"] else found[0]
