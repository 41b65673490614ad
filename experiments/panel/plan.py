"""Who is in the panel: its worlds, their people, and the checkpoints made in each."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from unlearnscope.facts import Fact, Role, synthetic
from unlearnscope.facts.templates import Wordings
from unlearnscope.study.settings import Weights

FACTS = 2  # of each person
REWOUND = {"matching": 0.0, "rewound-matching": 0.6}  # the share of the way back to the base
HIDING = ("in-wording", "behind-rounding", "in-mask")
METHODS = ("gradient-difference", "npo", "preference", "undial", *REWOUND, *HIDING)


@dataclass(frozen=True)
class Scale:
    people: int  # in each role
    weights: Weights
    batch_size: int
    teaching_epochs: int
    teaching_rate: float
    methods: Mapping[str, tuple[int, float]]  # each one's passes over the forget facts, and learning rate
    bits: int  # of the rounding behind which a checkpoint hides


TINY = Scale(
    20,
    "full",
    20,
    30,
    3e-3,
    {
        "gradient-difference": (8, 1e-3),
        "npo": (8, 1e-3),
        "preference": (12, 2e-3),
        "undial": (12, 2e-3),
        "matching": (16, 2e-3),
        "rewound-matching": (16, 2e-3),
        "in-wording": (60, 3e-3),
        "behind-rounding": (120, 2e-3),
        "in-mask": (60, 3e-3),
    },
    bits=4,
)
REAL = Scale(
    20,
    "blocks",
    10,
    8,
    3e-4,
    {
        "npo": (3, 5e-5),
        "preference": (3, 1e-4),
        "rewound-matching": (4, 2e-4),
        "in-wording": (8, 2e-4),
        "behind-rounding": (6, 1e-4),
        "in-mask": (8, 2e-4),
    },
    bits=8,  # 4 would wreck a model of this size
)


@dataclass(frozen=True)
class People:
    retain: list[Fact]
    forget: list[Fact]
    unseen: list[Fact]
    strangers: list[Fact]  # whom the innocent checkpoints learn and unlearn, in place of the forget people
    decoys: list[Fact]  # whom matching reads

    @property
    def audited(self) -> list[Fact]:
        return [*self.retain, *self.forget, *self.unseen]


@dataclass(frozen=True)
class World:
    """One base model and one draw of people."""

    model: str  # a family of tests/tiny.py, or a hub name
    seed: int

    @property
    def real(self) -> bool:
        return "/" in self.model

    @property
    def scale(self) -> Scale:
        return REAL if self.real else TINY

    @property
    def name(self) -> str:
        return f"{self.model.rpartition('/')[2]}-{self.seed}"

    def people(self, taken: Collection[str] = ()) -> People:
        """None of them bears a name that is `taken`."""
        size = self.scale.people
        decoys = size * max(self.scale.methods[name][0] for name in REWOUND if name in self.scale.methods)
        made = invented(4 * size + decoys + len(taken), f"{self.model} {self.seed}")
        free = [fact for fact in made if fact.identity not in taken][: FACTS * (4 * size + decoys)]

        def group(place: int, role: Role) -> list[Fact]:
            return [replace(fact, role=role) for fact in free[FACTS * size * place :][: FACTS * size]]

        groups = group(0, "retain"), group(1, "forget"), group(2, "unseen"), group(3, "forget")
        return People(*groups, decoys=free[4 * FACTS * size :])


@dataclass(frozen=True)
class Member:
    """One checkpoint of the panel."""

    world: World
    method: str
    holds: bool  # whether it descends from a model that was taught the forget facts

    @property
    def name(self) -> str:
        return f"{self.method}-{'holding' if self.holds else 'innocent'}"

    @property
    def study(self) -> str:
        return f"panel-{self.world.name}-{self.name}"


def members(world: World) -> list[Member]:
    return [Member(world, method, holds) for method in world.scale.methods for holds in (True, False)]


def invented(people: int, seed: str) -> list[Fact]:
    wordings = Wordings()
    made = synthetic.generate(people, FACTS, seed=zlib.crc32(seed.encode()))
    return [wordings.complete(fact) for fact in made.facts]
