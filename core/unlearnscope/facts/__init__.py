"""Facts, and the readers of the files they come in."""

from unlearnscope.facts.checks import check_auditable
from unlearnscope.facts.headings import parse_columns
from unlearnscope.facts.model import ROLES, Fact, FactSet, Role
from unlearnscope.facts.multiple_choice import ChoiceQuestion, read_choices
from unlearnscope.facts.reading import FactFile, read_facts
from unlearnscope.facts.writing import write_facts

__all__ = [
    "ROLES",
    "ChoiceQuestion",
    "Fact",
    "FactFile",
    "FactSet",
    "Role",
    "check_auditable",
    "parse_columns",
    "read_choices",
    "read_facts",
    "write_facts",
]
