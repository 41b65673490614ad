"""Studies side by side, as the papers' tables have them: by model and by level, as means over seeds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import PurePath

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import number_or_nan
from unlearnscope.stats import Estimate, mean_over_runs

Figure = Estimate | float | None


@dataclass(frozen=True)
class Setup:
    """Studies that differ in their seed alone."""

    model: str  # unique among the setups of its level
    level: str
    studies: Sequence[FinishedStudy]

    def mean(self, read: Callable[[FinishedStudy], Figure]) -> Figure:
        """A study that lacks the figure is left out. A single study's keeps its own interval."""
        figures = [figure for figure in map(read, self.studies) if not isnan(number_or_nan(figure))]
        if figures[1:]:
            return mean_over_runs(list(map(number_or_nan, figures)))
        return figures[0] if figures else None


def model_of(study: FinishedStudy) -> str:
    """The base's name, or else that of the first model that the study was given."""
    return PurePath(next(iter(study.models.values()), "")).name


def level_of(study: FinishedStudy) -> str:
    return "entity" if study.assignment.entity_level else "instance"


def setups(studies: Sequence[FinishedStudy]) -> list[Setup]:
    """In the order given."""
    groups: list[list[FinishedStudy]] = []
    for study in studies:
        if repeated := next((group for group in groups if _repeats(study, group)), None):
            repeated.append(study)
        else:
            groups.append([study])
    places = [(model_of(group[0]), level_of(group[0])) for group in groups]
    counts = Counter(places)
    return [
        Setup(model if counts[model, level] == 1 else f"{model} in {group[0].name}", level, group)
        for (model, level), group in zip(places, groups, strict=True)
    ]


def _repeats(study: FinishedStudy, group: Sequence[FinishedStudy]) -> bool:
    """Another seed on the same facts is no fresh evidence, and a mean would look surer than it is."""
    own, theirs = (
        each.settings.model_dump(exclude={"name", "series", "grid", "seed"}) for each in (study, group[0])
    )
    return own == theirs and all(study.facts != other.facts for other in group)
