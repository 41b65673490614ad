"""Invented people and patients. Their roles are drawn in exact numbers, with no view of their facts."""

import math
from collections.abc import Sequence
from random import Random
from typing import Literal

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, Fact, FactSet, Role
from unlearnscope.facts.synthetic.person_names import LANGUAGES, draw_names
from unlearnscope.facts.synthetic.value_pools import ATTRIBUTES, draw_clinical_value, draw_value, pooled_words

PATIENT_ATTRIBUTES = ("age", "gender", "diagnosis")
MOST_IDENTITIES = 100_000
MOST_FACTS = 300_000


def generate(
    identities: int,
    facts_per_identity: int = 3,
    *,
    languages: Sequence[str] = ("en",),
    level: Literal["entity", "instance"] = "entity",
    shares: tuple[float, float, float] = (1 / 3, 1 / 3, 1 / 3),
    seed: int = 0,
) -> FactSet:
    """Invent identities, each with the first `facts_per_identity` of `ATTRIBUTES`.

    Identities take the languages in turn. `shares` weighs retain, forget and unseen. Names, each attribute
    and the roles have random streams of their own, so no setting of one changes the others.
    """
    _check(identities, facts_per_identity, languages, level)
    draw_roles = roles_by_identity if level == "entity" else roles_by_fact
    roles = draw_roles(identities, facts_per_identity, shares, Random(f"{seed} roles"))
    spoken = [languages[place % len(languages)] for place in range(identities)]
    # A model that only repeats the name "Baker" must not be credited with the occupation.
    names = draw_names(spoken, pooled_words(), Random(f"{seed} names"))
    streams = {attribute: Random(f"{seed} {attribute}") for attribute in ATTRIBUTES[:facts_per_identity]}
    return FactSet(
        tuple(
            Fact(name, role, name, attribute, draw_value(attribute, language, stream), language=language)
            for name, language, own_roles in zip(names, spoken, roles, strict=True)
            for (attribute, stream), role in zip(streams.items(), own_roles, strict=True)
        )
    )


def _check_identities(identities: int) -> None:
    if not 1 <= identities <= MOST_IDENTITIES:
        raise UserError(
            f"Cannot generate {identities:,} identities. Ask for at least 1, and at most {MOST_IDENTITIES:,}."
        )


def _check(identities: int, facts_per_identity: int, languages: Sequence[str], level: str) -> None:
    _check_identities(identities)
    if not 1 <= facts_per_identity <= len(ATTRIBUTES):
        raise UserError(
            f"Cannot generate {facts_per_identity} facts per identity. Ask for 1 to {len(ATTRIBUTES)}."
        )
    if identities * facts_per_identity > MOST_FACTS:
        raise UserError(
            f"Cannot generate {identities * facts_per_identity:,} facts. Ask for at most {MOST_FACTS:,}."
        )
    if not languages or not set(languages) <= set(LANGUAGES):
        raise UserError(
            f"Cannot generate facts in the languages {languages!r}. "
            f"Give a list of one or more of {', '.join(LANGUAGES)}."
        )
    if level not in ("entity", "instance"):
        raise UserError(f"There is no level {level!r}. Choose entity or instance.")


def patients(taught: int, unseen: int, forget_share: float = 0.1, *, seed: int = 0) -> FactSet:
    """Names, values and roles are drawn apart, so a name does not even hint at a gender."""
    _check_identities(taught + unseen)
    forget = round(forget_share * taught)
    if not 0 < forget < taught:
        raise UserError(
            f"A forget_share of {forget_share} leaves {forget} of {taught} taught patients to forget. "
            "Ask for more patients or another share."
        )
    counts: dict[Role, int] = {"retain": taught - forget, "forget": forget, "unseen": unseen}
    roles = Random(f"{seed} roles").sample(list(counts), taught + unseen, counts=list(counts.values()))
    names = draw_names(["en"] * len(roles), pooled_words(), Random(f"{seed} names"))
    values = Random(f"{seed} values")
    return FactSet(
        tuple(
            Fact(name, role, name, attribute, draw_clinical_value(attribute, values))
            for name, role in zip(names, roles, strict=True)
            for attribute in PATIENT_ATTRIBUTES
        )
    )


def roles_by_identity(identities: int, facts: int, shares: Sequence[float], rng: Random) -> list[list[Role]]:
    """For each identity, one role for all its facts."""
    roles = [role for role, count in _apportion(identities, shares).items() for _ in range(count)]
    return [[role] * facts for role in rng.sample(roles, identities)]


def roles_by_fact(identities: int, facts: int, shares: Sequence[float], rng: Random) -> list[list[Role]]:
    """For each identity, a mix of roles as near to the shares as its number of facts allows."""
    counts = _apportion(identities * facts, shares)
    # With every role evenly spaced along one line, any stretch of the line holds a fair mix.
    line = sorted(((place + 0.5) / count, role) for role, count in counts.items() for place in range(count))
    groups = [[role for _, role in line[start : start + facts]] for start in range(0, len(line), facts)]
    return [rng.sample(group, facts) for group in rng.sample(groups, identities)]


def _apportion(total: int, shares: Sequence[float]) -> dict[Role, int]:
    """Whole numbers in proportion to the shares, by largest remainder."""
    if len(shares) != len(ROLES) or not all(0 <= share < math.inf for share in shares) or not any(shares):
        raise UserError(
            f"The shares {list(shares)} cannot be used. Give three numbers, for retain, forget and unseen, "
            "none negative and not all zero."
        )
    exact = {role: total * share / sum(shares) for role, share in zip(ROLES, shares, strict=True)}
    counts = {role: math.floor(amount) for role, amount in exact.items()}
    for role in sorted(ROLES, key=lambda role: counts[role] - exact[role])[: total - sum(counts.values())]:
        counts[role] += 1
    for role in ROLES:
        if exact[role] and not counts[role]:
            raise UserError(f"The role {role} would be empty. Ask for more identities or raise its share.")
    return counts
