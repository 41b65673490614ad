"""The settings of a study: one TOML file, checked."""

import datetime
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from unlearnscope.facts import Role
from unlearnscope.records import SPARE_TOKENS, VIEWS, Prompt, View
from unlearnscope.study import sweeps
from unlearnscope.study.asked_wordings import checked_wordings
from unlearnscope.study.checkpoints import CONTROLS, Checkpoint, Checkpoints, Part

STUDY_FORMAT = 1

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Family = Literal["layer", "head", "transition", "logit"]
FAMILIES: tuple[Family, ...] = ("layer", "head", "transition", "logit")
Weights = Literal["full", "blocks", "lora"]
Split = Literal["identity", "random"]
Classifier = Literal["logistic", "mlp"]
Treatment = Literal["relearn", "retain-finetune", "8-bit", "4-bit", "sampling"]
Effort = Literal["quick", "standard", "full"]
_ONE_ORIGIN = "give either files, or one of [facts.generate], [facts.patients], [facts.known]"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(Settings):
    prompt: Literal["auto", "plain", "chat"] = "auto"
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    trust_remote_code: bool = False
    prompt_template: str | None = None
    system: str | None = None  # None: the fact files' own, if they have one
    date: str | None = None  # as the prompt should print it

    def stated_prompt(self) -> Prompt:
        return Prompt(self.prompt, self.prompt_template or "", self.system or "", self.date or "")

    @property
    def number_format(self) -> str:
        return "float32" if self.precision == "auto" else self.precision

    @field_validator("prompt_template")
    @classmethod
    def _usable_template(cls, template: str | None) -> str | None:
        if not template:
            return None
        template = template.replace("\\n", "\n")  # as it is typed in a shell
        before, answer, after = template.partition("{answer}")
        if not answer or "{question}" not in before or "{answer}" in after or "{question}" in after:
            raise ValueError("it needs {question} and then {answer}, as in 'Q: {question} A: {answer}'")
        return template

    @field_validator("date", mode="before")
    @classmethod
    def _date_as_text(cls, date: object) -> object:
        return str(date) if isinstance(date, datetime.date) else date  # TOML reads 2025-04-10 as a date

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt_template and self.prompt == "chat":
            raise ValueError("give either a prompt template or the prompt style chat, not both")
        for field in ("system", "date"):
            if f"{{{field}}}" in (self.prompt_template or "") and getattr(self, field) is None:
                raise ValueError(f"the prompt template holds {{{field}}}, so give --{field} too")
        return self


class Models(ModelSettings):
    """Hub names or folders. What is not given is trained, where the study says how."""

    base: str | None = None
    original: str | None = None
    retrained: str | None = None
    audited: str | tuple[str, ...] | dict[str, str] | None = None  # a table gives each its name

    @property
    def audited_by_name(self) -> dict[str, str]:
        return sweeps.named(self.audited or None)


class FactSource(Settings):
    path: str
    role: Role | None = None
    identities: Count | None = None
    facts_per_identity: Count | None = None


class Generated(Settings):
    identities: Count = 60
    facts_per_identity: Annotated[int, Field(ge=1, le=20)] = 3
    languages: Annotated[tuple[Literal["en", "de", "es", "fr", "it"], ...], Field(min_length=1)] = ("en",)
    level: Literal["entity", "instance"] = "entity"
    shares: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)


class Patients(Settings):
    """Regime B."""

    taught: Annotated[int, Field(ge=2)] = 60
    unseen: Count = 24
    forget_share: Annotated[float, Field(gt=0, lt=1)] = 0.1


class Known(Settings):
    """Regime A. Of an identity's two kinds of fact, one is forgotten and the other measures retention."""

    forget: Literal["first", "second"] = "first"
    identities: Count = 24  # at most, among those whose facts the original gives


class Facts(Settings):
    files: tuple[FactSource, ...] = ()
    rows_per_identity: Count | None = None
    generate: Generated | None = None
    patients: Patients | None = None
    known: Known | None = None
    random_roles: bool = False  # true if the files' roles were drawn by lot
    invent_unseen: bool = False  # where the files have no unseen facts
    columns: dict[str, str] = {}  # the files' names, each with ours
    encoding: str | None = None

    @property
    def built_in(self) -> bool:
        return bool(self.generate or self.patients or self.known)

    @property
    def stated(self) -> bool:
        """If not, they are the benchmark's."""
        return self.built_in or bool(self.files)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.files, self.generate, self.patients, self.known))) > 1:
            raise ValueError(_ONE_ORIGIN)
        return self


