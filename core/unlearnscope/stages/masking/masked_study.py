"""A study with pseudonyms for its people, and with none of their values, texts or tokens."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from pathlib import PurePath
from typing import Any, get_args

import numpy as np
import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.facts import Fact, facts_of
from unlearnscope.findings.measurements import FittedClassifier
from unlearnscope.findings.results import Findings
from unlearnscope.findings.verdict.advice import advice
from unlearnscope.formatting import counted
from unlearnscope.records import StageResult
from unlearnscope.stages import local_paths
from unlearnscope.stages.allowed import MASKED, Allowed
from unlearnscope.stages.kinds.audit import AuditStage, audit_place
from unlearnscope.stages.masking.copies import PathlessStudy, StudyCopy
from unlearnscope.stages.masking.pseudonyms import Secret
from unlearnscope.stages.masking.words import PrivateWords
from unlearnscope.stages.registry import STAGES
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import (
    FACTS_PLACE,
    FINDINGS_PLACE,
    ITEM_TABLES,
    WHOLE_STUDY,
    Place,
    Provenance,
    StudyRecord,
)
from unlearnscope.store.study_record import InventedUnseen
from unlearnscope.study.settings import CONTROLS, Split, Study
from unlearnscope.study.sweeps import ALONE

_VERSION = "1"  # raise it whenever a stage would be masked otherwise, as its key must then change
_PLAIN_NOTE = re.compile(r"(?:[\w ,.;:?()%-]|(?<=\w)')*")  # it quotes nothing, and holds no path
_SETTINGS = Allowed(Study, texts="device", maps="settings")
# By table. Other columns of text are masked, and other columns of numbers are empty.
_PLAIN_COLUMNS = {
    "facts": "role",
    "training_steps": "step loss forgotten retained",
    "prompts": "fact scored_from",
    "answers": "fact probe wording correct",
    "candidates": "fact is_true log_probability tokens",
    "predictions": "fact retain forget unseen",
    "attack_scores": "attack fact score",
}


@lru_cache(maxsize=4)
def shareable(results: StudyResults) -> StudyResults:
    """What an export draws on, unless it is told to reveal."""
    return MaskedStudy(results) if results.is_private else PathlessStudy(results)


def every_fact(results: StudyResults) -> list[Fact]:
    return [*results.facts, *facts_of(results.unassigned)]


def pseudonyms(results: StudyResults) -> dict[str, str]:
    """By identity. A bundle that reveals brings those of the home that it came from."""
    local = Secret(results.store.home).pseudonyms(
        dict.fromkeys(fact.identity for fact in every_fact(results))
    )
    brought = results.provenance.pseudonyms
    return {identity: brought.get(identity, pseudonym) for identity, pseudonym in local.items()}


def _allowed(kind: str) -> Allowed:
    return STAGES[kind].masked or Allowed()


class MaskedStudy(StudyCopy):
    def __init__(self, real: StudyResults) -> None:
        self.real, self.secret = real, Secret(real.store.home)
        self.pseudonyms = pseudonyms(real)
        self._edition = self.secret.digest(_VERSION, real.key(*FACTS_PLACE), *self.pseudonyms.values())
        self.words = PrivateWords(every_fact(real), self.pseudonyms, [row.id for row in real.unassigned])
        asked = real.record.asked
        ours = {*CONTROLS, ALONE, WHOLE_STUDY, *(entry.method for entry in asked.unlearn)}
        self.labels = {
            name: name if name in ours else self._label("checkpoint", name)
            for name in (WHOLE_STUDY, *asked.checkpoints.names)
        }
        origins = {
            Place(self.labels[place.checkpoint], place.slot): place
            for place in real.record.stages
            if place.kind in STAGES and STAGES[place.kind].masked
        }
        keys = {place: self._key(real.key(*origin)) for place, origin in origins.items()}
        settings = self._settings(asked)
        super().__init__(real, StudyRecord(settings["name"], settings, self._provenance(), keys), origins)

    def attribute(self, name: str) -> str:
        return name and self.secret.alias("attribute", name)

    def language(self, code: str) -> str:
        return code if re.fullmatch("[a-z]{0,2}", code) else self.secret.alias("language", code)

    def bundled(self) -> Iterator[tuple[Place, str, StageResult]]:
        """With the fits that a page makes when asked, from what a masked bundle does not hold."""
        yield from super().bundled()
        owners = [None, *self.study.checkpoints] if self.assignment.is_testable else []
        for checkpoint, view, split in product(owners, self.views, get_args(Split)):
            variant = Variant("best" if checkpoint else "text", view, split=split)
            place = audit_place(self, checkpoint, variant)
            if not self.has(*place) and (fit := self.predictions(checkpoint, variant)):
                stage = AuditStage.write(FittedClassifier(fit.estimates(), fit))
                yield place, self._key(self.real.key(*FINDINGS_PLACE), *place), stage

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        kept = _allowed(kind).kept(summary, self._in_place_of)
        return self._findings(kept, summary) if kind == FINDINGS_PLACE.kind else dict(kept)

    def changed_table(self, kind: str, name: str, table: pd.DataFrame) -> pd.DataFrame:
        masked = table.copy()
        plain = _PLAIN_COLUMNS.get(name, "").split() if name in _allowed(kind).tables else ()
        for column in set(table).difference(plain):
            if ITEM_TABLES[name][column] == "TEXT":
                masked[column] = table[column].where(table[column] == "", MASKED)
            elif ITEM_TABLES[name][column] == "TEXT[]":
                masked[column] = pd.Series(
                    [["▒"] * len(tokens) for tokens in table[column]], table.index, object
                )
            else:
                masked[column] = None
        if name == "facts":
            masked["identity"] = table.identity.map(self.pseudonyms)
            masked["name"] = masked.identity.where(table["name"] != "", "")
            masked["attribute"] = table.attribute.map(self.attribute)
            masked["language"] = table.language.map(self.language)
            masked["question"] = [f"[question {number}]" for number in range(len(table))]
        if name == "attack_scores":
            masked["checkpoint"] = table.checkpoint.map(self.labels)
        return masked

    def changed_stage(self, kind: str, stage: StageResult) -> StageResult:
        tables = {
            name: self.changed_table(kind, name, table)
            for name, table in stage.tables.items()
            if name in _allowed(kind).tables
        }
        arrays = {name: self._array(kind, name, array) for name, array in stage.arrays.items()}
        return StageResult(self.changed_summary(kind, dict(stage.summary)), tables, arrays)

    def _array(self, kind: str, name: str, array: np.ndarray) -> np.ndarray:
        if name not in _allowed(kind).arrays:
            return np.full_like(array, np.nan if array.dtype.kind == "f" else 0)
        if name == "vectors":  # the distances stay, and the model's own axes are lost
            draw = np.random.default_rng(int(self._key("axes"), 16))
            return array[:, draw.permutation(array.shape[1])]
        return array

    def _key(self, *parts: str) -> str:
        """A real key is a hash of the facts, by which a guess at them could be confirmed."""
        return self.secret.digest(self._edition, *parts)

    def _label(self, kind: str, label: str) -> str:
        return self.secret.alias(kind, label) if self.words.names_someone(label) else label

    def _place(self, place: str) -> str:
        """A model on the hub keeps its name."""
        is_public = not (PurePath(place).is_absolute() or place.startswith(local_paths.LOCAL))
        if is_public and not self.words.names_someone(place):
            return place
        return local_paths.LOCAL + self.secret.alias("path", place)

    def _in_place_of(self, field: str, text: str) -> str:
        if field == "identity":
            return self.pseudonyms.get(text, MASKED)
        if field == "name":
            return self.labels.get(text, MASKED)
        if field == "file":
            return self.secret.alias("file", text)
        return text and MASKED

    @cached_property
    def _quoted(self) -> dict[str, str]:
        """What our sentences may quote of the user's, and what takes its place."""
        asked = enumerate(self.real.study.audit.ask, 1)
        wordings = {repr(text): f"in own wording {number}" for number, text in asked}
        renamed = {name: label for name, label in self.labels.items() if name != label}
        return dict(sorted((wordings | renamed).items(), key=lambda pair: -len(pair[0])))

    def _reworded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._reworded(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self._reworded, value))
        for quoted, instead in self._quoted.items() if isinstance(value, str) and " " in value else ():
            value = re.sub(rf"(?<!\w){re.escape(quoted)}(?!\w)", instead, value)
        return value

    def _settings(self, asked: Study) -> dict[str, Any]:
        moved = local_paths.relocated(asked.model_dump(mode="json"), self._place)
        study, table = Study.model_validate(moved), _SETTINGS.kept(moved, lambda *_: None)
        table |= {"name": self._label("study", self.real.name), "wordings": {}}
        table["series"] = study.series and self._label("study", study.series)
        table["grid"] = study.grid and self._label("study", study.grid)
        table["swept"] = [self.labels[name] for name in study.swept]
        table["model"] |= {part: moved["model"][part] for part in CONTROLS}
        audited = study.model.audited_by_name
        table["model"]["audited"] = {self.labels[name]: place for name, place in audited.items()} or None
        table["facts"]["columns"] = {}
        for kept, file in zip(table["facts"]["files"], study.facts.files, strict=True):
            kept["path"] = local_paths.LOCAL + self.secret.alias("file", file.path)
        for kept, entry in zip(table["unlearn"], study.unlearn, strict=True):
            label = self.labels[entry.label]
            kept |= {
                "name": label,
                "method": f"{local_paths.LOCAL}method.py:{label}" if entry.is_users_code else entry.method,
            }
        return Study.model_validate(table).model_dump(mode="json")

    def _provenance(self) -> Provenance:
        """A field that is not named here is left out."""
        real, notes = self.real.provenance, len(self.real.provenance.notes)
        strangers = real.strangers and InventedUnseen(
            can_clear=real.strangers.can_clear,
            made_from={self.pseudonyms[a]: self.pseudonyms[b] for a, b in real.strangers.made_from.items()},
        )
        return Provenance(
            **real.model_dump(include={"seed", "facts", "identities", "roles", "versions", "stage_versions"}),
            masked=True,
            strangers=strangers,
            models={self.labels[name]: self._place(place) for name, place in real.models.items()},
            failed={self.labels[name]: MASKED for name in real.failed},
            data=[counted(len(real.data), "private file")],
            choice_files=[self.secret.alias("file", name) for name in real.choice_files],
            notes=[f"Masked too: {counted(notes, 'note')} on how the files were read."] if notes else [],
        )

    def _findings(self, kept: dict[str, Any], real: dict[str, Any]) -> dict[str, Any]:
        """The advice is given anew, as it names people."""
        kept = self._reworded(kept)
        findings = Findings.model_validate(kept)
        for checkpoint, typed in zip(kept["checkpoints"], findings.checkpoints, strict=True):
            if typed.advice:
                said = advice(typed, findings)
                checkpoint |= {
                    "advice": [piece.sentence for piece in said],
                    "advice_views": [piece.view for piece in said],
                }
        if notes := real.get("notes"):
            plain = [
                note for note in notes if _PLAIN_NOTE.fullmatch(note) and not self.words.names_someone(note)
            ]
            others = len(notes) - len(plain)
            kept["notes"] = plain + [f"Masked too: {counted(others, 'note')} on the models."] * bool(others)
        return kept
