"""Add a bundle's study to a home, changing nothing that is already there."""

from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from unlearnscope.store import Place, Store, StudyRecord, migration
from unlearnscope.store.bundles.unpacking import read_bundle, read_pins
from unlearnscope.store.pins import Pins
from unlearnscope.study.settings import Study
from unlearnscope.study.study_file import check_study

_STEM_LENGTH = 90  # leaves room for a number within the longest name a study may have


def import_bundle(store: Store, source: Path | IO[bytes], example: bool = False) -> tuple[str, list[str]]:
    """The study's name in this home, and what its user should know."""
    label = str(source if isinstance(source, Path) else getattr(source, "name", "This file"))
    manifest, stages = read_bundle(source, label)
    pins = read_pins(source, label)
    study = check_study(manifest.settings, f"The study in {label}")
    settings, notes = _without_code(study)
    provenance = migration.provenance(manifest.provenance | ({"example": True} if example else {}))
    if provenance.masked:
        notes.append("It is masked: its people have pseudonyms, and it holds none of their values or texts.")
    slots = {Place(checkpoint, slot): key for checkpoint, slot, key in manifest.slots}
    with FileLock(store.home / "import.lock"):
        name, present = _free_name(store, study.name, slots)
        if not present:
            store.save_study(
                StudyRecord(name, {**settings, "name": name}, provenance, slots),
                [(key, manifest.stages[key].kind, stage) for key, stage in stages.items()],
            )
        added = Pins(store.home).receive(name, pins) if pins else 0
    pinned = f"Pinned views added to its Present page: {added}."
    if present:
        return name, [f"This home already holds it, as {name}. {pinned if added else 'Nothing was changed.'}"]
    if name != study.name:
        notes.append(f"Another study is called {study.name}, so this one is called {name}.")
    if added:
        notes.append(pinned)
    return name, notes


def _without_code(study: Study) -> tuple[dict[str, Any], list[str]]:
    """Its settings, less those that would run code when a later job loads the study."""
    settings, notes = study.model_dump(mode="json"), []
    if study.model.trust_remote_code:
        settings["model"]["trust_remote_code"] = False
        notes.append("Its models were allowed to run their own code. That permission is not imported.")
    for entry, table in zip(study.unlearn, settings["unlearn"], strict=True):
        if entry.is_users_code:
            table.update(name=entry.label, method=f"own method {entry.method.rpartition(':')[2]}")
            notes.append(f"{entry.label} came from a Python file. Its results are imported, not its code.")
    return settings, notes


def _free_name(store: Store, wanted: str, slots: dict[Place, str]) -> tuple[str, bool]:
    """A free name, or the name under which the very same results are present."""
    taken, name, numbers = store.studies(), wanted, count(2)
    while name in taken:
        if slots.items() <= store.study(name).stages.items():
            return name, True
        name = f"{wanted[:_STEM_LENGTH]}-{next(numbers)}"
    return name, False