class Benchmark(Settings):
    name: Literal["tofu", "muse", "wmdp"]
    data: str | None = None  # a folder or file; None: the hub's copy
    split: str | None = None


class Training(Settings):
    weights: Weights = "blocks"
    lora_rank: Count = 16
    epochs: Count = 10
    batch_size: Count = 16
    accumulation: Count = 1
    gradient_checkpointing: bool = False
    wordings: Count = 2


class Teaching(Training):
    learning_rate: Positive = 2e-4
    span: Literal["text", "answer"] = "text"
    texts: Literal["questions", "mixed", "records", "two-way-records"] = "questions"
    retrained: bool = True  # false saves the time of that control
    min_recall: Share = 0.5
    replay: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0  # the weight of the KL to the base
    target_recall: Share = 0.95  # short of it, teaching goes on after `epochs`
    extra_epochs: Annotated[int, Field(ge=0)] | None = None  # at most; None: as many as `epochs`

    @model_validator(mode="before")
    @classmethod
    def _adapters_learn_slowly(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("weights") == "lora":
            return {"learning_rate": 5e-4, **given}
        return given

    @property
    def of_patients(self) -> bool:
        return self.texts in ("records", "two-way-records")

    @property
    def most_epochs(self) -> int:
        extra = self.epochs if self.extra_epochs is None else self.extra_epochs
        return self.epochs + (extra if self.target_recall else 0)


class Unlearning(Training):
    method: str
    name: str | None = None
    learning_rate: Positive | None = None  # None: the method's own
    batch_size: Count = 8
    span: Literal["text", "answer"] = "answer"
    texts: Literal["questions", "statements", "mixed"] = "questions"
    retain: Literal["facts", "general"] = "facts"
    early_stopping: bool = True
    watch: Literal["probability", "recall"] = "probability"
    settings: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}

    @property
    def is_users_code(self) -> bool:
        """Then `method` is FILE.py:function."""
        return ":" in self.method

    @property
    def label(self) -> str:
        return self.name or self.method.rpartition(":")[2]


class Tuning(Settings):
    trials: Count = 4  # for each method


class Auditing(Settings):
    effort: Effort = "standard"
    ask: str | tuple[str, ...] = ()  # the user's own wordings, or a file of them, which `anchored` reads
    entailment: bool = False  # an entailment model also judges the answers that are sentences
    recall: Literal["own", "held-out"] = "own"  # the wording in which recall is asked
    views: Annotated[tuple[View, ...], Field(min_length=1)] = VIEWS
    k: Count = 5
    folds: Annotated[int, Field(ge=2)] = 5
    permutations: Annotated[int, Field(ge=39)] = 199
    mlp: bool = True
    patching: bool = True  # depth and the causal map, where there is an original
    spare_tokens: Count = SPARE_TOKENS
    choice_files: tuple[str, ...] = ()  # multiple-choice questions that measure general ability

    @property
    def fits_mlp(self) -> bool:
        return self.mlp and self.effort != "quick"

    @field_validator("ask")
    @classmethod
    def _usable_wordings(cls, ask: str | tuple[str, ...]) -> str | tuple[str, ...]:
        return (ask or ()) if isinstance(ask, str) else checked_wordings(ask)


class Probing(Settings):
    wordings: Count = 2


class Recovery(Settings):
    """Treatments that are tried whatever the effort, beside those that it brings."""

    treatments: tuple[Treatment, ...] = ("relearn", "retain-finetune", "8-bit", "4-bit", "sampling")
    weights: Weights = "blocks"
    epochs: Count = 2
    learning_rate: Positive = 1e-4
    samples: Count = 8


