"""Exhibits and pins as they may leave the home: drawn again, from the masked study."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from itertools import chain
from types import FunctionType
from typing import Any

import pandas as pd

from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.facts import Fact
from unlearnscope.findings.explore.comparison import FactFilter
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.live_readings import Quoted
from unlearnscope.records import ExhibitRecord
from unlearnscope.stages.allowed import MASKED
from unlearnscope.stages.finished import OpenedStudy, finished
from unlearnscope.stages.masking.masked_study import MaskedStudy, every_fact, shareable
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin, Pins
from unlearnscope.views.compare.side_by_side import Contender, Lineup
from unlearnscope.views.exhibit import Exhibit, as_record
from unlearnscope.views.papers.malto import Tabulated

_PRIVATE_PARAMETERS = ("study", "with", "identities", "attributes", "question", "follow")
WITHHELD = Exhibit(
    "withheld",
    "A view is left out",
    "",
    pd.DataFrame(
        {"View": ["Left out"], "Why": ["It has no masked form"], "Remedy": ["Pin it again, or reveal it"]}
    ),
)


def masked_exhibit(exhibit: Exhibit, results: StudyResults) -> Exhibit:
    """The exhibit itself, if it shows no study of a user's files. `results` is the page's study."""
    build, arguments = exhibit.source or (None, ())
    if not (private := private_studies(exhibit, results)):
        return exhibit
    if build is None or not (masked := build(*_masked_option(arguments, private))):
        return WITHHELD
    return replace(masked, title=masked.headline) if exhibit.title == exhibit.headline else masked


def shown_studies(exhibit: Exhibit, results: StudyResults) -> list[StudyResults]:
    """The page's study, and any that stand beside it."""
    arguments = exhibit.source[1] if exhibit.source else ()
    return list(dict.fromkeys((results, *_studies_in(arguments))))


def private_studies(exhibit: Exhibit, results: StudyResults) -> list[StudyResults]:
    return [study for study in shown_studies(exhibit, results) if study.is_private]


def _studies_in(option: object) -> Iterator[StudyResults]:
    match option:
        case OpenedStudy():
            yield option.results
        case Lineup():
            yield from _studies_in(tuple(entry.study for entry in option.entries))
        case Tabulated():
            yield from _studies_in(option.studies)
        case tuple():
            yield from chain.from_iterable(map(_studies_in, option))


def pin_record(exhibit: Exhibit, results: StudyResults) -> ExhibitRecord:
    """With its masked form, which only the page that shows it can draw. None if it needs no mask."""
    masked = masked_exhibit(exhibit, results)
    return as_record(exhibit) | {"masked": None if masked is exhibit else as_record(masked)}


def exported(results: StudyResults, reveal: bool) -> tuple[StudyResults, list[Pin]]:
    """The study and the pins from which every export is made."""
    pins = Pins(results.store.home).list(results.name)
    if reveal:
        return results, pins
    study = shareable(results)
    return study, [_masked_pin(pin, results, study) for pin in pins]


def who_is_who(results: StudyResults) -> pd.DataFrame:
    """With the checkpoints that were named after someone."""
    masked = MaskedStudy(results)
    people = {(masked.pseudonyms[fact.identity], fact.identity, fact.name) for fact in every_fact(results)}
    renamed = [(label, name, "") for name, label in masked.labels.items() if label != name]
    return pd.DataFrame([*sorted(people), *renamed], columns=["Pseudonym", "Identity", "Name"])


def _masked_option(option: Any, private: list[StudyResults]) -> Any:
    """What a view is given: studies, and choices that may name a person or a checkpoint."""
    masks = [study for study in map(shareable, private) if isinstance(study, MaskedStudy)]
    match option:
        case OpenedStudy():
            return finished(shareable(option.results))
        case Contender(study=OpenedStudy(results=real)):
            study = finished(shareable(real))
            name = _masked_option(option.checkpoint, [real] * real.is_private)
            label = name if option.label == option.checkpoint else f"{name} · {study.name}"
            return replace(option, label=label, study=study, checkpoint=name)
        case FactFilter():
            return FactFilter(
                tuple(map(masks[0].language, option.languages)),
                tuple(map(masks[0].attribute, option.attributes)),
                _masked_option(option.identities, private),
            )
        case Quoted():
            return Quoted(MASKED)
        case str():
            known = (
                names[option] for mask in masks for names in (mask.labels, mask.pseudonyms) if option in names
            )
            return next(known, option)
        case tuple() | list():
            return getattr(option, "_make", type(option))(_masked_option(part, private) for part in option)
        case None | int() | float() | FunctionType():
            return option
    if not is_dataclass(option) or isinstance(option, type | Fact | FinishedStudy):
        raise TypeError(f"A view that is saved reads a {type(option).__name__} from its study.")
    parts = {field.name: _masked_option(getattr(option, field.name), private) for field in fields(option)}
    return replace(option, **parts)


def shows_other_facts(pin: Pin, results: StudyResults) -> bool:
    """Whether it may show private facts of an earlier study of this name, or of one compared with it."""
    is_of_others = not pin.is_of(results.record) or bool(pin.params.get("with"))
    return is_of_others and any(record.get("masked", True) for record in pin.exhibits)


def _masked_pin(pin: Pin, real: StudyResults, study: StudyResults) -> Pin:
    is_current, of_others = pin.is_of(real.record), shows_other_facts(pin, real)

    def masked(record: ExhibitRecord) -> ExhibitRecord:
        if "masked" in record:
            return (record["masked"] or record) | {"masked": None}
        if not (real.is_private or of_others):
            return record
        twins = _report_exhibits(real, study) if is_current else ()
        shown = record.get("name"), record["table"]
        alike = (twin for plain, twin in twins if (plain["name"], plain["table"]) == shown)
        return next(alike, as_record(WITHHELD)) | {"masked": None}

    if of_others:  # their words are not at hand
        pin = replace(pin, caption="", params={})
    elif isinstance(study, MaskedStudy):
        pin = replace(
            pin, caption=study.words.masked(pin.caption), params=dict(_masked_address(pin.params, study))
        )
    pin = replace(pin, exhibits=list(map(masked, pin.exhibits)))
    return pin.made_of(study.record) if is_current else replace(pin, study=study.name, run="")


@lru_cache(maxsize=1)
def _report_exhibits(real: StudyResults, study: StudyResults) -> list[tuple[ExhibitRecord, ...]]:
    """Each with its masked form, for a pin that holds none."""
    return [tuple(map(as_record, pair)) for pair in zip(*map(study_exhibits, (real, study)), strict=True)]


def _masked_address(params: Mapping[str, str], study: MaskedStudy) -> Iterator[tuple[str, str]]:
    for name, value in params.items():
        if name in ("person", "identity"):
            yield name, study.pseudonyms.get(value, "")
        elif value in study.labels:
            yield name, study.labels[value]
        elif name not in _PRIVATE_PARAMETERS and study.words.masked(value) == value:
            yield name, value
