"""The facts chosen on the Data page. The address holds the choice, and it follows the visitor to Run."""

from typing import Any

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.text import note
from unlearnscope.facts import ROLES, parse_columns
from unlearnscope.store.uploads import check_upload, find_upload, keep_upload
from unlearnscope.study.settings import Facts, FactSource, Generated

PAGES = ("data", "run")
LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "fr": "French", "it": "Italian"}
LEVELS = {"entity": "Per identity", "instance": "Per fact"}
SOURCES = {"generate": "Generate invented people", "upload": "Upload my files"}
LAYOUTS = {"one": "One file with a role column", "three": "One file for each role"}

_NUMBERS = {  # least, most, default
    "identities": (1, 5000, Generated().identities),
    "facts": (1, 20, Generated().facts_per_identity),
    "seed": (0, 2**32 - 1, 0),
    "rows": (0, 1_000_000, 0),
}
_PARAMETERS = (
    "source",
    "languages",
    "level",
    "layout",
    "file",
    "columns",
    "encoding",
    "lot",
    *ROLES,
    *_NUMBERS,
)


def remember() -> None:
    """For the links to the pages that use the choice."""
    st.session_state["facts-choice"] = parameters()


def parameters() -> dict[str, str]:
    return {name: st.query_params[name] for name in _PARAMETERS if name in st.query_params}


def number(name: str) -> int:
    least, most, default = _NUMBERS[name]
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 12 and least <= int(text) <= most else default


def number_input(label: str, name: str, help: str) -> None:
    key = f"facts-{name}"
    st.session_state[key] = number(name)
    st.number_input(
        label,
        *_NUMBERS[name][:2],
        key=key,
        help=help,
        on_change=lambda: address.write(name, st.session_state[key]),
    )


def uploader(label: str, name: str, help: str) -> None:
    key = f"upload-{name}"

    def keep() -> None:
        file = st.session_state[key]
        address.write(name, keep_upload(store().home, file.name, file.getvalue()) if file else "")

    fresh = st.file_uploader(label, key=key, help=help, on_change=keep)
    if not fresh and (kept := find_upload(store().home, st.query_params.get(name, ""))):
        note(f"Using {kept.name}, uploaded earlier.")


def reading_controls() -> None:
    """How uploaded files are read."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        address.text(
            "Column names",
            "columns",
            placeholder="Recognised by themselves",
            help="For an unknown layout: your names, each with ours, as in q=question,a=answer.",
        )
        address.text(
            "Encoding", "encoding", placeholder="Detected", help="Such as cp1250, if accents come out wrong."
        )
        address.toggle(
            "Roles were drawn by lot",
            "lot",
            help="Forget and unseen facts came from one pool, so only training can set them apart.",
        )


def sources() -> list[str]:
    return ["generate"] if read_only() else list(SOURCES)


def chosen() -> Facts | None:
    """None while no file has been uploaded."""
    if address.read("source", sources()) == "generate":
        asked: dict[str, Any] = {
            "identities": number("identities"),
            "facts_per_identity": number("facts"),
            "languages": address.read_several("languages", list(LANGUAGES)) or ["en"],
            "level": address.read("level", list(LEVELS)),
        }
        return Facts(generate=Generated(**asked))
    roles = [None] if address.read("layout", list(LAYOUTS)) == "one" else ROLES
    paths = {role: find_upload(store().home, st.query_params.get(role or "file", "")) for role in roles}
    files = tuple(FactSource(path=str(path), role=role) for role, path in paths.items() if path)
    if not files:
        return None
    for path in filter(None, paths.values()):
        check_upload(store().home, path)
    columns = st.query_params.get("columns", "").strip()
    return Facts(
        files=files,
        rows_per_identity=number("rows") or None,
        random_roles=bool(address.read("lot", (0, 1))),
        columns=parse_columns(columns) if columns else {},
        encoding=st.query_params.get("encoding", "").strip() or None,
    )
