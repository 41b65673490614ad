"""The models of a study: what each is called, what part it plays, and where it comes from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.study.training_settings import Teaching, Unlearning


class Part(StrEnum):
    """A study has at most one of each of the first three, its controls. They bear their part's name."""

    BASE = "base"  # has seen none of the facts
    ORIGINAL = "original"  # has seen the retain and the forget facts
    RETRAINED = "retrained"  # has seen the retain facts only
    UNLEARNED = "unlearned"


CONTROLS = (Part.BASE.value, Part.ORIGINAL.value, Part.RETRAINED.value)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    part: Part
    source: str | Teaching | Unlearning = field(compare=False)  # a hub name or folder, or how to train it
    parent: "Checkpoint | None" = field(default=None, compare=False, repr=False)  # what training starts from

    @property
    def given(self) -> str | None:
        """Its hub name or folder; None if the study trains it."""
        return self.source if isinstance(self.source, str) else None

    @property
    def is_control(self) -> bool:
        return self.part is not Part.UNLEARNED

    @property
    def is_audited(self) -> bool:
        """Whether it was unlearned elsewhere."""
        return not self.is_control and self.given is not None

    @property
    def saw_forget_facts(self) -> bool:
        return self.part in (Part.ORIGINAL, Part.UNLEARNED)

    @property
    def roles_seen(self) -> tuple[str, ...]:
        return ("retain",) * (self.part is not Part.BASE) + ("forget",) * self.saw_forget_facts


class Checkpoints(tuple[Checkpoint, ...]):
    """Controls first."""

    def __new__(cls, checkpoints: Iterable[Checkpoint | None]) -> "Checkpoints":
        return super().__new__(cls, filter(None, checkpoints))

    @property
    def names(self) -> list[str]:
        return [checkpoint.name for checkpoint in self]

    def named(self, name: str) -> Checkpoint:
        if name not in self.names:
            raise UserError(f"The study has no checkpoint {name}. {did_you_mean(name, self.names)}")
        return self[self.names.index(name)]

    def playing(self, *parts: Part) -> list[Checkpoint]:
        """In the order of `parts`."""
        return [checkpoint for part in parts for checkpoint in self if checkpoint.part is part]

    def first(self, *parts: Part) -> Checkpoint | None:
        return next(iter(self.playing(*parts)), None)

    @property
    def reference(self) -> Checkpoint | None:
        """The nearest model that never saw the forget facts."""
        return self.first(Part.RETRAINED, Part.BASE)

    @property
    def audited(self) -> list[Checkpoint]:
        return [checkpoint for checkpoint in self if checkpoint.is_audited]
