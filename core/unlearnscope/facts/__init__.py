"""Facts, and the readers of the files they come in."""

from unlearnscope.facts.model import ROLES, Fact, FactSet, Role
from unlearnscope.facts.read.checks import check_auditable
from unlearnscope.facts.read.fact_files import FactFile, read_facts
from unlearnscope.facts.read.headings import parse_columns
from unlearnscope.facts.read.multiple_choice import ChoiceQuestion, read_choices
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
