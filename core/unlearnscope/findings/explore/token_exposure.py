"""Which tokens of a text make a person stand out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from unlearnscope.audit.roles import UNSEEN
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.facts import Fact
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.study.checkpoints import Part

_LEAST_TOKEN_VARIANCE = 0.25  # in squared nats, or a token that is certain in every text would stand out


@dataclass(frozen=True)
class ToldFact:
    fact: Fact
    said: str | None  # None for a fact with no answer
    recalled: bool
    tokens: Sequence[str]
    token_exposure: np.ndarray


@lru_cache(maxsize=4)  # it reads every text, and is asked again for each person
def told_facts(study: FinishedStudy, checkpoint: str) -> dict[int, ToldFact]:
    """The forget facts, by their numbers."""
    view = study.fullest_view
    traced = study.traced[checkpoint, view]
    untrained = [part for part in (Part.BASE, Part.RETRAINED) if part != checkpoint and part in study.shapes]
    control = study.traced[untrained[0].value, view].trace if untrained else None
    exposure, tokens = token_exposure(traced.trace, study.assignment.roles, control), traced.prompts.tokens
    answers = study.answers[checkpoint].itertuples() if checkpoint in study.answers else ()
    said = {row.fact: (row.output, bool(row.correct)) for row in answers}
    return {
        number: ToldFact(fact, *said.get(number, (None, False)), tokens[number], exposure[number])
        for number, fact in enumerate(study.facts)
        if fact.role == "forget"
    }


def token_exposure(trace: Trace, roles: np.ndarray, control: Trace | None = None) -> list[np.ndarray]:
    """For each text, how much likelier each token is than the unseen facts' tokens, in standard deviations.

    Like is set against like: a name's tokens, a value's, the rest; and the first of each apart. A `control`
    that splits the texts in the same way has its log-probabilities taken off first, so that a common word
    does not stand out. It explains a flag, and is no test.
    """
    values, kinds = trace.token_log_probability.astype(float), trace.token_kind.astype(int)
    if control is not None and np.array_equal(control.lengths, trace.lengths):
        values -= control.token_log_probability
    groups = 2 * kinds + (kinds != np.roll(kinds, 1))
    unseen, z = np.repeat(roles == UNSEEN, trace.lengths) & np.isfinite(values), np.zeros(len(values))
    for group in np.unique(groups[unseen]):
        alike, usual = groups == group, values[unseen & (groups == group)]
        z[alike] = (values[alike] - usual.mean()) / np.sqrt(max(usual.var(), _LEAST_TOKEN_VARIANCE))
    return trace.by_text(np.nan_to_num(z))
