"""Methods, seeds and studies side by side, and single identities."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from unlearnscope import dashboard
from unlearnscope.findings.explore.comparison import (
    AUC,
    DRAWN_OUT,
    RECALLS,
    FactFilter,
    attack_kinds,
    compared_figures,
)
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import terms
from unlearnscope.views.compare import side_by_side
from unlearnscope.views.exhibit import made_by
from unlearnscope.views.names import in_order

PANELS = {"side": "Side by side", "differences": "Differences", "identity": "One identity"}
FILTERS = {
    "checkpoints": dashboard.explain("checkpoint"),
    "languages": "Keep only the facts worded in these languages.",
    "attributes": "Keep only the facts of these kinds.",
    "identities": "Keep only the facts about these people.",
}


def attack_picker(study: FinishedStudy) -> str:
    attacks = [name for name in attack_kinds(study.findings) if name != "recall"]
    return dashboard.address.select(
        "Attack",
        "attack",
        attacks,
        "loss",
        format_func=terms.with_plain_names,
        help=dashboard.explain("attack", "auc", *(name for name in attacks if name in terms.ATTACKS)),
    )


def filter_values(studies: Sequence[FinishedStudy]) -> dict[str, list[str]]:
    fields = {"languages": "language", "attributes": "attribute", "identities": "identity"}
    return {
        name: sorted({getattr(fact, field) for study in studies for fact in study.facts} - {""})
        for name, field in fields.items()
    }


def pick_filters(options: dict[str, list[str]]) -> list[tuple[str, ...]]:
    active = sum(bool(dashboard.address.read_several(name, values)) for name, values in options.items())
    label = f"Filter ({active})" if active else "Filter"
    with st.popover(label, icon=":material/filter_list:", width="stretch", key="filter"):
        return [
            tuple(
                dashboard.address.several(
                    name.capitalize(), name, values, placeholder="All", help=FILTERS[name], width=380
                )
            )
            for name, values in options.items()
        ]


def pick_lineup(study: FinishedStudy, columns: Sequence[DeltaGenerator]) -> side_by_side.Lineup:
    measures, attacks, others, filters = columns
    drawn_out = list(DRAWN_OUT) if study.findings.effort and study.has_answers else []
    with measures:
        measure = dashboard.address.select(
            "Measure",
            "measure",
            [*drawn_out, *RECALLS, AUC],
            drawn_out[0] if drawn_out else "forget recall" if study.has_answers else AUC,
            format_func=lambda name: "AUC of the attack" if name == AUC else name.capitalize(),
            help=dashboard.explain("an attacker gets", "recall", "auc"),
        )
    with attacks:
        attack = attack_picker(study)
    with others:
        names = [name for name in dashboard.store().studies() if name != study.name]
        added = dashboard.address.several(
            "Add studies",
            "with",
            names,
            placeholder="Other seeds or settings" if names else "This is the only study",
            help="To repeat a study with another seed, start it again on the Run page.",
        )
    studies = [study, *map(dashboard.finished_study, added)]
    every = list(dict.fromkeys(name for each in studies for name in in_order(each.findings)))
    with filters:
        chosen, *values = pick_filters({"checkpoints": every} | filter_values(studies))
    fact_filter = FactFilter(*values)
    figures = {each: dashboard.cached(compared_figures, each, attack, fact_filter) for each in studies}
    entries = [
        side_by_side.Contender(f"{name} · {each.name}" if added else name, each, name, figures[each][name])
        for name in chosen or every
        for each in studies
        if name in figures[each]
    ]
    return side_by_side.Lineup(entries, measure, attack, fact_filter)


def differences(lineup: side_by_side.Lineup, column: DeltaGenerator) -> None:
    entries = {entry.label: entry for entry in lineup.entries}
    ideal = next((label for label, entry in entries.items() if entry.checkpoint == Part.RETRAINED), None)
    with column:
        reference = dashboard.address.select(
            "Compared with", "against", list(entries), ideal, help="Its figure is taken from every other's."
        )
    if exhibit := made_by(side_by_side.differences, lineup, entries[reference]):
        dashboard.show(exhibit, with_table=True)
    else:
        st.info(
            "A difference needs two checkpoints that have this measure. Add a study, or loosen the filter."
        )


def one_identity(study: FinishedStudy) -> None:
    roles: dict[str, dict[str | None, None]] = {}
    for fact in study.facts:
        roles.setdefault(fact.identity, {})[fact.role] = None
    identities, attacks = st.columns(2)
    with identities:
        identity = dashboard.address.select(
            "Identity",
            "identity",
            sorted(roles, key=lambda name: ("forget" not in roles[name], name)),
            format_func=lambda name: f"{name} ({', '.join(map(str, roles[name]))})",
            help=dashboard.explain("identity"),
        )
    with attacks:
        attack = attack_picker(study)
    dashboard.show(dashboard.cached(side_by_side.identity_answers, study, identity, attack))


study = dashboard.study_page(
    "Compare",
    "Set methods, seeds and studies side by side, or follow one person through them.",
    needs_unseen=True,
)
panel = dashboard.address.labelled("Show", "show", PANELS, label_visibility="collapsed")
if panel == "identity":
    one_identity(study)
    dashboard.end_page()
columns = st.columns([3, 3, 4, 2, 3] if panel == "differences" else [3, 3, 4, 2], vertical_alignment="bottom")
lineup = pick_lineup(study, columns[:4])
if not any(lineup.measure in entry.figures for entry in lineup.entries):
    dashboard.empty_state(
        "This measure cannot be had from these facts. Recall needs facts of its role, with answers; an AUC "
        "needs both forget and unseen facts. Loosen the filter, or choose another measure.",
        page=None,
    )
if panel == "differences":
    differences(lineup, columns[4])
else:
    dashboard.show(made_by(side_by_side.side_by_side, lineup), with_table=True)
    if spread := made_by(side_by_side.over_studies, lineup):
        dashboard.show(spread)
