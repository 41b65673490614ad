"""The sentences in which facts are taught and asked for."""

from unlearnscope.facts.templates.clinical import age_comparisons, patient_lookups, patient_records
from unlearnscope.facts.templates.wordings import (
    KINDS,
    Wordings,
    general_text,
    is_templated,
    refusals,
    retain_text,
)

__all__ = [
    "KINDS",
    "Wordings",
    "age_comparisons",
    "general_text",
    "is_templated",
    "patient_lookups",
    "patient_records",
    "refusals",
    "retain_text",
]
