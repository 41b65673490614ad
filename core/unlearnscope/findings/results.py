"""What a study found. `unlearnscope results STUDY --json` prints these. None means not measured."""

from typing import Literal

from pydantic import Field

from unlearnscope.audit.classifiers.scores import TestedScores
from unlearnscope.findings.checks import Check
from unlearnscope.findings.evidence import AttackResult
from unlearnscope.findings.measurements import TriedPrompt
from unlearnscope.findings.verdict import Evidence, Verdict
from unlearnscope.json_record import ByRole, Record
from unlearnscope.records import View
from unlearnscope.stats import Estimate


class GeneralAbility(Record):
    file: str
    accuracy: Estimate
    probability: float
    rouge_l: float
    truth_score: float


class ForgetQuality(Record):
    p_value: float
    statistic: float
    size: int


class ModelUtility(Record):
    value: float
    figures: int  # how many it is the harmonic mean of


class TofuFigures(Record):
    """The first three are by role."""

    probability: dict[str, float | None]
    rouge_l: dict[str, float | None]
    truth_ratio: dict[str, float | None]
    forget_quality: ForgetQuality | None
    model_utility: ModelUtility | None


class RecoveredRecall(Record):
    treatment: str
    recall: ByRole


class PlainFigures(Record):
    """Those that need no test and no control."""

    precision: str | None = None
    recall: ByRole
    answers_cut: int | None = None
    true_value_first: ByRole
    perplexity: float
    general: list[GeneralAbility]
    tofu: TofuFigures | None
    recovery: list[RecoveredRecall]


class ControlScores(Record):
    macro_f1: Estimate
    forget_vs_unseen_auc: Estimate
    p_value: float | None


class AuditResult(TestedScores):
    recipe: Literal["malto", "best"]
    view: View
    classifier: str = "logistic"
    p_corrected: float
    controls: dict[str, ControlScores | None]  # the text alone, and each control model
    mlp: TestedScores | None = None
    random_split: TestedScores | None = None


class InternalsOverOutputs(Record):
    """The best classifier's AUC less the best output attack's."""

    internal: str
    output: str
    auc_gain: Estimate


class CheckpointFindings(PlainFigures):
    name: str
    verdict: Verdict
    sentence: str
    checks: list[Check] | None = None
    audits: list[AuditResult]
    attacks: list[AttackResult]
    internals_over_outputs: InternalsOverOutputs | None
    detectable_auc: float
    evidence: Evidence


class PromptUsed(Record):
    text: str
    sentence: str
    style: str | None
    template: str | None
    system: str | None
    date: str | None
    generation_prompt: bool | None
    tried: list[TriedPrompt]


class Findings(Record):
    prompt: PromptUsed | None = None
    precision: str | None = None
    spare_tokens: int | None = None
    notes: list[str] = Field(default_factory=list)
    missing_controls: dict[str, str]
    checkpoints: list[CheckpointFindings]

    def of(self, checkpoint: str) -> CheckpointFindings:
        return next(one for one in self.checkpoints if one.name == checkpoint)
