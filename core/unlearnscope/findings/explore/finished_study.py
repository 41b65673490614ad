"""All that a view may know of a study: its findings, and the measurements behind them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.patching.parts import Restoration
from unlearnscope.audit.prediction import PredictedRoles
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Head
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import Fact, UnassignedRow
from unlearnscope.findings.measurements import ProbeAnswers, Restored, Traced, TriedWording
from unlearnscope.findings.results import Findings
from unlearnscope.records import View
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import Study
from unlearnscope.unlearn.search import Trial

K = TypeVar("K")
V = TypeVar("V")

TEXT_ALONE = ""  # in a checkpoint's place, for the classifier that reads no model
CONTROL_ORDER = (Part.ORIGINAL, Part.RETRAINED, Part.BASE)


class Lazy(Mapping[K, V]):
    """Its keys are known, and a value is loaded when it is asked for. So a page loads only what it shows."""

    def __init__(self, keys: Collection[K], load: Callable[[K], V]) -> None:
        self._keys, self._load = keys, load

    def __getitem__(self, key: K) -> V:
        if key not in self._keys:
            raise KeyError(key)
        return self._load(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass(frozen=True)
class TrainingLog:
    steps: pd.DataFrame  # step, loss, forgotten, retained
    kept_step: int
    operations: int | None = None  # floating-point ones, if they were counted


@dataclass(frozen=True, eq=False, kw_only=True)
class FinishedStudy:
    """The mappings are by checkpoint, and lack those that were not measured so."""

    name: str
    settings: Study
    facts: Sequence[Fact]
    assignment: RoleAssignment
    findings: Findings
    views: Sequence[View]
    has_answers: bool = True
    facts_key: str = ""  # equal in studies that asked the same facts
    models: Mapping[str, str] = field(default_factory=dict)  # of the checkpoints that it did not train
    data: Sequence[str] = ()  # where the facts came from
    is_masked: bool = False
    outdated_note: str = ""  # why it should be computed again

    attack_scores: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)  # [facts], by attack
    shapes: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # layers, and heads in each
    traced: Mapping[tuple[str, str], Traced] = field(default_factory=dict)  # with their view
    answers: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    probes: Mapping[str, ProbeAnswers] = field(default_factory=dict)
    training: Mapping[str, TrainingLog] = field(default_factory=dict)
    trials: Mapping[str, Sequence[Trial]] = field(default_factory=dict)
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # [facts, width]
    restored: Mapping[str, Restored] = field(default_factory=dict)
    gates: Mapping[str, np.ndarray] = field(default_factory=dict)  # [layers, heads + 1], as the audit fitted
    gate_facts: Mapping[str, Sequence[int]] = field(default_factory=dict)  # that they were fitted to
    gate_order: Mapping[str, np.ndarray] = field(default_factory=dict)  # flat indices, the most telling first
    gate_answers: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # see `GateCurve`

    unassigned: Sequence[UnassignedRow] = ()
    predicted_roles: Mapping[str, PredictedRoles] = field(default_factory=dict)  # of the unassigned rows

    # What jobs added, by checkpoint and the parts that were picked, as in "0.1,1.mlp".
    restorations: Mapping[tuple[str, str], Restoration] = field(default_factory=dict)
    knockouts: Mapping[tuple[str, str], pd.DataFrame] = field(default_factory=dict)  # answers
    tried_wordings: Mapping[tuple[str, str], TriedWording] = field(default_factory=dict)  # with their label

    classifiers: Mapping[tuple[str, str], RoleScores] = field(default_factory=dict)  # with their `slot`
    # Sliders reach more variants than could be stored. None for an MLP that no job has trained.
    predictions: Callable[[str, Variant], Predictions | None] = lambda *_: None

    @property
    def fullest_view(self) -> View:
        return "question+answer" if "question+answer" in self.views else "question"

    def slot(self, checkpoint: str, variant: Variant) -> str:
        """Variants that must give the same result share one."""
        return variant.slot(*(self.shapes[checkpoint] if variant.recipe == "malto" else (0, 0)))

    def has_classifier(self, checkpoint: str, variant: Variant) -> bool:
        return (checkpoint, self.slot(checkpoint, variant)) in self.classifiers

    def heads(self, checkpoint: str) -> list[Head]:
        return self.traced[checkpoint, self.views[0]].trace.heads

    def alike(self, checkpoint: str, parts: Sequence[Part] = CONTROL_ORDER) -> list[str]:
        """The others that play these parts and have its layers and heads."""
        others = (other.name for other in self.settings.checkpoints.playing(*parts))
        return [
            name for name in others if name != checkpoint and self.shapes[name] == self.shapes[checkpoint]
        ]

    def earlier(self, checkpoint: str) -> str | None:
        """The checkpoint that this one was made from, or the nearest that the study has."""
        is_control = self.settings.checkpoints.named(checkpoint).is_control
        parts = (Part.BASE,) if is_control else (Part.ORIGINAL, Part.BASE)
        return next(iter(self.alike(checkpoint, parts)), None)