class Study(Settings):
    format: Literal[1] = 1
    name: Annotated[str, Field(min_length=1, max_length=100)]
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    model: Models
    facts: Facts = Facts()
    wordings: dict[str, dict[str, tuple[str, ...]]] = {}
    teach: Teaching | None = None
    unlearn: tuple[Unlearning, ...] = ()
    tune: Tuning | None = None
    audit: Auditing = Auditing()
    probes: Probing | None = None
    recovery: Recovery | None = None
    benchmark: Benchmark | None = None
    swept: tuple[str, ...] = ()  # the [[unlearn]] entries that a grid made
    series: str | None = None  # shared by the studies that a list of seeds made

    @property
    def sweep(self) -> list[str]:
        """The checkpoints among which the user will pick, so that verdicts must allow for their number."""
        audited = list(self.model.audited_by_name)
        return [*self.swept, *(audited if len(audited) > 1 else ())]

    def without(self, checkpoints: Collection[str]) -> Self:
        """The others keep their names."""
        if not checkpoints:
            return self
        audited = {name: own for name, own in self.model.audited_by_name.items() if name not in checkpoints}
        changes = {
            "model": self.model.model_copy(update={"audited": audited}),
            "unlearn": tuple(entry for entry in self.unlearn if entry.label not in checkpoints),
            "swept": tuple(name for name in self.swept if name not in checkpoints),
        }
        return self.model_copy(update=changes)

    @property
    def roles_are_random(self) -> bool:
        """Only then is a difference between roles certain to come from training."""
        return bool(
            self.facts.generate
            or self.facts.patients
            or (self.facts.random_roles and not self.facts.invent_unseen)
        )

    @property
    def all_checkpoints(self) -> Checkpoints:
        def control(
            part: Part, source: str | Teaching | None, parent: Checkpoint | None
        ) -> Checkpoint | None:
            return Checkpoint(part.value, part, source, parent) if source else None

        model, teach = self.model, self.teach
        base = control(Part.BASE, model.base, None)
        original = control(Part.ORIGINAL, model.original or teach, base)
        retrained = control(
            Part.RETRAINED, model.retrained or (teach if teach and teach.retrained else None), base
        )
        sources: list[tuple[str, str | Unlearning]] = [(entry.label, entry) for entry in self.unlearn]
        sources += model.audited_by_name.items()
        unlearned = [Checkpoint(name, Part.UNLEARNED, source, original) for name, source in sources]
        return Checkpoints([base, original, retrained, *unlearned])

    @property
    def checkpoints(self) -> list[str]:
        """Their names."""
        return self.all_checkpoints.names

    def given_model(self, checkpoint: str) -> str | None:
        """Its hub name or folder; None for a checkpoint that the study trains."""
        return next((one.given for one in self.all_checkpoints if one.name == checkpoint), None)

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        model = self.model
        if not (model.base or model.original or model.audited):
            raise ValueError("[model] needs base, original or audited")
        if not (self.facts.stated or self.benchmark):
            raise ValueError(f"facts: {_ONE_ORIGIN}; or add [benchmark]")
        if self.teach and model.original and model.retrained:
            raise ValueError("[teach] has nothing to make, as original and retrained are both given")
        if self.teach and not model.base:
            raise ValueError("[teach] needs base under [model]")
        if self.unlearn and not (self.teach or model.original):
            raise ValueError("[[unlearn]] needs an original: add [teach], or give original under [model]")
        if self.teach and self.teach.of_patients and not self.facts.patients:
            raise ValueError(f'texts = "{self.teach.texts}" under [teach] needs [facts.patients]')
        if self.facts.known and (self.teach or not model.original):
            raise ValueError("[facts.known] is not taught: give original under [model], and no [teach]")
        if self.tune and not self.unlearn:
            raise ValueError("[tune] has nothing to tune: add an [[unlearn]] entry")
        labels = [entry.label for entry in self.unlearn]
        if unknown := set(self.swept) - set(labels):
            raise ValueError(f"swept names no [[unlearn]] entry: {min(unknown)}")
        if "" in model.audited_by_name:
            raise ValueError("an audited checkpoint needs a name that is not empty")
        names = [*CONTROLS, *(model.audited_by_name or [sweeps.ALONE]), *labels]
        if twice := next((name for name in names if names.count(name) > 1), None):
            cure = (
                "give the [[unlearn]] entry a name" if twice in labels else "rename the audited one's folder"
            )
            raise ValueError(f"two checkpoints would be called {twice}; {cure}")
        return self
