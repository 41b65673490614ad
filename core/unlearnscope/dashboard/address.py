"""Widgets whose value lives in the address, so that a link reproduces the view.

The address is the only truth: a widget is set from it on every run and writes to it when changed. A parameter
that is absent or makes no sense gives the default. Streamlit's own binding would put labels in the address.

Every write makes an entry in the browser's history. So an action writes once, through `update`, and drawing a
page never writes. Any widget takes `also`: other parameters that its change writes, or with None removes.

The browser sends its address with each request, and hears of a write a moment later. So a timer's tick or a
quick second action may bring an address that is out of date. Neither of them navigates, and both `catch_up`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import RerunException

from unlearnscope.dashboard.escaping import escape

T = TypeVar("T")

_OF_ANY_STUDY = ("show", "panel", "kind", "checkpoint")


def read(name: str, options: Sequence[T], default: T | None = None) -> T:
    """The option that the address names; else the default; else the first."""
    fallback = default if default is not None and default in options else options[0]
    return {str(option): option for option in options}.get(st.query_params.get(name, ""), fallback)


def note_drawn() -> None:
    """Called as each drawing of a page begins."""
    # A tick that overtakes a click delivers it. The click's own request follows, with the old address.
    if st.session_state.pop("left-undrawn", None) == (
        st.session_state.get("page"),
        st.query_params.to_dict(),
    ):
        catch_up()
    st.session_state["address"] = st.query_params.to_dict()


def latest() -> dict[str, str]:
    """The address with every write so far, for a callback that steps on from where the last one went."""
    return st.session_state.get("address", st.query_params.to_dict())


def catch_up() -> None:
    if st.query_params.to_dict() != latest():
        st.query_params.from_dict(latest())


def redraw() -> NoReturn:
    """`st.rerun`, for a fragment that runs on a timer."""
    catch_up()
    st.rerun()


def to_its_end(action: Callable[[], None]) -> None:
    """Streamlit breaks off a callback when the next click arrives, and would not call it again."""
    try:
        action()
    except RerunException:
        action()
        raise


def update(**values: object) -> None:
    """Change any number of parameters as one step for Back. None removes a parameter."""

    def change() -> None:
        st.session_state.setdefault("left-undrawn", (st.session_state.get("page"), latest()))
        wanted = {**latest(), "study": st.session_state.get("study"), **values}
        st.session_state["address"] = {name: str(new) for name, new in wanted.items() if new is not None}
        st.query_params.from_dict(latest())

    to_its_end(change)


def write(name: str, value: object) -> None:
    update(**{name: value})


def change_study(name: str | None) -> None:
    """People, facts, filters and slides belong to the study that is left. The open tabs stay."""
    if st.session_state.get("page") == "data":  # it shows no study
        update(study=name)
    else:
        update(**{**{old: None for old in latest() if old not in _OF_ANY_STUDY}, "study": name})


def carried() -> dict[str, str]:
    """What a link to another page keeps of this view."""
    kept = {"study": st.session_state.get("study"), "checkpoint": st.query_params.get("checkpoint")}
    return {name: value for name, value in kept.items() if value}


def bound(name: str, value: object, on_change: Callable[[Any], None], *limits: object) -> dict[str, Any]:
    """The arguments of a widget that keeps nothing of its own: it shows `value`, and reports a change."""
    # On another page, or with other limits, it is a new widget, which under an old key would be drawn unset.
    key = "-".join(map(str, ("bound", name, st.session_state.get("page"), *limits)))
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {
        "key": key,
        "on_change": lambda: to_its_end(lambda: on_change(st.session_state[key])),
        # So the value is sent until the browser has it. A widget whose script loads after a second run would
        # otherwise be drawn unset, and report that as a change.
        "persist_state": "session",
    }


def select(label: str, name: str, options: Sequence[T], default: T | None = None, **look: Any) -> T:
    """A drop-down list."""
    value = read(name, options, default)
    st.selectbox(label, options, **_bound(name, value, look))
    return value


def optional(label: str, name: str, options: Sequence[T], **look: Any) -> T | None:
    """A drop-down list that begins empty. Emptying it again leaves the parameters of `also` alone."""
    also = look.pop("also", {})

    def change(new: T | None) -> None:
        update(**({} if new is None else also), **{name: new})

    value = {str(option): option for option in options}.get(st.query_params.get(name, ""))
    st.selectbox(label, options, index=None, **bound(name, value, change), **look)
    return value


def segments(
    label: str,
    name: str,
    options: Sequence[T],
    default: T | None = None,
    *,
    format_func: Callable[[T], str] = str,
    **look: Any,
) -> T:
    """A row of buttons of which one is on. It also serves as tabs whose closed panels cost nothing."""
    value = read(name, options, default)
    look["format_func"] = lambda option: escape(format_func(option))
    st.segmented_control(label, options, required=True, **_bound(name, value, look))
    return value


def labelled(label: str, name: str, labels: Mapping[T, str], default: T | None = None, **look: Any) -> T:
    """`segments` for options that each have a label."""
    return segments(label, name, list(labels), default, format_func=labels.__getitem__, **look)


def read_several(name: str, options: Sequence[T], default: Sequence[T] = ()) -> list[T]:
    asked = st.query_params.get(name)
    if asked is None:
        return list(default)
    wanted = {part.replace("%2C", ",") for part in asked.split(",")}
    known = [option for option in options if str(option) in wanted]
    return known if known or not asked else list(default)


def write_several(name: str, values: Sequence[object]) -> None:
    write(name, _listed(values))


def several(
    label: str,
    name: str,
    options: Sequence[T],
    default: Sequence[T] = (),
    *,
    pills: bool = False,
    format_func: Callable[[T], str] = str,
    **look: Any,
) -> list[T]:
    """Any number of the options, in their order: as a list to pick from, or as `pills` when they are few."""
    values = read_several(name, options, default)
    look = _bound(name, values, look, _listed)
    if pills:
        st.pills(label, options, selection_mode="multi", format_func=lambda o: escape(format_func(o)), **look)
    else:
        st.multiselect(label, options, format_func=format_func, **look)
    return values


def menu(label: str, name: str, labels: Mapping[T, str], default: T | None = None, **look: Any) -> T:
    """`select` for options that each have a label."""
    return select(label, name, list(labels), default, format_func=labels.__getitem__, **look)


def slider(label: str, name: str, low: int, high: int, default: int, **look: Any) -> int:
    value = read(name, range(low, high + 1), min(max(default, low), high))
    if low < high:
        st.slider(label, low, high, **_bound(name, value, look, limits=(low, high)))
    return value


def steps(label: str, name: str, options: Sequence[T], default: T, **look: Any) -> T:
    """A slider that stops only at the options."""
    value = read(name, options, default)
    st.select_slider(label, options, **_bound(name, value, look, limits=(len(options),)))
    return value


def span(label: str, name: str, low: int, high: int, **look: Any) -> tuple[int, int]:
    """A first and a last number, written as 3-17. The default is all of them."""
    try:
        first, last = map(int, st.query_params.get(name, "").split("-"))
    except ValueError:
        first, last = low, high
    value = (first, last) if low <= first <= last <= high else (low, high)
    if low < high:
        st.slider(label, low, high, **_bound(name, value, look, "{0[0]}-{0[1]}".format, (low, high)))
    return value


def number(label: str, name: str, low: int, high: int, default: int, **look: Any) -> int:
    """A whole number, to be typed."""
    typed = st.query_params.get(name, "")
    value = int(typed) if typed.isdecimal() and len(typed) < 12 and low <= int(typed) <= high else default
    st.number_input(label, low, high, **_bound(name, value, look))
    return value


def toggle(label: str, name: str, default: bool = False, **look: Any) -> bool:
    value = bool(read(name, (0, 1), int(default)))
    st.toggle(label, **_bound(name, value, look, int))
    return value


def text(label: str, name: str, default: str = "", **look: Any) -> str:
    value = st.query_params.get(name, default)
    st.text_input(label, **_bound(name, value, look))
    return value


def _listed(values: Sequence[object]) -> str:
    return ",".join(str(value).replace(",", "%2C") for value in values)


def _bound(
    name: str,
    value: object,
    look: dict[str, Any],
    written: Callable[[Any], object] = str,
    limits: tuple[int, ...] = (),
) -> dict[str, Any]:
    also = look.pop("also", {})
    return look | bound(name, value, lambda new: update(**{**also, name: written(new)}), *limits)
