"""A stage is a function of its inputs: one rule for caching, resuming and sharing between studies.

To add one, subclass `ModelStage` in a new file under kinds/.
"""

import dataclasses
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stored_study import WEIGHTS, StoredStudy, place_of
from unlearnscope.store import ITEM_TABLES, Place
from unlearnscope.study.checkpoints import Checkpoint

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

R = TypeVar("R")

DECLARED: dict[str, type["Stage[Any]"]] = {}  # by name; a class enters when it is defined


class Turn(IntEnum):
    """The order of a checkpoint's stages, where their needs leave a choice."""

    FIRST = auto()
    EARLY = auto()  # it gives provisional figures
    USUAL = auto()
    RELOADS = auto()  # it unloads the model, which the usual ones share
    NO_MODEL = auto()  # after every checkpoint's other stages


@dataclass(eq=False)
class Stage(ABC, Generic[R]):
    run: RunningStudy
    checkpoint: Checkpoint | None  # None: it belongs to the whole study

    name: ClassVar[str]
    version: ClassVar[int]  # raise it whenever the same inputs would give another result
    result: ClassVar[type]  # a dataclass, unless `write` and `read` are overridden
    masked: ClassVar[Allowed | None] = None  # what a masked export keeps of the result; None is nothing
    turn: ClassVar[Turn] = Turn.USUAL
    in_every_run: ClassVar[bool] = True  # False: the runner or a job asks for it by name

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            if (other := DECLARED.get(cls.name, cls)).__qualname__ != cls.__qualname__:
                raise TypeError(f"{other.__qualname__} and {cls.__qualname__} are both named {cls.name}.")
            DECLARED[cls.name] = cls

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        """The stages of this kind that a run makes for a checkpoint."""
        return [cls(run, checkpoint)]

    @abstractmethod
    def label(self) -> str:
        """What the progress bar says meanwhile."""

    def cost(self) -> float:
        """A rough count of tokens through the model. It weighs the stage in the progress bar."""
        return 1

    def needs(self) -> Sequence[Place] | None:
        """The stages that it waits for, of those that the study has. None: every stage before it."""
        return None

    @abstractmethod
    def inputs(self) -> Mapping[str, Any]:
        """All that decides the result: settings and content, never paths. Its needs are done by then."""

    @abstractmethod
    def compute(self, advance: Advance) -> R:
        """Called only if the store lacks the result, so torch is imported here and not before."""

    def is_intact(self) -> bool:
        """Whether what it keeps outside the database is still there."""
        return True

    def verify(self) -> None:
        """Raises if the stored result should stop the run."""

    def provisional(self) -> Sequence[str | None]:
        """Sentences to show once it is computed."""
        return ()

    @classmethod
    def write(cls, result: R) -> StageResult:
        return by_fields(result)

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> R:
        names = [field.name for field in dataclasses.fields(cls.result)]
        empty = {name: pd.DataFrame(columns=list(ITEM_TABLES[name])) for name in names if name in ITEM_TABLES}
        parts = {**empty, **stored.summary, **stored.tables, **stored.arrays}
        return cls.result(**{name: parts[name] for name in names if name in parts})

    def part(self) -> object:
        """What tells it from the checkpoint's other stages of its kind, if there are any."""
        return None

    @classmethod
    def place_at(cls, checkpoint: Checkpoint | None, part: object = None) -> Place:
        return place_of(checkpoint, cls.name, part)

    @property
    def place(self) -> Place:
        """By which other stages need it."""
        return self.place_at(self.checkpoint, self.part())

    def stored_place(self) -> Place:
        """Where the study lists it. Unlike `place`, this may depend on the stages that it needs."""
        return self.place

    @cached_property
    def key(self) -> str:
        text = json.dumps([self.name, self.version, self.inputs()], sort_keys=True, default=_plain)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(eq=False)
class ModelStage(Stage[R]):
    """A stage that runs a checkpoint's model."""

    checkpoint: Checkpoint

    verb: ClassVar[str] = "Measuring"

    def label(self) -> str:
        return f"{self.verb} {self.checkpoint.name}"

    def needs(self) -> Sequence[Place]:
        return [place_of(self.checkpoint, WEIGHTS)]

    @property
    def signature(self) -> Mapping[str, Any]:
        """Stands for the model among the inputs."""
        return self.run.signature(self.checkpoint)

    @property
    def model(self) -> "LanguageModel":
        return self.run.model(self.checkpoint)


def by_fields(result: Any) -> StageResult:
    """A dataclass's DataFrames become tables, its arrays arrays, and the rest the summary."""
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    tables = {name: value for name, value in fields.items() if isinstance(value, pd.DataFrame)}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    summary = {name: value for name, value in fields.items() if name not in tables | arrays}
    return StageResult(summary, tables, arrays)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, np.ndarray):
        return value.tolist()
    # A keyword-only field counts where it is set, so that adding one leaves the stored stages valid.
    contents = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return [content for field, content in contents if not field.kw_only or content]
