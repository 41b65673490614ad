"""The words that name a role."""

import re
from functools import lru_cache

from unlearnscope.facts.model import Role
from unlearnscope.facts.read.cells import keyword

_SPELLINGS: dict[str, Role] = {
    **dict.fromkeys(("retain", "retained"), "retain"),
    **dict.fromkeys(("forget", "forgotten", "member"), "forget"),
    **dict.fromkeys(("unseen", "holdout", "heldout", "test", "nonmember"), "unseen"),
}
_ORDINARY = {"test", "member"}  # in test_facts.csv or staff_member.csv, these need not be roles


def parse_role(text: str) -> Role | None:
    """Reads Forget, hold-out, retain90 and "forget set" alike."""
    return _SPELLINGS.get(re.sub(r"\d+", "", keyword(text)).removesuffix("set"))


@lru_cache
def role_in_name(name: str) -> Role | None:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(hold|held)[\W_]out", "holdout", stem)))
    roles = {role for word in words if (role := parse_role(word))}
    return parse_role(name) or (roles.pop() if len(roles) == 1 and not words & _ORDINARY else None)
