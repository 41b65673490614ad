"""Where a checkpoint's knowledge was removed: by layer, and by head."""

from dataclasses import asdict

import numpy as np

from unlearnscope.audit.patching.depth import depth
from unlearnscope.audit.patching.parts import ARMS, lahis_overlap
from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.results import CausalFindings, ConfirmedPart, DepthFindings, RestoredRecall
from unlearnscope.study.checkpoints import Part


def depth_findings(model: Measurements, study: MeasuredStudy) -> DepthFindings | None:
    reference = study.reference
    if not (reference and reference.falls) or (wanted := reference.falls.falls) is None:
        return None
    falls = model.falls.falls if model.falls else None
    if model.checkpoint.part is Part.ORIGINAL:  # patching a model with its own states changes nothing
        falls = np.zeros_like(wanted)
    identities = study.assignment.identities[study.assignment.roles == FORGET]
    if falls is None or not (erased := depth(falls, wanted, identities)):
        return None
    series = ("erased_by_layer", "ratio_by_layer", "by_fact", "ratio_by_fact")
    return DepthFindings(
        score=erased.score,
        ratio=erased.ratio,
        reference=reference.name,
        **{
            name: [None if np.isnan(value) else float(value) for value in getattr(erased, name)]
            for name in series
        },
    )


def causal_findings(model: Measurements, study: MeasuredStudy) -> CausalFindings | None:
    if not (restored := model.restored):
        return None
    importance = model.fullest.trace.importance[study.assignment.roles == FORGET].mean(0)
    return CausalFindings(
        confirmed=[
            ConfirmedPart(
                **confirmed.part._asdict(), estimated=confirmed.estimated, measured=confirmed.measured
            )
            for confirmed in restored.map.confirmed()
        ],
        agreement=restored.map.agreement(),
        lahis=lahis_overlap(restored.map.gains, importance, study.settings.audit.k),
        curve={arm: [RestoredRecall(**asdict(point)) for point in restored.curve.curve(arm)] for arm in ARMS},
    )
