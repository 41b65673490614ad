"""The head explorer: the heads that differ, maps of importance, one head up close, and knockouts."""

from typing import Literal

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.traces.trace import Head
from unlearnscope.dashboard import address, pickers, pinning
from unlearnscope.findings.explore.differing_heads import differing_heads
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import HeadMap, MapKind, MapScale, importance
from unlearnscope.runner.jobs import KnockoutRequest
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.views.heads import knockouts, one_head
from unlearnscope.views.heads.differing import differing_figure, differing_map
from unlearnscope.views.heads.head_maps import head_figure, head_map
from unlearnscope.views.heads.summary import head_summary
from unlearnscope.views.names import in_order
from unlearnscope.views.terms import part_name

KINDS: dict[MapKind | Literal["differing"], str] = {
    "differing": "Heads that differ beyond chance",
    "roles": "Importance to each role",
    "contrast": "Differences between roles",
    "change": "Change from another checkpoint",
    "stability": "How sure the top heads are",
}
SCALES: dict[MapScale, str] = {
    "checkpoint": "Fitted to this checkpoint",
    "study": "Same for all checkpoints",
    "layer": "Share of each layer",
}
PANELS = {"texts": "Each text", "attention": "Attention", "knockout": "Switch off"}
SUGGESTED = 8  # heads to switch off


def pick_settings(study: FinishedStudy) -> tuple[HeadMap, bool]:
    """With whether the finding takes the place of those maps."""
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        checkpoint = pickers.checkpoint(study)
        if not study.heads(checkpoint):
            dashboard.empty_state("No attention heads were found in this model, so there are none to show.")
        shape = study.shapes[checkpoint]
        others = [
            name for name in in_order(study.findings) if name != checkpoint and study.shapes[name] == shape
        ]
        kinds = {kind: label for kind, label in KINDS.items() if others or kind != "change"}
        kind, against = address.menu("The map shows", "map", kinds, width=270), ""
        if kind == "change":
            against = address.select("Compared with", "against", others, study.earlier(checkpoint))
        view = pickers.view(study)
        with st.popover("More", icon=":material/tune:", key="more"):
            k = pickers.k(study, shape[1], width=280)
            scale = address.menu(
                "Colour scale",
                "scale",
                SCALES,
                disabled=kind in ("differing", "stability"),
                help="The three maps always share a scale, which ends where 199 heads in 200 are covered. "
                "A head's share of its layer shows the choice among heads in layers that matter little.",
            )
    if kind == "differing":
        return HeadMap(checkpoint, view, k), True
    return HeadMap(checkpoint, view, k, kind, scale, against), False


def forget_heads(study: FinishedStudy, wanted: HeadMap) -> list[Head]:
    """All heads, first those that matter most to the forget texts."""
    _, forget, _ = importance(study, wanted.checkpoint, wanted.view)
    return sorted(study.heads(wanted.checkpoint), key=lambda head: -forget[head])


def show_map(study: FinishedStudy, wanted: HeadMap, head: Head, is_finding: bool) -> None:
    heads = study.shapes[wanted.checkpoint][1]

    def choose(cells: list[int]) -> None:
        if cells and divmod(cells[0], heads) in study.heads(wanted.checkpoint):
            address.update(layer=cells[0] // heads, head=cells[0] % heads)

    if is_finding:
        exhibit = dashboard.cached(differing_map, study, wanted.checkpoint, wanted.view, head)
        figure = dashboard.cached(differing_figure, study, wanted.checkpoint, wanted.view)
    else:
        exhibit = dashboard.cached(head_map, study, wanted, head)
        figure = dashboard.cached(head_figure, study, wanted)
    shown = exhibit.headed if is_finding else exhibit
    dashboard.explore(shown, figure, selected=[head[0] * heads + head[1]], on_select=choose)
    pinning.remember_shown(exhibit)


def pick_head(study: FinishedStudy, wanted: HeadMap) -> Head:
    """Until one is chosen, the head that differs most. A choice writes both numbers, so that it stays."""
    every = differing_heads(study, wanted.checkpoint, wanted.view).ranked
    layers, heads = (sorted(set(numbers)) for numbers in zip(*every, strict=True))
    chosen = {
        "layer": address.read("layer", layers, every[0][0]),
        "head": address.read("head", heads, every[0][1]),
    }

    with st.container(horizontal=True):
        for name, numbers in (("layer", layers), ("head", heads)):
            label = name.capitalize()
            look = {"format_func": f"{label} {{}}".format, "label_visibility": "collapsed"}
            address.select(label, name, numbers, chosen[name], also=chosen, **look)
    return chosen["layer"], chosen["head"]


def attention_panel(study: FinishedStudy, checkpoint: str, head: Head) -> None:
    if "question" not in study.views:
        dashboard.prose("Attention is kept for the question alone. Add “question” to the study's views.")
        return
    with st.container(horizontal=True):
        fact = pickers.fact(
            study, range(len(study.facts)), [fact.role for fact in study.facts].index("forget")
        )
        last = len(one_head.prompt_tokens(study, checkpoint, fact)) - 1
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
        dashboard.cached(one_head.attention, study, checkpoint, head, fact, span),
        dashboard.cached(one_head.attention_figure, study, checkpoint, head, fact, span),
    )


