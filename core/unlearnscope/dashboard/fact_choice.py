"""The facts chosen on the Data page. The address holds the choice, and it follows the visitor to Run."""

from typing import Any

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.escaping import escape, note
from unlearnscope.facts import ROLES, FactSet
from unlearnscope.stages.study_facts import load_facts
from unlearnscope.store.uploads import check_upload, find_upload, keep_upload
from unlearnscope.study.options import as_tables, in_panel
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
_SHORT_NAMES = {"random_roles": "lot", "invent_unseen": "strangers", "rows_per_identity": "rows"}
# The options of `audit` that say how files are read, by their names in the address.
_OPTIONS = {_SHORT_NAMES.get(option.name, option.name): option for option in in_panel("facts")}
_PLACED_APART = ("rows", "strangers")
_PARAMETERS = ("source", "languages", "level", "layout", "file", *_OPTIONS, *ROLES, *_NUMBERS)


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
        for name in sorted(_OPTIONS, key=lambda name: _OPTIONS[name].kind is bool):
            if name not in _PLACED_APART:
                _control(name)


def _control(name: str) -> None:
    offered = _OPTIONS[name].offered
    if _OPTIONS[name].kind is bool:
        address.toggle(offered.label, name, _OPTIONS[name].default, help=escape(offered.help))
    else:
        address.text(offered.label, name, placeholder=offered.placeholder, help=escape(offered.help))


def _value(name: str) -> object:
    """What the address says of an option. None if it says nothing."""
    if name in _NUMBERS:
        return number(name) or None
    if _OPTIONS[name].kind is bool:
        return bool(address.read(name, (0, 1), int(_OPTIONS[name].default)))
    return st.query_params.get(name, "").strip() or None


def without_unseen() -> None:
    """For facts that have no unseen role."""
    if not _value("strangers"):
        st.warning(
            "There are no unseen facts: facts about people whom the model never saw. The audit can still "
            "show that the model gives forget facts away. But it cannot test the model's losses or "
            "internals, and cannot conclude that the model has forgotten."
        )
    _control("strangers")


@st.cache_resource(max_entries=4, show_spinner="Reading the facts")
def _read(settings: str, seed: int) -> FactSet:
    return load_facts(Facts.model_validate_json(settings), seed)


def read(choice: Facts) -> FactSet:
    """An upload's path names its content, so what is kept never goes stale."""
    return _read(choice.model_dump_json(exclude={"invent_unseen"}), number("seed"))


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
    options = {option.name: _value(name) for name, option in _OPTIONS.items()}
    choice = Facts(files=files, **as_tables(options)["facts"])
    invent = choice.invent_unseen and "unseen" not in read(choice).role_counts()
    return choice.model_copy(update={"invent_unseen": invent})
