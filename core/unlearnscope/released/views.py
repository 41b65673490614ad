"""0.2.0's view functions that take or give JSON and tuples, where today's have types."""

from dataclasses import astuple
from typing import Any

from unlearnscope.audit.variant import Variant
from unlearnscope.findings.contrasts import Reading, difference
from unlearnscope.findings.results import InternalsOverOutputs
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.attacks import gain_sentence
from unlearnscope.views.scores import tested_scores


def audit_scores(results: StudyResults, checkpoint: str, variant: Variant) -> dict[str, Any] | None:
    scores = tested_scores(results, checkpoint, variant)
    return scores.as_json() if scores else None


def internals_over_outputs(finding: dict[str, Any]) -> str:
    return gain_sentence(InternalsOverOutputs.model_validate(finding["internals_over_outputs"]))


def gap(first: Reading, second: Reading) -> tuple[float, float, float]:
    return astuple(difference(first, second))
