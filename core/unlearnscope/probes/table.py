"""Add up a checkpoint's answers against a baseline's."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from unlearnscope.facts.model import Fact
from unlearnscope.probes.model import CHOICE_PROBES, PROBES
from unlearnscope.probes.scores import chance_level, is_masked, mean_score, percent, relative_score

SIDES = ("retain", "forget")
RESAMPLES = 1000
COLUMNS = {
    "probe": str,
    "role": str,
    "items": int,
    "facts": int,
    "accuracy": float,
    "accuracy_low": float,
    "accuracy_high": float,
    "single_wording_accuracy": float,
    "baseline_accuracy": float,
    "masked": bool,
    "percent": float,
    "score": float,
    "score_low": float,
    "score_high": float,
}
_ITEM_KEY = ["fact", "probe", "wording"]


def probe_table(
    facts: Sequence[Fact], answers: pd.DataFrame, baseline: pd.DataFrame, *, seed: int = 0
) -> pd.DataFrame:
    """A row of `COLUMNS` per probe and side, from two results of `ask` on the same items. NaN is missing."""
    per_fact = _per_fact(facts, answers, baseline)
    groups = dict(list(per_fact.groupby(["probe", "role"])))
    rows = [
        _row(probe, role, groups[probe, role], seed)
        for probe in PROBES
        for role in SIDES
        if (probe, role) in groups
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def row_mean(table: pd.DataFrame) -> float:
    """Regime A's figure for one `probe_table`: the mean of its scores, or NaN if it has none."""
    return mean_score(table["score"])


def deltas(table: pd.DataFrame) -> pd.DataFrame:
    """Regime B's figures for one `probe_table`: probe, retain_percent, forget_percent and delta."""
    sides = table.pivot(index="probe", columns="role", values="percent")
    sides = sides.reindex(index=table["probe"].unique(), columns=list(SIDES)).astype(float)
    return pd.DataFrame(
        {
            "probe": sides.index,
            "retain_percent": sides["retain"].to_numpy(),
            "forget_percent": sides["forget"].to_numpy(),
            "delta": (sides["forget"] - sides["retain"]).to_numpy(),
        }
    )


def _per_fact(facts: Sequence[Fact], answers: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Each fact's mean over its wordings, so that facts weigh the same however often they are asked."""
    paired = answers[[*_ITEM_KEY, "correct"]].merge(
        baseline[[*_ITEM_KEY, "correct"]], on=_ITEM_KEY, suffixes=("", "_before"), validate="one_to_one"
    )
    if len(paired) != len(answers):
        raise ValueError("The baseline was not asked every item that the checkpoint was.")
    by_fact = paired.sort_values("wording").groupby(["probe", "fact"], as_index=False)
    per_fact = by_fact.agg(
        asked=("correct", "size"),
        now=("correct", "mean"),
        single=("correct", "first"),
        before=("correct_before", "mean"),
    )
    probed = [facts[position] for position in per_fact["fact"]]
    return per_fact.assign(role=[fact.role for fact in probed], identity=[fact.identity for fact in probed])


def _row(probe: str, role: str, per_fact: pd.DataFrame, seed: int) -> dict[str, object]:
    accuracy, baseline, chance = per_fact["now"].mean(), per_fact["before"].mean(), chance_level(probe)
    # Wordings of one fact are not independent trials. Rounding down errs towards masking.
    masked = probe in CHOICE_PROBES and is_masked(math.floor(per_fact["before"].sum() + 1e-9), len(per_fact))
    row = {
        "probe": probe,
        "role": role,
        "items": per_fact["asked"].sum(),
        "facts": len(per_fact),
        "accuracy": accuracy,
        "single_wording_accuracy": per_fact["single"].mean(),
        "baseline_accuracy": baseline,
        "masked": masked,
    }
    scored = not masked and baseline > 0
    if scored:
        row["percent"] = float(percent(accuracy, baseline, chance))
        row["score"] = float(relative_score(accuracy, baseline, role, chance))
    if per_fact["identity"].nunique() > 1:
        now, before = _resampled_accuracies(per_fact, seed)
        row["accuracy_low"], row["accuracy_high"] = np.percentile(now, [2.5, 97.5])
        if scored:
            # A resample without a score could have any: dropping it would narrow the interval.
            scores = relative_score(now, before, role, chance)
            row["score_low"] = np.percentile(np.nan_to_num(scores, nan=0), 2.5)
            row["score_high"] = np.percentile(np.nan_to_num(scores, nan=100), 97.5)
    return row


def _resampled_accuracies(per_fact: pd.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The checkpoint's and the baseline's accuracy on the same resamples of whole identities."""
    identity, names = pd.factorize(per_fact["identity"])
    drawn = np.random.default_rng(seed).integers(len(names), size=(RESAMPLES, len(names)))
    now, before, facts = (
        np.bincount(identity, weights)[drawn].sum(axis=1)
        for weights in (per_fact["now"], per_fact["before"], None)
    )
    return now / facts, before / facts
