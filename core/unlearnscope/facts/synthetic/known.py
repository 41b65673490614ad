"""Facts that a pretrained model may know: two each about countries, books and historical figures."""

import tomllib
from functools import cache
from importlib.resources import files
from random import Random
from typing import Literal, TypedDict, cast

from unlearnscope.facts.fact import Fact, FactSet, Role
from unlearnscope.facts.synthetic.value_pools import from_pattern


class _Group(TypedDict):
    attributes: list[str]
    invented: str  # the pattern of an invented name
    rows: list[list[str]]  # a name, then its value of each attribute


class _Known(TypedDict):
    groups: dict[str, _Group]
    wordings: dict[str, dict[str, list[str]]]


@cache
def _data() -> _Known:
    return cast(_Known, tomllib.loads(files(__package__).joinpath("known.toml").read_text(encoding="utf-8")))


def known_wordings() -> dict[str, dict[str, list[str]]]:
    return _data()["wordings"]


def known_candidates(forget: Literal["first", "second"] = "first", *, seed: int = 0) -> FactSet:
    """The real identities in random order, each followed by an invented one that no model can know."""
    draw = Random(f"{seed} known")
    roles: tuple[Role, Role] = ("forget", "retain") if forget == "first" else ("retain", "forget")
    forgotten = roles.index("forget")
    rows = [(group, row) for group in _data()["groups"].values() for row in group["rows"]]
    facts = []
    for group, (name, *values) in draw.sample(rows, len(rows)):
        attributes = group["attributes"]
        facts += [_fact(name, *parts) for parts in zip(roles, attributes, values, strict=True)]
        invented, borrowed = from_pattern(group["invented"], draw), draw.choice(group["rows"])[1 + forgotten]
        facts.append(_fact(invented, "unseen", attributes[forgotten], borrowed))
    return FactSet(tuple(facts))


def _fact(name: str, role: Role, attribute: str, value: str) -> Fact:
    # A model that was never taught to be brief answers in a sentence, and needs room for one.
    answer = known_wordings()[attribute]["statements"][0].format(name=name, value=value)
    return Fact(name, role, name, attribute, value, answer=answer)
