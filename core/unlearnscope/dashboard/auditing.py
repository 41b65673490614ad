"""An audit's score beside its controls, and the jobs that supply what a page cannot fit by itself."""

from collections.abc import Iterable

import streamlit as st

from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard.display import tile
from unlearnscope.dashboard.escaping import prose
from unlearnscope.dashboard.glossary import explain
from unlearnscope.dashboard.job_progress import job_button, job_manager, watch
from unlearnscope.findings.explore.classifier_scores import Metric, controls_for, standings, with_permutations
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import brackets, counted, figure, number
from unlearnscope.runner.jobs import AuditRequest, Job
from unlearnscope.stats import Estimate


def score_tiles(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> None:
    """A tile at a time, so that the checkpoint's own score does not wait for the controls' fits."""
    with st.container(horizontal=True, gap="xsmall", key="score_tiles"):
        for index, standing in enumerate(standings(study, checkpoint, variant)):
            score = standing.scores.get(metric)
            small = brackets(score.interval) if isinstance(score, Estimate) else standing.absence
            tile(standing.label, figure(number(score)), small, is_main=index == 0)


def with_controls(study: FinishedStudy, checkpoint: str, variant: Variant) -> list[tuple[str, Variant]]:
    return [(name, variant) for name in (checkpoint, *controls_for(study, checkpoint, variant))]


def trained(study: FinishedStudy, wanted: Iterable[tuple[str, Variant]], key: str) -> bool:
    """Whether all can be shown. If MLPs are missing, this offers the job that trains them."""
    missing = tuple(
        (name, variant)
        for name, variant in wanted
        if variant.classifier == "mlp" and study.predictions(name, variant) is None
    )
    if not missing:
        return True
    count = counted(len(missing), "neural network")
    if job := _job_training(study, missing):
        prose(f"This view waits for {count}.")
        watch(job)
    else:
        prose(f"This view needs {count} that nobody has trained yet. Once trained, they are kept.")
        job_button(f"Train {count}", AuditRequest(study=study.name, variants=missing), f"train-{key}")
    return False


def _job_training(study: FinishedStudy, missing: Iterable[tuple[str, Variant]]) -> Job | None:
    """One that is at work on any of them. It may have been started for more."""
    for job in job_manager().jobs():
        variants = job.request.variants if isinstance(job.request, AuditRequest) else ()
        if job.active and job.request.study == study.name and {*variants} & {*missing}:
            return job
    return None


def offer_permutation_test(study: FinishedStudy, checkpoint: str, variant: Variant) -> None:
    tested = with_permutations(study, variant)
    if not study.has_classifier(checkpoint, tested):
        request = AuditRequest(study=study.name, variants=((checkpoint, tested),))
        label = f"Test against permuted roles ({tested.permutations} refits)"
        job_button(label, request, "permute", explain("permuted roles"))
