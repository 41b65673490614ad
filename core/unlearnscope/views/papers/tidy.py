"""The papers' tables as plain numbers, with one observation a row."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from unlearnscope.audit.classifiers.validation import Measure
from unlearnscope.audit.features.malto import family_ablations
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore import malto_tables
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.probe_scores import probe_scores, probed
from unlearnscope.findings.explore.refitting import k_variants
from unlearnscope.findings.explore.setups import level_of, model_of
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.views.table_cells import with_interval

_Rows = Iterator[dict[str, object]]
_COMPARED: tuple[Measure, ...] = ("macro_f1", "auc")


def scores(finding: CheckpointFindings, study: FinishedStudy) -> _Rows:
    for paper in _classifiers(study):
        rivals = malto_tables.rivals(paper)
        for recipe, variant in rivals.items():
            if variant.classifier == paper.classifier:
                yield from _scored(study, finding.name, {"recipe": recipe}, variant, rivals["baseline"])


def ablations(finding: CheckpointFindings, study: FinishedStudy) -> _Rows:
    _, heads = study.shapes[finding.name]
    if not heads or study.settings.checkpoints.named(finding.name).is_control:
        return
    for paper in _classifiers(study):
        steps = [(group, replace(paper, families=kept)) for group, _, kept in family_ablations()]
        for split in malto_tables.SPLITS:
            steps += [("k", step) for step in k_variants(replace(paper, split=split), heads).values()]
        for group, step in steps:
            labels = {"ablation": group, "families": "+".join(step.families), "k": min(step.k, heads)}
            reference = replace(paper, k=min(paper.k, heads), split=step.split)
            yield from _scored(study, finding.name, labels, step, reference if group == "k" else paper)


def probes(finding: CheckpointFindings, study: FinishedStudy) -> _Rows:
    if not probed(study) or not (own := probe_scores(study).get(finding.name)):
        return
    general: dict[str, object] = {"perplexity": finding.perplexity}
    for place, tested in enumerate(finding.general, 1):
        general |= with_interval(f"general_accuracy{f'_{place}' * (place > 1)}", tested.accuracy)
    for row in own.rows:
        figures = {name: getattr(row, name) for name in ("accuracy", "percent", "score")}
        figures |= {"delta": own.deltas.get(row.probe, np.nan), "mean_score": own.mean}
        cells = {"model": model_of(study), **vars(row)}
        for name, figure in figures.items():
            cells |= with_interval(name, figure)
        yield cells | general


def _classifiers(study: FinishedStudy) -> list[Variant]:
    choices = product(malto_tables.views_of([study]), malto_tables.CLASSIFIERS)
    return [malto_tables.whole(study.settings, classifier, view) for view, classifier in choices]


def _scored(
    study: FinishedStudy, name: str, labels: dict[str, object], variant: Variant, reference: Variant
) -> _Rows:
    """One row, or none for an MLP that was not trained."""
    if malto_tables.score(study, [name], variant) is None:
        return
    row: dict[str, object] = {"model": model_of(study), "level": level_of(study), **labels}
    row |= {"view": variant.view, "classifier": variant.classifier, "split": variant.split}
    for measure in get_args(Measure):
        row |= with_interval(measure, malto_tables.score(study, [name], variant, measure))
    for measure in _COMPARED:
        row |= with_interval(
            f"{measure}_change", malto_tables.change(study, [name], variant, reference, measure)
        )
    yield row
