"""A stored study: its settings, where its data and models came from, and the keys of its stages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import not_
from typing import Any, NamedTuple, Self

from pydantic import Field

from unlearnscope.findings.measurements import ChosenPrompt
from unlearnscope.json_record import Record
from unlearnscope.study.settings import Study

WHOLE_STUDY = ""  # owns the stages that belong to no checkpoint


class Place(NamedTuple):
    """Where a study lists a stage."""

    checkpoint: str
    slot: str  # KIND, or KIND/PART where a checkpoint has several stages of a kind

    @property
    def kind(self) -> str:
        return self.slot.partition("/")[0]

    @property
    def part(self) -> str:
        return self.slot.partition("/")[2]

    @property
    def is_of_unassigned(self) -> bool:
        """Whether its stage holds, traces or predicts unassigned facts. No verdict reads those."""
        return self.kind.startswith(UNASSIGNED_PLACE.kind)


FACTS_PLACE, FINDINGS_PLACE = Place(WHOLE_STUDY, "facts"), Place(WHOLE_STUDY, "findings")
UNASSIGNED_PLACE = Place(WHOLE_STUDY, "unassigned")


class InventedUnseen(Record):
    can_clear: bool  # false if they differ so much from the forget facts that they could mask a leak
    made_from: dict[str, str]  # for each invented identity, the real one that it copies


class Provenance(Record):
    seed: int
    models: dict[str, str]  # the hub name or folder of each checkpoint that was given
    data: list[str]
    choice_files: list[str]
    facts: int
    identities: int
    roles: dict[str, int]
    notes: list[str]
    versions: dict[str, str]  # of packages
    prompt: ChosenPrompt | None = Field(default=None, exclude_if=not_)  # a masked study has none
    strangers: InventedUnseen | None = Field(default=None, exclude_if=not_)
    failed: dict[str, str] = Field(default_factory=dict)  # checkpoints of a sweep, each with the reason
    # These two are filled in when the run ends.
    stage_versions: dict[str, int] = Field(default_factory=dict)
    fingerprints: dict[str, str] = Field(default_factory=dict)  # of the given checkpoints
    # These tell what became of it since.
    earlier_name: str | None = Field(default=None, exclude_if=not_)
    # The hash of the weights that it delivered, and then of those that earlier requests on them did.
    delivered: list[str] = Field(default_factory=list, exclude_if=not_)
    masked: bool = Field(default=False, exclude_if=not_)
    example: bool = Field(default=False, exclude_if=not_)
    pseudonyms: dict[str, str] = Field(default_factory=dict, exclude_if=not_)  # in a bundle that reveals


@dataclass(frozen=True)
class StudyRecord:
    name: str
    settings: Mapping[str, Any]  # as JSON, so that a study of a newer release can still be deleted
    provenance: Provenance
    stages: dict[Place, str]  # keys, in the order the stages ran

    @cached_property
    def asked(self) -> Study:
        """The settings, with the checkpoints that failed."""
        return Study.model_validate(self.settings)

    def amended(self, **provenance: Any) -> Self:
        return replace(self, provenance=self.provenance.model_copy(update=provenance))
