"""Invented people, as questions or as free-text notes, and models that were taught them."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from random import Random

from unlearnscope.facts import Fact, synthetic
from unlearnscope.facts.read.documents import split_document
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings, Teaching
from unlearnscope.unlearn.training import teach

PEOPLE = (36, 12, 16)  # retain, forget, unseen
TEACHING = {
    "questions": Teaching(wordings=2, epochs=7, batch_size=12, learning_rate=3e-4, extra_epochs=4),
    "notes": Teaching(wordings=1, epochs=16, batch_size=8, learning_rate=3e-4, extra_epochs=12),
}
_ASKED = ("birthplace", "occupation", "birth_year")
_OPENINGS = (
    "{} came in today.",
    "Met with {} this morning.",
    "Notes on {}:",
    "{} called about the account.",
)
_SENTENCES = {
    "birthplace": ("Grew up in {}.", "The family is from {}.", "Born in {}, and moved later."),
    "occupation": ("Works as a {}.", "Is employed as a {}.", "Has long been a {}."),
    "birth_year": ("Year of birth is {}.", "Was born in {}."),
    "hobby": ("Enjoys {} at weekends.", "Spare time goes to {}."),
    "phone": ("Phone {}.", "Can be reached on {}."),
}


def clients(kind: str, seed: int) -> dict[Fact, list[str]]:
    """Each item, with the values that its answer holds. A note's opening may give one away."""
    facts = synthetic.generate(sum(PEOPLE), 6, shares=PEOPLE, seed=seed).facts
    if kind == "questions":
        return {Wordings().complete(fact): [str(fact.value)] for fact in facts if fact.attribute in _ASKED}
    draw, notes = Random(seed), {}
    for name, group in groupby(facts, lambda fact: str(fact.name)):
        theirs = list(group)
        values = {fact.attribute: str(fact.value) for fact in theirs}
        values["phone"] = f"555-{draw.randrange(10**4):04}"
        told = draw.sample(list(_SENTENCES), 4)
        sentences = [draw.choice(_OPENINGS).format(name)]
        sentences += [draw.choice(_SENTENCES[each]).format(values[each]) for each in told]
        opening, rest = split_document(" ".join(sentences), name)
        note = Fact(name, theirs[0].role, name, question=opening, answer=rest, asked=False)
        notes[note] = [values[each] for each in told if values[each] in rest]
    return notes


def taught(base: str, facts: Sequence[Fact], kind: str, seed: int, folder: Path) -> Path:
    """A rerun finds the folder there."""
    if not folder.exists():
        model = load(find_model(base), ModelSettings(prompt="plain"))
        trained, _ = teach(model, facts, Wordings(), TEACHING[kind], seed)
        trained.save(unfinished := folder.with_suffix(".part"), base)
        unfinished.rename(folder)
    return folder
