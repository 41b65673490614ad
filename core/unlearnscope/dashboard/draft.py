"""The Run form as far as it is filled in, with its uploads.

It stays out of the address: a link must not be able to choose what this machine loads and runs. It holds only
what the visitor has set, so a field that was left alone follows its default.

Each tab has its own, so that Start runs what that tab shows. A new or reloaded tab begins with the latest
entries of any tab. Nothing is written to disk.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store

AGAIN = "again."  # begins the names of the fields in which a stored study is edited


@st.cache_resource(show_spinner=False)
def _latest_entries(home: Path) -> dict[str, Any]:
    return {}


def _for_new_tabs() -> dict[str, Any]:
    return {} if read_only() else _latest_entries(store().home)


def _entries() -> dict[str, Any]:
    if "draft" not in st.session_state:
        st.session_state["draft"] = dict(_for_new_tabs())
    return st.session_state["draft"]


def get(name: str, default: Any = None) -> Any:
    return _entries().get(name, default)


def under(prefix: str) -> dict[str, Any]:
    """The entries whose names begin so, by the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in _entries().items() if name.startswith(prefix)}


def update(values: Mapping[str, Any]) -> None:
    for entries in (_entries(), _for_new_tabs()):
        entries.update(values)


def clear(prefix: str = "") -> None:
    for entries in (_entries(), _for_new_tabs()):
        for name in [name for name in list(entries) if name.startswith(prefix)]:
            entries.pop(name, None)


def view(page: str) -> dict[str, str]:
    """The address at which Data or Run was left, and to which links return."""
    return under(f"view.{page}.")


def note_view(page: str, **parameters: object) -> None:
    update({f"view.{page}.{name}": str(value) for name, value in parameters.items()})


def field(name: str, default: object, among: Collection[object] | None = None) -> dict[str, Any]:
    """The arguments that make a widget show this entry, and write to it."""

    def write(value: object) -> None:
        update({name: value})
        address.catch_up()

    value = get(name, default)
    return address.bound(f"draft-{name}", value if among is None or value in among else default, write)
