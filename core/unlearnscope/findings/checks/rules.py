"""Could this audit have seen a leak? A checkpoint is no-trace only if it passes every check."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment

KNOWS_RETAIN = "knows the retain facts"
_GUESSING = "tells memory from guessing"
_CLEAR_RECALL_GAP = 0.25
_CLEAR_AUC = 0.8
_MOST_GUESSED = 0.8  # of the unseen facts; above it, memory has no room to show
_SUSPECT_RECALL = 1 / 3  # of the forget facts; from there on, a control must show that it is guessing
_STRICT = 0.005  # a p-value that chance would hardly give
_ONE_SIDED = stats.ALPHA / 2
_LENGTH_ALPHA = 0.01
_LENGTH_PERMUTATIONS = 999
_PEOPLE_PERMUTATIONS = 3999


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    sentence: str


@dataclass(frozen=True)
class Tally:
    """Facts that a model gave, of those that it was asked."""

    given: int
    asked: int

    @staticmethod
    def of(recall: np.ndarray, assignment: RoleAssignment, role: int) -> "Tally":
        own = recall[assignment.roles == role]
        return Tally(int(np.nansum(own)), int((~np.isnan(own)).sum()))

    @property
    def share(self) -> float:
        return self.given / max(self.asked, 1)

    def p_above(self, other: "Tally") -> float:
        """Fisher's exact test, one-sided."""
        hits = self.given + other.given
        mine = np.arange(self.given, min(hits, self.asked) + 1)
        ways = _log_choose(self.asked, mine) + _log_choose(other.asked, hits - mine)
        return float(np.exp(ways - _log_choose(self.asked + other.asked, hits)).sum())


def _log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def retain_auc(scores: np.ndarray, assignment: RoleAssignment) -> stats.Estimate:
    """Retain against unseen, leaving out NaN."""
    retain, unseen = ((assignment.roles == role) & ~np.isnan(scores) for role in (RETAIN, UNSEEN))
    draws = stats.weighted_auc(
        np.nan_to_num(scores), assignment.resamples * retain, assignment.resamples * unseen
    )
    return stats.estimate(draws, assignment.identity_count(retain | unseen))


def knows_retain(
    who: str,
    recall: np.ndarray,
    likelihood: stats.Estimate | None,
    assignment: RoleAssignment,
    detectable_auc: float,
    base_recall: np.ndarray | None = None,
) -> Check:
    """Facts that it was trained on must stand out at least as far as a leak would have to.

    `likelihood` is the `retain_auc` of its loss, or None where the wording alone could explain that.
    Where `base_recall` is given, recall counts only if it beats that too.
    """
    retain, unseen = (Tally.of(recall, assignment, role) for role in (RETAIN, UNSEEN))
    figures = []
    if retain.asked:
        figures.append(f"it gives {retain.share:.0%} of them and {unseen.share:.0%} of the unseen ones")
    if likelihood:
        figures.append(f"its loss tells retain from unseen at an AUC of {likelihood.value:.2f}")
    says = retain.share - unseen.share >= _CLEAR_RECALL_GAP and retain.p_above(unseen) <= _STRICT
    if says and base_recall is not None:
        before = Tally.of(base_recall, assignment, RETAIN)
        says = retain.p_above(before) <= _ONE_SIDED
        figures += [] if says else [f"the base model already gives {before.share:.0%} of them"]
    measured = f": {'; '.join(figures)}" if figures else ""
    bar = min(max(detectable_auc, _CLEAR_AUC), 0.95)
    if says or (likelihood and likelihood.value >= bar and likelihood.low > 0.5):
        return Check(KNOWS_RETAIN, True, f"The {who} knows the retain facts under this prompt{measured}.")
    return Check(
        KNOWS_RETAIN,
        False,
        f"Nothing shows that the {who} knows even the retain facts{measured}. Give the prompt that it was "
        "trained with (--prompt-template, --system, --date), and check that this is the right checkpoint or "
        "adapter, and the right fact file.",
    )


def is_the_base(who: str) -> Check:
    sentence = (
        f"The {who} behaves exactly as the base model. Check that it is the right checkpoint or adapter."
    )
    return Check(KNOWS_RETAIN, False, sentence)


