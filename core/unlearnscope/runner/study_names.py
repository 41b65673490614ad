"""Name a study, and store it so that no earlier study of that name is lost."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any

from filelock import FileLock

from unlearnscope.store import FINDINGS_PLACE, Store, StudyRecord
from unlearnscope.store.claims import Claims
from unlearnscope.store.pins import Pins
from unlearnscope.study.settings import Study

_STEM_LENGTH = 85  # leaves room for an ending within the longest name a study may have


def with_free_names(
    store: Store, studies: Sequence[Study], stem: str, unfinished: Iterable[Study]
) -> list[Study]:
    """For names that begin with a default `stem`. Only the same settings get the same name again."""
    taken = {other.name: other for other in unfinished}
    taken |= {name: store.study(name).asked for name in store.studies()}

    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    candidates = ([study.renamed(stem, new_stem) for study in studies] for new_stem in stems)
    return next(
        group for group in candidates if all(taken.get(study.name, study) == study for study in group)
    )


def earlier_name(store: Store, name: str) -> str:
    """The name under which the study that now has `name` would be kept."""
    taken = set(store.studies())
    names = (f"{name[:_STEM_LENGTH]}-earlier-{number}" for number in count(1))
    return next(free for free in names if free not in taken)


def save_keeping_earlier(store: Store, record: StudyRecord) -> None:
    """An earlier study of that name gets another, unless the new one holds all of it."""
    pins, kept_as = Pins(store.home), None
    with FileLock(store.home / "import.lock"):  # an import looks for a free name too
        earlier = store.study(record.name) if record.name in store.studies() else None
        if earlier and earlier.stages.get(FINDINGS_PLACE) == record.stages[FINDINGS_PLACE]:
            for place, key in earlier.stages.items():  # what jobs added since still holds
                if not place.is_of_unassigned:
                    record.stages.setdefault(place, key)
        if earlier and not _holds_all(store, record, earlier):
            kept_as = earlier_name(store, record.name)
            note = f"An earlier study was called {record.name}. It was kept as {kept_as}, with its pins."
            record = record.amended(notes=[*record.provenance.notes, note])
        store.save_study(record, earlier_as=kept_as)
        if kept_as:
            pins.rename_study(record.name, kept_as)
        elif earlier and earlier.stages.get(FINDINGS_PLACE) != record.stages[FINDINGS_PLACE]:
            pins.carry_over(earlier, record)
    Claims(store.home).drop(record.name)


def _holds_all(store: Store, record: StudyRecord, earlier: StudyRecord) -> bool:
    """Every measurement, and the same verdicts on them."""

    def verdicts(study: StudyRecord) -> set[tuple[str, str]]:
        findings: Mapping[str, Any] = store.summary(study.stages.get(FINDINGS_PLACE, "")) or {}
        return {(checkpoint["name"], checkpoint["verdict"]) for checkpoint in findings.get("checkpoints", ())}

    measured = {place: key for place, key in earlier.stages.items() if place != FINDINGS_PLACE}
    return measured.items() <= record.stages.items() and verdicts(earlier) <= verdicts(record)
