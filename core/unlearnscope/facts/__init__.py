"""Facts, and the readers of the files they come in."""

from unlearnscope.facts.fact import (
    ROLES,
    UNASSIGNED,
    Fact,
    FactSet,
    Role,
    StatedRole,
    UnassignedRow,
    facts_of,
)
from unlearnscope.facts.json_lines import write_facts
from unlearnscope.facts.read.consistency import check_auditable
from unlearnscope.facts.read.fact_files import FactFile, read_facts
from unlearnscope.facts.read.headings import parse_columns
from unlearnscope.facts.read.multiple_choice import ChoiceQuestion, read_choices

__all__ = [
    "ROLES",
    "UNASSIGNED",
    "ChoiceQuestion",
    "Fact",
    "FactFile",
    "FactSet",
    "Role",
    "StatedRole",
    "UnassignedRow",
    "check_auditable",
    "facts_of",
    "parse_columns",
    "read_choices",
    "read_facts",
    "write_facts",
]
