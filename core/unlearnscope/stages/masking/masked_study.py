"""A study with pseudonyms for its people, and with none of their values, texts or tokens."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from pathlib import PurePath
from typing import Any, get_args

import numpy as np
import pandas as pd

from unlearnscope.audit.classifiers.scores import TestedScores
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.measurements import FittedClassifier
from unlearnscope.findings.results import Findings
from unlearnscope.findings.verdict.advice import advice
from unlearnscope.formatting import counted
from unlearnscope.records import StageResult
from unlearnscope.stages.audit import AUDIT
from unlearnscope.stages.masking import allowed, paths
from unlearnscope.stages.masking.allowed import MASKED
from unlearnscope.stages.masking.copies import PathlessStudy, StudyCopy
from unlearnscope.stages.masking.pseudonyms import Secret
from unlearnscope.stages.masking.words import PrivateWords
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.stage import Place
from unlearnscope.store import ITEM_TABLES, WHOLE_STUDY, StudyRecord
from unlearnscope.study.settings import CONTROLS, Split, Study
from unlearnscope.study.sweeps import ALONE

_VERSION = "1"  # raise it whenever a stage would be masked otherwise, as its key must then change
_PLAIN_NOTE = re.compile(r"(?:[\w ,.;:?()%-]|(?<=\w)')*")  # it quotes nothing, and holds no path


@lru_cache(maxsize=4)
def shareable(results: StudyResults) -> StudyResults:
    """What an export draws on, unless it is told to reveal."""
    return MaskedStudy(results) if results.is_private else PathlessStudy(results)


def pseudonyms(results: StudyResults) -> dict[str, str]:
    """By identity. A bundle that reveals brings those of the home that it came from."""
    own = Secret(results.store.home).pseudonyms(dict.fromkeys(fact.identity for fact in results.facts))
    brought = results.record.provenance.get("pseudonyms", {})
    return {identity: brought.get(identity, pseudonym) for identity, pseudonym in own.items()}


class MaskedStudy(StudyCopy):
    def __init__(self, real: StudyResults) -> None:
        self.real, self.secret = real, Secret(real.store.home)
        self.pseudonyms = pseudonyms(real)
        self._edition = self.secret.digest(
            _VERSION, real.key(WHOLE_STUDY, "facts"), *self.pseudonyms.values()
        )
        self.words = PrivateWords(real.facts, self.pseudonyms)
        asked = Study.model_validate(real.record.settings)
        ours = {*CONTROLS, ALONE, WHOLE_STUDY, *(entry.method for entry in asked.unlearn)}
        self.labels = {
            name: name if name in ours else self._label("checkpoint", name)
            for name in (WHOLE_STUDY, *asked.checkpoints)
        }
        origins = {
            (self.labels[checkpoint], slot): (checkpoint, slot)
            for checkpoint, slot in real.record.stages
            if slot.partition("/")[0] in allowed.SUMMARIES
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
        names = [WHOLE_STUDY, *self.study.checkpoints] if self.assignment.has_unseen else []
        for name, view, split in product(names, self.views, get_args(Split)):
            variant = Variant("best" if name else "text", view, split=split)
            slot = self.audit_slot(name, variant)
            if not self.has(name, slot) and (fit := self.predictions(name, variant)):
                stage = AUDIT.write(FittedClassifier(TestedScores(**dict(fit.estimates())), fit))
                yield (name, slot), self._key(self.real.key(WHOLE_STUDY, "findings"), name, slot), stage

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        kept = allowed.SUMMARIES[kind].kept(summary, self._in_place_of)
        return self._findings(kept, summary) if kind == "findings" else dict(kept)

    def changed_table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        masked = table.copy()
        for column in set(table) - allowed.COLUMNS.get(name, set()):
            if ITEM_TABLES[name][column] == "TEXT":
                masked[column] = table[column].where(table[column] == "", MASKED)
            elif ITEM_TABLES[name][column] == "TEXT[]":
                masked[column] = pd.Series([["▒"] * len(own) for own in table[column]], table.index, object)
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
            name: self.changed_table(name, table)
            for name, table in stage.tables.items()
            if name in allowed.COLUMNS
        }
        arrays = {name: self._array(name, array) for name, array in stage.arrays.items()}
        return StageResult(self.changed_summary(kind, dict(stage.summary)), tables, arrays)

    def _array(self, name: str, array: np.ndarray) -> np.ndarray:
        if name not in allowed.ARRAYS:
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
        is_public = not (PurePath(place).is_absolute() or place.startswith(paths.LOCAL))
        if is_public and not self.words.names_someone(place):
            return place
        return paths.LOCAL + self.secret.alias("path", place)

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
            return {key: self._reworded(own) for key, own in value.items()}
        if isinstance(value, list):
            return list(map(self._reworded, value))
        for quoted, instead in self._quoted.items() if isinstance(value, str) and " " in value else ():
            value = re.sub(rf"(?<!\w){re.escape(quoted)}(?!\w)", instead, value)
        return value

    def _settings(self, asked: Study) -> dict[str, Any]:
        moved = paths.relocated(asked.model_dump(mode="json"), self._place)
        study, table = Study.model_validate(moved), allowed.SETTINGS.kept(moved, lambda *_: None)
        table |= {"name": self._label("study", self.real.name), "wordings": {}}
        table["series"] = study.series and self._label("study", study.series)
        table["swept"] = [self.labels[name] for name in study.swept]
        table["model"] |= {part: moved["model"][part] for part in CONTROLS}
        audited = study.model.audited_by_name
        table["model"]["audited"] = {self.labels[name]: place for name, place in audited.items()} or None
        table["facts"]["columns"] = {}
        for kept, file in zip(table["facts"]["files"], study.facts.files, strict=True):
            kept["path"] = paths.LOCAL + self.secret.alias("file", file.path)
        for kept, entry in zip(table["unlearn"], study.unlearn, strict=True):
            label = self.labels[entry.label]
            own = ":" in entry.method
            kept |= {"name": label, "method": f"{paths.LOCAL}method.py:{label}" if own else entry.method}
        return Study.model_validate(table).model_dump(mode="json")

    def _provenance(self) -> dict[str, Any]:
        real = self.real.record.provenance
        kept = allowed.PROVENANCE.kept(dict(real), lambda *_: None)
        if strangers := real.get("strangers"):
            pairs = strangers["made_from"].items()
            kept["strangers"]["made_from"] = {self.pseudonyms[a]: self.pseudonyms[b] for a, b in pairs}
        notes = len(real["notes"])
        return dict(kept) | {
            "masked": True,
            "models": {self.labels[name]: self._place(place) for name, place in real["models"].items()},
            "failed": {self.labels[name]: MASKED for name in real.get("failed", ())},
            "data": [counted(len(real["data"]), "private file")],
            "choice_files": [self.secret.alias("file", name) for name in real.get("choice_files", ())],
            "notes": [f"Masked too: {counted(notes, 'note')} on how the files were read."] * bool(notes),
        }

    def _findings(self, kept: dict[str, Any], real: dict[str, Any]) -> dict[str, Any]:
        """The advice is given anew, as it names people."""
        kept = self._reworded(kept)
        findings = Findings.model_validate(kept)
        for one, typed in zip(kept["checkpoints"], findings.checkpoints, strict=True):
            if typed.advice:
                said = advice(typed, findings)
                one |= {"advice": [own.sentence for own in said], "advice_views": [own.view for own in said]}
        if notes := real.get("notes"):
            plain = [one for one in notes if _PLAIN_NOTE.fullmatch(one) and not self.words.names_someone(one)]
            others = len(notes) - len(plain)
            kept["notes"] = plain + [f"Masked too: {counted(others, 'note')} on the models."] * bool(others)
        return kept
