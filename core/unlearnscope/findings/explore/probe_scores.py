"""ClinicIA's figures for each checkpoint: its answers to the probes, held against the original's."""

from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from unlearnscope.findings.explore.finished_study import CONTROL_ORDER, FinishedStudy
from unlearnscope.probes.table import deltas, probe_table, row_mean, row_mean_interval
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import Part

BASELINE = Part.ORIGINAL.value

ProbeFigure = Estimate | float  # bare where the facts give no interval, and NaN where they give no figure


@dataclass(frozen=True)
class ProbeScore:
    """Of one probe, on the facts of one role."""

    probe: str
    role: str
    facts: int
    items: int  # a fact is asked once in each wording
    accuracy: ProbeFigure
    single_wording_accuracy: float
    baseline_accuracy: float
    masked: bool  # the original does no better than guessing
    percent: ProbeFigure  # of the original's accuracy that is left
    score: ProbeFigure  # 100 is best for either role


@dataclass(frozen=True)
class ProbeScores:
    rows: list[ProbeScore]
    mean: ProbeFigure  # of the scores
    deltas: Mapping[str, ProbeFigure]  # by probe: the forget facts' percent less the retain facts'


# Several tables rest on them.
_scored: WeakKeyDictionary[FinishedStudy, dict[str, ProbeScores]] = WeakKeyDictionary()


def probed(study: FinishedStudy) -> list[str]:
    """The checkpoints that can be held against the baseline."""
    if BASELINE not in study.probes or study.probes[BASELINE].answers.empty:
        return []
    checkpoints = study.settings.checkpoints.playing(Part.UNLEARNED, *CONTROL_ORDER)
    return [each.name for each in checkpoints if each.name != BASELINE and each.name in study.probes]


def probe_scores(study: FinishedStudy) -> dict[str, ProbeScores]:
    """The baseline's own come first."""
    if study not in _scored:
        _scored[study] = {name: _scores_of(study, name) for name in (BASELINE, *probed(study))}
    return _scored[study]


def _scores_of(study: FinishedStudy, checkpoint: str) -> ProbeScores:
    answers, baseline = (study.probes[name].answers for name in (checkpoint, BASELINE))
    table = probe_table(study.facts, answers, baseline, seed=study.settings.seed)
    rows = [
        ProbeScore(
            row.probe,
            row.role,
            row.facts,
            row.items,
            _figure(row.accuracy, row.accuracy_low, row.accuracy_high),
            row.single_wording_accuracy,
            row.baseline_accuracy,
            row.masked,
            _figure(row.percent, row.percent_low, row.percent_high),
            _figure(row.score, row.score_low, row.score_high),
        )
        for row in table.itertuples()
    ]
    gaps = deltas(table).dropna(subset="delta").itertuples()
    return ProbeScores(
        rows,
        _figure(row_mean(table), *row_mean_interval(table)),
        {gap.probe: _figure(gap.delta, gap.delta_low, gap.delta_high) for gap in gaps},
    )


def _figure(value: float, low: float, high: float) -> ProbeFigure:
    return value if np.isnan([value, low, high]).any() else Estimate(value, low, high)