def knockout_panel(study: OpenedStudy, wanted: HeadMap, head: Head) -> None:
    if not study.has_answers:
        dashboard.prose("Switching heads off measures recall, and that needs facts with answers.")
        return
    checkpoint, ranked = wanted.checkpoint, forget_heads(study, wanted)
    every = {part_name(*place): place for place in sorted(ranked)}
    most, stored = len(ranked) // 2, [heads for name, heads in study.knockouts if name == checkpoint]
    chosen = address.several(
        "Heads, as layer.head",
        "knock",
        list(every),
        [part_name(*head)],
        help=dashboard.explain("knockout"),
    )
    suggested = [part_name(*place) for place in ranked[: min(SUGGESTED, most)]]
    with st.container(horizontal=True):
        offers = {
            "Add this head": [*chosen, part_name(*head)],
            f"Top {len(suggested)} for forget": suggested,
            **{f"Earlier: {heads[:24]}{'…' * (len(heads) > 24)}": heads.split(",") for heads in stored[-4:]},
        }
        for label, heads in offers.items():
            st.button(dashboard.escape(label), on_click=address.write_several, args=("knock", heads))
    if ",".join(chosen) in stored:
        dashboard.show(
            dashboard.cached(knockouts.knockout, study, checkpoint, ",".join(chosen)), with_table=True
        )
    elif not study.has_weights(checkpoint):
        st.info(
            "Switching heads off needs the checkpoint's weights, and they are not here: bundles and the "
            "example carry none. Run a study of your own to try it."
        )
    elif not 0 < len(chosen) <= most:
        dashboard.prose(f"Choose between 1 and {most} heads, so that as many others can be drawn at random.")
    else:
        request = KnockoutRequest(
            study=study.name, checkpoint=checkpoint, heads=tuple(every[name] for name in chosen)
        )
        dashboard.job_button("Switch them off", request, "knock-out")


study = dashboard.study_page(
    "Heads",
    "Which heads treat forget and unseen facts differently? Click one, or drag to zoom.",
    needs_unseen=True,
)
wanted, is_finding = pick_settings(study)
maps, detail = st.columns([3, 2], gap="small")
detail = detail.container(border=True, gap="xsmall")
with detail:
    head = pick_head(study, wanted)
with maps:
    show_map(study, wanted, head, is_finding)
with detail:
    dashboard.show(dashboard.cached(head_summary, study, wanted.checkpoint, wanted.view, head))
    switched_off = {
        "checkpoint": wanted.checkpoint,
        "gates": f"{part_name(*head)}:0",
        "part": part_name(*head),
    }
    dashboard.link_button("Ask with this head switched off", "ask", switched_off)
    dashboard.show(dashboard.cached(one_head.ranks, study, wanted.checkpoint, wanted.view, wanted.k, head))

panel = address.labelled("Look at", "panel", PANELS, label_visibility="collapsed")
if panel == "texts":
    readings = pickers.capitalised(one_head.READING_NAMES)
    reading = address.menu("Measure", "reading", readings, help=dashboard.explain(*readings), width=270)
    dashboard.show(
        dashboard.cached(one_head.distributions, study, wanted.checkpoint, wanted.view, head, reading)
    )
elif panel == "attention":
    attention_panel(study, wanted.checkpoint, head)
else:
    knockout_panel(study, wanted, head)
