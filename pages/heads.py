"""The head explorer: maps of importance, one head up close, and knockouts."""

import plotly.graph_objects as go
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pickers
from unlearnscope.runner.jobs import KnockoutRequest
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads import knockouts, one_head
from unlearnscope.views.heads.head_maps import HeadMap, Kind, Scale, head_exhibit, head_grids, importance
from unlearnscope.views.heads.heatmaps import Head
from unlearnscope.views.heads.zoomable_heatmaps import zoomable_heatmaps
from unlearnscope.views.naming import earlier, in_order

KINDS: dict[Kind, str] = {
    "roles": "Importance to each role",
    "contrast": "Differences between roles",
    "change": "Change from another checkpoint",
    "stability": "How sure the top heads are",
}
SCALES: dict[Scale, str] = {
    "study": "Same for all checkpoints",
    "checkpoint": "Fitted to this checkpoint",
    "layer": "Share of each layer",
}
PANELS = {"texts": "Each text", "attention": "Attention", "knockout": "Switch off"}
SUGGESTED = 8  # heads to switch off


def pick_settings(results: StudyResults) -> HeadMap:
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        checkpoint = pickers.checkpoint(results)
        if not results.heads(checkpoint):
            dashboard.empty_state("No attention heads were found in this model, so there are none to show.")
        shape = results.shape(checkpoint)
        others = [name for name in in_order(results) if name != checkpoint and results.shape(name) == shape]
        kinds = {kind: label for kind, label in KINDS.items() if others or kind != "change"}
        kind, against = address.menu("The map shows", "map", kinds, width=270), ""
        if kind == "change":
            against = address.select("Compared with", "against", others, earlier(results, checkpoint))
        view = pickers.view(results)
        with st.popover("More", icon=":material/tune:", key="more"):
            k = pickers.k(results, shape[1], width=280)
            scale = address.menu(
                "Colour scale",
                "scale",
                SCALES,
                help="The three maps always share a scale, which ends where 199 heads in 200 are covered. "
                "A head's share of its layer shows the choice among heads in layers that matter little.",
            )
    return HeadMap(checkpoint, view, k, kind, scale, against)


def forget_heads(results: StudyResults, wanted: HeadMap) -> list[Head]:
    """All heads, first those that matter most to the forget texts."""
    _, forget, _ = importance(results, wanted.checkpoint, wanted.view)
    return sorted(results.heads(wanted.checkpoint), key=lambda head: -forget[head])


def zoomable_map(results: StudyResults, wanted: HeadMap) -> go.Figure:
    return zoomable_heatmaps(*dashboard.cached(head_grids, results, wanted))


def saved_map(results: StudyResults, wanted: HeadMap, head: Head) -> Exhibit:
    return head_exhibit(dashboard.cached(head_grids, results, wanted), wanted, head)


def show_map(results: StudyResults, wanted: HeadMap, head: Head) -> None:
    heads = results.shape(wanted.checkpoint)[1]

    def choose(cells: list[int]) -> None:
        if cells and divmod(cells[0], heads) in results.heads(wanted.checkpoint):
            address.update(layer=cells[0] // heads, head=cells[0] % heads)

    dashboard.explore(
        dashboard.cached(saved_map, results, wanted, head),
        dashboard.cached(zoomable_map, results, wanted),
        selected=[head[0] * heads + head[1]],
        on_select=choose,
    )


def attention_panel(results: StudyResults, checkpoint: str, head: Head) -> None:
    if "question" not in results.views:
        dashboard.prose("Attention is kept for the question alone. Add “question” to the study's views.")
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
    dashboard.explore(
        dashboard.cached(one_head.attention, results, checkpoint, head, fact, span),
        dashboard.cached(one_head.attention_figure, results, checkpoint, head, fact, span),
    )


def knockout_panel(results: StudyResults, wanted: HeadMap, head: Head) -> None:
    if not results.has_answers:
        dashboard.prose("Switching heads off measures recall, and that needs facts with answers.")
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
            "Switching heads off needs the checkpoint's weights, and they are not here: bundles and the "
            "example carry none. Run a study of your own to try it."
        )
    elif not 0 < len(chosen) <= most:
        dashboard.prose(f"Choose between 1 and {most} heads, so that as many others can be drawn at random.")
    else:
        request = KnockoutRequest(
            study=results.name, checkpoint=checkpoint, heads=tuple(every[one] for one in chosen)
        )
        dashboard.job_button("Switch them off", request, "knock-out")


results = dashboard.study_page(
    "Heads",
    "Which attention heads matter to each role? Click one to look inside it, or drag to zoom.",
    needs_unseen=True,
)
wanted = pick_settings(results)
layers, heads = (sorted(set(numbers)) for numbers in zip(*results.heads(wanted.checkpoint), strict=True))
default = forget_heads(results, wanted)[0]
head = address.read("layer", layers, default[0]), address.read("head", heads, default[1])

maps, detail = st.columns([3, 2], gap="small")
with maps:
    show_map(results, wanted, head)
with detail, st.container(border=True, gap="xsmall"):
    with st.container(horizontal=True):
        for name, numbers, at in zip(("layer", "head"), (layers, heads), head, strict=True):
            label = name.capitalize()
            address.select(
                label,
                name,
                numbers,
                at,
                format_func=f"{label} {{}}".format,
                label_visibility="collapsed",
            )
    panel = address.labelled("Look at", "panel", PANELS, label_visibility="collapsed", width="stretch")
    if panel == "texts":
        readings = pickers.capitalised(one_head.READING_NAMES)
        reading = address.menu("Measure", "reading", readings, help=dashboard.explain(*readings))
        dashboard.show(
            dashboard.cached(one_head.distributions, results, wanted.checkpoint, wanted.view, head, reading)
        )
    elif panel == "attention":
        attention_panel(results, wanted.checkpoint, head)
    else:
        knockout_panel(results, wanted, head)
    dashboard.show(dashboard.cached(one_head.ranks, results, wanted.checkpoint, wanted.view, wanted.k, head))
