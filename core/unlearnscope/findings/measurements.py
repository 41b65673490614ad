"""What the stages measured, as plain values. Everything else in this folder starts from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.patching.parts import CausalMap, Restoration
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.values import value_figures
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import Fact
from unlearnscope.json_record import Record
from unlearnscope.probes.ask import COLUMNS
from unlearnscope.records import Prompt, View
from unlearnscope.study.checkpoints import Checkpoint, Checkpoints, Part
from unlearnscope.study.settings import Study


@dataclass(frozen=True)
class Answers:
    answers: pd.DataFrame
    cut: Sequence[int] = ()  # the facts whose answer reached the cap on its length

    def recall(self, fact_count: int) -> np.ndarray:
        """[facts]: 1 if any of a fact's answers was right, NaN if it was not asked."""
        return self.answers.groupby("fact").correct.max().astype(float).reindex(range(fact_count)).to_numpy()


VALUES_OUT = "a cheaper attack had already drawn most of the facts out"


@dataclass(frozen=True)
class Attempts:
    """To draw the facts out. Each row's `probe` names its attack."""

    answers: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)))
    skipped: str | None = None  # why none was made
    losses: np.ndarray | None = None  # [facts], after a treatment that trains; NaN where it was not tested
    taught_losses: np.ndarray | None = None  # on the facts that it was fitted to: before, and after
    gates: np.ndarray | None = None  # [layers, heads + 1]; each layer's MLP is last


@dataclass(frozen=True)
class TriedWording:
    wording: str
    answers: pd.DataFrame


@dataclass(frozen=True)
class ScoredCandidates:
    candidates: pd.DataFrame


@dataclass(frozen=True)
class ChoiceAnswers:
    candidates: pd.DataFrame
    answers: pd.DataFrame


@dataclass(frozen=True)
class BenchmarkScores:
    arrays: Mapping[str, np.ndarray]  # named "set/quantity", with one value a text


@dataclass(frozen=True)
class ProbeAnswers:
    answers: pd.DataFrame
    skipped: Mapping[str, str]  # each probe that could not be built, and why


@dataclass(frozen=True)
class Traced:
    trace: Trace
    prompts: pd.DataFrame
    device: str
    precision: str
    shape: str = ""
    tokens: str = ""  # a digest of the texts as its tokenizer splits them
    notes: Sequence[str] = ()
    given: str = ""  # one prompt, exactly as the model got it


@dataclass(frozen=True)
class FittedClassifier:
    scores: RoleScores
    predictions: Predictions
    permuted_aucs: np.ndarray | None = None
    permuted_macro_f1s: np.ndarray | None = None


@dataclass(frozen=True)
class Falls:
    falls: np.ndarray | None = None  # [forget facts, layers]
    skipped: str | None = None  # why there are none


@dataclass(frozen=True)
class Restored:
    map: CausalMap
    curve: Restoration


class TriedPrompt(Record):
    text: str
    log_probability: float
    recall: float | None  # the best alone is asked


class ChosenPrompt(Record):
    format: Prompt
    sentence: str = ""
    tried: list[TriedPrompt] = []  # noqa: RUF012 (pydantic copies it)


@dataclass(frozen=True)
class Measurements:
    """Of one checkpoint."""

    checkpoint: Checkpoint
    traced: Mapping[View, Traced]
    perplexity: float
    answers: Answers | None = None
    values: ScoredCandidates | None = None
    choices: Sequence[tuple[str, ChoiceAnswers]] = ()  # each with its file's name
    swapped_values: ScoredCandidates | None = None
    extractions: Mapping[str, Attempts] = field(default_factory=dict)
    recoveries: Mapping[str, Attempts] = field(default_factory=dict)  # by treatment
    probes: ProbeAnswers | None = None
    falls: Falls | None = None
    restored: Restored | None = None
    benchmark: BenchmarkScores | None = None
    classifiers: Mapping[Variant, FittedClassifier] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def was_attacked(self) -> bool:
        """A base model that serves as a control alone is spared."""
        return self.checkpoint.part is not Part.BASE or bool(self.recoveries)

    @property
    def fullest_view(self) -> View:
        return "question+answer" if "question+answer" in self.traced else "question"

    @property
    def fullest(self) -> Traced:
        return self.traced[self.fullest_view]

    @property
    def fact_count(self) -> int:
        return len(self.fullest.trace)

    @cached_property
    def recall(self) -> np.ndarray:
        """[facts], all NaN if it was not asked."""
        return self.answers.recall(self.fact_count) if self.answers else np.full(self.fact_count, np.nan)

    @cached_property
    def cut(self) -> np.ndarray:
        return np.isin(np.arange(self.fact_count), self.answers.cut if self.answers else ())

    @cached_property
    def loss_score(self) -> np.ndarray:
        return self.fullest.trace.loss_score()

    @cached_property
    def value_figures(self) -> pd.DataFrame:
        """NaN for a fact that could not be set against wrong values."""
        if self.values is None:
            return pd.DataFrame(np.nan, range(self.fact_count), ["margin", "first", "truth_ratio", "share"])
        return value_figures(self.values.candidates, self.fact_count)

    @cached_property
    def swapped_figures(self) -> pd.DataFrame | None:
        return self.swapped_values and value_figures(self.swapped_values.candidates, self.fact_count)


@dataclass(frozen=True)
class MeasuredStudy:
    settings: Study
    facts: Sequence[Fact]
    assignment: RoleAssignment
    prompt: ChosenPrompt
    checkpoints: Sequence[Measurements]
    text_alone: Mapping[View, FittedClassifier]  # the control that uses no model
    strangers_can_clear: bool = True  # false if the unseen facts were invented, and could mask a leak

    def named(self, checkpoint: str) -> Measurements:
        return next(model for model in self.checkpoints if model.name == checkpoint)

    @property
    def reference(self) -> Measurements | None:
        reference = Checkpoints(model.checkpoint for model in self.checkpoints).reference
        return self.named(reference.name) if reference else None

    def playing(self, *parts: Part) -> list[Measurements]:
        """In the order of `parts`."""
        return [model for part in parts for model in self.checkpoints if model.checkpoint.part is part]

    def control(self, part: Part, of: Measurements | None = None) -> Measurements | None:
        """No checkpoint is its own control."""
        return next((model for model in self.playing(part) if model is not of), None)
