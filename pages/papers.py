"""The two papers' tables and figures, from any studies side by side."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from unlearnscope import dashboard
from unlearnscope.dashboard import address, auditing
from unlearnscope.findings.explore import malto_tables
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.views import terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.papers import clinicia, malto

PANELS = {
    "scores": "MALTO's scores",
    "ablations": "MALTO's ablations",
    "k": "MALTO's heads",
    "probes": "ClinicIA's probes",
}
MOST_ADDED_UNASKED = 15
BARE: dict[str, Any] = {"label_visibility": "collapsed"}


def pick_studies(study: FinishedStudy) -> tuple[FinishedStudy, ...]:
    """Oldest first, so that a table is the same from whichever of them it is opened."""
    store = dashboard.store()
    names, own = store.studies()[::-1], study.settings.grid or study.settings.series
    others = [name for name in names if name != study.name]
    kin = [name for name in store.made_by_lists(own) if name != study.name] if own else []
    added = address.several(
        "Studies beside this one",
        "with",
        others,
        kin[:MOST_ADDED_UNASKED],
        placeholder="Other sizes, levels or seeds" if others else "This is the only study",
        help="Studies that differ in their seed alone are averaged.",
    )
    return tuple(dashboard.finished_study(name) for name in names if name in (study.name, *added))


def probe_tables(studies: tuple[FinishedStudy, ...]) -> None:
    for view in (clinicia.scores, clinicia.shares_left):
        if not (exhibit := dashboard.cached(view, studies)):
            dashboard.empty_state(
                "These tables need probes, an original and one more checkpoint. Run the preset regime-a or "
                "regime-b, or add [probes] to a study file."
            )
        dashboard.show(exhibit)


def malto_exhibits(given: malto.Tabulated, panel: str) -> list[Exhibit | None]:
    if panel == "scores":
        return [dashboard.cached(table, given) for table in (malto.against_baseline, malto.by_class)]
    if panel == "ablations":
        return [dashboard.cached(malto.ablation, given, group) for group in malto.ABLATIONS]
    return [dashboard.cached(malto.over_k, given, split) for split in malto.FIGURES]


def malto_panel(studies: tuple[FinishedStudy, ...], panel: str, choices: DeltaGenerator) -> None:
    if not (views := malto_tables.views_of(studies)):
        dashboard.empty_state(terms.NO_UNSEEN)
    view = views[0]
    with choices:
        if views[1:]:
            view = address.labelled("Given the", "view", {view: terms.VIEWS[view] for view in views}, **BARE)
        classifier = malto_tables.usual_classifier(studies, view)
        if panel != "k":
            classifier = address.labelled("Classifier", "classifier", malto.CLASSIFIERS, classifier, **BARE)
    usable = malto_tables.classified(studies, view)
    if left_out := [study.name for study in studies if study not in usable]:
        dashboard.note(f"Left out, for want of unseen facts or of this view: {', '.join(left_out)}.")
    is_ready = True
    if panel == "k" or classifier == "mlp":
        for study in usable:
            if untrained := malto_tables.untrained_mlps(study, view):
                dashboard.note(f"{study.name} lacks some of the MLP's figures.")
                is_ready &= auditing.trained(study, untrained, study.name)
    if not is_ready and panel != "k":
        return
    given = malto.Tabulated(studies, view, classifier)
    with st.spinner("Fitting the classifiers"):
        exhibits = malto_exhibits(given, panel)
    if not any(exhibits):
        st.info("This needs a checkpoint that is no control, and that has attention heads.")
    for exhibit in filter(None, exhibits):
        dashboard.show(exhibit)


study = dashboard.study_page("Papers", "The tables and figures of MALTO and ClinicIA, from your studies.")
studies = pick_studies(study)
opening = "probes" if study.settings.probes else "scores"
with (choices := st.container(horizontal=True)):
    panel = address.labelled("Show", "show", PANELS, opening, **BARE)
if panel == "probes":
    probe_tables(studies)
else:
    malto_panel(studies, panel, choices)
