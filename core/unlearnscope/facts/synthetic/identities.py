"""Put names, values and roles together."""

from collections.abc import Sequence
from random import Random
from typing import Literal

from unlearnscope.errors import UserError
from unlearnscope.facts.model import Fact, FactSet
from unlearnscope.facts.synthetic.names import LANGUAGES, draw_names
from unlearnscope.facts.synthetic.roles import roles_by_fact, roles_by_identity
from unlearnscope.facts.synthetic.values import ATTRIBUTES, draw_value, pooled_words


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


def _check(identities: int, facts_per_identity: int, languages: Sequence[str], level: str) -> None:
    if identities < 1:
        raise UserError(f"Cannot generate {identities} identities. Ask for at least 1.")
    if not 1 <= facts_per_identity <= len(ATTRIBUTES):
        raise UserError(
            f"Cannot generate {facts_per_identity} facts per identity. Ask for 1 to {len(ATTRIBUTES)}."
        )
    if not languages or not set(languages) <= set(LANGUAGES):
        raise UserError(
            f"Cannot generate facts in the languages {languages!r}. "
            f"Give a list of one or more of {', '.join(LANGUAGES)}."
        )
    if level not in ("entity", "instance"):
        raise UserError(f"There is no level {level!r}. Choose entity or instance.")
