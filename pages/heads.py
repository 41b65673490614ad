"""The head explorer: maps of importance, one head up close, and knockouts."""

from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pickers
from unlearnscope.runner.jobs import KnockoutRequest
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import knockouts, one_head
from unlearnscope.views.head_maps import HeadMap, Kind, Scale, head_map, importance
from unlearnscope.views.heatmaps import Head
from unlearnscope.views.naming import earlier, in_order

KINDS: dict[Kind, str] = {
    "roles": "By role",
    "contrast": "Between roles",
    "change": "Between checkpoints",
    "stability": "Stability",
}
SCALES: dict[Scale, str] = {
    "study": "Same for all checkpoints",
    "checkpoint": "Fitted to this checkpoint",
    "layer": "Share of each layer",
}
PANELS = {"texts": "Distribution", "attention": "Attention", "knockout": "Knock out"}
SUGGESTED = 8  # heads to knock out


def pick_settings(results: StudyResults) -> HeadMap:
    with st.container(horizontal=True):
        checkpoint = pickers.checkpoint(results)
        view = pickers.view(results)
        k = pickers.k(results, results.shape(checkpoint)[1], width=180)
        scale = address.select(
            "Colour scale",
            "scale",
            list(SCALES),
            format_func=SCALES.__getitem__,
            width=230,
            help="The three maps always share a scale, which ends where 199 heads in 200 are covered. "
            "A head's share of its layer shows the choice among heads in layers that matter little.",
        )
    return HeadMap(checkpoint, view, k, scale=scale)


def pick_kind(results: StudyResults, settings: HeadMap) -> HeadMap:
    checkpoint = settings.checkpoint
    others = [
        n for n in in_order(results) if n != checkpoint and results.shape(n) == results.shape(checkpoint)
    ]
    kinds = {kind: label for kind, label in KINDS.items() if others or kind != "change"}
    against = ""
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = address.labelled("Map", "map", kinds, label_visibility="collapsed")
        if kind == "change":
            against = address.select(
                "Compared with",
                "against",
                others,
                earlier(results, checkpoint),
                format_func="against {}".format,
                label_visibility="collapsed",
                width=230,
            )
    return replace(settings, kind=kind, against=against)


def forget_heads(results: StudyResults, wanted: HeadMap) -> list[Head]:
    """All heads, first those that matter most to the forget texts."""
    _, forget, _ = importance(results, wanted.checkpoint, wanted.view)
    return [divmod(int(cell), forget.shape[1]) for cell in np.argsort(-forget, axis=None)]


def choose(cell: dict[str, Any]) -> None:
    address.write("layer", cell["layer"])
    address.write("head", cell["head"])


def attention_panel(results: StudyResults, checkpoint: str, head: Head) -> None:
    if "question" not in results.views:
        dashboard.prose("Attention is kept for the question view, which this study did not trace.")
        return
    with st.container(horizontal=True):
        fact = pickers.fact(
            results, range(len(results.facts)), [one.role for one in results.facts].index("forget")
        )
        last = len(one_head.prompt_tokens(results, checkpoint, fact)) - 1
        span = address.span(
            "Tokens",
            "tokens",
            0,
            last,
            width=150,
            help=f"At most {one_head.MOST_TOKENS} are drawn. Many heads rest on the first token: leave "
            "it out to see the others.",
        )
    dashboard.show(dashboard.cached(one_head.attention, results, checkpoint, head, fact, span))


def knockout_panel(results: StudyResults, wanted: HeadMap, head: Head) -> None:
    if not results.has_answers:
        dashboard.prose("Knocking out heads measures recall, and these facts have no answers.")
        return
    checkpoint, ranked = wanted.checkpoint, forget_heads(results, wanted)
    every = dict(zip(knockouts.written(sorted(ranked)), sorted(ranked), strict=True))
    most, stored = len(ranked) // 2, knockouts.stored_knockouts(results, checkpoint)
    chosen = address.several(
        "Heads, as layer.head",
        "knock",
        list(every),
        knockouts.written([head]),
        help=dashboard.explain("knockout"),
    )
    suggested = knockouts.written(ranked[: min(SUGGESTED, most)])
    with st.container(horizontal=True):
        offers = {
            "Add this head": [*chosen, *knockouts.written([head])],
            f"Top {len(suggested)} for forget": suggested,
            **{f"Earlier: {heads[:24]}{'…' * (len(heads) > 24)}": heads.split(",") for heads in stored[-4:]},
        }
        for label, heads in offers.items():
            st.button(dashboard.escape(label), on_click=address.write_several, args=("knock", heads))
    if ",".join(chosen) in stored:
        dashboard.show(
            dashboard.cached(knockouts.knockout, results, checkpoint, ",".join(chosen)), with_table=True
        )
    elif not knockouts.has_weights(results, checkpoint):
        st.info(
            "Knocking out heads needs the checkpoint's weights, and they are not here: bundles and the "
            "example carry none. Run a study of your own to try it."
        )
    elif not 0 < len(chosen) <= most:
        dashboard.prose(f"Choose between 1 and {most} heads, so that as many others can be drawn at random.")
    else:
        request = KnockoutRequest(
            study=results.name, checkpoint=checkpoint, heads=tuple(every[one] for one in chosen)
        )
        dashboard.job_button("Knock them out", request, "knock-out")


results = dashboard.study_page(
    "Heads", "Which attention heads matter to each role? Click one to look inside it."
)
wanted = pick_settings(results)
layers, heads = results.shape(wanted.checkpoint)
default = forget_heads(results, wanted)[0]
head = address.read("layer", range(layers), default[0]), address.read("head", range(heads), default[1])

maps, detail = st.columns([3, 2], gap="small")
with maps:
    wanted = pick_kind(results, wanted)
    dashboard.show(dashboard.cached(head_map, results, wanted, head), on_click=choose)
with detail, st.container(border=True, key="head-detail"):
    with st.container(horizontal=True):
        for name, count, at in zip(("layer", "head"), (layers, heads), head, strict=True):
            label = name.capitalize()
            address.select(
                label,
                name,
                range(count),
                at,
                format_func=f"{label} {{}}".format,
                label_visibility="collapsed",
            )
    dashboard.show(dashboard.cached(one_head.ranks, results, wanted.checkpoint, wanted.view, wanted.k, head))
    panel = address.labelled("Look at", "panel", PANELS, label_visibility="collapsed", width="stretch")
    if panel == "texts":
        readings = list(one_head.READINGS)
        reading = address.segments(
            "Reading", "reading", readings, format_func=str.capitalize, help=dashboard.explain(*readings)
        )
        dashboard.show(
            dashboard.cached(one_head.distributions, results, wanted.checkpoint, wanted.view, head, reading)
        )
    elif panel == "attention":
        attention_panel(results, wanted.checkpoint, head)
    else:
        knockout_panel(results, wanted, head)
