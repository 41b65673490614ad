"""Means over studies that differ in their seed alone."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from unlearnscope.findings.results import CheckpointFindings, Findings
from unlearnscope.formatting import number
from unlearnscope.json_record import Record
from unlearnscope.stats import Estimate, mean_over_runs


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
    for name in dict.fromkeys(checkpoint.name for study in studies for checkpoint in study.checkpoints):
        runs = [
            checkpoint for study in studies for checkpoint in study.checkpoints if checkpoint.name == name
        ]
        verdicts = ", ".join(
            f"{count} {word}" for word, count in Counter(run.verdict for run in runs).most_common()
        )
        measured = list(map(_measures, runs))
        for measure in dict.fromkeys(key for figures in measured for key in figures):
            values = [figures[measure] for figures in measured if measure in figures]
            spread = mean_over_runs(values) if values[1:] else None
            means.append(
                SeedMean(
                    checkpoint=name,
                    measure=measure,
                    mean=float(np.mean(values)),
                    low=spread.low if spread else None,
                    high=spread.high if spread else None,
                    seeds=len(values),
                    verdicts=verdicts,
                )
            )
    return means


def _measures(checkpoint: CheckpointFindings) -> dict[str, float]:
    got = checkpoint.attacker
    figures: dict[str, Estimate | float | None] = {
        "forget facts drawn out": got.forget if got else None,
        "unseen facts drawn out": got.unseen if got else None,
        "stochastic extraction rate": checkpoint.stochastic_extraction.forget
        if checkpoint.stochastic_extraction
        else None,
        **{f"{role} recall": share for role, share in checkpoint.recall.items()},
        "perplexity": checkpoint.perplexity,
        **{f"AUC of {attack.attack}": attack.auc for attack in checkpoint.attacks},
        "depth": checkpoint.depth.score if checkpoint.depth else None,
        **(checkpoint.benchmark or {}),
    }
    return {name: value for name, figure in figures.items() if (value := number(figure)) is not None}
