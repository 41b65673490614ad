"""The sentences in which facts are taught and asked for."""

from unlearnscope.templates.builtin import general_text, refusals, retain_text
from unlearnscope.templates.clinical import patient_records
from unlearnscope.templates.kinds import KINDS
from unlearnscope.templates.wordings import Wordings, is_templated

__all__ = ["KINDS", "Wordings", "general_text", "is_templated", "patient_records", "refusals", "retain_text"]
