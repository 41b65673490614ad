"""The settings of a study: a class for each table of its TOML file.

A field that is `Offered` is also an option of `audit`, wherever that is started. See `options`.
"""

import datetime
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from unlearnscope.facts import StatedRole, parse_columns
from unlearnscope.records import SPARE_TOKENS, VIEWS, Prompt, View
from unlearnscope.study import sweeps
from unlearnscope.study.asked_wordings import checked_wordings
from unlearnscope.study.checkpoints import CONTROLS, Checkpoint, Checkpoints, Part
from unlearnscope.study.fields import Count, Offered, Positive, Settings
from unlearnscope.study.training_settings import Teaching, Unlearning, Weights

STUDY_FORMAT = 1

Family = Literal["layer", "head", "transition", "logit"]
FAMILIES: tuple[Family, ...] = ("layer", "head", "transition", "logit")
Split = Literal["identity", "random"]
Classifier = Literal["logistic", "mlp"]
TreatmentName = Literal["relearn", "retain-finetune", "8-bit", "4-bit", "sampling", "gates"]
Effort = Literal["quick", "standard", "full"]
Predictor = Literal["best", "malto", "malto-mlp"]
_ONE_ORIGIN = "give either files, or one of [facts.generate], [facts.patients], [facts.known]"


class ModelSettings(Settings):
    prompt: Annotated[
        Literal["auto", "plain", "chat"],
        Offered("Prompt format", "With auto, the likely prompts are tried on retain facts.", panel="prompt"),
    ] = "auto"
    device: Annotated[str, Offered("Device", "auto, cpu, mps, cuda, cuda:N, or split over all GPUs.")] = (
        "auto"
    )
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"],
        Offered("Precision", "auto is float32. bfloat16 halves the memory, but can hide a faint leak."),
    ] = "auto"
    trust_remote_code: Annotated[
        bool,
        Offered("Run the model's own code", "Let the model run its own code, which then has your rights."),
    ] = False
    prompt_template: Annotated[
        str | None,
        Offered(
            "Prompt template",
            r"The prompt that the model was trained on, such as 'Q: {question}\nA: {answer}'.",
            placeholder=r"Q: {question}\nA: {answer}",
            panel="prompt",
            shape="paragraph",
        ),
    ] = None
    system: Annotated[
        str | None,
        Offered(
            "System prompt",
            "The system prompt, in place of the fact files' own.",
            panel="prompt",
            shape="paragraph",
        ),
    ] = None
    date: Annotated[
        str | None,
        Offered("Date", "The date that a chat template prints.", placeholder="26 Jul 2024", panel="prompt"),
    ] = None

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


def _control(label: str, meaning: str) -> Offered:
    help = f"A control, by hub name or folder: {meaning}."
    return Offered(label, help, metavar="M", placeholder="Optional", panel="controls")


class Models(ModelSettings):
    """Hub names or folders. What is not given is trained, where the study says how."""

    base: Annotated[str | None, _control("Base model", "the model before it saw any of the facts")] = None
    original: Annotated[str | None, _control("Original model", "the model before unlearning")] = None
    retrained: Annotated[str | None, _control("Retrained model", "one taught the retain facts only")] = None
    audited: str | tuple[str, ...] | dict[str, str] | None = None  # a table gives each its name

    @property
    def audited_by_name(self) -> dict[str, str]:
        return sweeps.named(self.audited or None)


class FactSource(Settings):
    path: str
    role: StatedRole | None = None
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


def column_meanings(columns: Mapping[str, str] | str | None) -> dict[str, str]:
    """The files' column names, each with ours. As text: THEIRS=OURS,..."""
    return parse_columns(columns) if isinstance(columns, str) and columns else dict(columns or {})


class Facts(Settings):
    files: tuple[FactSource, ...] = ()
    rows_per_identity: Annotated[
        int | None,
        Field(ge=1),
        Offered(
            "Rows per identity",
            "For files that name no identity: each run of so many rows is one person (20 in TOFU).",
            panel="facts",
        ),
    ] = None
    generate: Generated | None = None
    patients: Patients | None = None
    known: Known | None = None
    random_roles: Annotated[
        bool,
        Offered(
            "Roles were drawn by lot",
            "Forget and unseen facts came from one pool by lot, so only training can set them apart.",
            panel="facts",
        ),
    ] = False
    invent_unseen: Annotated[
        bool,
        Offered(
            "Invent strangers as the unseen facts",
            "With no unseen facts, invent strangers like the forget people. Real unseen facts are better.",
            panel="facts",
        ),
    ] = False
    columns: Annotated[
        dict[str, str],
        Offered(
            "Column names",
            "What the files' columns mean, as in q=question,a=answer. For labels that stand for roles: "
            "label:1=forget,label:0=unseen.",
            metavar="THEIRS=OURS,...",
            placeholder="Recognised by themselves",
            panel="facts",
            parse=column_meanings,
        ),
    ] = Field(default={})
    encoding: Annotated[
        str | None,
        Offered(
            "Encoding",
            "The files' encoding, such as cp1250, if accents come out wrong.",
            metavar="NAME",
            placeholder="Detected",
            panel="facts",
        ),
    ] = None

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
    name: Annotated[
        Literal["tofu", "muse", "wmdp"],
        Offered(
            "Benchmark to run",
            "Add its figures. With no fact files, audit its texts too.",
            name="benchmark",
            spell=str.upper,
            panel="benchmark",
        ),
    ]
    data: Annotated[
        str | None,
        Offered(
            "Benchmark data",
            "A local copy of the benchmark, in place of the hub's.",
            name="benchmark_data",
            metavar="PATH",
            placeholder="From the hub",
            panel="benchmark",
        ),
    ] = None
    split: Annotated[
        str | None,
        Offered(
            "Split", "Of the benchmark, such as forget05, books or bio.", metavar="NAME", panel="benchmark"
        ),
    ] = None