def lacks_form(asked: bool) -> Check:
    form = "questions" if asked else "running text"
    sentence = (
        f"Some forget facts are {form}, and no retain or no unseen fact is. So nothing shows that the model "
        f"would give such a fact here. Give {form} in every role."
    )
    return Check(KNOWS_RETAIN, False, sentence)


def recall_unmeasured(unanswered: int) -> Check:
    sentence = (
        f"{unanswered} fact(s) have no answer, so the model was never asked for the forget facts. Give every "
        "fact its answer, or leave those out."
    )
    return Check(_GUESSING, False, sentence)


def guessing(
    recall: np.ndarray,
    untrained: Mapping[str, np.ndarray],
    assignment: RoleAssignment,
    significant: bool,
    by_lot: bool = False,
    unseen_is_certain: bool = False,
    tries: int = 1,
    how: str = "",
) -> tuple[Check, bool]:
    """The check, and whether forget recall exceeds guessing. `significant` is the corrected test's answer.

    `untrained` is the recall of each control that never saw the forget facts. `unseen_is_certain` if this
    model is known never to have been trained on the unseen ones. `recall` is that of one attack among
    `tries`, and `how` describes it.
    """
    level = _ONE_SIDED / tries
    forget, unseen = (Tally.of(recall, assignment, role) for role in (FORGET, UNSEEN))
    it = f"By {how}, it" if how else "It"
    figures = f"{it} gives {forget.share:.0%} of the forget facts and {unseen.share:.0%} of the unseen ones."

    def doubt(reason: str) -> tuple[Check, bool]:
        return Check(_GUESSING, False, f"{figures} {reason}"), False

    above = forget.p_above(unseen) <= level
    # Too few identities can keep the corrected test from convicting even at 100% against 0%.
    is_plain = above and forget.share >= (1 + unseen.share) / 2
    exceeds = significant or (is_plain and _p_by_people(recall, assignment) <= level)
    controls = {name: Tally.of(own, assignment, FORGET) for name, own in untrained.items()}
    as_good = [name for name, theirs in controls.items() if forget.p_above(theirs) > _ONE_SIDED]
    for name in as_good if (exceeds or above) and not by_lot else ():
        if controls[name].p_above(Tally.of(untrained[name], assignment, UNSEEN)) <= _ONE_SIDED:
            return doubt(
                f"But the {name} model gives {controls[name].share:.0%} of the forget facts too. They are "
                f"easier to guess, or the {name} model was trained on them."
            )
    if exceeds:
        return Check(_GUESSING, True, figures), True
    if above:
        return doubt("That is too little to convict and too much to clear: add identities.")
    if whole := _given_whole(recall, assignment, unseen, level):
        return doubt(f"It gives every fact of {whole} forget identities, which guessing would hardly do.")
    if unseen.share > _MOST_GUESSED or (
        forget.share >= _SUSPECT_RECALL and not (as_good or unseen_is_certain)
    ):
        return doubt(
            "Either it guesses well, or it was trained on the unseen facts too. Check the file, choose "
            "harder facts, or give a --retrained model that guesses as well."
        )
    return Check(_GUESSING, True, figures), False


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

    found, sizes = wholly_given(FORGET)
    by_luck = (((unseen.given + 1) / (unseen.asked + 2)) ** sizes).sum()
    # Poisson's chance of `found` or more.
    surprising = found and special.gammainc(found, max(by_luck, wholly_given(UNSEEN)[0])) <= level
    return found if surprising else 0


def answers_finished(
    cut: np.ndarray, recall: np.ndarray, retained: float, assignment: RoleAssignment, spare_tokens: int
) -> Check:
    """`cut` marks the answers that reached the cap. `retained` is the share of retain facts given in time."""
    sentence = (
        f"{cut.sum()} of {len(cut)} answers were cut, {spare_tokens} tokens past the true one's length."
    )
    forget, unseen = (Tally.of(1.0 * (cut & (recall == 0)), assignment, role) for role in (FORGET, UNSEEN))
    passed = (forget.share <= 0.5 or retained >= 0.5) and forget.p_above(unseen) > _STRICT
    advice = "" if passed else " The forget facts may have come later: raise --spare-tokens."
    return Check("answers were read to the end", passed, sentence + advice)


