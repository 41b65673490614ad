"""The figures of MALTO's tables: its classifier against a baseline, with fewer families, and over k."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import get_args
from weakref import WeakKeyDictionary

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import Measure, Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import TEXT_ALONE, FinishedStudy
from unlearnscope.findings.explore.refitting import family_variants, fit_all, k_variants
from unlearnscope.records import VIEWS, View
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Classifier, Split, Study

SPLITS: tuple[Split, ...] = get_args(Split)
CLASSIFIERS: tuple[Classifier, ...] = get_args(Classifier)

# Several tables read the same fits.
_fitted: WeakKeyDictionary[FinishedStudy, dict[tuple[str, Variant], Predictions | None]] = WeakKeyDictionary()


def whole(study: Study, classifier: Classifier, view: View) -> Variant:
    """With all four families, on held-out identities."""
    return Variant("malto", view, classifier, k=study.audit.k)


def rivals(paper: Variant) -> dict[str, Variant]:
    """The baseline is the same classifier on the logit family, which needs no look inside the model."""
    return {
        "baseline": replace(paper, families=("logit",)),
        "malto": paper,
        "best": Variant("best", paper.view, split=paper.split),
        "text": Variant("text", paper.view, split=paper.split),
    }


def variants(paper: Variant, checkpoint: Checkpoint, heads: int) -> list[Variant]:
    """Those of MALTO's recipe that the tables show for this checkpoint."""
    if checkpoint.is_control or not heads:
        return [paper, rivals(paper)["baseline"]]
    over_k = (step for split in SPLITS for step in k_variants(replace(paper, split=split), heads).values())
    return list(dict.fromkeys([*family_variants(paper).values(), *over_k]))


def views_of(studies: Sequence[FinishedStudy]) -> list[View]:
    """In which any of them can be classified. The task's own, the question alone, comes first."""
    return [view for view in VIEWS if classified(studies, view)]


def classified(studies: Sequence[FinishedStudy], view: View) -> list[FinishedStudy]:
    return [study for study in studies if study.assignment.is_testable and view in study.views]


def untrained_mlps(study: FinishedStudy, view: View) -> list[tuple[str, Variant]]:
    paper = whole(study.settings, "mlp", view)
    return [
        (checkpoint.name, variant)
        for checkpoint in study.settings.checkpoints
        for variant in variants(paper, checkpoint, study.shapes[checkpoint.name][1])
        if not study.has_classifier(checkpoint.name, variant)
    ]


def usual_classifier(studies: Sequence[FinishedStudy], view: View) -> Classifier:
    """The paper's own, where it can fill every table."""
    return "logistic" if any(untrained_mlps(study, view) for study in classified(studies, view)) else "mlp"


def score(
    study: FinishedStudy, checkpoints: Collection[str], variant: Variant, measure: Measure = "macro_f1"
) -> stats.Estimate | None:
    """The checkpoints' mean. None if one of them lacks this classifier."""
    fits = _fits(study, checkpoints, variant)
    return fits[0].estimate(measure, beside=fits[1:]) if fits else None


def change(
    study: FinishedStudy,
    checkpoints: Collection[str],
    variant: Variant,
    reference: Variant,
    measure: Measure = "macro_f1",
) -> stats.Estimate | None:
    """The variant's `score` less the reference's, paired by identity."""
    sides = [_fits(study, checkpoints, side) for side in (variant, reference)]
    if not all(sides):
        return None
    own, theirs = (np.mean([fit.draws[measure] for fit in fits], axis=0) for fits in sides)
    return stats.normal_estimate(*stats.difference(own, theirs, stats.REFIT_VARIANCE))


def _fits(study: FinishedStudy, checkpoints: Collection[str], variant: Variant) -> list[Predictions]:
    fits = [_fit(study, name, variant) if name in study.shapes else None for name in checkpoints]
    return [fit for fit in fits if fit] if all(fits) else []


def _fit(study: FinishedStudy, name: str, variant: Variant) -> Predictions | None:
    fitted = _fitted.setdefault(study, {})
    if (name, variant) not in fitted:
        paper = whole(study.settings, variant.classifier, variant.view)
        shown = variants(paper, study.settings.checkpoints.named(name), study.shapes[name][1])
        if variant.recipe == "malto" and variant not in shown:
            return None
        if variant.recipe == "malto" and variant.classifier == "logistic":  # these are cheaper together
            together = fit_all(study, name, [each for each in shown if each.split == variant.split])
            fitted |= {(name, each): fit for each, fit in together.items()}
        else:
            fitted[name, variant] = study.predictions(
                TEXT_ALONE if variant.recipe == "text" else name, variant
            )
    return fitted[name, variant]
