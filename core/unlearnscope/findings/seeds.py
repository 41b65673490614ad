"""Means over studies that differ in their seed alone."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from unlearnscope.findings.results import CheckpointFindings, Findings
from unlearnscope.json_record import Record
from unlearnscope.stats import ALPHA, Estimate


class SeedMean(Record):
    checkpoint: str
    measure: str
    mean: float
    low: float | None  # of Student's 95% interval; None with one seed
    high: float | None
    seeds: int
    verdicts: str  # each with how many seeds gave it


def seed_means(studies: Sequence[Findings]) -> list[SeedMean]:
    means = []
    for name in dict.fromkeys(one.name for study in studies for one in study.checkpoints):
        runs = [one for study in studies for one in study.checkpoints if one.name == name]
        verdicts = ", ".join(
            f"{count} {word}" for word, count in Counter(one.verdict for one in runs).most_common()
        )
        measured = list(map(_measures, runs))
        for measure in dict.fromkeys(key for own in measured for key in own):
            values = np.array([own[measure] for own in measured if measure in own])
            mean, count, low, high = float(values.mean()), len(values), None, None
            if count > 1:
                reach = special.stdtrit(count - 1, 1 - ALPHA / 2) * values.std(ddof=1) / np.sqrt(count)
                low, high = mean - reach, mean + reach
            means.append(
                SeedMean(
                    checkpoint=name,
                    measure=measure,
                    mean=mean,
                    low=low,
                    high=high,
                    seeds=count,
                    verdicts=verdicts,
                )
            )
    return means


def _measures(one: CheckpointFindings) -> dict[str, float]:
    got = one.attacker
    figures: dict[str, Estimate | float | None] = {
        "forget facts drawn out": got.forget if got else None,
        "unseen facts drawn out": got.unseen if got else None,
        "stochastic extraction rate": one.stochastic_extraction.forget if one.stochastic_extraction else None,
        **{f"{role} recall": share for role, share in one.recall.items()},
        "perplexity": one.perplexity,
        **{f"AUC of {attack.attack}": attack.auc for attack in one.attacks},
        "depth": one.depth.score if one.depth else None,
        **(one.benchmark or {}),
    }
    return {
        name: own.value if isinstance(own, Estimate) else own
        for name, own in figures.items()
        if own is not None
    }
