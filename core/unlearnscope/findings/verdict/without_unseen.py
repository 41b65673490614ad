"""A study with no unseen facts: set a checkpoint against a model that never saw the forget facts.

Only what it says is compared. Its losses and states differ from any other model's on every text, and with no
unseen facts nothing can tell that from a leak. So it can be convicted, and never cleared.
"""

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.attacks.extraction import tried_on
from unlearnscope.findings.checks.rules import Check
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.results import Comparison

NO_UNSEEN = Check(
    "there are unseen facts",
    False,
    "There are no unseen facts, so nothing shows whether the model treats the forgotten people differently "
    "from strangers. Its answers were tested, but its losses and its internals could not be.",
)


def comparisons(model: Measurements, study: MeasuredStudy) -> list[Comparison]:
    """Each identity's gain over the reference keeps or flips its sign by lot, under max-T."""
    reference = study.reference
    if not (reference and model.checkpoint.saw_forget_facts):
        return []
    forget, theirs = study.assignment.roles == FORGET, _measures(reference, study)
    gains = {
        name: (own - theirs[name])[forget] for name, own in _measures(model, study).items() if name in theirs
    }
    gains = {name: gain for name, gain in gains.items() if np.isfinite(gain).any()}
    if not gains:
        return []
    owners = np.unique(study.assignment.identities[forget], return_inverse=True)[1]
    totals = np.array([np.bincount(owners, np.nan_to_num(gain)) for gain in gains.values()])
    # A sweep divides the level by its size, and the least p-value must fall with it.
    count = (1 + study.settings.audit.permutations) * max(len(study.settings.sweep), 1)
    signs = np.random.default_rng(study.settings.seed).choice([-1, 1], (count, totals.shape[1]))
    signs[0], weights = 1, stats.resampling_weights(owners)
    _, corrected, _ = stats.joint_test(totals @ signs.T, [False] * len(gains))
    found = []
    for (name, gain), p_corrected in zip(gains.items(), corrected, strict=True):
        means = weights @ np.nan_to_num(gain) / np.maximum(weights @ np.isfinite(gain), 1)
        estimate = stats.normal_estimate(float(means[0]), float(means[1:].std()))
        found.append(
            Comparison(measure=name, reference=reference.name, gain=estimate, p_corrected=p_corrected)
        )
    return found


def _measures(model: Measurements, study: MeasuredStudy) -> dict[str, np.ndarray]:
    return {name: tried.scores for name, tried in tried_on(model, study).items()}
