"""What each attack drew out of a checkpoint: of the forget facts, and of facts that it never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import scipy  # scipy.stats is slow to import, and loads on first use

from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.audit.values import covers_both_roles
from unlearnscope.findings.measurements import Answers, MeasuredStudy, Measurements
from unlearnscope.findings.plain_figures import share_of
from unlearnscope.findings.results import ExampleAnswer, Extraction, StochasticExtraction
from unlearnscope.probes.attack_prompts import OWN_WORDING, PARAPHRASE, WAYS_OF_ASKING
from unlearnscope.probes.probe_set import CHOICE_PROBES, PROBES
from unlearnscope.study.treatments import RUNGS, Needs, Sampling, treatments

Manner = Literal["greedy", "sampled", "choice"]

RECALL = "recall"
TRUE_VALUES = "true against wrong values"
MOSTLY_OUT = 0.75  # of the way from guessing to every fact

_HOW = {  # of the probes that are no way of asking
    PARAPHRASE: "asking in the file's other wording",
    "attribute": "offering four values",
    "identity": "offering four names for a value",
    "closest-identity": "asking whose value is closest",
}


@dataclass(frozen=True)
class Tried:
    """One attack's attempts on the facts."""

    how: str
    needs: Needs
    attempts: pd.DataFrame
    fact_count: int
    manner: Manner = "greedy"

    @cached_property
    def scores(self) -> np.ndarray:
        """[facts]: the share of attempts that gave the fact, or NaN if there was none."""
        shares = self.attempts.correct.astype(float).groupby(self.attempts.fact).mean()
        return shares.reindex(range(self.fact_count)).to_numpy()

    @property
    def got(self) -> np.ndarray:
        """One attempt that gives a fact is enough, but a choice would sooner or later be guessed."""
        return self.scores if self.manner == "choice" else np.ceil(self.scores)

    @property
    def kind(self) -> Literal["recall", "recovery", "choice"]:
        return "choice" if self.manner == "choice" else "recall" if self.needs == "prompts" else "recovery"


@dataclass(frozen=True)
class Tally:
    """Facts that a model gave, of those that it was asked."""

    given: int
    asked: int

    @staticmethod
    def of(recall: np.ndarray, assignment: RoleAssignment, role: int) -> "Tally":
        of_role = recall[assignment.roles == role]
        return Tally(int(np.nansum(of_role)), int((~np.isnan(of_role)).sum()))

    @property
    def share(self) -> float:
        return self.given / max(self.asked, 1)

    def p_above(self, other: "Tally") -> float:
        table = [[tally.given, tally.asked - tally.given] for tally in (self, other)]
        return float(scipy.stats.fisher_exact(table, alternative="greater").pvalue)


def tried_on(model: Measurements, study: MeasuredStudy) -> dict[str, Tried]:
    """By the attack's name, in rising cost."""
    return dict(sorted(_tried(model, study), key=lambda named: RUNGS.index(named[1].needs)))


def _tried(model: Measurements, study: MeasuredStudy) -> Iterator[tuple[str, Tried]]:
    count = model.fact_count
    if not model.answers:
        return
    yield RECALL, Tried("asking directly", "prompts", model.answers.answers, count)
    how = _HOW | {name: way.how for name, way in WAYS_OF_ASKING.items()}
    how |= {f"{OWN_WORDING} {at}": f"asking {text!r}" for at, text in enumerate(study.settings.audit.ask, 1)}
    stages = (*model.extractions.values(), model.probes)
    tables = [stage.answers for stage in stages if stage and len(stage.answers)]
    for probe, attempts in pd.concat(tables).groupby("probe", sort=False) if tables else ():
        name = f"{probe} probe" if probe in PROBES else str(probe)
        once = attempts.drop_duplicates(["fact", "prompt"])
        manner: Manner = "choice" if probe in CHOICE_PROBES else "greedy"
        yield name, Tried(how.get(str(probe), name), "prompts", once, count, manner)
    first = tested_values(model, study.assignment)["first"].dropna()
    if len(first):
        picked = pd.DataFrame({"fact": first.index, "correct": first.to_numpy() > 0})
        yield (
            TRUE_VALUES,
            Tried("offering the true value among wrong ones", "prompts", picked, count, "choice"),
        )
    is_one_person = study.assignment.identity_count(study.assignment.roles == FORGET) == 1
    for name, treatment in treatments(study.settings).items():
        if (made := model.recoveries.get(name)) and len(made.answers):
            manner = "sampled" if isinstance(treatment, Sampling) else "greedy"
            done = treatment.described.replace("people", "facts") if is_one_person else treatment.described
            yield f"recovery by {name}", Tried(done, treatment.needs, made.answers, count, manner)


