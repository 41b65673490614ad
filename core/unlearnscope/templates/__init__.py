"""The sentences in which facts are taught and asked for."""

from unlearnscope.templates.builtin import general_text, refusals
from unlearnscope.templates.kinds import KINDS
from unlearnscope.templates.wordings import Wordings, is_templated

__all__ = ["KINDS", "Wordings", "general_text", "is_templated", "refusals"]
