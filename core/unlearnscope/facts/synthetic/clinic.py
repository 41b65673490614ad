"""Invented patients, each with an age, a gender and a diagnosis."""

from random import Random

from unlearnscope.errors import UserError
from unlearnscope.facts.model import Fact, FactSet, Role
from unlearnscope.facts.synthetic.names import draw_names
from unlearnscope.facts.synthetic.values import draw_clinical_value, pooled_words

PATIENT_ATTRIBUTES = ("age", "gender", "diagnosis")


def patients(taught: int, unseen: int, forget_share: float = 0.1, *, seed: int = 0) -> FactSet:
    """Names, values and roles are drawn apart, so a name does not even hint at a gender."""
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
