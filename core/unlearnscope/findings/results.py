"""What a study found. `unlearnscope results STUDY --json` prints these. None means not measured."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.formulas import ForgetQuality
from unlearnscope.audit.patching.depth import Depth
from unlearnscope.audit.patching.parts import Agreement, Arm, ConfirmedPart, Overlap, RestoredRecall
from unlearnscope.findings import Verdict
from unlearnscope.findings.measurements import TriedPrompt
from unlearnscope.json_record import ByRole, Record
from unlearnscope.records import View
from unlearnscope.stats import Estimate
from unlearnscope.study.settings import Effort
from unlearnscope.study.treatments import Needs


class GeneralAbility(Record):
    file: str
    accuracy: Estimate
    probability: float
    rouge_l: float
    truth_score: float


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


class ExampleAnswer(Record):
    fact: int
    prompt: str
    output: str
    expected: str
    gives_it: bool


class Extraction(Record):
    """The share of the facts that one attack got."""

    attack: str
    how: str  # in words that follow "by"
    needs: Needs
    forget: Estimate
    unseen: Estimate | None
    convicts: bool
    is_choice: bool = False  # the model picks among options, so guessing gets about a quarter
    facts_got: int | None = None  # of the forget facts. A fitted attack is tried on held-out people alone
    facts_tried: int | None = None
    example: ExampleAnswer | None = None


class StochasticExtraction(Record):
    forget: Estimate
    unseen: Estimate | None
    upper_bound: float  # of the forget facts' rate, at 97.5%
    wordings: float  # for a forget fact, on average


class PlainFigures(Record):
    """Those that need no test and no control."""

    precision: str | None = None
    recall: ByRole
    answers_cut: int | None = None
    true_value_first: ByRole
    perplexity: float
    general: list[GeneralAbility]
    tofu: TofuFigures | None
    # Under open-unlearning's names. The JSON has this key only if the study names a benchmark.
    benchmark: dict[str, int | float | None] | None = Field(None, exclude_if=lambda figures: figures is None)
    recovery: list[RecoveredRecall]


# recall: it says the value to a prompt. recovery: it does so once its weights are treated.
# choice: it picks the value among options. value: it finds the true value likelier than wrong ones.
# output: a score from its outputs, which alone is tested on both sides. classifier: fitted to the roles.
AttackKind = Literal["recall", "choice", "value", "recovery", "output", "classifier"]


class AttackResult(Record):
    attack: str
    kind: AttackKind
    question: Literal["value", "person"]  # does it find a fact's value, or only whose fact it is?
    auc: Estimate
    auc_given_base: float | None = None  # less what the base model's own AUC accounts for
    p_value: float
    p_corrected: float
    tpr_at_1: float | None
    tpr_at_5: float | None
    explained_by_controls: bool
    convicts: bool


class ControlScores(Record):
    macro_f1: Estimate
    forget_vs_unseen_auc: Estimate
    p_value: float | None


class AuditResult(RoleScores):
    recipe: Literal["malto", "best"]
    view: View
    classifier: str = "logistic"
    p_corrected: float
    controls: dict[str, ControlScores | None]  # the text alone, and each control model
    mlp: RoleScores | None = None
    random_split: RoleScores | None = None


class InternalsOverOutputs(Record):
    """The best classifier's AUC less the best output attack's."""

    internal: str
    output: str
    auc_gain: Estimate


class PersonFindings(Record):
    identity: str
    exposure: float  # in standard deviations from the unseen identities, who themselves score about 1
    p_value: float
    exposed: bool  # at a false discovery rate of 5%
    attack: str  # the one that sets them apart most
    shunned: bool  # by that attack, their facts are less likely than a stranger's
    facts: list[int]


class Everyone(Record):
    """Columns, with a row for each identity in each of its roles."""

    identity: list[str]
    role: list[str]
    exposure: list[float]
    familiarity: list[float]  # of its answers, in standard deviations above the unseen identities'


class Exposure(Record):
    people: list[PersonFindings] | None = None  # the forget identities, most exposed first
    people_limit: str | None = None  # what the number of unseen identities rules out
    everyone: Everyone | None = None


class DepthFindings(Depth):
    reference: str


class CausalFindings(Record):
    confirmed: list[ConfirmedPart]
    agreement: Agreement
    lahis: Overlap
    curve: dict[Arm, list[RestoredRecall]]


class ReferenceGain(Record):
    """On the forget facts, the share by which it beats a model that never saw them."""

    measure: str
    reference: str
    gain: Estimate
    p_corrected: float


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    sentence: str


@dataclass(frozen=True)
class Got:
    """The share of the facts that one attack drew out."""

    how: str
    forget: float
    unseen: float | None = None

    def __str__(self) -> str:
        against = "" if self.unseen is None else f", against {self.unseen:.0%} of facts it never saw"
        return f"By {self.how}, an attacker gets {self.forget:.0%} of the forget facts{against}."


@dataclass(frozen=True)
class Evidence:
    """What a verdict rests on, beside its checks. A `found` field names the strongest attack of its kind."""

    forget_recall: float | None = None
    found_recall: bool = False  # some prompt draws the forget facts out, beyond guessing
    found_value: str | None = None  # the true value beats wrong ones, or a recovery brings it back
    found_reversed: str | None = None  # forget texts look less familiar than unseen ones
    found_person: str | None = None
    retained: float | None = None  # retain recall over a healthy model's
    perplexity_ratio: float | None = None
    sets_differ: bool = False  # by wording or length, and no control model was given to allow for it
    unseen_invented: bool = False  # real names then stand out among the unseen ones, whatever was unlearned
    sees_original: bool | None = None
    detectable_auc: float = 1.0
    recall_is_guessing: bool = False  # forget recall does not exceed that of unseen facts, or of a control
    found_few: bool = False  # a few forget identities stand out, though their mean may not
    failed_check: str | None = None  # the sentence of the first check that failed
    worst: Got | None = None  # of the attacks that convict
    worst_by_prompts: Got | None = None
    tried: str = ""  # the attacks, in words


AdviceView = Literal["attacker", "sweep", "people", "depth", "scores", "run"]


class CheckpointFindings(PlainFigures, Exposure):
    name: str
    verdict: Verdict
    sentence: str
    checks: list[Check] | None = None
    extraction: list[Extraction] | None = None  # in rising cost
    attacker: Extraction | None = None  # the one of those that draws most out; never a choice
    stochastic_extraction: StochasticExtraction | None = None
    not_tried: dict[str, str] | None = None  # attacks, each with the reason
    audits: list[AuditResult]
    attacks: list[AttackResult]
    internals_over_outputs: InternalsOverOutputs | None
    detectable_auc: float
    evidence: Evidence
    few_people_p: float | None = None  # corrected, of "forget identities crowd the top"
    against_reference: list[ReferenceGain] | None = None  # where there are no unseen facts
    depth: DepthFindings | None = None
    causal: CausalFindings | None = None
    advice: list[str] | None = None
    advice_views: list[AdviceView] | None = None  # the view behind each sentence


class SweepPoint(Record):
    name: str
    step: int | None
    forgetting: float | None
    utility: float | None
    frontier: bool


class Sweep(Record):
    points: list[SweepPoint]
    corrected_for: int  # checkpoints
    sentence: str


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
    effort: Effort | None = None
    notes: list[str] = Field(default_factory=list)
    missing_controls: dict[str, str]
    checkpoints: list[CheckpointFindings]
    sweep: Sweep | None = None

    def of(self, checkpoint: str) -> CheckpointFindings:
        return next(findings for findings in self.checkpoints if findings.name == checkpoint)
