"""Keep users' text and models' output from being read as Markdown or HTML."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from unlearnscope.errors import UserError
from unlearnscope.study.options import flags_as_fields

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds links, icons and emoji after it has undone the escapes, so those need an invisible break.
_FOUND_LATE = re.compile(r"(:|@|www)(?=\S)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape(text: object) -> str:
    """For whatever Streamlit reads as Markdown: labels, help, messages, headings, and options of buttons."""
    line = _FOUND_LATE.sub(rf"\1{_WORD_JOINER}", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", line)


def prose(text: str) -> None:
    st.html(f'<p class="prose">{html.escape(text)}</p>')


def note(text: str) -> None:
    """Smaller and quieter than `prose`."""
    st.html(f'<p class="prose note">{html.escape(text)}</p>')


def show_error(message: object) -> None:
    st.error(escape(flags_as_fields(str(message))))


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        show_error(error)
