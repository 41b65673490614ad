"""An audit's score beside its controls, and the jobs that supply what a page cannot fit by itself."""

from collections.abc import Iterable
from html import escape

import streamlit as st

from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard.display import term
from unlearnscope.dashboard.glossary import explain
from unlearnscope.dashboard.progress import job_button
from unlearnscope.dashboard.text import prose
from unlearnscope.formatting import brackets, figure
from unlearnscope.runner.jobs import AuditRequest
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.naming import controls
from unlearnscope.views.scores import classifiers


def score_tiles(
    results: StudyResults, checkpoint: str, variant: Variant, measure: classifiers.Measure
) -> None:
    """A tile at a time, so that the checkpoint's own score does not wait for the controls' fits."""
    with st.container(horizontal=True, gap="xsmall", key="score_tiles"):
        for index, standing in enumerate(classifiers.standings(results, checkpoint, variant)):
            value, interval = standing.score(measure)
            small = brackets(interval) or standing.absence
            st.html(
                f'<div class="tile{" own" * (index == 0)}"><div>{term(standing.label)}</div>'
                f"<b>{figure(value)}</b> <small>{escape(small)}</small></div>"
            )


def with_controls(results: StudyResults, checkpoint: str, variant: Variant) -> list[tuple[str, Variant]]:
    names = [checkpoint, *controls(results, checkpoint)]
    return [(name, variant) for name in names if classifiers.fitted_on(results, name, variant)]


def trained(results: StudyResults, wanted: Iterable[tuple[str, Variant]], key: str) -> bool:
    """Whether all can be shown. If MLPs are missing, this offers the job that trains them."""
    missing = tuple(one for one in wanted if one[1].classifier == "mlp" and results.predictions(*one) is None)
    if missing:
        count = f"{len(missing)} neural network{'s' * (len(missing) > 1)}"
        prose(f"This view needs {count} that nobody has trained yet. Once trained, they are kept.")
        job_button(f"Train {count}", AuditRequest(study=results.name, variants=missing), f"train-{key}")
    return not missing


def offer_permutation_test(results: StudyResults, checkpoint: str, variant: Variant) -> None:
    tested = classifiers.with_permutations(results, variant)
    if results.stored_audit(checkpoint, tested) is None:
        request = AuditRequest(study=results.name, variants=((checkpoint, tested),))
        label = f"Test against permuted roles ({tested.permutations} refits)"
        job_button(label, request, "permute", explain("permuted roles"))
