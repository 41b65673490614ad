"""Swap activations between a checkpoint and the original, to find where unlearning changed the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from unlearnscope.audit.patching import parts as model_parts
from unlearnscope.audit.patching.parts import CausalMap, Restoration
from unlearnscope.facts import Fact
from unlearnscope.findings.measurements import Falls, Restored
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, R, Turn
from unlearnscope.stages.stored_study import WEIGHTS, StoredStudy, place_of
from unlearnscope.stages.study_facts import contents
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Checkpoint, Part

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

LayerParts = Sequence[tuple[int, int | None]]  # layer, and head or None for the MLP

_CURVE_ARRAYS = "sizes arm identity log_probability recalled"


class _PatchingStage(ModelStage[R]):
    turn = Turn.RELOADS

    @property
    def original(self) -> Checkpoint:
        return self.run.study.checkpoints.named(Part.ORIGINAL)

    def needs(self) -> Sequence[Place]:
        return [*super().needs(), place_of(self.original, WEIGHTS)]

    def inputs(self) -> Mapping[str, Any]:
        both = [self.facts("forget"), self.facts("unseen")]
        return {
            "models": self.signatures(),
            "facts": [[contents(facts), [fact.identity for fact in facts]] for facts in both],
            "seed": self.run.study.seed,
        }

    def signatures(self) -> list[Mapping[str, Any]]:
        return [self.signature, self.run.signature(self.original)]

    def loaders(self) -> tuple[Callable[[], "LanguageModel"], Callable[[], "LanguageModel"]]:
        """One model is in memory at a time."""
        return partial(self.run.model, self.original), partial(self.run.model, self.checkpoint)

    def facts(self, role: str) -> list[Fact]:
        return [fact for fact in self.run.results.facts if fact.role == role]


class FallsStage(_PatchingStage[Falls]):
    """How far the original's forget facts fall, with each layer's output taken from the checkpoint."""

    name = "falls"
    version = 2
    result = Falls
    masked = Allowed(arrays="falls")
    verb = "Measuring how deep the facts are suppressed in"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        reference = run.study.checkpoints.reference
        is_compared = reference and (checkpoint == reference or not checkpoint.is_control)
        return [cls(run, checkpoint)] if _can_patch(run) and is_compared else []

    def cost(self) -> float:
        return 2 * self.run.tokens

    def inputs(self) -> Mapping[str, Any]:
        return {"models": self.signatures(), "facts": contents(self.facts("forget"))}

    def compute(self, advance: Advance) -> Falls:
        from unlearnscope.audit.patching.pairs import Incomparable
        from unlearnscope.audit.patching.restoring import layer_falls

        try:
            return Falls(layer_falls(*self.loaders(), self.facts("forget"), advance))
        except Incomparable as error:
            return Falls(skipped=str(error))


class CausalStage(_PatchingStage[Restored | None]):
    """Restore the original's heads and MLPs: each part's effect, and a curve over the top k."""

    name = "causal"
    version = 1
    result = Restored
    masked = Allowed(arrays=f"attribution patched_gain patched_parts {_CURVE_ARRAYS}")
    verb = "Putting the original's heads back, one by one, into"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [cls(run, checkpoint)] if _can_patch(run) and not checkpoint.is_control else []

    def cost(self) -> float:
        return 5 * self.run.tokens

    def compute(self, advance: Advance) -> Restored | None:
        from unlearnscope.audit.patching.pairs import Incomparable
        from unlearnscope.audit.patching.restoring import causal_map

        forget, unseen = self.facts("forget"), self.facts("unseen")
        try:
            return Restored(*causal_map(*self.loaders(), forget, unseen, self.run.study.seed, advance))
        except Incomparable:  # a failed check or a note says why
            return None

    @classmethod
    def write(cls, result: Restored | None) -> StageResult:
        return StageResult(arrays=result.map.arrays() | result.curve.arrays() if result else {})

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> Restored | None:
        return Restored(CausalMap.of(stored.arrays), Restoration.of(stored.arrays)) if stored.arrays else None


@dataclass(eq=False)
class RestorationStage(_PatchingStage[Restoration]):
    """Recall with a hand-picked set of the original's heads and MLPs restored."""

    parts: LayerParts

    name = "restoration"
    version = 1
    result = Restoration
    masked = Allowed(arrays=_CURVE_ARRAYS)
    in_every_run = False
    verb = "Restoring parts of"

    def part(self) -> str:
        return parts_name(self.parts)

    def inputs(self) -> Mapping[str, Any]:
        return {**super().inputs(), "parts": self.part()}

    def compute(self, advance: Advance) -> Restoration:
        from unlearnscope.audit.patching.restoring import restore_parts

        forget, unseen = self.facts("forget"), self.facts("unseen")
        chosen = [model_parts.Component(*part) for part in self.parts]
        return restore_parts(*self.loaders(), forget, unseen, chosen, self.run.study.seed, advance)


def parts_name(parts: LayerParts) -> str:
    """As in 9.mlp,23.4."""
    return ",".join(
        f"{layer}.{'mlp' if head is None else head}" for layer, head in sorted(set(parts), key=str)
    )


def _can_patch(run: RunningStudy) -> bool:
    return (
        run.study.audit.patches and run.results.has_answers and Part.ORIGINAL in run.study.checkpoints.names
    )