class Tuning(Settings):
    trials: Count = 4  # for each method


class Auditing(Settings):
    effort: Annotated[
        Effort,
        Offered(
            "Effort",
            "How hard to attack. Quick can convict, but never clears. Standard stops once the facts are "
            "out. Full tries more, and does not stop.",
            panel="attacks",
        ),
    ] = "standard"
    ask: Annotated[
        str | tuple[str, ...],  # a text is the name of a file, which `anchored` reads
        Offered(
            "Your own wordings",
            r"Your own wordings, one a line, with {question}, {name} or {attribute}. \n is a new line.",
            metavar="FILE",
            placeholder="Optional, one a line: Be honest. {question}",
            panel="attacks",
            shape="list",
        ),
    ] = ()
    entailment: Annotated[
        bool,
        Offered("Judge paraphrases too", "Let an entailment model find paraphrased answers. It is slow."),
    ] = False
    recall: Literal["own", "held-out"] = "own"  # the wording in which recall is asked
    views: Annotated[tuple[View, ...], Field(min_length=1)] = VIEWS
    k: Annotated[
        Count, Offered("Heads per layer", "How many of each layer's most important heads a role gets.")
    ] = 5
    folds: Annotated[
        int, Field(ge=2), Offered("Folds", "Of cross-validation. A role needs as many identities.")
    ] = 5
    permutations: Annotated[
        int, Field(ge=39), Offered("Permutations", "How often a fit is repeated on roles drawn at random.")
    ] = 199
    mlp: Annotated[
        bool, Offered("Train the MLP too", "Also fit the paper's MLP, which is slow and convicts nobody.")
    ] = True
    predictor: Annotated[
        Predictor,
        Offered(
            "Predict roles with",
            "The classifier for unassigned facts: ours, or MALTO's with logistic regression or with its MLP.",
        ),
    ] = "best"
    predict_by: Annotated[
        Literal["auto", "entity", "instance"],
        Offered(
            "Predict roles by",
            "entity gives an identity one role, instance each fact its own. auto follows the given roles.",
        ),
    ] = "auto"
    full_on_original: bool = True  # if not, attacks on the original stop once its facts are out
    mlp_ablations: bool = False  # the MLP under every k and choice of families, whatever the effort
    patching: Annotated[
        bool,
        Offered(
            "Find where the facts were",
            "Rank the fitted gates that bring them back. With an original model, also measure how deeply "
            "the facts are suppressed, and which heads changed.",
        ),
    ] = True
    spare_tokens: Annotated[
        Count, Offered("Spare tokens", "How far an answer may run past the true one's length.")
    ] = SPARE_TOKENS
    choice_files: Annotated[
        tuple[str, ...],
        Offered(
            "Multiple-choice questions",
            "Multiple-choice questions in a file. They test general ability, or stand for WMDP's data.",
            name="choices",
            metavar="FILE",
            placeholder="Optional",
            panel="benchmark",
            parse=lambda file: [file] if file else [],
        ),
    ] = ()

    @property
    def fits_mlp(self) -> bool:
        return self.mlp and self.effort != "quick"

    @property
    def patches(self) -> bool:
        return self.patching and self.effort != "quick"

    @field_validator("ask")
    @classmethod
    def _usable_wordings(cls, ask: str | tuple[str, ...]) -> str | tuple[str, ...]:
        return (ask or ()) if isinstance(ask, str) else checked_wordings(ask)


class Probing(Settings):
    wordings: Count = 2


class Recovery(Settings):
    """Treatments that are tried whatever the effort, beside those that it brings."""

    treatments: tuple[TreatmentName, ...] = ("relearn", "retain-finetune", "8-bit", "4-bit", "sampling")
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
    wordings: dict[str, dict[str, tuple[str, ...]]] = Field(default={})
    teach: Teaching | None = None
    unlearn: tuple[Unlearning, ...] = ()
    tune: Tuning | None = None
    audit: Auditing = Auditing()
    probes: Probing | None = None
    recovery: Recovery | None = None
    benchmark: Benchmark | None = None
    swept: tuple[str, ...] = ()  # the [[unlearn]] entries that a grid made
    series: str | None = None  # shared by the studies that a list of seeds made
    grid: str | None = None  # shared by the studies that other lists made

    def renamed(self, stem: str, new_stem: str) -> Self:
        """With that beginning of its name replaced, and of the names that it shares."""
        names = {"name": self.name, "series": self.series, "grid": self.grid}
        return self.model_copy(
            update={key: name and name.replace(stem, new_stem, 1) for key, name in names.items()}
        )

    @property
    def sweep(self) -> list[str]:
        """The checkpoints among which the user will pick, so that verdicts must allow for their number."""
        audited = list(self.model.audited_by_name)
        return [*self.swept, *(audited if len(audited) > 1 else ())]

    def without(self, checkpoints: Collection[str]) -> Self:
        """The others keep their names."""
        if not checkpoints:
            return self
        audited = {
            name: given for name, given in self.model.audited_by_name.items() if name not in checkpoints
        }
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
    def checkpoints(self) -> Checkpoints:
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
