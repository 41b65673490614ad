"""Every kind of stage. A checkpoint's tasks run in this order."""

from typing import Any

from unlearnscope.stages import (
    answers,
    audit,
    benchmark,
    causal,
    choices,
    extraction,
    facts,
    falls,
    findings,
    first_look,
    knockout,
    perplexity,
    probes,
    prompt,
    recovery,
    restoration,
    screening,
    trace,
    trial,
    values,
    vectors,
    weights,
)
from unlearnscope.stages.stage import Kind

KINDS: list[Kind[Any]] = [
    facts.FACTS,
    prompt.PROMPT,
    screening.SCREENING,
    trial.TRIAL,
    weights.WEIGHTS,
    first_look.FIRST_LOOK,
    answers.ANSWERS,
    trace.TRACE,
    values.VALUES,
    perplexity.PERPLEXITY,
    choices.CHOICES,
    benchmark.BENCHMARK,
    vectors.VECTORS,
    probes.PROBES,
    extraction.EXTRACTION,
    falls.FALLS,
    causal.CAUSAL,
    recovery.RECOVERY,
    knockout.KNOCKOUT,
    restoration.RESTORATION,
    audit.AUDIT,
    findings.FINDINGS,
]

VERSIONS = {kind.name: kind.version for kind in KINDS}
