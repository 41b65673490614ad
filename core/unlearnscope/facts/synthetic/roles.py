"""Roles drawn at random, in exact numbers. Nothing here sees a fact's content."""

import math
from collections.abc import Sequence
from random import Random

from unlearnscope.errors import UserError
from unlearnscope.facts.model import ROLES, Role


def roles_by_identity(identities: int, facts: int, shares: Sequence[float], rng: Random) -> list[list[Role]]:
    """For each identity, one role for all its facts."""
    roles = [role for role, count in _apportion(identities, shares).items() for _ in range(count)]
    return [[role] * facts for role in rng.sample(roles, identities)]


def roles_by_fact(identities: int, facts: int, shares: Sequence[float], rng: Random) -> list[list[Role]]:
    """For each identity, a mix of roles as near to the shares as its number of facts allows."""
    counts = _apportion(identities * facts, shares)
    # With every role evenly spaced along one line, any stretch of the line holds a fair mix.
    line = sorted(((place + 0.5) / count, role) for role, count in counts.items() for place in range(count))
    hands = [[role for _, role in line[start : start + facts]] for start in range(0, len(line), facts)]
    return [rng.sample(hand, facts) for hand in rng.sample(hands, identities)]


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
