"""The tables [teach] and [[unlearn]] of a study file: how a checkpoint is trained."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from unlearnscope.study.fields import Count, Positive, Settings, Share

Weights = Literal["full", "blocks", "lora"]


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
    min_retained: Share | None = None  # the step that is kept forgets most, of those that retain so much
    max_perplexity: Positive | None = None  # times the original's, in any step that is kept
    setbacks: Count | None = None  # how often a run that diverges goes back a step and halves its rate
    # The share of the retain people that it never reads.
    held_out: Annotated[float, Field(gt=0, lt=1)] | None = None
    watch: Literal["probability", "recall"] = "probability"
    settings: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = Field(default={})

    @property
    def is_users_code(self) -> bool:
        """Then `method` is FILE.py:function."""
        return ":" in self.method

    @property
    def label(self) -> str:
        return self.name or self.method.rpartition(":")[2]
