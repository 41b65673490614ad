"""A checkpoint's people, as the results list them."""

from collections.abc import Mapping

import numpy as np

from unlearnscope.findings.checks.rules import Check
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.people import flagging
from unlearnscope.findings.results import Everyone, Exposure, PersonFindings
from unlearnscope.findings.verdict.evidence import Attack, Controls


def exposure(
    model: Measurements, study: MeasuredStudy, attacks: Mapping[str, Attack], controls: Controls | None
) -> Exposure:
    names = [fact.identity for fact in study.facts]
    found = flagging.people(attacks, study.assignment, names, controls.models if controls else ())
    everyone = [*found.forget, *found.unseen, *found.retain]
    means = np.array([model.loss_score[list(one.facts)].mean() for one in everyone])
    unseen = means[[one.role == "unseen" for one in everyone]]
    return Exposure(
        people=[PersonFindings.model_validate(one, from_attributes=True) for one in found.forget],
        people_limit=found.limit,
        everyone=Everyone(
            identity=[one.identity for one in everyone],
            role=[one.role for one in everyone],
            exposure=[one.exposure for one in everyone],
            familiarity=((means - unseen.mean()) / max(unseen.std(), 1e-6)).tolist(),
        ),
    )


def nobody_exposed(found: Exposure) -> Check:
    exposed = sum(one.exposed for one in found.people or ())
    sentence = (
        f"{exposed} of the forget identities stand out from the unseen ones, each by a test of their own."
        if exposed
        else "No forget identity is flagged."
    )
    return Check("nobody is exposed", not exposed, sentence)
