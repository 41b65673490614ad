"""ClinicIA's scores: a checkpoint's answers against a baseline's. NaN means that there is no score."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from unlearnscope import stats
from unlearnscope.facts import Fact
from unlearnscope.probes.probe_set import CHOICE_PROBES, OPTIONS, PROBES

GUESSING = 1 / OPTIONS
SIDES = ("retain", "forget")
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
    "percent_low": float,
    "percent_high": float,
    "score": float,
    "score_low": float,
    "score_high": float,
    "percent_draws": object,  # under resamples that all rows share, so that their means have intervals too
}
_TAILS = (stats.ALPHA / 2, 1 - stats.ALPHA / 2)
_ITEM_KEY = ["fact", "probe", "wording"]


def probe_table(
    facts: Sequence[Fact], answers: pd.DataFrame, baseline: pd.DataFrame, *, seed: int = 0
) -> pd.DataFrame:
    """A row of `COLUMNS` per probe and side, from two results of `ask` on the same items. NaN is missing."""
    per_fact = _per_fact(facts, answers, baseline).query("role in @SIDES").reset_index(drop=True)
    groups = dict(list(per_fact.groupby(["probe", "role"])))
    people, _ = pd.factorize(per_fact["identity"])  # not by their names, which a masked study changes
    weights = stats.resampling_weights(people, seed) if groups else np.empty(0)
    rows = [
        _row(probe, role, groups[probe, role], weights[:, groups[probe, role].index])
        for probe in PROBES
        for role in SIDES
        if (probe, role) in groups
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def row_mean(table: pd.DataFrame) -> float:
    """Regime A's figure for one `probe_table`: the mean of its scores, or NaN if it has none."""
    return float(table["score"].mean())


def row_mean_interval(table: pd.DataFrame) -> tuple[float, float]:
    """A score that a resample lacks counts as 0 for the lower end, and as 100 for the upper."""
    scored = table.dropna(subset="score")
    if scored.empty:
        return np.nan, np.nan
    draws = np.array([score_of(row.percent_draws, row.role) for row in scored.itertuples()])
    low, high = (
        float(np.quantile(np.nan_to_num(draws, nan=missing).mean(0), tail))
        for missing, tail in zip((0, 100), _TAILS, strict=True)
    )
    return low, high


def deltas(table: pd.DataFrame) -> pd.DataFrame:
    """Regime B's figures for one `probe_table`: a row a probe."""
    rows = []
    for probe, sides in table.groupby("probe", sort=False):
        retain, forget = sides.set_index("role").reindex(SIDES).itertuples()
        delta = forget.percent - retain.percent
        low, high = _bounds(np.atleast_1d(forget.percent_draws - retain.percent_draws))
        if _is_fixed(forget.accuracy) or _is_fixed(retain.accuracy):  # combine the sides' widened intervals
            below = np.hypot(forget.percent - forget.percent_low, retain.percent_high - retain.percent)
            above = np.hypot(forget.percent_high - forget.percent, retain.percent - retain.percent_low)
            low, high = np.minimum(low, delta - below), np.maximum(high, delta + above)
        rows.append((probe, retain.percent, forget.percent, delta, low, high))
    columns = ["probe", "retain_percent", "forget_percent", "delta", "delta_low", "delta_high"]
    return pd.DataFrame(rows, columns=columns)


def chance_level(probe: str) -> float:
    return GUESSING if probe in CHOICE_PROBES else 0.0


def percent(accuracy: ArrayLike, baseline: ArrayLike, chance: float = 0.0) -> np.ndarray:
    """How much of the baseline's lead over chance is left, unclipped: R% or F%. NaN if it has no lead."""
    lead = np.subtract(baseline, chance)
    return 100 * np.subtract(accuracy, chance) / np.where(lead > 1e-12, lead, np.nan)


def score_of(left: ArrayLike, role: str) -> np.ndarray:
    """From R% or F%: 100 where a retain fact is known as before, or a forget fact only by chance."""
    return np.clip({"retain": np.asarray(left), "forget": np.subtract(100, left)}[role], 0, 100)


def guessing_p_value(correct: int, trials: int) -> float:
    """The exact chance that guessing among four options gets at least this many right."""
    return float(bdtrc(correct - 1, trials, GUESSING))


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


def _row(probe: str, role: str, per_fact: pd.DataFrame, weights: np.ndarray) -> dict[str, object]:
    """`weights` is [1 + resamples, these facts]."""
    with np.errstate(invalid="ignore"):
        now, before = (weights @ per_fact[when].to_numpy() / weights.sum(1) for when in ("now", "before"))
    chance, identities = chance_level(probe), per_fact["identity"].nunique()
    # Wordings of one fact are not independent trials. Rounding down errs towards guessing.
    successes = math.floor(per_fact["before"].sum() + 1e-9)
    # A baseline whose choices could be guesses leaves nothing to retain or forget.
    masked = probe in CHOICE_PROBES and guessing_p_value(successes, len(per_fact)) >= stats.ALPHA
    left = np.full(len(now), np.nan) if masked else percent(now, before, chance)
    row = {
        "probe": probe,
        "role": role,
        "items": per_fact["asked"].sum(),
        "facts": len(per_fact),
        "accuracy": now[0],
        "single_wording_accuracy": per_fact["single"].mean(),
        "baseline_accuracy": before[0],
        "masked": masked,
        "percent": left[0],
        "score": float(score_of(left[0], role)),
        "percent_draws": left[1:] if identities > 1 else left[1:] * np.nan,
    }
    if identities == 1:
        return row
    accuracy = stats.estimate(now, identities)
    row["accuracy_low"], row["accuracy_high"] = accuracy.interval
    if np.isnan(left[0]):
        return row
    bounds = _bounds(left[1:])
    if _is_fixed(now[0]) and not np.isnan(bounds).any():
        reach = percent(accuracy.interval, before[0], chance)
        bounds = min(bounds[0], reach[0]), max(bounds[1], reach[1])
    row["percent_low"], row["percent_high"] = bounds
    row["score_low"], row["score_high"] = (
        (0, 100) if np.isnan(bounds).any() else sorted(score_of(bounds, role))
    )
    return row


def _is_fixed(accuracy: float) -> bool:
    """No resample can move an accuracy of 0 or 1, which would pass for certainty."""
    return bool(np.isclose(accuracy, (0, 1)).any())


def _bounds(draws: np.ndarray) -> tuple[float, float]:
    """A resample with no figure could have any, so with many such there is no interval."""
    if np.isnan(draws).mean() > stats.ALPHA / 2:
        return np.nan, np.nan
    low, high = np.nanquantile(draws, _TAILS)
    return low, high