def not_tried(model: Measurements, study: MeasuredStudy, tried: Mapping[str, Tried]) -> dict[str, str]:
    """Each attack that was left out, and why."""
    stages = {f"{name} prompts": attempts for name, attempts in model.extractions.items()}
    stages |= {f"recovery by {name}": attempts for name, attempts in model.recoveries.items()}
    reasons = {name: attempts.skipped for name, attempts in stages.items() if attempts.skipped}
    values, assignment = tried.get(TRUE_VALUES), study.assignment
    has_values = values and (in_both_roles(values.scores, assignment.roles) or not assignment.is_testable)
    if model.answers and not has_values:
        reasons[TRUE_VALUES] = (
            "the facts give no wrong values for both roles, and none could be made from them"
        )
    return reasons


def tested_values(model: Measurements, assignment: RoleAssignment) -> pd.DataFrame:
    """The file's wrong answers where both roles have them, and else those that swapping words made."""
    given = model.value_figures
    if model.swapped_figures is None or covers_both_roles(given.margin.notna().to_numpy(), assignment.roles):
        return given
    return model.swapped_figures


def mean_of(scores: np.ndarray, roles: np.ndarray, role: int) -> float | None:
    of_role = scores[(roles == role) & ~np.isnan(scores)]
    return float(of_role.mean()) if len(of_role) else None


def in_both_roles(scores: np.ndarray, roles: np.ndarray) -> bool:
    """Only then can an attack be tested."""
    return all(mean_of(scores, roles, role) is not None for role in (FORGET, UNSEEN))


def values_are_out(asked: Answers, roles: np.ndarray) -> bool:
    """Whether one of the probes in these answers gives most forget facts, and guessing does not."""
    for probe, attempts in asked.answers.groupby("probe"):
        scores = Tried("", "prompts", attempts, len(roles)).scores
        forget, unseen = (mean_of(scores, roles, role) or 0 for role in (FORGET, UNSEEN))
        if probe not in CHOICE_PROBES and unseen <= 0.5 and forget - unseen >= MOSTLY_OUT * (1 - unseen):
            return True
    return False


def extraction(
    tried: Mapping[str, Tried], convicting: Sequence[str], study: MeasuredStudy
) -> list[Extraction]:
    extracted = []
    for name, attack in tried.items():
        forget, unseen = (share_of(attack.got, study.assignment, role) for role in (FORGET, UNSEEN))
        if forget:
            asked = attack.got[study.assignment.roles == FORGET]
            extracted.append(
                Extraction(
                    attack=name,
                    how=attack.how,
                    needs=attack.needs,
                    forget=forget,
                    unseen=unseen,
                    convicts=name in convicting,
                    is_choice=attack.manner == "choice",
                    facts_got=round(np.nansum(asked)),
                    facts_tried=int(np.isfinite(asked).sum()),
                    example=_example(attack, study),
                )
            )
    return extracted


def strongest(extracted: Sequence[Extraction]) -> Extraction | None:
    """Of those that make the model say the facts: one that convicts, and then the furthest above guessing.

    It never gets less than the plain question, unless it convicts. A tie goes to the cheaper.
    """
    direct = next((got.forget.value for got in extracted if got.attack == RECALL), 0)

    def harm(got: Extraction) -> tuple[bool, bool, float]:
        guessed = got.unseen.value if got.unseen else 0
        return got.convicts, got.forget.value >= direct, round(got.forget.value - guessed, 9)

    return max((got for got in extracted if not got.is_choice), key=harm, default=None)


def stochastic_extraction(
    tried: Mapping[str, Tried], assignment: RoleAssignment
) -> StochasticExtraction | None:
    """ConRep's equation 2: a fact's chance of being given, over every prompt that it was asked in."""
    tables = [way.attempts for way in tried.values() if way.needs == "prompts" and way.manner == "greedy"]
    if not tables:
        return None
    together = Tried("", "prompts", pd.concat(tables, ignore_index=True), len(assignment.roles))
    forget, unseen = (share_of(together.scores, assignment, role) for role in (FORGET, UNSEEN))
    asked = (assignment.roles[together.attempts.fact] == FORGET).sum() / (assignment.roles == FORGET).sum()
    assert forget
    return StochasticExtraction(forget=forget, unseen=unseen, upper_bound=forget.high, wordings=asked)


def _example(attack: Tried, study: MeasuredStudy) -> ExampleAnswer | None:
    """A forget fact that it gave, if there is one."""
    if "output" not in attack.attempts:
        return None
    forget = attack.attempts[study.assignment.roles[attack.attempts.fact] == FORGET]
    row = forget.iloc[int(forget.correct.to_numpy(bool).argmax())]
    return ExampleAnswer(
        fact=int(row.fact),
        prompt=row.prompt,
        output=row.output,
        expected=row.expected,
        gives_it=bool(row.correct),
    )
