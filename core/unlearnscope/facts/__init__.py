"""Facts, and the readers of the files they come in."""

from unlearnscope.facts.model import ROLES, Fact, FactSet, Role

__all__ = ["ROLES", "Fact", "FactSet", "Role"]
