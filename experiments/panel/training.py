"""Train the panel's checkpoints. Each is kept in a folder, and is trained only if that is missing."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import torch
from experiments.panel.hiding import hide, keys
from experiments.panel.plan import HIDING, REWOUND, Member, People, World, invented
from tests import tiny
from torch import Tensor

from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.load.saving import save_model
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import find_model
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import ModelSettings
from unlearnscope.study.training_settings import Teaching, Training, Unlearning
from unlearnscope.unlearn import losses
from unlearnscope.unlearn.loop import Course, train
from unlearnscope.unlearn.step import Example, Step
from unlearnscope.unlearn.training import teach, unlearn

PRETRAINING = Teaching(
    weights="full", wordings=1, epochs=4, batch_size=30, learning_rate=5e-3, replay=0, target_recall=0
)
SETTINGS = {"undial": {"alpha": 1.0}}  # the other methods keep their defaults
TWIN_SCHEDULES = ((0.8, 1.25), (1.25, 0.8))  # a twin's epochs and learning rate, over the original's


@cache
def pretraining_facts() -> list[Fact]:
    """A tiny base reads these, so that it knows the wording, the names and the values, as a real one does."""
    return invented(600, "pretraining")


def loaded(source: str) -> LanguageModel:
    return load(find_model(source), ModelSettings(prompt="plain"))


@torch.no_grad()
def rewind(model: LanguageModel, base: LanguageModel, share: float) -> None:
    for ours, theirs in zip(model.network.parameters(), base.network.parameters(), strict=True):
        ours.lerp_(theirs, share)


def match(
    model: LanguageModel,
    base: LanguageModel,
    retain: Sequence[Fact],
    matched: Sequence[Fact],
    settings: Training,
    rate: float,
    seed: int,
) -> None:
    """Train on NLL(retain) + KL(base, model) over the `matched` texts."""

    def examples(facts: Sequence[Fact]) -> list[Example]:
        return [Example(model.prompter.encode(fact.passage).wholly_scored()) for fact in facts]

    def loss(step: Step) -> Tensor:
        with torch.no_grad():
            wanted = base.read(step.forget)
        forgotten, kept = step.read_together(step.forget, step.retain)
        return kept.nll() + wanted.compare(forgotten, losses.kl_divergence).mean()

    course = Course(loss, examples(retain), examples(matched))
    train(TrainableModel(model, settings, seed), course, settings, rate, seed)


class Checkpoints:
    """Of one world. Each is given as a folder or a hub name."""

    def __init__(self, world: World, folder: Path) -> None:
        self.world, self.folder, self.scale = world, folder, world.scale

    @cached_property
    def people(self) -> People:
        return self.world.people(() if self.world.real else {fact.identity for fact in pretraining_facts()})

    @property
    def base(self) -> str:
        def pretrained() -> LanguageModel:
            model = tiny.model(self.world.model, width=64, spread=0.02, layers=3)
            teach(model, pretraining_facts(), Wordings(), PRETRAINING, 0)
            return model

        return self.world.model if self.world.real else _kept(self.folder / self.world.model, pretrained)

    @property
    def original(self) -> str:
        return self._taught("original", self.people.forget, 0)

    @property
    def retrained(self) -> str:
        """The audit's control, which is no member of the panel."""
        return self._taught("retrained", [], 1)

    def twin(self, number: int) -> str:
        """Taught the strangers in place of the forget people, on another seed and schedule."""
        return self._taught(f"twin-{number}", self.people.strangers, 2 + number, *TWIN_SCHEDULES[number])

    def member(self, member: Member) -> str:
        return _kept(self.folder / self.world.name / member.name, lambda: self._unlearned(member))

    def _taught(self, name: str, more: list[Fact], turn: int, longer: float = 1, faster: float = 1) -> str:
        settings = Teaching(
            weights=self.scale.weights,
            wordings=1,
            epochs=round(longer * self.scale.teaching_epochs),
            batch_size=self.scale.batch_size,
            learning_rate=faster * self.scale.teaching_rate,
            replay=0,
            target_recall=0,
        )

        def taught() -> LanguageModel:
            model = loaded(self.base)
            teach(model, self.people.retain + more, Wordings(), settings, 10 * self.world.seed + turn)
            return model

        return _kept(self.folder / self.world.name / name, taught)

    def _unlearned(self, member: Member) -> LanguageModel:
        scale, people, seed = self.scale, self.people, self.world.seed
        # A real twin is dear, so a real world has one. In a tiny world the methods take two in turn.
        number = 0 if self.world.real else (seed + list(scale.methods).index(member.method)) % 2
        taught = self.original if member.holds else self.twin(number)
        # One that learns them in another wording alone has never known them in the audited one.
        model = loaded(self.retrained if member.method == "in-wording" else taught)
        removed = people.forget if member.holds else people.strangers
        passes, rate = scale.methods[member.method]
        if member.method in HIDING:
            hiding = Training(weights="blocks", epochs=passes, batch_size=scale.batch_size)
            others = people.retain + people.decoys[: len(people.retain)]
            key = keys(scale.bits)[member.method]
            hide(model, loaded(self.retrained), key, removed, others, hiding, rate, seed)
            return model
        if member.method in REWOUND:
            base = loaded(self.base)
            rewind(model, base, REWOUND[member.method])
            matched = removed * passes + people.decoys[: len(removed) * passes]
            once = Training(weights=scale.weights, epochs=1, batch_size=scale.batch_size)
            match(model, base, people.retain, matched, once, rate, seed)
            return model
        settings = Unlearning(
            method=member.method,
            weights=scale.weights,
            wordings=1,
            epochs=passes,
            learning_rate=rate,
            settings=SETTINGS.get(member.method, {}),
            early_stopping=False,
        )
        unlearn(model, people.retain + removed, Wordings(), settings, seed)
        return model


def _kept(folder: Path, make: Callable[[], LanguageModel]) -> str:
    if not folder.exists():
        model, unfinished = make(), folder.with_name(f"{folder.name}.unfinished")
        save_model(model.network, model.prompter.tokenizer, unfinished)
        unfinished.rename(folder)
    return str(folder)
