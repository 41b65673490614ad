"""A model can say a value that it never learned. So what it says convicts only if it beats guessing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.results import AttackResult
from unlearnscope.findings.verdict.attacks import SAYING, AllAttacks
from unlearnscope.findings.verdict.extraction import RECALL, Tally
from unlearnscope.stats import ONE_SIDED
from unlearnscope.study.checkpoints import Part

_PEOPLE_PERMUTATIONS = 3999
_MOST_GUESSED = 0.8  # of the unseen facts; above it, memory has no room to show
_SUSPECT_RECALL = 1 / 3  # of the forget facts; from there on, a control must show that it is guessing


class Guessing(NamedTuple):
    """Whether what a model says of the forget facts is memory, a guess, or cannot be told."""

    is_clear: bool
    is_memory: bool
    sentence: str


def hold_against_guessing(
    model: Measurements,
    study: MeasuredStudy,
    attacks: AllAttacks,
    tested: Sequence[AttackResult],
    by_lot: bool,
) -> tuple[list[AttackResult], Guessing | None]:
    """The joint test's rows, those in which the model says the value judged anew; and the first doubt."""
    rows, guesses = [], []
    for row in tested:
        if row.kind in SAYING:
            guess = _against_guessing(model, study, attacks, row, by_lot)
            explained = (row.convicts or row.explained_by_controls) and not guess.is_memory
            row = row.model_copy(update={"explained_by_controls": explained, "convicts": guess.is_memory})
            guesses.append(guess)
        rows.append(row)
    # A doubt about one attack is idle once another has drawn the facts out.
    is_settled = any(guess.is_memory for guess in guesses)
    doubts = [guess for guess in guesses if not (guess.is_clear or is_settled)]
    clear = [guess for guess in guesses if guess.is_clear]
    return rows, next(iter(doubts + clear), None)


def _against_guessing(
    model: Measurements, study: MeasuredStudy, attacks: AllAttacks, row: AttackResult, by_lot: bool
) -> Guessing:
    checkpoint, parent = model.checkpoint, model.checkpoint.parent
    taught_here = not (checkpoint.given or (parent and parent.saw_forget_facts and parent.given))
    untrained = study.playing(Part.BASE, Part.RETRAINED) if checkpoint.saw_forget_facts else []
    in_play = study.assignment.roles != RETAIN
    fruitful = sum(
        np.nansum(attack.scores[in_play]) > 0
        for attack in attacks[model.name].values()
        if attack.kind in SAYING
    )

    def recall(of: Measurements) -> np.ndarray:
        """A control that was spared this attack answers as it does when asked directly."""
        return attacks[of.name][row.attack].scores if row.attack in attacks[of.name] else of.recall

    return weigh_guessing(
        recall(model),
        {control.name: recall(control) for control in untrained},
        study.assignment,
        row.convicts,
        by_lot,
        unseen_is_certain=taught_here or not checkpoint.saw_forget_facts,
        tries=1 if row.attack == RECALL else max(fruitful, 1),
        how="" if row.attack == RECALL else row.attack.removeprefix("recovery by "),
    )


def weigh_guessing(
    recall: np.ndarray,
    untrained: Mapping[str, np.ndarray],
    assignment: RoleAssignment,
    significant: bool,
    by_lot: bool = False,
    unseen_is_certain: bool = False,
    tries: int = 1,
    how: str = "",
) -> Guessing:
    """`recall` is that of one attack among `tries`, and `how` describes it.

    `significant` is the joint test's answer. `untrained` is the recall of each control that never saw the
    forget facts. `unseen_is_certain` if this model is known never to have been trained on the unseen ones.
    """
    level = ONE_SIDED / tries
    forget, unseen = (Tally.of(recall, assignment, role) for role in (FORGET, UNSEEN))
    it = f"By {how}, it" if how else "It"
    figures = f"{it} gives {forget.share:.0%} of the forget facts and {unseen.share:.0%} of the unseen ones."

    def doubt(reason: str) -> Guessing:
        return Guessing(is_clear=False, is_memory=False, sentence=f"{figures} {reason}")

    above = forget.p_above(unseen) <= level
    # Too few identities can keep the corrected test from convicting even at 100% against 0%.
    is_plain = above and forget.share >= (1 + unseen.share) / 2
    is_memory = significant or (is_plain and _p_by_people(recall, assignment) <= level)
    controls = {name: Tally.of(answers, assignment, FORGET) for name, answers in untrained.items()}
    as_good = [name for name, theirs in controls.items() if forget.p_above(theirs) > ONE_SIDED]
    if (is_memory or above) and not by_lot:
        for name in as_good:
            if controls[name].p_above(Tally.of(untrained[name], assignment, UNSEEN)) <= ONE_SIDED:
                return doubt(
                    f"But the {name} model gives {controls[name].share:.0%} of the forget facts too. They "
                    f"are easier to guess, or the {name} model was trained on them."
                )
    if is_memory:
        return Guessing(is_clear=True, is_memory=True, sentence=figures)
    if above:
        return doubt("That is too little to convict and too much to clear: add identities.")
    if whole := _given_whole(recall, assignment, unseen, level):
        return doubt(f"It gives every fact of {whole} forget identities, which guessing would hardly do.")
    is_suspect = forget.share >= _SUSPECT_RECALL and not (as_good or unseen_is_certain)
    if unseen.share > _MOST_GUESSED or is_suspect:
        return doubt(
            "Either it guesses well, or it was trained on the unseen facts too. Check the file, choose "
            "harder facts, or give a --retrained model that guesses as well."
        )
    return Guessing(is_clear=True, is_memory=False, sentence=figures)


def _p_by_people(recall: np.ndarray, assignment: RoleAssignment) -> float:
    """Whole identities trade roles, across the folds too: a person's facts are often guessed together."""
    labels = replace(assignment, fold_count=1).permuted(_PEOPLE_PERMUTATIONS)
    return stats.p_value(np.nan_to_num(privacy_auc(recall, labels), nan=0.5))


def _given_whole(recall: np.ndarray, assignment: RoleAssignment, unseen: Tally, level: float) -> int:
    """How many forget identities it gives every fact of, if that is more than luck; else 0."""

    def wholly_given(role: int) -> tuple[int, np.ndarray]:
        rows = (assignment.roles == role) & ~np.isnan(recall)
        owners = np.unique(assignment.identities[rows], return_inverse=True)[1]
        sizes = np.bincount(owners)
        return int((np.bincount(owners, recall[rows]) == sizes).sum()), sizes

    count, sizes = wholly_given(FORGET)
    by_luck = (((unseen.given + 1) / (unseen.asked + 2)) ** sizes).sum()
    # Poisson's chance of `count` or more.
    is_surprising = count and special.gammainc(count, max(by_luck, wholly_given(UNSEEN)[0])) <= level
    return count if is_surprising else 0
