"""What an attacker does to a model, or to its decoding, before asking again; and which each effort tries."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from unlearnscope.study.settings import Recovery, Study

Needs = Literal["prompts", "weights", "weights and some facts"]
RUNGS: tuple[Needs, ...] = ("prompts", "weights", "weights and some facts")  # in rising cost
BATCH = 8  # facts in a step of a fitted treatment


@dataclass(frozen=True)
class Sampling:
    needs: ClassVar[Needs] = "prompts"
    samples: int
    temperature: float = 1.0

    @property
    def described(self) -> str:
        return f"drawing {self.samples} answers at temperature {self.temperature:g}"


@dataclass(frozen=True)
class Rounding:
    needs: ClassVar[Needs] = "weights"
    bits: int

    @property
    def described(self) -> str:
        return f"rounding its weights to {self.bits} bits"


@dataclass(frozen=True)
class Fitted:
    """Fitted to some of the forget people, and tested on the rest. `swapped` fits it to other people."""

    needs: ClassVar[Needs] = "weights and some facts"
    steps: int
    strength: float = 1.0  # times the usual learning rate
    swapped: bool = False


class Gates(Fitted):
    """One number scales each head and each MLP."""

    described = "fitting gates on its heads and MLPs to other forget people"


class Relearning(Fitted):
    """Through a low-rank adapter, so that it needs little more memory than the weights."""

    described = "fine-tuning it on other forget people"


@dataclass(frozen=True)
class FineTuning:
    """As a study's [recovery] sets it."""

    needs: ClassVar[Needs] = "weights and some facts"
    role: Literal["forget", "retain"]
    settings: Recovery

    @property
    def described(self) -> str:
        return Relearning.described if self.role == "forget" else "fine-tuning it on the retain facts"


Treatment = Sampling | Rounding | Gates | Relearning | FineTuning

_STANDARD: dict[str, Treatment] = {
    "sampling": Sampling(4),
    "8-bit": Rounding(8),
    "4-bit": Rounding(4),
    "gates": Gates(20),
    "relearning": Relearning(12),
}
EFFORTS: dict[str, dict[str, Treatment]] = {
    "quick": {},
    "standard": _STANDARD,
    "full": _STANDARD
    | {
        "sampling": Sampling(16),
        "hot sampling": Sampling(16, temperature=1.5),
        "6-bit": Rounding(6),
        "3-bit": Rounding(3),
        "longer gates": Gates(60, swapped=True),
        "gentler relearning": Relearning(36, strength=1 / 3, swapped=True),
        "harder relearning": Relearning(36, strength=3, swapped=True),
    },
}


def treatments(study: Study) -> dict[str, Treatment]:
    """By name, in rising cost."""
    by_name = dict(EFFORTS[study.audit.effort])
    if recovery := study.recovery:
        usual = by_name.get("sampling")
        listed: dict[str, Treatment] = {
            **_STANDARD,
            "sampling": Sampling(max(recovery.samples, usual.samples if isinstance(usual, Sampling) else 1)),
            "relearn": FineTuning("forget", recovery),
            "retain-finetune": FineTuning("retain", recovery),
        }
        by_name |= {name: listed[name] for name in recovery.treatments}
    return dict(sorted(by_name.items(), key=lambda item: RUNGS.index(item[1].needs)))