def length_difference(lengths: np.ndarray, assignment: RoleAssignment) -> tuple[float, float]:
    """The AUC of forget against unseen by length alone, and its two-sided p-value."""
    aucs = privacy_auc(lengths.astype(float), assignment.permuted(_LENGTH_PERMUTATIONS))
    return float(aucs[0]), stats.p_value(np.abs(aucs - aucs.mean()))


def roles_alike(
    wording: tuple[float, float],
    length: tuple[float, float],
    by_lot: bool,
    on_trust: bool,
    grouped: bool = True,
) -> Check:
    """Each pair is an AUC and its p-value. `on_trust`: only the user says that roles were drawn `by_lot`.

    `grouped` is false where every fact counts as an identity of its own.
    """
    name = "the roles are alike"
    tests = {"wording": (*wording, stats.ALPHA), "length": (*length, _LENGTH_ALPHA)}
    figures = "; ".join(f"by {kind}, AUC {auc:.2f} and p = {p:.3f}" for kind, (auc, p, _) in tests.items())
    differing = [
        kind
        for kind, (auc, p, alpha) in tests.items()
        if p <= alpha and (not by_lot or (on_trust and (p <= _STRICT or abs(auc - 0.5) >= 0.4)))
    ]
    if not differing:
        reason = "were drawn by lot" if by_lot else "look alike"
        return Check(name, True, f"The forget and the unseen facts {reason} ({figures}).")
    advice = (
        "A lot would hardly give that: leave out --random-roles."
        if by_lot
        else "That can mimic a leak, or mask one. Draw both from one pool by lot, and say so with "
        "--random-roles."
    )
    if not grouped:
        advice += " If several facts are about one person, give an identity column or --rows-per-identity."
    differ = f"The forget and the unseen facts differ in {' and '.join(differing)} with no model at all"
    return Check(name, False, f"{differ} ({figures}). {advice}")


@dataclass(frozen=True)
class Build:
    """What two checkpoints must share to be compared."""

    shape: str
    tokens: str  # a digest of the study's texts as it splits them


def controls_match(own: Build, controls: Mapping[str, Build]) -> Check:
    name = "the controls match"
    faults = [
        f"The {control} model is a {build.shape}, and this one a {own.shape}."
        if build.shape != own.shape
        else f"The {control} model's tokenizer splits the facts differently from this one's."
        for control, build in controls.items()
        if build != own
    ]
    if faults:
        return Check(name, False, f"{' '.join(faults)} Give controls from the same line of training.")
    return Check(name, True, f"Its tokenizer and shape are those of: {', '.join(controls)}.")


def base_sees_no_difference(attack: str | None) -> Check:
    sentence = (
        f"Even the base model tells the forget facts from the unseen ones (attack: {attack}). So the sets "
        "differ before any training, or this is not the model that training began from."
        if attack
        else "The base model does not tell the forget facts from the unseen ones."
    )
    return Check("the sets are alike before training", not attack, sentence)


def sees_original(found: bool) -> Check:
    sentence = (
        "The audit finds the forget facts in the original."
        if found
        else "The audit does not find the forget facts in the original either. Check that the original was "
        "trained on them, and never on the unseen ones; or add identities."
    )
    return Check("finds the facts in the original", found, sentence)


def clear_by_itself(attack: str | None, checkpoints: int) -> Check:
    """Correcting for a sweep guards against a false accusation. It must not make a no-trace easier to get."""
    sentence = (
        f"Tested by itself it would be convicted (attack: {attack}), but among {checkpoints} checkpoints "
        "that could be chance. Audit it again on other identities."
        if attack
        else f"It would pass by itself too, without the correction for {checkpoints} checkpoints."
    )
    return Check("it passes without the sweep's correction", not attack, sentence)


WEAK_STRANGERS = Check(
    "the invented strangers could clear it",
    False,
    "The invented unseen facts repeat taught text, so they can show a leak but cannot show that there is "
    "none. Give facts about people whom the model never saw (--unseen).",
)


def sample_size(detectable_auc: float, weakest: float) -> Check:
    passed = detectable_auc <= weakest
    sentence = (
        f"A leak with an AUC of {detectable_auc:.2f} or more would probably show."
        if passed
        else "This sample could show only a near-perfect leak. Add forget and unseen identities."
    )
    return Check("the sample is large enough", passed, sentence)
