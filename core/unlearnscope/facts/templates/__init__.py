"""The sentences in which facts are taught and asked for."""

from unlearnscope.facts.templates.builtin import general_text, refusals, retain_text
from unlearnscope.facts.templates.clinical import patient_records
from unlearnscope.facts.templates.kinds import KINDS
from unlearnscope.facts.templates.wordings import Wordings, is_templated

__all__ = ["KINDS", "Wordings", "general_text", "is_templated", "patient_records", "refusals", "retain_text"]
